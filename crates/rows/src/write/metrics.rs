//! The column statistics of a new file, from its Parquet footer.

use std::collections::HashSet;

use manifest::Metrics;
use metadata::{PrimitiveType, TableMetadata, Transform};
use parquet::basic::Type as Physical;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::{Statistics, ValueStatistics};
use scan::Value;
use snapshot::Range;

use crate::Result;
use crate::column::{Column, Shape, is_reserved};
use crate::error::unfit;
use crate::properties::number;

/// Java's defaults: the mode, and how many fields get it where the table names none.
const USUAL: Mode = Mode::Bounds(16);
const INFERRED_FIELDS: usize = 100;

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
pub(crate) struct Leaf {
    pub id: i32,
    /// Dotted, as properties name it.
    pub name: String,
    pub kind: PrimitiveType,
    /// The position of the top-level column that holds it.
    pub column: usize,
    /// Whether it is a value of its row, and not inside a list, a map or a variant.
    pub is_plain: bool,
    mode: Mode,
}

impl Leaf {
    /// The leaves of `columns`, in the order in which Parquet stores them.
    pub fn all(metadata: &TableMetadata, columns: &[Column]) -> Result<Vec<Self>> {
        let mut pending: Vec<_> =
            columns.iter().enumerate().rev().map(|(at, it)| (it, at, it.name().to_owned(), true)).collect();
        let (modes, mut leaves) = (Modes::of(metadata, columns)?, Vec::new());
        while let Some((Column { id, shape, children, .. }, column, name, is_plain)) = pending.pop() {
            let stays_plain = is_plain && *shape == Shape::Struct;
            pending.extend(
                children.iter().rev().map(|it| (it, column, format!("{name}.{}", it.name()), stays_plain)),
            );
            let leaf =
                |kind, is_plain, mode| Self { id: *id, name: name.clone(), kind, column, is_plain, mode };
            match shape {
                Shape::Leaf(kind) => {
                    let mode =
                        Some(modes.of_leaf(*id, &name)?).filter(|mode| is_plain || *mode == Mode::None);
                    leaves.push(leaf(kind.clone(), is_plain, mode.unwrap_or(Mode::Size)));
                }
                Shape::Variant => leaves.extend(vec![leaf(PrimitiveType::Binary, false, Mode::None); 2]),
                _ => {}
            }
        }
        Ok(leaves)
    }

    /// Parquet does not count NaNs, so the writer has to.
    pub fn may_be_nan(&self) -> bool {
        matches!(self.kind, PrimitiveType::Float | PrimitiveType::Double) && self.is_plain
    }

    /// Engines pass over row groups by the footer as they do over files by the manifest, so its least and greatest
    /// value must hold for all of them too: see [`Range::bounds`].
    pub fn mend_footer(&self, chunk: &mut ColumnCloseResult, has_nan: bool) -> Result<()> {
        let nulls = chunk.metadata.statistics().and_then(Statistics::null_count_opt);
        let statistics = match self.kind {
            PrimitiveType::Float if has_nan => Statistics::float(None, None, None, nulls, false),
            PrimitiveType::Double if has_nan => Statistics::double(None, None, None, nulls, false),
            PrimitiveType::Uuid => {
                let bounds = self.range(&[&chunk.metadata]).and_then(|range| range.bounds(&self.kind));
                let [lower, upper] = bounds.map_or([None, None], |bounds| bounds.map(|it| Some(it.into())));
                let widened = ValueStatistics::new(lower, upper, None, nulls, false);
                Statistics::FixedLenByteArray(widened.with_min_is_exact(false).with_max_is_exact(false))
            }
            _ => return Ok(()),
        };
        chunk.metadata = chunk.metadata.clone().into_builder().set_statistics(statistics).build()?;
        chunk.column_index = None;
        Ok(())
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
            if stats.null_count_opt() != u64::try_from(chunk.num_values()).ok() {
                for bytes in [stats.min_bytes_opt()?, stats.max_bytes_opt()?] {
                    range.add(Some(Value::from_bound(stored, bytes)?));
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

/// The modes of a table's columns, by Java's rules.
struct Modes<'a> {
    metadata: &'a TableMetadata,
    /// The table's own default.
    default: Option<Mode>,
    /// Without one, only these fields have statistics: the first so many, level by level.
    inferred: HashSet<i32>,
}

impl<'a> Modes<'a> {
    fn of(metadata: &'a TableMetadata, columns: &[Column]) -> Result<Self> {
        let most = number(metadata, "write.metadata.metrics.max-inferred-column-defaults")?;
        let (mut level, mut ids) = (Vec::from_iter(columns), Vec::new());
        while !level.is_empty() {
            ids.extend(level.iter().filter(|column| column.children.is_empty()).map(|column| column.id));
            level = level.iter().flat_map(|column| &column.children).collect();
        }
        let (lineage, own): (Vec<_>, Vec<_>) = ids.into_iter().partition(|id| is_reserved(*id));
        let inferred = own.into_iter().take(most.unwrap_or(INFERRED_FIELDS)).chain(lineage).collect();
        Ok(Self { metadata, default: mode(metadata, "write.metadata.metrics.default")?, inferred })
    }

    fn of_leaf(&self, id: i32, name: &str) -> Result<Mode> {
        let usual = self.default.unwrap_or(if self.inferred.contains(&id) { USUAL } else { Mode::None });
        let mut order = self.metadata.default_sort_order().fields.iter();
        let is_sorted = order
            .any(|it| it.source_id == id && !matches!(it.transform, Transform::Bucket(_) | Transform::Void));
        let usual = if is_sorted && !matches!(usual, Mode::Bounds(_)) { USUAL } else { usual };
        Ok(mode(self.metadata, &format!("write.metadata.metrics.column.{name}"))?.unwrap_or(usual))
    }
}

fn mode(metadata: &TableMetadata, property: &str) -> Result<Option<Mode>> {
    let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
        "none" => Ok(Mode::None),
        "counts" => Ok(Mode::Counts),
        "full" => Ok(Mode::Bounds(usize::MAX)),
        other => {
            let length =
                other.strip_prefix("truncate(").and_then(|rest| rest.strip_suffix(')')?.parse().ok());
            length.map(Mode::Bounds).ok_or_else(|| unfit!("The metrics mode {text} of {property} is unknown"))
        }
    };
    metadata.property(property).map(parse).transpose()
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

/// `nans` has a count for each leaf.
pub(super) fn of_file(leaves: &[Leaf], footer: &ParquetMetaData, nans: &[i64]) -> Metrics {
    let counted = leaves.iter().zip(nans).filter(|(leaf, _)| leaf.may_be_nan() && leaf.has_counts());
    let nan_counts: Vec<_> = counted.map(|(leaf, count)| (leaf.id, *count)).collect();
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
