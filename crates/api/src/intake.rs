//! The body of a request to one of the JSON APIs, on its way in: hashed, weighed and admitted.

use axum::body::Body;
use bytes::Bytes;
use catalog::{Catalog, Error, Reservation, Result};
use http_body::Body as _;
use http_body_util::BodyExt;
use ring::digest::{Context, SHA256};

const MAX_BODY_BYTES: u64 = 64 << 20;
/// A body this small costs no more than its connection's buffers, and needs no admission.
const FREE_BYTES: u64 = 64 << 10;
/// The most values in a JSON body. Parsed, a value of two bytes takes as much as a long one, so size alone bounds
/// nothing.
pub(crate) const MAX_VALUES: u64 = 2_000_000;
/// About what a parsed value takes beside its text, in the worst of the usual shapes.
const VALUE_BYTES: u64 = 256;

/// A body that is being read, or has been.
pub(crate) struct Intake<'a> {
    catalog: &'a Catalog,
    hash: Context,
    size: u64,
    /// At least as many as its JSON has: commas and opening brackets are counted in strings too.
    pub(crate) values: u64,
    kept: Result<(Vec<u8>, Option<Reservation>)>,
}

impl<'a> Intake<'a> {
    /// A body that finds no room is still read to its end, since its hash may show that it is a resend.
    pub(crate) async fn of(catalog: &'a Catalog, body: Body) -> Result<Self> {
        let mut intake =
            Self { catalog, hash: Context::new(&SHA256), size: 0, values: 0, kept: Ok((Vec::new(), None)) };
        if !body.is_end_stream() {
            intake.read(body).await?;
        }
        Ok(intake)
    }

    pub(crate) fn sha256(&self) -> [u8; 32] {
        self.hash.clone().finish().as_ref().first_chunk().copied().unwrap_or_default()
    }

    /// The bytes, with room reserved for parsing them for as long as they live, or why there was none.
    pub(crate) async fn into_bytes(self) -> Result<Bytes> {
        let (bytes, reservation) = self.kept?;
        let Some(reservation) = reservation else { return Ok(bytes.into()) };
        let parsing =
            self.catalog.memory.admit_parsing(self.size + self.values.min(MAX_VALUES) * VALUE_BYTES).await?;
        Ok(parsing.attach(reservation.attach(bytes.into())))
    }

    async fn read(&mut self, mut body: Body) -> Result<()> {
        let declared = body.size_hint().exact();
        self.make_room(declared.unwrap_or_default(), declared).await?;
        let timeout = self.catalog.settings().body_timeout;
        let receive = async {
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|_| Error::Invalid("The request body was cut short".into()))?;
                let Some(data) = frame.data_ref() else { continue };
                self.size += data.len() as u64;
                self.make_room(self.size, declared).await?;
                self.hash.update(data);
                self.values += data.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count() as u64;
                if let Ok((bytes, _)) = &mut self.kept {
                    bytes.extend_from_slice(data);
                }
            }
            Ok(())
        };
        let late = |_| Error::Invalid(format!("The request body did not arrive within {timeout:?}"));
        tokio::time::timeout(timeout, receive).await.map_err(late)?
    }

    async fn make_room(&mut self, size: u64, declared: Option<u64>) -> Result<()> {
        if size > MAX_BODY_BYTES {
            return Err(Error::TooLarge(format!(
                "The request body is over the limit of {MAX_BODY_BYTES} bytes"
            )));
        }
        let Ok((bytes, reservation @ None)) = &mut self.kept else { return Ok(()) };
        if size > FREE_BYTES {
            match self.catalog.memory.admit_body(declared.unwrap_or(MAX_BODY_BYTES)).await {
                Ok(granted) => {
                    bytes.reserve(usize::try_from(size).unwrap_or_default());
                    *reservation = Some(granted);
                }
                Err(refusal) => self.kept = Err(refusal),
            }
        }
        Ok(())
    }
}
