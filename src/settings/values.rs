//! Settings as people type them.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use http::Uri;

type Result<T> = std::result::Result<T, String>;

const SECOND: u64 = 1000;
const DAY: u64 = 24 * 3600 * SECOND;
const MAX_DAYS: u64 = 36_500;

pub fn duration(text: &str) -> Result<Duration> {
    let units = [("ms", 1), ("s", SECOND), ("m", 60 * SECOND), ("h", 3600 * SECOND), ("d", DAY)];
    let millis = if text == "0" { Some(0) } else { quantity(text, &units) };
    let millis = millis.filter(|millis| *millis <= MAX_DAYS * DAY).map(Duration::from_millis);
    millis.ok_or_else(|| format!("expected a time such as 500ms, 90s, 10m, 1h or 7d, of at most {MAX_DAYS}d"))
}

pub fn positive_duration(text: &str) -> Result<Duration> {
    Some(duration(text)?).filter(|time| !time.is_zero()).ok_or_else(|| "expected a time above zero".into())
}

pub fn size(text: &str) -> Result<u64> {
    let bytes = any_size(text).ok().filter(|bytes| (1 << 10..=1 << 40).contains(bytes));
    bytes.ok_or_else(|| "expected a size such as 64KiB, 128MiB or 2GB, from 1KiB to 1024GiB".into())
}

/// A size of a disk's order.
pub fn any_size(text: &str) -> Result<u64> {
    let binary = [("kib", 1 << 10), ("mib", 1 << 20), ("gib", 1 << 30), ("tib", 1 << 40)];
    let decimal = [
        ("", 1),
        ("b", 1),
        ("kb", 1000),
        ("mb", 1_000_000),
        ("gb", 1_000_000_000),
        ("tb", 1_000_000_000_000),
    ];
    let whole = |text: &str| quantity(text, &binary).or_else(|| quantity(text, &decimal));
    let bytes = match text.trim().split_once('.') {
        None => whole(text),
        Some((before, after)) => {
            let digits = after.bytes().take_while(u8::is_ascii_digit).count() as u32;
            whole(&[before, after].concat())
                .zip(10_u64.checked_pow(digits))
                .map(|(scaled, scale)| scaled / scale)
        }
    };
    bytes.ok_or_else(|| "expected a number and a unit, such as 500MB, 1.5GiB or 2TB".into())
}

/// A whole number and one of `units`.
fn quantity(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let (_, factor) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))?;
    number.parse::<u64>().ok()?.checked_mul(*factor)
}

/// A file or folder of this machine. A URL would otherwise become a folder with a name such as `s3:`.
pub fn local_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| match backup::scheme(&path.to_string_lossy()) {
        Some(scheme) => Err(format!("expected a path on this machine, and not a URL of {scheme}:")),
        None => Ok(path),
    })
}

/// A timestamp, or an age, in milliseconds since the epoch.
pub fn instant(text: &str) -> Result<i64> {
    let now = jiff::Timestamp::now();
    let time = text.trim().parse().ok().or_else(|| now.checked_sub(duration(text).ok()?).ok());
    let time =
        time.ok_or("expected a time with its zone, such as 2026-03-02T09:30:00Z, or an age such as 2h")?;
    Ok(time.as_millisecond())
}

pub fn address(text: &str) -> Result<String> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() => {
            Ok(text.into())
        }
        _ => Err("expected a host and a port, such as 127.0.0.1:8181 or [::]:8181".into()),
    }
}

/// S3 clients sign the path, so a proxy cannot put the server under one.
pub fn url(text: &str) -> Result<String> {
    let text = text.trim_end_matches('/');
    let bare = text.parse::<Uri>().is_ok_and(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.path() == "/"
            && !text.contains(['?', '#', '@'])
    });
    bare.then(|| text.into())
        .ok_or_else(|| "expected a URL without a path, such as https://lake.example.com".into())
}

pub fn region(text: &str) -> Result<String> {
    let legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if (1..=63).contains(&text.len()) && text.chars().all(legal) {
        return Ok(text.into());
    }
    Err("expected up to 63 lower-case letters, digits and hyphens, such as eu-west-1".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_sizes_take_units() {
        assert_eq!(duration("90s"), Ok(Duration::from_secs(90)));
        assert_eq!(duration("7 d"), Ok(Duration::from_secs(7 * 86_400)));
        assert_eq!(duration("0"), Ok(Duration::ZERO));
        assert_eq!(size("128MiB"), Ok(128 << 20));
        assert_eq!(size("2 gb"), Ok(2_000_000_000));
        assert_eq!(size("4096"), Ok(4096));
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for text in ["", "7", "1.5h", "-1s", "1h30m", "1w", "99999999999999999d"] {
            assert!(duration(text).is_err(), "{text}");
        }
        for text in ["", "128", "128M", "1,024KiB", "99999999999GiB"] {
            assert!(size(text).is_err(), "{text}");
        }
        for text in ["lake.example.com", "ftp://lake", "http://lake/iceberg", "http://a:b@lake"] {
            assert!(url(text).is_err(), "{text}");
        }
    }
}
