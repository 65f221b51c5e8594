//! Text with wildcards and `${variables}`.

use super::{Facts, Key, Value};

/// What the characters of a pattern mean.
#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub wildcards: bool,
    /// Off in policies of version 2008-10-17.
    pub variables: bool,
    pub claims: bool,
}

#[derive(Debug)]
pub(super) struct Pattern(Vec<Piece>);

#[derive(Debug)]
enum Piece {
    Literal(String),
    /// Its value is never read as a pattern, so a name cannot widen a grant.
    Variable {
        key: Key,
        default: Option<String>,
    },
    AnyOne,
    AnyRun,
}

impl Pattern {
    /// A pattern with wildcards and no variables.
    pub(super) fn glob(text: &str) -> Self {
        let mut pattern = Self(Vec::new());
        pattern.push(text, true);
        pattern
    }

    pub(super) fn parse(mut text: &str, syntax: Syntax) -> Result<Self, String> {
        let mut pattern = Self(Vec::new());
        while let Some((before, rest)) = text.split_once("${").filter(|_| syntax.variables) {
            let (inside, after) = rest.split_once('}').ok_or("a variable's ${ has no closing }")?;
            pattern.push(before, syntax.wildcards);
            match inside {
                "*" | "?" | "$" => pattern.push(inside, false),
                _ => pattern.0.push(variable(inside, syntax.claims)?),
            }
            text = after;
        }
        pattern.push(text, syntax.wildcards);
        Ok(pattern)
    }

    fn push(&mut self, text: &str, wildcards: bool) {
        for symbol in text.chars() {
            match (symbol, self.0.last_mut()) {
                ('*', Some(Piece::AnyRun)) if wildcards => {}
                ('*', _) if wildcards => self.0.push(Piece::AnyRun),
                ('?', _) if wildcards => self.0.push(Piece::AnyOne),
                (_, Some(Piece::Literal(literal))) => literal.push(symbol),
                _ => self.0.push(Piece::Literal(symbol.into())),
            }
        }
    }

    /// Whether the whole of `text` matches. A variable without a value matches nothing.
    ///
    /// Only the latest `*` is ever widened, so the work is at most the product of the two lengths.
    pub(super) fn matches(&self, text: &str, facts: Facts<'_, '_>) -> bool {
        let (mut pieces, mut rest) = (self.0.as_slice(), text);
        let mut retry = None;
        loop {
            let step = match pieces {
                [] if rest.is_empty() => return true,
                [] => None,
                [Piece::AnyRun] => return true,
                [Piece::AnyRun, after @ ..] => {
                    let Some(from) = seek(after, rest) else { return false };
                    retry = skip_one(from).map(|later| (pieces, later));
                    Some((after, from))
                }
                [Piece::AnyOne, after @ ..] => skip_one(rest).map(|rest| (after, rest)),
                [fixed, after @ ..] => {
                    let Some(fixed) = fixed.text(facts) else { return false };
                    rest.strip_prefix(&*fixed).map(|rest| (after, rest))
                }
            };
            match step.or_else(|| retry.take()) {
                Some(next) => (pieces, rest) = next,
                None => return false,
            }
        }
    }

    /// Whether `text` equals a pattern without wildcards, whatever their case.
    pub(super) fn equals_ignoring_case(&self, text: &str, facts: Facts<'_, '_>) -> bool {
        let mut folded = text.chars().flat_map(char::to_lowercase);
        let mut follows =
            |part: &str| part.chars().flat_map(char::to_lowercase).all(|c| folded.next() == Some(c));
        self.0.iter().all(|piece| piece.text(facts).is_some_and(|part| follows(&part)))
            && folded.next().is_none()
    }
}

impl Piece {
    fn text<'s, 'a: 's>(&'s self, facts: Facts<'_, 'a>) -> Option<std::borrow::Cow<'s, str>> {
        match self {
            Self::Literal(text) => Some(text.into()),
            Self::Variable { key, default } => {
                facts(key).and_then(Value::text).or(default.as_deref().map(Into::into))
            }
            Self::AnyOne | Self::AnyRun => None,
        }
    }
}

/// Skips the part of `text` where `pieces` cannot begin.
fn seek<'t>(pieces: &[Piece], text: &'t str) -> Option<&'t str> {
    match pieces {
        [Piece::Literal(last)] => text.ends_with(last).then(|| text.split_at(text.len() - last.len()).1),
        [Piece::Literal(next), ..] => text.get(text.find(next.chars().next()?)?..),
        _ => Some(text),
    }
}

fn skip_one(text: &str) -> Option<&str> {
    let mut symbols = text.chars();
    symbols.next().map(|_| symbols.as_str())
}

/// Reads `key` or `key, 'default'`.
fn variable(text: &str, claims: bool) -> Result<Piece, String> {
    let (name, default) = text.split_once(',').map_or((text, None), |(name, rest)| (name, Some(rest.trim())));
    let unquote = |quoted: &str| {
        let bare = quoted.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
        bare.map(str::to_owned).ok_or(format!("the default of ${{{name}}} must be in single quotes"))
    };
    Ok(Piece::Variable { key: Key::parse(name.trim(), claims)?, default: default.map(unquote).transpose()? })
}
