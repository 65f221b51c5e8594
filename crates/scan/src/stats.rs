//! What is known of a set of values, and whether any of them may pass a test.
//!
//! A manifest's partition summary, a file's partition value and a file's column metrics all take this form.

use manifest::{FieldSummary, Metrics, PartitionValue};
use metadata::{PrimitiveType, Transform};

use crate::filter::Test;
use crate::transform::{apply, keeps_order};
use crate::value::Value;

/// How many of the values are null, or NaN.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Share {
    None,
    #[default]
    Unknown,
    All,
}

impl Share {
    fn of(count: Option<&i64>, total: Option<&i64>) -> Self {
        match count {
            Some(0) => Self::None,
            Some(count) if Some(count) == total => Self::All,
            _ => Self::Unknown,
        }
    }

    fn at_most(present: bool) -> Self {
        if present { Self::Unknown } else { Self::None }
    }
}

/// The default knows nothing, so every test may pass.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stats {
    nulls: Share,
    nans: Share,
    /// Bounds of the values that are neither null nor NaN. They may be wider than the values.
    lower: Option<Value>,
    upper: Option<Value>,
    /// Whether the bounds are the one value itself. Equal bounds of a column may both be truncated.
    exact: bool,
}

impl Stats {
    pub fn of_column(kind: &PrimitiveType, column: i32, metrics: &Metrics) -> Self {
        let total = metrics.value_counts.get(column);
        let nulls = Share::of(metrics.null_counts.get(column), total);
        let nans = Share::of(metrics.nan_counts.get(column), total);
        Self::new(kind, nulls, nans, [metrics.lower_bounds.get(column), metrics.upper_bounds.get(column)])
    }

    /// Absent bounds are not taken to mean "all null": some writers just leave them out.
    pub fn of_summary(kind: &PrimitiveType, summary: &FieldSummary) -> Self {
        let nulls = Share::at_most(summary.contains_null);
        let nans = Share::at_most(summary.contains_nan != Some(false));
        Self::new(kind, nulls, nans, [summary.lower_bound.as_ref(), summary.upper_bound.as_ref()])
    }

    pub fn of_partition(kind: &PrimitiveType, value: &PartitionValue) -> Self {
        let without_bounds = |nulls, nans| Self { nulls, nans, ..Self::default() };
        match Value::from_partition(kind, value) {
            None if *value == PartitionValue::Null => without_bounds(Share::All, Share::None),
            None => Self::default(),
            Some(value) if value.is_nan() => without_bounds(Share::None, Share::All),
            value => Self {
                lower: value.clone(),
                upper: value,
                exact: true,
                ..without_bounds(Share::None, Share::None)
            },
        }
    }

    fn new(kind: &PrimitiveType, nulls: Share, nans: Share, bounds: [Option<&Vec<u8>>; 2]) -> Self {
        let floating = matches!(kind, PrimitiveType::Float | PrimitiveType::Double);
        let nans = if floating && nulls != Share::All { nans } else { Share::None };
        let [lower, upper] = bounds.map(|bytes| Value::from_bound(kind, bytes?));
        // Old writers let a NaN spoil both bounds, and Java has ordered UUIDs as signed numbers.
        let spoilt = lower.iter().chain(&upper).any(Value::is_nan) || (upper.is_some() && lower > upper);
        let (lower, upper) = if spoilt { (None, None) } else { (lower, upper) };
        Self { nulls, nans, lower, upper, exact: false }
    }

    /// What follows for the results of a transform.
    pub fn through(self, transform: &Transform, source: &PrimitiveType) -> Self {
        if *transform == Transform::Identity {
            return self;
        }
        let map = |bound: Option<Value>| apply(transform, source, &bound.filter(|_| keeps_order(transform))?);
        Self { lower: map(self.lower), upper: map(self.upper), ..self }
    }

    /// False only if no value passes. Null and NaN pass the negative tests and no comparison.
    /// As in PyIceberg, a negative test prunes only by a partition value.
    pub fn may_pass(&self, test: &Test) -> bool {
        let (lower, upper) = (self.lower.as_ref(), self.upper.as_ref());
        match test {
            Test::IsNull => self.nulls != Share::None,
            Test::NotNull => self.nulls != Share::All,
            Test::IsNan => self.nans != Share::None,
            Test::NotNan => self.nans != Share::All,
            Test::NotIn(values) => !(self.exact && self.spans_any(values)),
            Test::NotStartsWith(prefix) => {
                !(self.exact && head(lower, prefix).is_some_and(|(head, prefix)| head == prefix))
            }
            _ if !self.any_ordinary() => false,
            Test::Less(value) => lower.is_none_or(|lower| lower < value),
            Test::AtMost(value) => lower.is_none_or(|lower| lower <= value),
            Test::Greater(value) => upper.is_none_or(|upper| upper > value),
            Test::AtLeast(value) => upper.is_none_or(|upper| upper >= value),
            Test::In(values) => self.spans_any(values),
            Test::StartsWith(prefix) => {
                head(lower, prefix).is_none_or(|(head, prefix)| head <= prefix)
                    && head(upper, prefix).is_none_or(|(head, prefix)| head >= prefix)
            }
        }
    }

    /// False only if the two have no value in common. Null equals null here, as in an equality delete.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let both = |a, b| a != Share::None && b != Share::None;
        let ends_before = |a: &Self, b: &Self| a.upper.is_some() && a.upper < b.lower;
        let apart = ends_before(self, other) || ends_before(other, self);
        both(self.nulls, other.nulls)
            || both(self.nans, other.nans)
            || (self.any_ordinary() && other.any_ordinary() && !apart)
    }

    fn any_ordinary(&self) -> bool {
        self.nulls != Share::All && self.nans != Share::All
    }

    fn spans_any(&self, sorted: &[Value]) -> bool {
        let first = self.lower.as_ref().map_or(0, |lower| sorted.partition_point(|value| value < lower));
        sorted.get(first).is_some_and(|value| self.upper.as_ref().is_none_or(|upper| value <= upper))
    }
}

/// A bound cut to the length of a prefix, and the prefix.
fn head<'a>(bound: Option<&'a Value>, prefix: &'a Value) -> Option<(&'a [u8], &'a [u8])> {
    let (bound, prefix) = (bound?.bytes()?, prefix.bytes()?);
    Some((bound.get(..prefix.len()).unwrap_or(bound), prefix))
}
