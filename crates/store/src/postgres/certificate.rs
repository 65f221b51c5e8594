//! Judges a server's certificate as libpq does.
//!
//! PostgreSQL's manual has people make certificates that the web's rules refuse: of X.509 version 1, self-signed as an
//! authority, or with their name only in the CN. Those three are handled here, and `webpki` judges all others.

use aws_lc_rs::digest;
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::verify_server_cert_signed_by_trust_anchor;
use tokio_rustls::rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use tokio_rustls::rustls::pki_types::{
    CertificateDer, IpAddr, ServerName, SignatureVerificationAlgorithm, UnixTime,
};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::{rfc4519, rfc5280, rfc5912};
use x509_cert::der::{AnyRef, Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, KeyUsage, SubjectAltName};
use x509_cert::{Certificate, Version};

/// The most authorities above a certificate of version 1.
const MAX_ISSUERS: u8 = 4;

#[derive(Debug)]
pub(super) struct Verifier {
    /// Without them, any issuer will do.
    roots: Option<Vec<CertificateDer<'static>>>,
    anchors: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub(super) fn new(
        roots: Option<Vec<CertificateDer<'static>>>,
        checks_name: bool,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(roots.iter().flatten().cloned());
        Self { roots, anchors, checks_name, algorithms }
    }

    /// Whether a chain of authorities leads from a certificate of version 1 to one of the roots.
    fn has_root(&self, leaf: &Certificate, sent: &[CertificateDer], now: UnixTime) -> bool {
        let all = |list: &[CertificateDer]| Vec::from_iter(list.iter().filter_map(|it| parse(it).ok()));
        let (roots, sent, mut last) = (all(self.roots.as_deref().unwrap_or_default()), all(sent), leaf);
        for below in 0..MAX_ISSUERS {
            let signed_it = |it: &&Certificate| check_dates(it, now).is_ok() && self.has_signed(it, last);
            if roots.iter().filter(signed_it).any(|it| is_first_version(it) || may_issue(it, below)) {
                return true;
            }
            let Some(next) = sent.iter().filter(signed_it).find(|it| may_issue(it, below)) else { break };
            last = next;
        }
        false
    }

    fn has_signed(&self, issuer: &Certificate, signed: &Certificate) -> bool {
        let verify = || {
            let (text, kind) =
                (signed.tbs_certificate.to_der().ok()?, signed.signature_algorithm.to_der().ok()?);
            let kind = AnyRef::from_der(&kind).ok()?.value();
            let mut algorithms = self.algorithms.all.iter().filter(|it| *it.signature_alg_id() == *kind);
            algorithms.find(|it| verifies(issuer, **it, &text, signed.signature.raw_bytes()))
        };
        issuer.tbs_certificate.subject == signed.tbs_certificate.issuer && verify().is_some()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer,
        sent: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let certificate = parse(der)?;
        check_dates(&certificate, now)?;
        match (roots.iter().any(|root| root == der), is_first_version(&certificate)) {
            (true, _) => {}
            (false, true) if self.has_root(&certificate, sent, now) => {}
            (false, true) => return Err(CertificateError::UnknownIssuer.into()),
            (false, false) => {
                let parsed = ParsedCertificate::try_from(der)?;
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.anchors,
                    sent,
                    now,
                    self.algorithms.all,
                )?;
            }
        }
        if self.checks_name && !is_for(&certificate, name)? {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse(der)?;
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        let is_valid = algorithms.any(|it| verifies(&certificate, *it, message, signed.signature()));
        is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(der)?.tbs_certificate.subject_public_key_info.to_der().map_err(malformed)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// What binds a password's proof to this certificate, by RFC 5929.
pub(super) fn end_point_hash(der: &CertificateDer) -> Option<Vec<u8>> {
    let hash = match parse(der).ok()?.signature_algorithm.oid {
        rfc5912::SHA_1_WITH_RSA_ENCRYPTION
        | rfc5912::SHA_256_WITH_RSA_ENCRYPTION
        | rfc5912::ECDSA_WITH_SHA_256 => &digest::SHA256,
        rfc5912::SHA_384_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_384 => &digest::SHA384,
        rfc5912::SHA_512_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_512 => &digest::SHA512,
        _ => return None,
    };
    Some(digest::digest(hash, der).as_ref().into())
}

fn parse(der: &CertificateDer) -> Result<Certificate, Error> {
    Certificate::from_der(der).map_err(malformed)
}

fn malformed(_: x509_cert::der::Error) -> Error {
    CertificateError::BadEncoding.into()
}

fn is_first_version(certificate: &Certificate) -> bool {
    certificate.tbs_certificate.version == Version::V1 && certificate.tbs_certificate.extensions.is_none()
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.tbs_certificate.validity;
    match now.as_secs() {
        now if now < validity.not_before.to_unix_duration().as_secs() => Err(CertificateError::NotValidYet),
        now if now > validity.not_after.to_unix_duration().as_secs() => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

/// Whether it is an authority that may have so many others `below` it. One with limits that are not checked here is none.
fn may_issue(certificate: &Certificate, below: u8) -> bool {
    let fields = &certificate.tbs_certificate;
    let is_authority = fields.get::<BasicConstraints>().is_ok_and(|found| {
        found.is_some_and(|(_, it)| it.ca && it.path_len_constraint.is_none_or(|most| below <= most))
    });
    let signs = fields.get::<KeyUsage>().is_ok_and(|found| found.is_none_or(|(_, it)| it.key_cert_sign()));
    let is_limited = fields.extensions.iter().flatten().any(|it| match it.extn_id {
        rfc5280::ID_CE_BASIC_CONSTRAINTS | rfc5280::ID_CE_KEY_USAGE => false,
        rfc5280::ID_CE_NAME_CONSTRAINTS | rfc5280::ID_CE_EXT_KEY_USAGE => true,
        _ => it.critical,
    });
    is_authority && signs && !is_limited
}

fn verifies(
    holder: &Certificate,
    with: &dyn SignatureVerificationAlgorithm,
    text: &[u8],
    signature: &[u8],
) -> bool {
    let key = &holder.tbs_certificate.subject_public_key_info;
    let kind = key.algorithm.to_der().unwrap_or_default();
    AnyRef::from_der(&kind).is_ok_and(|kind| *kind.value() == *with.public_key_alg_id())
        && with.verify_signature(key.subject_public_key.raw_bytes(), text, signature).is_ok()
}

/// The CN counts only if there is no alternative name of the host's kind.
fn is_for(certificate: &Certificate, host: &ServerName) -> Result<bool, Error> {
    let (fields, text) = (&certificate.tbs_certificate, host.to_str());
    let address: Option<&[u8]> = match host {
        ServerName::IpAddress(IpAddr::V4(it)) => Some(it.as_ref()),
        ServerName::IpAddress(IpAddr::V6(it)) => Some(it.as_ref()),
        _ => None,
    };
    let matches = |name: &[u8]| match name.strip_prefix(b"*.") {
        Some(domain) => {
            text.split_once('.').is_some_and(|(_, rest)| domain.eq_ignore_ascii_case(rest.as_bytes()))
        }
        None => name.eq_ignore_ascii_case(text.as_bytes()),
    };
    let mut has_own_kind = false;
    for name in fields.get::<SubjectAltName>().map_err(malformed)?.into_iter().flat_map(|(_, names)| names.0)
    {
        match name {
            GeneralName::DnsName(it) if matches(it.as_bytes()) => return Ok(true),
            GeneralName::IpAddress(it) if Some(it.as_bytes()) == address => return Ok(true),
            GeneralName::DnsName(_) => has_own_kind |= address.is_none(),
            GeneralName::IpAddress(_) => has_own_kind |= address.is_some(),
            _ => {}
        }
    }
    let common_name = fields.subject.0.iter().flat_map(|part| part.0.iter()).find(|it| it.oid == rfc4519::CN);
    Ok(!has_own_kind && common_name.is_some_and(|it| matches(it.value.value())))
}
