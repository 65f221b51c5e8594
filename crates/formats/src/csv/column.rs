//! What the values of a column show of its type and its notation.

use metadata::PrimitiveType as P;

use super::notation::{DATE_FORMATS, Notation, date, number};
use super::{Dialect, is_null_word};
use crate::Guess;
use crate::guess::wider;
use crate::scalar::{Scalar, boolean};

const MARKS: [char; 2] = ['.', ','];

/// Each field says what all values so far could be.
#[derive(Clone)]
pub(super) struct Evidence {
    is_empty: bool,
    /// Whether there were words such as `NA`, which count for nothing else.
    has_null_words: bool,
    is_boolean: bool,
    /// Under each of [`MARKS`]: `long`, `double`, or `string` for numbers that neither would keep as they are.
    numbers: [Option<P>; 2],
    has_comma: bool,
    /// Whether a `double` would change one of its whole numbers.
    has_wide_integer: bool,
    moment: Option<P>,
    date_formats: Vec<String>,
    /// Whether any date needed one of those.
    has_local_date: bool,
    given_decimal: Option<char>,
}

impl Evidence {
    pub fn new(dialect: &Dialect) -> Self {
        Self {
            is_empty: true,
            has_null_words: false,
            is_boolean: true,
            numbers: MARKS.map(|mark| dialect.decimal.is_none_or(|given| given == mark).then_some(P::Long)),
            has_comma: false,
            has_wide_integer: false,
            moment: Some(P::Date),
            date_formats: dialect
                .date_format
                .clone()
                .map_or_else(|| DATE_FORMATS.map(Into::into).into(), |given| vec![given]),
            has_local_date: false,
            given_decimal: dialect.decimal,
        }
    }

    pub fn add(&mut self, text: &str) {
        if text.is_empty() || is_null_word(text) {
            self.has_null_words |= !text.is_empty();
            return;
        }
        self.is_empty = false;
        self.is_boolean &= boolean(text).is_some();
        self.has_comma |= text.contains(',');
        self.has_wide_integer |=
            text.len() > 15 && text.parse::<i64>().is_ok() && Scalar::Number(text).to(&P::Double).is_err();
        for (known, mark) in self.numbers.iter_mut().zip(MARKS) {
            *known = known.take().and_then(|known| {
                let own = number_type(&number(text, mark)?);
                Some(wider(&known, &own).unwrap_or(P::String))
            });
        }
        self.moment = self.moment.take().and_then(|known| wider(&known, &self.moment_type(text)?));
    }

    fn moment_type(&mut self, text: &str) -> Option<P> {
        let in_utc = text.strip_suffix(" UTC").map(|time| format!("{time}Z"));
        Guess::moment(in_utc.as_deref().unwrap_or(text)).or_else(|| {
            let kind = self.date_formats.iter().find_map(|format| Guess::moment(&date(text, format)?))?;
            self.date_formats.retain(|format| date(text, format).is_some());
            self.has_local_date = true;
            Some(kind)
        })
    }

    /// The one decimal mark under which it holds numbers. Points alone may as well be those of an address.
    fn decimal(&self, delimiter: u8) -> Option<char> {
        match &self.numbers {
            [Some(_), None] => Some('.'),
            [None, Some(_)] if self.has_comma || delimiter == b';' => Some(','),
            _ => None,
        }
    }

    /// Each column's notation and, unless it is empty, its type. Where its own values leave a doubt, the others' count.
    pub fn conclude(all: Vec<Self>, delimiter: u8) -> Vec<(Notation, Option<P>)> {
        let mut marks = all.iter().filter_map(|it| it.decimal(delimiter));
        let common_mark = marks.next().filter(|first| marks.all(|mark| mark == *first));
        let dated: Vec<_> = all.iter().filter(|it| it.moment.is_some() && it.has_local_date).collect();
        let usual_decimal = if delimiter == b';' { ',' } else { '.' };
        let conclude = |own: &Self| {
            let decimal = own.given_decimal.or(own.decimal(delimiter)).or(common_mark);
            let is_common = |format: &&String| dated.iter().all(|it| it.date_formats.contains(format));
            let common: Vec<_> = own.date_formats.iter().filter(is_common).cloned().collect();
            let date_formats = if common.is_empty() { own.date_formats.clone() } else { common };
            let number = own.numbers[usize::from(decimal.unwrap_or(usual_decimal) == ',')].clone();
            let kind = match own {
                Self { is_empty: true, has_null_words, .. } => has_null_words.then_some(P::String),
                Self { is_boolean: true, .. } => Some(P::Boolean),
                Self { moment: Some(kind), .. } => Some(kind.clone()),
                _ => number.filter(|it| *it != P::Double || !own.has_wide_integer).or(Some(P::String)),
            };
            (Notation { decimal, usual_decimal, date_formats }, kind)
        };
        all.iter().map(conclude).collect()
    }
}

/// A code with a leading zero or plus is text, and so is a number with more digits than a type keeps.
fn number_type(number: &str) -> P {
    match number.strip_prefix('-').unwrap_or(number).as_bytes() {
        [b'+', ..] | [b'0', b'0'..=b'9', ..] => P::String,
        digits if digits.iter().all(u8::is_ascii_digit) => {
            number.parse::<i64>().map_or(P::String, |_| P::Long)
        }
        _ => Scalar::Number(number).to(&P::Double).map_or(P::String, |_| P::Double),
    }
}
