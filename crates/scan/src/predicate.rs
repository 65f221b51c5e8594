//! A filter that selects rows exactly, where a scan's only prunes files.

use std::collections::BTreeSet;

use manifest::DataFile;
use metadata::{PrimitiveType, Schema, Transform};

use crate::filter::{Filter, Term, Test, sql};
use crate::{Result, Value};

/// Tests of columns. As in SQL, a null passes none but `IS NULL`.
#[derive(Debug, Clone)]
pub struct Predicate(Filter<Term>);

impl Predicate {
    /// Reads the condition of SQL's `WHERE`.
    pub fn parse(text: &str, schema: &Schema) -> Result<Self> {
        sql::parse(text, schema).map(Self)
    }

    /// Selects the rows that all of `parts` do.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self(Filter::All(parts.into_iter().map(|part| part.0).collect()))
    }

    /// Selects the rows whose value of a column is one of `values`.
    pub fn among(column: i32, kind: &PrimitiveType, values: Vec<Value>) -> Self {
        Self::test(column, kind, Test::one_of(values))
    }

    /// Selects those whose value is from `least` to `greatest`.
    pub fn between(column: i32, kind: &PrimitiveType, least: Value, greatest: Value) -> Self {
        Self::all([Test::AtLeast(least), Test::AtMost(greatest)].map(|test| Self::test(column, kind, test)))
    }

    /// Selects those whose value is less than `limit`.
    pub fn below(column: i32, kind: &PrimitiveType, limit: Value) -> Self {
        Self::test(column, kind, Test::Less(limit))
    }

    fn test(column: i32, kind: &PrimitiveType, test: Test) -> Self {
        Self(Filter::Test(Term { column, source: kind.clone(), transform: Transform::Identity }, test))
    }

    /// The ids of the columns that it tests.
    pub fn columns(&self) -> BTreeSet<i32> {
        self.0.columns()
    }

    /// Whether a data file's metrics allow a matching row.
    pub fn may_match(&self, file: &DataFile) -> bool {
        self.0.may_match(file)
    }

    /// Whether it selects the row that has these values, by column id.
    pub fn matches<'a>(&self, row: impl Fn(i32) -> Option<&'a Value>) -> bool {
        self.0
            .holds(&|term, test| row(term.column).map_or(*test == Test::IsNull, |value| passes(value, test)))
    }
}

fn passes(value: &Value, test: &Test) -> bool {
    let starts_with =
        |prefix: &Value| value.bytes().zip(prefix.bytes()).is_some_and(|(it, own)| it.starts_with(own));
    let is_among = |sorted: &[Value]| sorted.get(sorted.partition_point(|it| it < value)) == Some(value);
    match test {
        Test::IsNull => false,
        Test::NotNull => true,
        Test::IsNan => value.is_nan(),
        Test::NotNan => !value.is_nan(),
        Test::Less(other) => value < other,
        Test::AtMost(other) => value <= other,
        Test::Greater(other) => value > other,
        Test::AtLeast(other) => value >= other,
        Test::In(others) => is_among(others),
        Test::NotIn(others) => !is_among(others),
        Test::StartsWith(prefix) => starts_with(prefix),
        Test::NotStartsWith(prefix) => !starts_with(prefix),
    }
}
