//! `floeberg env`.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::data_dir::{DataDir, ROOT_KEY_VARIABLES};
use crate::output::{Format, Output};
use crate::settings::DEFAULT_DATA;

#[derive(clap::Args)]
pub struct Options {
    /// The server's data directory
    #[arg(long, env = "FLOEBERG_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    data: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub fn run(options: &Options) -> Result<()> {
    let (data, shown) = (DataDir(options.data.clone()), options.data.display());
    let (url, region) =
        data.address()?.with_context(|| format!("no server has run on {shown}: give its --data"))?;
    let key = data.root_key()?.with_context(|| {
        format!(
            "the root key was given to the server, and is not kept: set {}",
            ROOT_KEY_VARIABLES.join(" and ")
        )
    })?;
    let variables = [
        ("AWS_ENDPOINT_URL", url.as_str()),
        ("AWS_ACCESS_KEY_ID", &key.id),
        ("AWS_SECRET_ACCESS_KEY", key.secret.expose()),
        ("AWS_REGION", &region),
        ("AWS_DEFAULT_REGION", &region),
    ];
    let text = variables.map(|(name, value)| format!("export {name}={}", shell_word(value))).join("\n");
    options.format.print(Output { text, json: variables.into_iter().collect() })
}

/// `text` as one word of a POSIX shell.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:+=".contains(c)) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}
