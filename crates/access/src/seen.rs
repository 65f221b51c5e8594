//! Notices that a text was changed while someone was editing it.

use auth::sigv4::sha256_hex;
use records::{Error, Result};

/// The version of a text that an edit began from. The default stands for any.
#[derive(Debug, Clone, Default)]
pub struct Seen(pub Option<String>);

impl Seen {
    /// What stands for this text, or for its absence.
    pub fn digest(text: Option<&str>) -> String {
        text.map(|text| sha256_hex(text.as_bytes())).unwrap_or_default()
    }

    /// Refuses unless `current` is the text that was seen.
    pub fn check(&self, current: Option<&str>) -> Result<()> {
        if self.0.as_ref().is_some_and(|seen| *seen != Self::digest(current)) {
            return Err(Error::Conflict("Someone else has changed this since you opened it".into()));
        }
        Ok(())
    }
}
