//! Builds XML in which values can only be text.

use std::fmt;

use quick_xml::escape::escape;

/// A run of elements.
#[derive(Default)]
pub(crate) struct Xml(String);

impl Xml {
    /// Adds an element that holds text. A character that XML cannot carry is replaced.
    pub(crate) fn text(self, name: &str, value: impl ToString) -> Self {
        let illegal =
            |it: char| (it < ' ' && !"\t\n\r".contains(it)) || matches!(it, '\u{fffe}' | '\u{ffff}');
        let value = value.to_string().replace(illegal, "\u{fffd}");
        self.nest(name, Self(escape(value).into_owned()))
    }

    /// Adds the element only if there is a value.
    pub(crate) fn optional(self, name: &str, value: Option<impl ToString>) -> Self {
        value.into_iter().fold(self, |xml, value| xml.text(name, value))
    }

    /// Adds a time, given in milliseconds since the epoch.
    pub(crate) fn time(self, name: &str, ms: i64) -> Self {
        self.optional(name, jiff::Timestamp::from_second(ms / 1000).ok())
    }

    /// Adds an element that holds others.
    pub(crate) fn nest(mut self, name: &str, inner: Self) -> Self {
        self.0.extend(["<", name, ">", &inner.0, "</", name, ">"]);
        self
    }

    /// Adds a list.
    pub(crate) fn list(self, name: &str, members: impl IntoIterator<Item = Self>) -> Self {
        self.nest(name, members.into_iter().fold(Self::default(), |list, member| list.nest("member", member)))
    }

    /// Adds the elements of `more`.
    pub(crate) fn and(mut self, more: Self) -> Self {
        self.0.push_str(&more.0);
        self
    }
}

impl fmt::Display for Xml {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
