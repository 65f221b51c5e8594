//! Filters, bound to a schema and free of `not`.

mod bind;
mod node;
mod operand;
pub(crate) mod sql;

use std::cmp::Ordering;
use std::collections::BTreeSet;

use manifest::DataFile;
use metadata::{PrimitiveType, Transform};

pub(crate) use self::bind::{bind, is_true};
pub(crate) use self::operand::Scope;
use crate::stats::Stats;
use crate::value::Value;

/// A test of one value.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Test {
    IsNull,
    NotNull,
    IsNan,
    NotNan,
    Less(Value),
    AtMost(Value),
    Greater(Value),
    AtLeast(Value),
    /// Sorted. Equality is a set of one.
    In(Vec<Value>),
    /// Sorted.
    NotIn(Vec<Value>),
    StartsWith(Value),
    NotStartsWith(Value),
}

impl Test {
    pub fn one_of(mut values: Vec<Value>) -> Self {
        // Constants are never NaN, so the order is total.
        values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        values.dedup();
        Self::In(values)
    }

    /// The opposite test. A null or NaN passes neither a comparison by order nor its opposite.
    fn negated(self) -> Self {
        match self {
            Self::IsNull => Self::NotNull,
            Self::NotNull => Self::IsNull,
            Self::IsNan => Self::NotNan,
            Self::NotNan => Self::IsNan,
            Self::Less(value) => Self::AtLeast(value),
            Self::AtMost(value) => Self::Greater(value),
            Self::Greater(value) => Self::AtMost(value),
            Self::AtLeast(value) => Self::Less(value),
            Self::In(values) => Self::NotIn(values),
            Self::NotIn(values) => Self::In(values),
            Self::StartsWith(prefix) => Self::NotStartsWith(prefix),
            Self::NotStartsWith(prefix) => Self::StartsWith(prefix),
        }
    }
}

/// A transform of a column. A plain column has the identity transform.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Term {
    pub column: i32,
    pub source: PrimitiveType,
    pub transform: Transform,
}

/// Tests of subjects (terms, or the fields of a partition) under `and` and `or`.
///
/// Without `not`, putting "true" in place of any part only ever selects more.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Filter<S> {
    All(Vec<Self>),
    Any(Vec<Self>),
    Test(S, Test),
}

impl Filter<Term> {
    /// The columns whose metrics it reads.
    pub fn columns(&self) -> BTreeSet<i32> {
        self.tests().map(|(term, _)| term.column).collect()
    }

    /// Whether a data file's metrics allow a matching row.
    pub fn may_match(&self, file: &DataFile) -> bool {
        file.record_count != 0
            && self.holds(&|term, test| {
                let stats = Stats::of_column(&term.source, term.column, &file.metrics);
                stats.through(&term.transform, &term.source).may_pass(test)
            })
    }
}

impl<S> Filter<S> {
    pub fn constant(value: bool) -> Self {
        if value { Self::All(Vec::new()) } else { Self::Any(Vec::new()) }
    }

    /// Joins filters, keeping a chain of one operator flat.
    fn join(all: bool, filters: Vec<Self>) -> Self {
        let parts = |filter| match filter {
            Self::All(parts) if all => parts,
            Self::Any(parts) if !all => parts,
            other => vec![other],
        };
        let joined = filters.into_iter().flat_map(parts).collect();
        if all { Self::All(joined) } else { Self::Any(joined) }
    }

    pub fn holds(&self, passes: &impl Fn(&S, &Test) -> bool) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.holds(passes)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(passes)),
            Self::Test(subject, test) => passes(subject, test),
        }
    }

    /// The filter with each test replaced.
    pub fn map<T>(&self, replace: &mut impl FnMut(&S, &Test) -> Filter<T>) -> Filter<T> {
        let parts = match self {
            Self::All(parts) | Self::Any(parts) => parts,
            Self::Test(subject, test) => return replace(subject, test),
        };
        let mut mapped = Vec::with_capacity(parts.len());
        for part in parts {
            mapped.push(part.map(replace));
        }
        if matches!(self, Self::All(_)) { Filter::All(mapped) } else { Filter::Any(mapped) }
    }

    pub fn tests(&self) -> impl Iterator<Item = (&S, &Test)> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            loop {
                match pending.pop()? {
                    Self::All(parts) | Self::Any(parts) => pending.extend(parts),
                    Self::Test(subject, test) => return Some((subject, test)),
                }
            }
        })
    }
}
