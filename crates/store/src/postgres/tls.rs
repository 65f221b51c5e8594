//! The TLS client that a URL asks for.

use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::version::{TLS12, TLS13};

use super::certificate::Verifier;
use super::url::{SslMode, TlsOptions};

pub(super) fn connector(options: &TlsOptions) -> Result<TlsConnector, String> {
    let provider = Arc::new(default_provider());
    let roots = match (options.mode, options.roots.as_deref()) {
        (SslMode::VerifyFull, None | Some("system")) => Some(system_roots()?),
        (SslMode::Disable, _) | (_, None) => None,
        (_, Some(file)) => Some(certificates(file)?),
    };
    let checks_name = options.mode == SslMode::VerifyFull;
    let verifier = Verifier::new(roots, checks_name, provider.signature_verification_algorithms);
    let [lowest, highest] = options.versions;
    let versions =
        [(2, &TLS12), (3, &TLS13)].into_iter().filter(|(minor, _)| (lowest..=highest).contains(minor));
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_protocol_versions(&Vec::from_iter(versions.map(|(_, version)| version)))
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match &options.identity {
        None => builder.with_no_client_auth(),
        // Not `with_client_auth_cert`, which refuses a certificate of version 1.
        Some((chain, file)) => {
            let unreadable = |cause: &dyn std::error::Error| format!("cannot read sslkey {file}: {cause}");
            let key = PrivateKeyDer::from_pem_file(file).map_err(|cause| unreadable(&cause))?;
            let key = provider.key_provider.load_private_key(key).map_err(|cause| unreadable(&cause))?;
            let identity = SingleCertAndKey::from(CertifiedKey::new(certificates(chain)?, key));
            builder.with_client_cert_resolver(Arc::new(identity))
        }
    };
    config.enable_sni = options.sends_name;
    config.alpn_protocols.extend(options.is_direct.then(|| b"postgresql".to_vec()));
    Ok(Arc::new(config).into())
}

fn system_roots() -> Result<Vec<CertificateDer<'static>>, String> {
    let found = rustls_native_certs::load_native_certs().certs;
    if found.is_empty() {
        Err("the system has no root certificates: set sslrootcert".into())
    } else {
        Ok(found)
    }
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let read: Result<Vec<_>, _> = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    let found = read.map_err(|error| format!("cannot read the certificates in {file}: {error}"))?;
    if found.is_empty() { Err(format!("{file} holds no certificate")) } else { Ok(found) }
}
