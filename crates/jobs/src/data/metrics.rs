//! The column statistics of a new file, from its Parquet footer.

use manifest::Metrics;
use metadata::{PrimitiveType, TableMetadata};
use parquet::basic::Type as Physical;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use scan::Value;

use super::column::{Column, Shape};
use crate::Result;
use crate::error::skipped;
use crate::manifests::Range;

/// How much of a column's statistics a manifest holds.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Mode {
    None,
    /// Counts within a list or map would not mean what readers take them to.
    Size,
    Counts,
    /// Text and binary bounds are cut to this length.
    Bounds(usize),
}

/// A primitive column.
#[derive(Debug, Clone)]
pub(super) struct Leaf {
    pub id: i32,
    /// Dotted, as properties name it.
    pub name: String,
    kind: PrimitiveType,
    mode: Mode,
}

impl Leaf {
    /// The leaves of `columns`, in the order in which Parquet stores them.
    pub fn all(metadata: &TableMetadata, columns: &[Column]) -> Result<Vec<Self>> {
        let mut pending: Vec<_> =
            columns.iter().rev().map(|it| (it, it.arrow.name().clone(), false)).collect();
        let mut leaves = Vec::new();
        while let Some((column, name, is_repeated)) = pending.pop() {
            let inside = is_repeated || column.shape != Shape::Struct;
            pending.extend(
                column.children.iter().rev().map(|it| (it, format!("{name}.{}", it.arrow.name()), inside)),
            );
            if let Shape::Leaf(kind) = &column.shape {
                let mode = Some(mode(metadata, &name)?).filter(|mode| !is_repeated || *mode == Mode::None);
                leaves.push(Self {
                    id: column.id,
                    name,
                    kind: kind.clone(),
                    mode: mode.unwrap_or(Mode::Size),
                });
            }
        }
        Ok(leaves)
    }

    /// Parquet does not count NaNs, so the writer has to.
    pub fn counts_nans(&self) -> bool {
        matches!(self.kind, PrimitiveType::Float | PrimitiveType::Double) && self.has_counts()
    }

    fn has_counts(&self) -> bool {
        matches!(self.mode, Mode::Counts | Mode::Bounds(_))
    }

    /// The least and greatest value, unless a row group with values does not know its own.
    fn range(&self, chunks: &[&ColumnChunkMetaData]) -> Option<Range> {
        let mut range = Range::default();
        for chunk in chunks {
            let stats = chunk.statistics()?;
            let stored = match (&self.kind, chunk.column_type()) {
                (PrimitiveType::Decimal { .. }, Physical::INT32 | Physical::INT64) => &PrimitiveType::Long,
                (kind, _) => kind,
            };
            let is_empty = stats.null_count_opt() == u64::try_from(chunk.num_values()).ok();
            for bytes in [stats.min_bytes_opt(), stats.max_bytes_opt()] {
                match bytes {
                    Some(bytes) => range.add(Some(Value::from_bound(stored, bytes)?)),
                    None if is_empty || self.counts_nans() => {}
                    None => return None,
                }
            }
        }
        Some(range)
    }

    fn bounds(&self, chunks: &[&ColumnChunkMetaData]) -> Option<(Vec<u8>, Option<Vec<u8>>)> {
        let Mode::Bounds(length) = self.mode else { return None };
        let [lower, upper] = self.range(chunks)?.bounds(&self.kind)?;
        match self.kind {
            PrimitiveType::String => {
                let (lower, upper) = (String::from_utf8(lower).ok()?, String::from_utf8(upper).ok()?);
                let upper = cut_upward(upper.chars(), length, |c| (c..=char::MAX).nth(1));
                let text = |chars: Vec<char>| String::from_iter(chars).into_bytes();
                Some((text(lower.chars().take(length).collect()), upper.map(text)))
            }
            PrimitiveType::Binary => Some((
                lower.into_iter().take(length).collect(),
                cut_upward(upper, length, |byte| byte.checked_add(1)),
            )),
            PrimitiveType::Fixed(size) if [lower.len(), upper.len()] != [size as usize; 2] => None,
            _ => Some((lower, Some(upper))),
        }
    }
}

fn mode(metadata: &TableMetadata, column: &str) -> Result<Mode> {
    let own = metadata.property(&format!("write.metadata.metrics.column.{column}"));
    let text = own.or(metadata.property("write.metadata.metrics.default")).unwrap_or("truncate(16)");
    match text.to_ascii_lowercase().as_str() {
        "none" => Ok(Mode::None),
        "counts" => Ok(Mode::Counts),
        "full" => Ok(Mode::Bounds(usize::MAX)),
        other => {
            let length =
                other.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')')?.parse().ok());
            length.map(Mode::Bounds).ok_or_else(|| skipped!("The metrics mode {text} of {column} is unknown"))
        }
    }
}

/// A sequence of at most `length` items that is no less than `items`, if there is one.
fn cut_upward<T>(
    items: impl IntoIterator<Item = T>,
    length: usize,
    next: impl Fn(T) -> Option<T>,
) -> Option<Vec<T>> {
    let mut items = items.into_iter();
    let mut kept: Vec<T> = items.by_ref().take(length).collect();
    if items.next().is_some() {
        let raised = std::iter::from_fn(|| kept.pop()).find_map(next)?;
        kept.push(raised);
    }
    Some(kept)
}

pub(super) fn of_file(leaves: &[Leaf], footer: &ParquetMetaData, nan_counts: Vec<(i32, i64)>) -> Metrics {
    let (mut sizes, mut values, mut nulls, mut lowers, mut uppers) = (vec![], vec![], vec![], vec![], vec![]);
    for (at, leaf) in leaves.iter().enumerate().filter(|(_, leaf)| leaf.mode != Mode::None) {
        let chunks: Vec<_> = footer.row_groups().iter().filter_map(|group| group.columns().get(at)).collect();
        sizes.push((leaf.id, chunks.iter().map(|chunk| chunk.compressed_size()).sum()));
        if leaf.has_counts() {
            values.push((leaf.id, chunks.iter().map(|chunk| chunk.num_values()).sum()));
            let count: Option<u64> = chunks.iter().map(|chunk| chunk.statistics()?.null_count_opt()).sum();
            nulls.extend(count.map(|count| (leaf.id, count.cast_signed())));
        }
        if let Some((lower, upper)) = leaf.bounds(&chunks) {
            lowers.push((leaf.id, lower));
            uppers.extend(upper.map(|upper| (leaf.id, upper)));
        }
    }
    Metrics {
        column_sizes: sizes.into(),
        value_counts: values.into(),
        null_counts: nulls.into(),
        nan_counts: nan_counts.into(),
        lower_bounds: lowers.into(),
        upper_bounds: uppers.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::cut_upward;

    #[test]
    fn an_upper_bound_is_rounded_up_or_left_out() {
        let bytes = |bytes: &[u8]| cut_upward(bytes.to_vec(), 2, |byte| byte.checked_add(1));
        assert_eq!(bytes(&[1, 2]), Some(vec![1, 2]));
        assert_eq!(bytes(&[1, 2, 0]), Some(vec![1, 3]));
        assert_eq!(bytes(&[1, 255, 0]), Some(vec![2]));
        assert_eq!(bytes(&[255, 255, 0]), None);
    }
}
