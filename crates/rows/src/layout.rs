//! How a table's new files are laid out: its schema, its order, and its Parquet properties.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use manifest::DataFile;
use metadata::{Field, SortOrder, TableMetadata, Transform};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType, TypePtr};

use crate::column::Column;
use crate::error::unfit;
use crate::project::NameMapping;
use crate::properties::{flag, number};
use crate::write::{Leaf, MAX_CHUNKS};
use crate::{Error, Result};

const MIB: usize = 1 << 20;
/// A row group is held in memory until it is complete, and then until it is written. So the default is half of Java's.
const ROW_GROUP_BYTES: usize = 64 * MIB;
const MAX_ROW_GROUP_BYTES: usize = 256 * MIB;
/// A thread cannot give way while it compresses a page, and this much takes it under a millisecond.
const PAGE_BYTES: usize = 256 << 10;
/// Zstandard's higher levels take hundreds of megabytes.
const MAX_ZSTD_LEVEL: u16 = 19;
/// The bytes of all Bloom filters of a row group, and of one.
const BLOOM_BYTES: (usize, usize) = (16 * MIB, MIB);
/// The most primitive fields in one top-level column, which are all written at once.
const MAX_NESTED_LEAVES: usize = 4096;
/// The bounds of a target size. Below the least, footers would outweigh the rows.
const TARGET_BYTES: std::ops::RangeInclusive<u64> = 64 << 10..=2 << 30;

/// The order of the rows in new files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// As they come.
    Unsorted,
    /// By the table's sort order, if it has one.
    Auto,
    Sorted,
    /// Along a Z-curve through the fields of the table's sort order.
    ZCurve,
}

/// What a table's new files look like.
pub struct Layout {
    /// The current schema and, in format v3, row lineage.
    pub columns: Vec<Column>,
    pub(crate) leaves: Vec<Leaf>,
    pub(crate) arrow: SchemaRef,
    pub(crate) parquet: SchemaDescriptor,
    pub(crate) properties: WriterProperties,
    pub(crate) names: Option<NameMapping>,
    pub(crate) order: Option<SortOrder>,
    pub(crate) z_order: bool,
    pub target_size: u64,
}

impl Layout {
    /// For a rewrite, which keeps the rows' lineage. It would lose the statistics of geospatial columns.
    pub fn new(metadata: &TableMetadata, order: Order, target_size: u64) -> Result<Self> {
        let is_spatial = |field: &&Field| field.field_type.as_primitive().is_some_and(|it| it.is_spatial());
        if let Some(Field { name, field_type, .. }) = metadata.current_schema().all_fields().find(is_spatial)
        {
            return Err(unfit!("The column {name} is of type {field_type}, which is not rewritten"));
        }
        check_format(metadata)?;
        Self::with(metadata, metadata.current_schema(), order, target_size, metadata.format_version() >= 3)
    }

    /// For the copy of one file, in the `schema` that it was written with.
    pub(crate) fn for_copy(
        metadata: &TableMetadata,
        schema: &metadata::Schema,
        has_lineage: bool,
    ) -> Result<Self> {
        Self::with(metadata, schema, Order::Unsorted, u64::MAX, has_lineage)
    }

    /// For new rows, which inherit their lineage.
    pub fn for_new_rows(metadata: &TableMetadata, target_size: u64) -> Result<Self> {
        check_format(metadata)?;
        Self::with(metadata, metadata.current_schema(), Order::Auto, target_size, false)
    }

    fn with(
        metadata: &TableMetadata,
        schema: &metadata::Schema,
        order: Order,
        target_size: u64,
        has_lineage: bool,
    ) -> Result<Self> {
        if metadata.property("encryption.key-id").is_some() {
            return Err(unfit!("The table is encrypted by its writers"));
        }
        let mut columns = Column::all(schema)?;
        if has_lineage {
            columns.extend(Column::lineage());
        }
        let parquet =
            SchemaDescriptor::new(root(columns.iter().map(Column::parquet).collect::<Result<_>>()?)?);
        let leaves = Leaf::all(metadata, &columns)?;
        if let Some(wide) =
            leaves.chunk_by(|a, b| a.column == b.column).find(|it| it.len() > MAX_NESTED_LEAVES)
        {
            return Err(unfit!(
                "The column {} has over {MAX_NESTED_LEAVES} fields",
                columns[wide[0].column].name()
            ));
        }
        Ok(Self {
            arrow: Arc::new(Schema::new(
                columns.iter().map(|column| column.arrow.clone()).collect::<Vec<_>>(),
            )),
            properties: bloom_filters(writer_properties(metadata)?, metadata, &leaves, &parquet)?.build(),
            names: NameMapping::of(metadata)?,
            order: sort_order(metadata, order)?,
            z_order: order == Order::ZCurve,
            target_size: target_size.clamp(*TARGET_BYTES.start(), *TARGET_BYTES.end()),
            columns,
            leaves,
            parquet,
        })
    }

    pub fn is_sorted(&self) -> bool {
        self.order.is_some()
    }

    /// How much of the target size a file's rows would take up. A file of very many columns is also full once its
    /// footer is.
    pub fn share_of_target(&self, file: &DataFile) -> u64 {
        let chunks = file.split_offsets.as_ref().map_or(0, Vec::len).saturating_mul(self.leaves.len());
        let by_footer = self.target_size * chunks.min(MAX_CHUNKS) as u64 / MAX_CHUNKS as u64;
        let size = u64::try_from(file.size).unwrap_or_default();
        if chunks < MAX_CHUNKS / 2 { size } else { size.max(by_footer) }
    }

    /// The field with this id, unless it is in a list or map.
    pub(crate) fn plain_leaf(&self, id: i32) -> Option<&Leaf> {
        self.leaves.iter().find(|leaf| leaf.id == id && leaf.is_plain)
    }

    /// The values of a field that is in no list or map.
    pub(crate) fn values(&self, batch: &RecordBatch, leaf: &Leaf) -> Result<ArrayRef> {
        let found = self.columns[leaf.column].leaf(batch.column(leaf.column), leaf.id);
        found.unwrap_or_else(|| Err(unfit!("The field {} is inside a list or map", leaf.name)))
    }
}

/// Refuses a table whose files would not come out as its own writers make them.
fn check_format(metadata: &TableMetadata) -> Result<()> {
    match metadata.property("write.format.default").filter(|it| !it.eq_ignore_ascii_case("parquet")) {
        Some(format) => Err(unfit!("The table is written as {format}, and Floeberg writes only Parquet")),
        None => Ok(()),
    }
}

/// The Parquet schema of these top-level columns.
pub(crate) fn root(columns: Vec<TypePtr>) -> Result<TypePtr> {
    Ok(ParquetType::group_type_builder("table").with_fields(columns).build()?.into())
}

fn sort_order(metadata: &TableMetadata, wanted: Order) -> Result<Option<SortOrder>> {
    let mut order = metadata.default_sort_order().clone();
    order.fields.retain(|field| field.transform != Transform::Void);
    match wanted {
        Order::Unsorted => Ok(None),
        Order::Auto if order.fields.is_empty() => Ok(None),
        _ if order.fields.is_empty() => {
            Err(unfit!("The strategy needs a sort order, and the table has none"))
        }
        _ => Ok(Some(order)),
    }
}

/// The other defaults are Java's.
fn writer_properties(metadata: &TableMetadata) -> Result<WriterPropertiesBuilder> {
    let size = |name: &str, usual: usize| {
        let set = number::<usize>(metadata, &format!("write.parquet.{name}"))?;
        Ok::<_, Error>(set.unwrap_or(usual).clamp(1, MAX_ROW_GROUP_BYTES))
    };
    Ok(WriterProperties::builder()
        .set_compression(compression(metadata)?)
        .set_max_row_group_row_count(None)
        .set_max_row_group_bytes(Some(size("row-group-size-bytes", ROW_GROUP_BYTES)?))
        .set_data_page_size_limit(size("page-size-bytes", PAGE_BYTES)?)
        .set_data_page_row_count_limit(size("page-row-limit", 20_000)?)
        .set_dictionary_page_size_limit(size("dict-size-bytes", 2 * MIB)?))
}

fn compression(metadata: &TableMetadata) -> Result<Compression> {
    let codec = metadata.property("write.parquet.compression-codec").unwrap_or("zstd");
    let level: Option<u16> = number(metadata, "write.parquet.compression-level")?;
    let chosen = match codec.to_ascii_lowercase().as_str() {
        "uncompressed" | "none" => Ok(Compression::UNCOMPRESSED),
        "snappy" => Ok(Compression::SNAPPY),
        // Parquet's older LZ4 has Hadoop's framing, which DuckDB does not read.
        "lz4" | "lz4_raw" => Ok(Compression::LZ4_RAW),
        "zstd" => ZstdLevel::try_new(level.map_or(1, |level| level.min(MAX_ZSTD_LEVEL).into()))
            .map(Compression::ZSTD),
        "gzip" => GzipLevel::try_new(level.map_or(6, u32::from)).map(Compression::GZIP),
        "brotli" => BrotliLevel::try_new(level.map_or(1, u32::from)).map(Compression::BROTLI),
        _ => return Err(unfit!("The Parquet codec {codec} is not supported")),
    };
    chosen.map_err(|cause| unfit!("write.parquet.compression-level is not one of {codec}: {cause}"))
}

fn bloom_filters(
    mut builder: WriterPropertiesBuilder,
    metadata: &TableMetadata,
    leaves: &[Leaf],
    schema: &SchemaDescriptor,
) -> Result<WriterPropertiesBuilder> {
    let name =
        |setting: &str, leaf: &Leaf| format!("write.parquet.bloom-filter-{setting}.column.{}", leaf.name);
    let enabled = |(leaf, _): &(&Leaf, _)| flag(metadata, &name("enabled", leaf)) == Some(true);
    let filtered: Vec<_> = leaves.iter().zip(schema.columns()).filter(enabled).collect();
    let bytes = 1_u32 << (BLOOM_BYTES.0 / filtered.len().max(1)).clamp(32, BLOOM_BYTES.1).ilog2();
    for (leaf, column) in filtered {
        let rate = number::<f64>(metadata, &name("fpp", leaf))?.filter(|rate| 1e-12 < *rate && *rate < 1.0);
        let rate = rate.unwrap_or(0.01);
        // Parquet sizes a filter by its number of distinct values. This is the most that fit.
        let distinct = -f64::from(bytes) * (1.0 - rate.powf(1.0 / 8.0)).ln();
        builder = builder.set_column_bloom_filter_fpp(column.path().clone(), rate);
        builder = builder.set_column_bloom_filter_ndv(column.path().clone(), (distinct as u64).max(1));
    }
    Ok(builder)
}
