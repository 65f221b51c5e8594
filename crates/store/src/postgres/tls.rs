//! The TLS parameters of a `postgres://` URL, with the meanings that libpq gives them.

use std::collections::HashMap;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::verify_server_cert_signed_by_trust_anchor;
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{self, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::describe;

/// Those that `tokio-postgres` does not know, or knows only in part.
const PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

/// An error never quotes the URL, which may hold a password.
pub(super) fn configure(url: &str) -> Result<(Config, MakeRustlsConnect), String> {
    let (url, tls) = take_parameters(url);
    let mut config: Config = url.parse().map_err(|error| describe(&error))?;
    let root = tls.get("sslrootcert").map(String::as_str);
    let default = if root == Some("system") { "verify-full" } else { "prefer" };
    let mode = tls.get("sslmode").map_or(default, String::as_str);
    config.ssl_mode(match mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => return Err("sslmode must be disable, allow, prefer, require, verify-ca or verify-full".into()),
    });
    let identity = match (tls.get("sslcert"), tls.get("sslkey")) {
        (Some(chain), Some(key)) => {
            let unreadable = |error| format!("cannot read sslkey {key}: {error}");
            Some((certificates(chain)?, PrivateKeyDer::from_pem_file(key).map_err(unreadable)?))
        }
        (None, None) => None,
        _ => return Err("give both sslcert and sslkey, or neither".into()),
    };
    let roots = match (mode, root) {
        ("verify-full", None | Some("system")) if identity.is_none() => return Ok((config, system_roots()?)),
        ("verify-ca" | "verify-full", None) | (_, Some("system")) => {
            return Err("sslrootcert must name a file, except with sslmode=verify-full and no sslcert".into());
        }
        ("disable", _) | (_, None) => None,
        (_, Some(file)) => Some(trust_anchors(file)?),
    };
    let client = client(roots, mode == "verify-full", identity).map_err(|error| error.to_string())?;
    Ok((config, MakeRustlsConnect::new(client)))
}

/// The URL without [`PARAMETERS`], and their values.
fn take_parameters(url: &str) -> (String, HashMap<&str, String>) {
    // A password may hold a question mark.
    let (user, rest) = url.split_at(url.find('@').unwrap_or_default());
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (mut kept, mut taken) = (Vec::new(), HashMap::new());
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        match pair.split_once('=').filter(|(name, _)| PARAMETERS.contains(name)) {
            Some((name, value)) => {
                drop(taken.insert(name, percent_decode_str(value).decode_utf8_lossy().into()))
            }
            None => kept.push(pair),
        }
    }
    (format!("{user}{place}?{}", kept.join("&")), taken)
}

fn system_roots() -> Result<MakeRustlsConnect, String> {
    let found = MakeRustlsConnect::with_native_certs();
    found
        .map(|(connect, _)| connect)
        .map_err(|_| "the system has no root certificates: set sslrootcert".into())
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let read: Result<Vec<_>, _> = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    let found = read.map_err(|error| format!("cannot read the certificates in {file}: {error}"))?;
    if found.is_empty() { Err(format!("{file} holds no certificate")) } else { Ok(found) }
}

fn trust_anchors(file: &str) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(file)?);
    Ok(roots)
}

fn client(
    roots: Option<RootCertStore>,
    checks_name: bool,
    identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
) -> Result<ClientConfig, rustls::Error> {
    let provider = crypto::aws_lc_rs::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder =
        ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    let builder = match roots {
        Some(roots) if checks_name => builder.with_root_certificates(roots),
        roots => {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyName { roots, algorithms }))
        }
    };
    match identity {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key),
        None => Ok(builder.with_no_client_auth()),
    }
}

/// The modes below `verify-full`: the issuer is checked if there are roots, and the name never.
#[derive(Debug)]
struct AnyName {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
