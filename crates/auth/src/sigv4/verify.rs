//! Checks a parsed signature against its request.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::canonical::{self, PathForm, QueryForm};
use super::{ChunkVerifier, EMPTY_SHA256, Error, Request, Signature, SigningKey, UNSIGNED_PAYLOAD, from_hex};

/// What a verified S3 request says of its body. Whoever reads the body must hold it to that.
#[derive(Debug)]
pub enum Payload {
    /// Plain bytes that the signature does not cover.
    Unsigned,
    /// Plain bytes with this SHA-256.
    Sha256([u8; 32]),
    /// `aws-chunked` framing without signatures, ending in trailers.
    UnsignedChunks,
    /// `aws-chunked` framing with a signature on every chunk, and on the trailers if there are any.
    SignedChunks { verifier: ChunkVerifier, trailer: bool },
}

impl Signature {
    /// Verifies an S3 request, whose signature covers a claim about the body and not the body itself.
    /// A request that makes no claim is unsigned if presigned, and otherwise must have no body.
    pub fn verify_s3(&self, request: Request<'_>, key: &SigningKey) -> Result<Payload, Error> {
        let unclaimed = if self.is_presigned() { UNSIGNED_PAYLOAD } else { EMPTY_SHA256 };
        let claim = self.content_sha256.as_deref().unwrap_or(unclaimed);
        let chunks = |trailer| Payload::SignedChunks { verifier: ChunkVerifier::new(self, key), trailer };
        let payload = match claim {
            UNSIGNED_PAYLOAD => Payload::Unsigned,
            "STREAMING-UNSIGNED-PAYLOAD-TRAILER" => Payload::UnsignedChunks,
            "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" => chunks(false),
            "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER" => chunks(true),
            hash => Payload::Sha256(from_hex(hash).ok_or(Error::Malformed(
                "x-amz-content-sha256 is not a hex SHA-256, UNSIGNED-PAYLOAD or a STREAMING form",
            ))?),
        };
        self.verify(request, key, claim, &[PathForm::Verbatim, PathForm::Reencoded])?;
        Ok(payload)
    }

    /// Verifies a request to any other API, given the SHA-256 of its body.
    ///
    /// `x-amz-content-sha256` may be absent (botocore), hex, or base64 (Iceberg's Java client, which signs
    /// the hex form all the same).
    pub fn verify_api(
        &self,
        request: Request<'_>,
        key: &SigningKey,
        body_sha256: &[u8; 32],
    ) -> Result<(), Error> {
        // A catalog client that signs under the name `s3` may follow S3's rule for paths.
        let forms: &[PathForm] = match self.scope.service.as_str() {
            "s3" => &[PathForm::Doubled, PathForm::DuckDb, PathForm::Verbatim],
            _ => &[PathForm::Doubled, PathForm::DuckDb],
        };
        let claim = self.content_sha256.as_deref();
        if claim == Some(UNSIGNED_PAYLOAD) {
            return self.verify(request, key, UNSIGNED_PAYLOAD, forms);
        }
        let hash = *body_sha256;
        if claim.is_some_and(|claim| from_hex(claim) != Some(hash) && claim != STANDARD.encode(hash)) {
            return Err(Error::BodyMismatch);
        }
        self.verify(request, key, &hex::encode(hash), forms)
    }

    fn verify(
        &self,
        request: Request<'_>,
        key: &SigningKey,
        payload: &str,
        forms: &[PathForm],
    ) -> Result<(), Error> {
        let tail = canonical::tail(request, &self.signed_headers, payload);
        for query_form in [QueryForm::Reencoded, QueryForm::Verbatim] {
            let query = query_form.apply(request.uri.query().unwrap_or_default());
            for form in forms {
                let head = [request.method.as_str(), &form.apply(request.uri.path()), &query];
                let text = canonical::string_to_sign(&self.timestamp, &self.scope, head, &tail);
                if key.check(&text, &self.bytes).is_ok() {
                    return Ok(());
                }
            }
        }
        Err(Error::Mismatch)
    }
}
