//! The server's certificate, which is read again whenever its files change.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use zeroize::Zeroizing;

use crate::settings::Settings;

const POLL: Duration = Duration::from_secs(1);

/// The acceptor for the next connection. Those that are open keep theirs.
pub type Tls = watch::Receiver<TlsAcceptor>;

/// The contents of the chain's file and the key's.
type Pem = [Zeroizing<Vec<u8>>; 2];

pub fn start(settings: &Settings) -> Result<Option<Tls>> {
    let files = match (&settings.tls_cert, &settings.tls_key) {
        (Some(chain), Some(key)) => [chain.clone(), key.clone()],
        (None, None) => return Ok(None),
        _ => bail!("give both --tls-cert and --tls-key, or neither"),
    };
    let pem = read(&files)?;
    let (current, tls) = watch::channel(acceptor(&pem)?);
    std::thread::Builder::new().name("tls-reload".into()).spawn(move || reload(&files, pem, &current))?;
    Ok(Some(tls))
}

/// Compares contents and not times, since Kubernetes and certbot swap a link instead of writing the file.
fn reload(files: &[PathBuf; 2], first: Pem, current: &watch::Sender<TlsAcceptor>) {
    let mut seen = Some(first);
    while !current.is_closed() {
        std::thread::sleep(POLL);
        let pem = read(files);
        if pem.as_ref().ok() == seen.as_ref() {
            continue;
        }
        seen = pem.as_ref().ok().cloned();
        match pem.and_then(|pem| acceptor(&pem)) {
            Ok(acceptor) => {
                current.send_replace(acceptor);
                tracing::info!("the new certificate is in use");
            }
            Err(error) => tracing::error!(cause = format!("{error:#}"), "the old certificate stays in use"),
        }
    }
}

fn read([chain, key]: &[PathBuf; 2]) -> Result<Pem> {
    let read = |file: &Path| fs::read(file).with_context(|| format!("cannot read {}", file.display()));
    Ok([read(chain)?.into(), read(key)?.into()])
}

fn acceptor([chain, key]: &Pem) -> Result<TlsAcceptor> {
    let chain: Vec<_> =
        CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().context("in --tls-cert")?;
    ensure!(!chain.is_empty(), "--tls-cert holds no PEM certificate");
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("--tls-key holds no unencrypted PEM key")?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("--tls-cert and --tls-key are not a usable pair")?;
    Ok(Arc::new(config).into())
}
