//! The body of a request to one of the JSON APIs, on its way in: hashed, weighed and admitted.

use axum::body::Body;
use bytes::Bytes;
use catalog::{Buffer, Caller, Catalog, Error, Holder, Result};
use http_body::Body as _;
use http_body_util::BodyExt;
use ring::digest::{Context, SHA256};

const MAX_BODY_BYTES: u64 = 64 << 20;
/// The most values in a JSON body. Parsed, a value of two bytes takes as much as a long one, so size alone bounds
/// nothing.
pub(crate) const MAX_VALUES: u64 = 2_000_000;
/// About what a parsed value takes beside its text, in the worst of the usual shapes.
const VALUE_BYTES: u64 = 256;

/// A body that is being read, or has been.
pub(crate) struct Intake<'a> {
    hash: Context,
    size: u64,
    /// At least as many as its JSON has: commas and opening brackets are counted in strings too.
    pub(crate) values: u64,
    kept: Result<Buffer<'a>>,
}

impl<'a> Intake<'a> {
    /// A body that finds no room is still read to its end, since its hash may show that it is a resend.
    pub(crate) async fn of(catalog: &'a Catalog, sender: Holder, body: Body) -> Result<Self> {
        let most = check_size(body.size_hint().exact().unwrap_or(MAX_BODY_BYTES))?;
        let kept = Ok(catalog.memory.buffer(sender, most));
        let mut intake = Self { hash: Context::new(&SHA256), size: 0, values: 0, kept };
        if !body.is_end_stream() {
            let timeout = catalog.settings().body_timeout;
            let late = |_| Error::Invalid(format!("The request body did not arrive within {timeout:?}"));
            tokio::time::timeout(timeout, intake.read(body)).await.map_err(late)??;
        }
        Ok(intake)
    }

    pub(crate) fn sha256(&self) -> [u8; 32] {
        self.hash.clone().finish().as_ref().first_chunk().copied().unwrap_or_default()
    }

    /// The bytes, with room reserved for parsing them for as long as they live, or why there was none.
    pub(crate) async fn into_bytes(self, caller: &Caller) -> Result<Bytes> {
        self.kept?.into_parsable(caller, self.size + self.values.min(MAX_VALUES) * VALUE_BYTES).await
    }

    async fn read(&mut self, mut body: Body) -> Result<()> {
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Error::Invalid("The request body was cut short".into()))?;
            let Some(data) = frame.data_ref() else { continue };
            self.size = check_size(self.size + data.len() as u64)?;
            self.hash.update(data);
            self.values += data.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count() as u64;
            if let Ok(buffer) = &mut self.kept
                && let Err(refusal) = buffer.push(data).await
            {
                self.kept = Err(refusal);
            }
        }
        Ok(())
    }
}

fn check_size(size: u64) -> Result<u64> {
    if size > MAX_BODY_BYTES {
        return Err(Error::TooLarge(format!("The request body is over the limit of {MAX_BODY_BYTES} bytes")));
    }
    Ok(size)
}
