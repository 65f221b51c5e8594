//! Dates of any year. `jiff` has only the years -9999 to 9999, while an Iceberg date reaches millions of years,
//! and DuckDB writes its `infinity` there. The calendar repeats every 400 years, so whole cycles are set aside.

use std::borrow::Cow;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use metadata::PrimitiveType;

use super::{NANOS_PER_DAY, nanos_per_unit};

const CYCLE_YEARS: i128 = 400;
const CYCLE_NANOS: i128 = 146_097 * NANOS_PER_DAY;

/// The year of a count of a type's units since 1970, and the same moment of a year that is like it.
pub(crate) fn civil(kind: &PrimitiveType, units: i128) -> Option<(i128, DateTime)> {
    let nanos = units.checked_mul(nanos_per_unit(kind)?)?;
    let within = SignedDuration::try_from_nanos_i128(nanos.rem_euclid(CYCLE_NANOS))?;
    let alike = DateTime::constant(1970, 1, 1, 0, 0, 0, 0).checked_add(within).ok()?;
    Some((i128::from(alike.year()) + nanos.div_euclid(CYCLE_NANOS) * CYCLE_YEARS, alike))
}

/// A date as ISO 8601 and Java write it: a year outside 0 to 9999 has a sign.
pub(super) fn date_text(year: i128, alike: DateTime) -> String {
    let year = if (0..=9999).contains(&year) { format!("{year:04}") } else { format!("{year:+05}") };
    format!("{year}-{:02}-{:02}", alike.month(), alike.day())
}

pub(super) fn nanos_of_day(time: Time) -> i128 {
    time.duration_since(Time::midnight()).as_nanos()
}

/// The nanoseconds since 1970 of a date or timestamp. No offset means UTC.
pub(super) fn epoch_nanos(text: &str) -> Option<i128> {
    let (cycles, alike) = match text.strip_prefix(['+', '-']) {
        None => (0, Cow::from(text)),
        Some(unsigned) => {
            let (digits, rest) = unsigned.split_once('-')?;
            let year = i128::from(text.get(..=digits.len())?.parse::<i32>().ok()?);
            (year.div_euclid(CYCLE_YEARS), format!("{:04}-{rest}", year.rem_euclid(CYCLE_YEARS)).into())
        }
    };
    // Read in pieces, because `jiff::Timestamp` ends before the popular 9999-12-31.
    let pieces = Pieces::parse(&*alike).ok()?;
    let offset = pieces.to_numeric_offset().map_or(0, |offset| i128::from(offset.seconds()));
    let day = pieces.date().duration_since(Date::constant(1970, 1, 1)).as_nanos();
    Some(cycles * CYCLE_NANOS + day + pieces.time().map_or(0, nanos_of_day) - offset * 1_000_000_000)
}
