//! Numbers and dates as they are written in one place or another.

use std::borrow::Cow;

use jiff::civil::{Date, DateTime, Time};
use metadata::PrimitiveType as P;

use crate::error::{excerpt, invalid};
use crate::{Guess, Result};

/// Beside ISO 8601.
pub(super) const DATE_FORMATS: [&str; 16] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%Y.%m.%d",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d.%m.%y",
    "%d-%b-%y",
];

/// How one column is written, as far as its file shows.
#[derive(Debug, Clone)]
pub(super) struct Notation {
    pub decimal: Option<char>,
    /// The mark that a number is taken to have if it has only that one, and nothing else tells.
    pub usual_decimal: char,
    pub date_formats: Vec<String>,
}

impl Notation {
    /// A value in the form in which Iceberg writes its type. What is not understood stays, and is refused by its type.
    pub fn standard<'a>(&self, text: &'a str, kind: &P) -> Result<Cow<'a, str>> {
        match kind {
            P::Int | P::Long | P::Float | P::Double | P::Decimal { .. } => self.standard_number(text),
            _ if (*kind == P::Date || kind.is_timestamp()) && text.as_bytes().get(4) != Some(&b'-') => {
                self.standard_date(text)
            }
            _ if kind.is_timestamp()
                && let Some(time) = text.strip_suffix(" UTC") =>
            {
                Ok(format!("{time}Z").into())
            }
            _ if (*kind == P::Date || kind.is_timestamp())
                && !self.date_formats.is_empty()
                && Guess::moment(text).is_none() =>
            {
                self.standard_date(text)
            }
            _ => Ok(text.into()),
        }
    }

    fn standard_number<'a>(&self, text: &'a str) -> Result<Cow<'a, str>> {
        let is_plain =
            |byte: u8| byte.is_ascii_digit() || byte == b'-' || (byte == b'.' && self.decimal == Some('.'));
        if text.bytes().all(is_plain) {
            return Ok(text.into());
        }
        let other = if self.usual_decimal == '.' { ',' } else { '.' };
        match (self.decimal, number(text, self.usual_decimal), number(text, other)) {
            (Some(mark), ..) => number(text, mark).map(Cow::from).ok_or_else(|| {
                invalid!("\"{}\" is not a number with the decimal mark '{mark}'", excerpt(text))
            }),
            (None, Some(usual), Some(unusual)) if text.contains(other) => Err(invalid!(
                "{text} may be {usual} or {unusual}: give --decimal {other} or --decimal {}",
                self.usual_decimal
            )),
            (None, usual, unusual) => Ok(usual.or(unusual).map_or(text.into(), Cow::from)),
        }
    }

    fn standard_date<'a>(&self, text: &'a str) -> Result<Cow<'a, str>> {
        let mut readings = self.date_formats.iter().filter_map(|format| Some((format, date(text, format)?)));
        let Some((format, first)) = readings.next() else { return Ok(text.into()) };
        match readings.find(|(_, other)| *other != first) {
            Some((rival, _)) => Err(invalid!(
                "{text} may be either of two days: give --date-format {format} or --date-format {rival}"
            )),
            None => Ok(first.into()),
        }
    }
}

/// A number that has this decimal `mark`, and perhaps groups of thousands, with a point and without the groups.
pub(super) fn number(text: &str, mark: char) -> Option<String> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, fraction) =
        unsigned.split_once(mark).map_or((unsigned, None), |(whole, rest)| (whole, Some(rest)));
    let is_separator = |c: char| matches!(c, ',' | '.' | ' ' | '\'' | '\u{a0}' | '\u{202f}');
    let (mut groups, mut plain) = (whole.split(is_separator), String::with_capacity(text.len()));
    let first = groups.next()?;
    plain.extend([&text[..text.len() - unsigned.len()], first]);
    for group in groups {
        let is_grouped = group.len() == 3 && (1..=3).contains(&first.len()) && !first.starts_with('0');
        (is_grouped && group.bytes().all(|byte| byte.is_ascii_digit())).then(|| plain.push_str(group))?;
    }
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    plain.parse::<f64>().is_ok().then_some(plain)
}

/// A date in this `format`, perhaps with a time after it, in ISO 8601.
pub(super) fn date(text: &str, format: &str) -> Option<String> {
    if format.contains("%M") || format.contains("%T") || format.contains("%R") {
        return DateTime::strptime(format, text).ok().map(|moment| moment.to_string());
    }
    let split = text.find(':').and_then(|colon| text[..colon].rfind([' ', 'T']));
    let (day, time) =
        split.map_or((text, None), |at| (text[..at].trim_end_matches([' ', ',']), Some(&text[at + 1..])));
    // Otherwise a version such as 1.2.10 would be a date.
    let is_short = day.len() < if format.contains('.') { 8 } else { 6 };
    let day = Date::strptime(format, day).ok().filter(|day| day.year() >= 1000 && !is_short)?;
    Some(match time {
        None => day.to_string(),
        Some(time) => {
            match ["%I:%M:%S %p", "%I:%M %p"].iter().find_map(|format| Time::strptime(format, time).ok()) {
                Some(time) => format!("{day}T{time}"),
                None => format!("{day}T{}{time}", if time.find(':') == Some(1) { "0" } else { "" }),
            }
        }
    })
}
