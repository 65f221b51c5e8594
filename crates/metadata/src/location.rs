//! Whether a path lies inside a table's or view's location.

use crate::error::ensure;
use crate::{Properties, Result};

/// Properties that tell writers where to put files.
pub const PATH_PROPERTIES: [&str; 4] =
    ["write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"];

/// The one path that a location may have after its bucket. Trino collects statistics only for a table that has a path.
pub const FOLDER: &str = "table";

/// The bucket of a location in [`FOLDER`], and any other location as it is. Object keys are relative to this.
pub(crate) fn root_of(location: &str) -> &str {
    let outer = location.trim_end_matches('/').strip_suffix(FOLDER).and_then(|it| it.strip_suffix('/'));
    outer.filter(|it| !split_scheme(it).1.contains('/')).unwrap_or(location)
}

/// The object key, relative to `location`, if `path` lies inside it. `s3a` and `s3n` count as `s3`.
///
/// Keys are opaque, so one that holds `..` or `//` is returned as it is.
pub fn key_in<'a>(location: &str, path: &'a str) -> Option<&'a str> {
    remainder(location, path).filter(|key| !key.is_empty())
}

/// The key of a new file `name` in the folder that the property `setting` names, or else in `usual` below `location`.
pub fn key_for(
    location: &str,
    properties: &Properties,
    (setting, usual): (&str, &str),
    name: &str,
) -> String {
    let usual = format!("{}/{usual}", location.trim_end_matches('/'));
    match key_in(root_of(location), properties.get(setting).unwrap_or(&usual)) {
        Some(folder) => format!("{}/{name}", folder.trim_end_matches('/')),
        None => name.into(),
    }
}

/// What follows `location` and a slash in `path`; empty if the two are the same.
fn remainder<'a>(location: &str, path: &'a str) -> Option<&'a str> {
    let ((scheme, root), (path_scheme, path)) = (split_scheme(location), split_scheme(path));
    let rest = path.strip_prefix(root.trim_end_matches('/')).filter(|_| scheme == path_scheme)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

fn split_scheme(path: &str) -> (&str, &str) {
    match path.split_once("://") {
        Some(("s3a" | "s3n", rest)) => ("s3", rest),
        Some(parts) => parts,
        None => ("", path),
    }
}

/// Checks that a document belongs at `expected` and sends no writer elsewhere.
pub(crate) fn check_placement(expected: &str, location: &str, properties: &Properties) -> Result<()> {
    let expected = root_of(expected);
    ensure!(
        remainder(expected, root_of(location)) == Some(""),
        "Invalid location {location}: must be {expected}"
    );
    for name in PATH_PROPERTIES {
        let Some(path) = properties.get(name) else { continue };
        // Some clients resolve `..` before they send a request.
        let inside = remainder(expected, path).is_some_and(|key| key.split('/').all(|part| part != ".."));
        ensure!(inside, "Invalid {name} {path}: must lie inside the location {expected}");
    }
    Ok(())
}
