//! The `Condition` element.

use std::cmp::Ordering;
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::tz::Offset;

use super::json::Node;
use super::pattern::{Pattern, Syntax};
use super::{Error, Facts, Key, Value};

/// One operator applied to one key.
#[derive(Debug)]
pub(super) struct Condition {
    key: Key,
    test: Test,
    negated: bool,
    /// Whether every value of the key must pass, and not just one.
    every: bool,
    when_absent: bool,
}

/// A value passes if it stands in the relation to any of those listed.
#[derive(Debug)]
enum Test {
    Matches(Vec<Pattern>),
    EqualsIgnoringCase(Vec<Pattern>),
    Number(Relation, Vec<f64>),
    Date(Relation, Vec<i64>),
    Within(Vec<IpNet>),
    /// The `Null` operator: the outcome when the key is there.
    Present(bool),
}

type Relation = fn(Ordering) -> bool;

/// Reads a `Condition` block. All of its conditions must hold.
pub(super) fn parse(block: &Node<'_>, syntax: Syntax) -> Result<Vec<Condition>, Error> {
    let mut conditions = Vec::new();
    for (operator, keys) in block.fields()? {
        let fields = keys.fields()?;
        if fields.is_empty() {
            return Err(keys.error("no condition key is named"));
        }
        for (name, values) in fields {
            let key = Key::parse(name, syntax.claims).map_err(|problem| values.error(problem))?;
            let condition = Condition::parse(operator, key, &values, syntax)?;
            conditions.push(condition.ok_or_else(|| keys.error("unknown condition operator"))?);
        }
    }
    Ok(conditions)
}

impl Condition {
    fn parse(operator: &str, key: Key, values: &Node<'_>, syntax: Syntax) -> Result<Option<Self>, Error> {
        if operator == "Null" {
            let wanted = values.each(boolean)?;
            let (test, when_absent) = (Test::Present(wanted.contains(&false)), wanted.contains(&true));
            return Ok(Some(Self { key, test, negated: false, every: false, when_absent }));
        }
        let (for_all, name) = match operator.split_once(':') {
            Some(("ForAllValues", name)) => (Some(true), name),
            Some(("ForAnyValue", name)) => (Some(false), name),
            _ => (None, operator),
        };
        let (name, if_exists) = name.strip_suffix("IfExists").map_or((name, false), |name| (name, true));
        let negated = name.contains("Not");
        // Unqualified, a negated operator is the plain one's opposite: no value may match.
        let every = for_all.unwrap_or(negated);
        let test = Test::parse(name, values, syntax)?;
        Ok(test.map(|test| Self { key, test, negated, every, when_absent: if_exists || every }))
    }

    /// Its key, if that is a claim of a web identity.
    pub(super) fn claim(&self) -> Option<&str> {
        if let Key::Claim(name) = &self.key { Some(name) } else { None }
    }

    pub(super) fn holds(&self, facts: Facts<'_, '_>) -> bool {
        let passes = |value: Value<'_>| self.test.passes(value, facts) != self.negated;
        match facts(&self.key) {
            None | Some(Value::List([])) => self.when_absent,
            Some(Value::List(values)) if self.every => values.iter().all(|it| passes(Value::Text(it))),
            Some(Value::List(values)) => values.iter().any(|it| passes(Value::Text(it))),
            Some(value) => passes(value),
        }
    }
}

impl Test {
    fn parse(operator: &str, values: &Node<'_>, syntax: Syntax) -> Result<Option<Self>, Error> {
        let patterns = |wildcards| values.each(|text| Pattern::parse(text, Syntax { wildcards, ..syntax }));
        let ordered = |family| operator.strip_prefix(family).and_then(relation);
        Ok(Some(match (operator, ordered("Numeric"), ordered("Date")) {
            (_, Some(relation), _) => Self::Number(relation, values.each(number)?),
            (_, _, Some(relation)) => Self::Date(relation, values.each(date)?),
            ("StringEquals" | "StringNotEquals", ..) => Self::Matches(patterns(false)?),
            ("StringLike" | "StringNotLike", ..) => Self::Matches(patterns(true)?),
            ("ArnEquals" | "ArnNotEquals" | "ArnLike" | "ArnNotLike", ..) => Self::Matches(patterns(true)?),
            ("StringEqualsIgnoreCase" | "StringNotEqualsIgnoreCase", ..) => {
                Self::EqualsIgnoringCase(patterns(false)?)
            }
            ("Bool", ..) => values.each(boolean).and(patterns(false).map(Self::EqualsIgnoringCase))?,
            ("IpAddress" | "NotIpAddress", ..) => Self::Within(values.each(network)?),
            _ => return Ok(None),
        }))
    }

    fn passes(&self, value: Value<'_>, facts: Facts<'_, '_>) -> bool {
        match (self, value) {
            (Self::Present(outcome), _) => *outcome,
            (Self::Date(relation, bounds), Value::Time(time)) => related(*relation, time, bounds),
            (Self::Within(networks), Value::Address(address)) => {
                networks.iter().any(|network| network.contains(&address.to_canonical()))
            }
            _ => value.text().is_some_and(|text| self.passes_text(&text, facts)),
        }
    }

    fn passes_text(&self, text: &str, facts: Facts<'_, '_>) -> bool {
        match self {
            Self::Matches(patterns) => patterns.iter().any(|it| it.matches(text, facts)),
            Self::EqualsIgnoringCase(patterns) => {
                patterns.iter().any(|it| it.equals_ignoring_case(text, facts))
            }
            Self::Number(relation, bounds) => number(text).is_ok_and(|it| related(*relation, it, bounds)),
            Self::Date(relation, bounds) => date(text).is_ok_and(|it| related(*relation, it, bounds)),
            Self::Within(_) => text.parse().is_ok_and(|it| self.passes(Value::Address(it), facts)),
            Self::Present(outcome) => *outcome,
        }
    }
}

fn relation(name: &str) -> Option<Relation> {
    match name {
        "Equals" | "NotEquals" => Some(Ordering::is_eq),
        "LessThan" => Some(Ordering::is_lt),
        "LessThanEquals" => Some(Ordering::is_le),
        "GreaterThan" => Some(Ordering::is_gt),
        "GreaterThanEquals" => Some(Ordering::is_ge),
        _ => None,
    }
}

fn related<T: PartialOrd>(relation: Relation, value: T, bounds: &[T]) -> bool {
    bounds.iter().any(|bound| value.partial_cmp(bound).is_some_and(relation))
}

fn boolean(text: &str) -> Result<bool, String> {
    text.to_ascii_lowercase().parse().map_err(|_| format!("{text:?} is neither true nor false"))
}

fn number(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|it: &f64| it.is_finite()).ok_or_else(|| format!("{text:?} is not a number"))
}

/// Milliseconds since the epoch, from ISO 8601 (UTC unless it says otherwise) or from seconds.
fn date(text: &str) -> Result<i64, String> {
    let civil = || Offset::UTC.to_timestamp(text.parse()?);
    let time = match text.parse() {
        // Read as seconds, a year or a date without hyphens would fall in the early 1970s.
        Ok(seconds) if text.len() > 8 => jiff::Timestamp::from_second(seconds),
        _ => text.parse().or_else(|_| civil()),
    };
    time.map(jiff::Timestamp::as_millisecond)
        .map_err(|_| format!("{text:?} is not a time such as 2030-01-31T12:00:00Z"))
}

fn network(text: &str) -> Result<IpNet, String> {
    let parsed = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    parsed.map_err(|_| format!("{text:?} is not an IP address or a range such as 10.0.0.0/8"))
}
