//! The least and the greatest of some values, as bounds that hold for every engine.

use manifest::FieldSummary;
use metadata::PrimitiveType;
use scan::Value;

use crate::bound;

/// The sign bit of either half of a UUID, and all the bits of its second half.
const SIGN: u128 = 1 << 63;
const LOW_HALF: u128 = u64::MAX as u128;

/// The values that a column or a partition field has taken.
#[derive(Clone, Default)]
pub struct Range {
    has_null: bool,
    has_nan: bool,
    /// The least and the greatest that are neither null nor NaN.
    ends: Option<(Value, Value)>,
}

impl Range {
    /// Takes in a value, or a null.
    pub fn add(&mut self, value: Option<Value>) {
        let less = |a: &Value, b: &Value| match (a, b) {
            (Value::Float(a), Value::Float(b)) => a.total_cmp(b).is_lt(),
            _ => a < b,
        };
        match (value, &mut self.ends) {
            (None, _) => self.has_null = true,
            (Some(value), _) if value.is_nan() => self.has_nan = true,
            (Some(value), None) => self.ends = Some((value.clone(), value)),
            (Some(value), Some((lower, _))) if less(&value, lower) => *lower = value,
            (Some(value), Some((_, upper))) if less(upper, &value) => *upper = value,
            (Some(_), Some(_)) => {}
        }
    }

    /// What a manifest list says of a partition field, unless no bounds hold for every engine. It cannot leave
    /// them out, which means that there are no values, so here NaN is an upper bound, as DuckDB writes it.
    pub(crate) fn summary(&self, kind: &PrimitiveType) -> Option<FieldSummary> {
        let [lower_bound, upper_bound] = match &self.ends {
            None => [None, None],
            Some((lower, _)) if self.has_nan => {
                [lower, &Value::Float(f64::NAN)].map(|it| Some(bound(kind, it)))
            }
            Some(_) => self.bounds(kind)?.map(Some),
        };
        Some(FieldSummary {
            contains_null: self.has_null,
            contains_nan: Some(self.has_nan),
            lower_bound,
            upper_bound,
        })
    }

    /// The lower and upper bound in Iceberg's single-value encoding, unless some engine would wrongly pass over
    /// a value because of them. SQL engines sort NaN above every number, which no bound may say.
    pub fn bounds(&self, kind: &PrimitiveType) -> Option<[Vec<u8>; 2]> {
        let (lower, upper) = self.ends.as_ref().filter(|_| !self.has_nan)?;
        let bounds = [bound(kind, lower), bound(kind, upper)];
        if *kind != PrimitiveType::Uuid {
            return Some(bounds);
        }
        let [lower, upper] = bounds.map(|bytes| bytes.try_into().ok().map(u128::from_be_bytes));
        Some(in_both_orders(lower?, upper?)?.map(|it| it.to_be_bytes().to_vec()))
    }
}

/// Bounds of every UUID from `lower` to `upper`, both in the spec's order of bytes and in Java's, which compares
/// two signed halves. There are none for a range across the sign of the first half.
fn in_both_orders(lower: u128, upper: u128) -> Option<[u128; 2]> {
    if (lower ^ upper) < SIGN {
        return Some([lower, upper]);
    }
    // An end whose second half is on the wrong side of its sign moves out to the next first half.
    let lower = if lower & SIGN == 0 { (lower & !LOW_HALF).checked_sub(1)? } else { lower };
    let upper = if upper & SIGN == 0 { upper } else { (upper | LOW_HALF).checked_add(1)? };
    ((lower ^ upper) >> 127 == 0).then_some([lower, upper])
}

#[cfg(test)]
mod tests {
    use super::in_both_orders;

    #[test]
    fn uuid_bounds_hold_in_both_orders_or_are_left_out() {
        let halves = [0, 1, 2, (1 << 63) - 2, (1 << 63) - 1, 1 << 63, (1 << 63) + 1, u64::MAX - 1, u64::MAX];
        let all =
            Vec::from_iter(halves.iter().flat_map(|&a| halves.map(|b| u128::from(a) << 64 | u128::from(b))));
        let java = |it: u128| ((it >> 64) as i64, it as i64);
        for (from, &least) in all.iter().enumerate() {
            for (to, &greatest) in all.iter().enumerate().skip(from) {
                let Some([lower, upper]) = in_both_orders(least, greatest) else { continue };
                for &it in &all[from..=to] {
                    assert!((lower..=upper).contains(&it) && (java(lower)..=java(upper)).contains(&java(it)));
                }
            }
        }
        assert_eq!(in_both_orders(5, 5), Some([5, 5]));
        assert_eq!(in_both_orders(1 << 64, 3 << 64), Some([u128::from(u64::MAX), 3 << 64]));
        assert_eq!(in_both_orders(0x10 << 120, 0x90 << 120), None);
    }
}
