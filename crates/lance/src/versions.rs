//! The names of manifests.

/// The directory of a dataset that holds its manifests.
pub const VERSIONS: &str = "_versions/";

const SUFFIX: &str = ".manifest";
const INVERTED_DIGITS: usize = 20;

/// The name of a file in [`VERSIONS`]. A dataset keeps to one of the two schemes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ManifestName {
    pub version: u64,
    /// Whether the name counts down from the largest number, so that the newest is listed first.
    pub inverted: bool,
}

impl ManifestName {
    /// `None` for any other file, such as the manifest of a detached commit.
    pub fn parse(name: &str) -> Option<Self> {
        let digits = name.strip_suffix(SUFFIX)?;
        let (number, inverted) = (digits.parse::<u64>().ok()?, digits.len() == INVERTED_DIGITS);
        let parsed = Self { version: if inverted { u64::MAX - number } else { number }, inverted };
        (parsed.path().strip_prefix(VERSIONS) == Some(name)).then_some(parsed)
    }

    /// The file's path within its dataset.
    pub fn path(self) -> String {
        if self.inverted {
            format!("{VERSIONS}{:0INVERTED_DIGITS$}{SUFFIX}", u64::MAX - self.version)
        } else {
            format!("{VERSIONS}{}{SUFFIX}", self.version)
        }
    }
}
