//! The settings of webhooks.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use blob::MasterKey;
use reqwest::Url;
use zeroize::Zeroizing;

use crate::data_dir::DataDir;

const SECRET_PREFIX: &str = "whsec_";
/// What Standard Webhooks allows.
const SECRET_BYTES: std::ops::RangeInclusive<usize> = 24..=64;
const MAX_URLS: usize = 16;

#[derive(clap::Args)]
#[group(skip)]
pub struct Webhooks {
    /// A URL to post each change to. Repeat it, or separate with commas
    #[arg(long, env = "FLOEBERG_WEBHOOK", value_name = "URL", value_delimiter = ',', hide_env_values = true)]
    webhook: Vec<String>,

    /// A file with the secret that signs those posts [default: one is written to webhook.secret in the data directory]
    #[arg(long, env = "FLOEBERG_WEBHOOK_SECRET_FILE", value_name = "FILE")]
    webhook_secret_file: Option<PathBuf>,
}

impl Webhooks {
    /// A URL may hold a secret, so a mistake in one is named by its place.
    pub fn urls(&self) -> Result<Vec<Url>> {
        let mut urls = Vec::new();
        for (at, text) in
            self.webhook.iter().map(|text| text.trim()).filter(|text| !text.is_empty()).enumerate()
        {
            let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url
                .with_context(|| format!("--webhook number {} is not an http:// or https:// URL", at + 1))?;
            if !urls.contains(&url) {
                urls.push(url);
            }
        }
        ensure!(urls.len() <= MAX_URLS, "there can be at most {MAX_URLS} webhooks");
        Ok(urls)
    }

    /// The operator's secret, or else one that every node derives alike, and notes where the operator can read it.
    pub fn secret(&self, data: &DataDir, master_key: &MasterKey) -> Result<Zeroizing<Vec<u8>>> {
        let Some(file) = &self.webhook_secret_file else {
            let secret = Zeroizing::new(master_key.derive("floeberg webhooks v1").to_vec());
            data.note_webhook_secret(&Zeroizing::new(format!(
                "{SECRET_PREFIX}{}",
                BASE64_STANDARD.encode(&secret)
            )))?;
            return Ok(secret);
        };
        let read = || {
            let text = Zeroizing::new(std::fs::read_to_string(file)?);
            let text = text.trim_start_matches('\u{feff}').trim();
            let secret = BASE64_STANDARD.decode(text.strip_prefix(SECRET_PREFIX).unwrap_or(text)).ok();
            secret.map(Zeroizing::new).filter(|secret| SECRET_BYTES.contains(&secret.len())).ok_or_else(|| {
                anyhow!("expected {SECRET_PREFIX} and 24 to 64 bytes in Base64, as `openssl rand -base64 32` prints them")
            })
        };
        read().with_context(|| format!("cannot read the secret of webhooks in {}", file.display()))
    }
}
