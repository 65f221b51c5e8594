//! Prefixes of paths, which match on whole segments.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// The start of some paths, in any scheme. `s3a` and `s3n` count as `s3`, and a bare path as `file`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prefix(String);

impl FromStr for Prefix {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.is_empty() || text.ends_with("://") {
            return Err(Error::Invalid(format!("{text:?} is not a prefix: it names no bucket or folder")));
        }
        Ok(Self(text.trim_end_matches('/').into()))
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Prefix {
    /// What follows the prefix and a slash in `path`; empty if the two are the same.
    pub fn key<'a>(&self, path: &'a str) -> Result<&'a str> {
        self.rest(path).map(|rest| rest.strip_prefix('/').unwrap_or(rest))
    }

    /// The path of `key` under this prefix.
    pub fn join(&self, key: &str) -> String {
        [&self.0, "/", key].concat()
    }

    /// `path` with `to` in place of this prefix.
    pub fn replace(&self, path: &str, to: &Self) -> Result<String> {
        Ok([&to.0, self.rest(path)?].concat())
    }

    fn rest<'a>(&self, path: &'a str) -> Result<&'a str> {
        let ((scheme, root), (path_scheme, below)) = (split_scheme(&self.0), split_scheme(path));
        let climbs = |rest: &str| rest.contains("/..") && rest.split('/').any(|segment| segment == "..");
        below
            .strip_prefix(root)
            .filter(|rest| {
                scheme == path_scheme && (rest.is_empty() || rest.starts_with('/')) && !climbs(rest)
            })
            .ok_or_else(|| Error::Outside { path: path.into(), prefix: self.0.clone() })
    }
}

/// The scheme under its usual name, and the rest. Hadoop writes `file:/a` where others write `file:///a`.
pub(crate) fn split_scheme(path: &str) -> (&str, &str) {
    match path.split_once(':').filter(|(scheme, _)| !scheme.contains('/')) {
        None => ("file", path.strip_prefix("./").unwrap_or(path)),
        Some((scheme, rest)) => {
            let scheme = if matches!(scheme, "s3a" | "s3n") { "s3" } else { scheme };
            (scheme, rest.strip_prefix("//").unwrap_or(rest))
        }
    }
}

/// The last segment of a path.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
