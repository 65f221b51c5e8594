//! A request's body in memory, charged as it arrives.

use bytes::Bytes;

use super::{FREE_BYTES, Holder, Memory, Reservation};
use crate::Result;

/// A body that is being buffered.
pub struct Buffer<'a> {
    memory: &'a Memory,
    holder: Holder,
    most: u64,
    bytes: Vec<u8>,
    reservation: Option<Reservation>,
}

impl Memory {
    /// Starts on a body of at most `most` bytes. Nothing is charged for bytes that are only announced.
    pub fn buffer(&self, holder: impl Into<Holder>, most: u64) -> Buffer<'_> {
        Buffer { memory: self, holder: holder.into(), most, bytes: Vec::new(), reservation: None }
    }
}

impl Buffer<'_> {
    /// Adds what has arrived, once there is room for it.
    pub async fn push(&mut self, data: &[u8]) -> Result<()> {
        let size = (self.bytes.len() + data.len()) as u64;
        if size > FREE_BYTES && (self.reservation.is_none() || size > self.bytes.capacity() as u64) {
            let (bodies, room) = (&self.memory.bodies, size.next_power_of_two().min(self.most).max(size));
            match self.reservation.as_mut().and_then(|it| it.grant.as_mut()) {
                Some(grant) => {
                    bodies
                        .patiently(async {
                            grant.grow_to(room).await;
                            Some(())
                        })
                        .await?
                }
                None => {
                    let grant = bodies.reserve(self.holder, room, self.most.max(room)).await?;
                    self.reservation = Some(self.memory.reservation(self.holder, Some(grant)));
                }
            }
            self.bytes.reserve_exact(room as usize - self.bytes.len());
        }
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    /// How much has arrived.
    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The body, which stays charged for as long as it lives.
    pub fn into_bytes(self) -> Bytes {
        match self.reservation {
            Some(reservation) => reservation.shrink_around(self.bytes.into()),
            None => self.bytes.into(),
        }
    }

    /// The same, with `parsed` more bytes charged to the verified `holder` for what a large body is parsed into.
    pub async fn into_parsable(self, holder: impl Into<Holder>, parsed: u64) -> Result<Bytes> {
        if self.reservation.is_none() {
            return Ok(self.into_bytes());
        }
        let memory = self.memory;
        let bytes = self.into_bytes();
        Ok(hold(memory.take(&memory.parsing, holder.into(), parsed).await?, bytes))
    }
}

/// The same bytes, which keep `held` for as long as they live.
pub(crate) fn hold(held: impl Send + 'static, bytes: Bytes) -> Bytes {
    struct Charged<T>(Bytes, T);

    impl<T> AsRef<[u8]> for Charged<T> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }

    Bytes::from_owner(Charged(bytes, held))
}
