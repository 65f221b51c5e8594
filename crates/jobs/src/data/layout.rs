//! How a table's new files are laid out: its schema, its order, and its Parquet properties.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use catalog::maintenance::{Policy, Strategy};
use metadata::{SortOrder, TableMetadata, Transform};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType};

use super::column::Column;
use super::conform::{NameMapping, name_mapping};
use super::metrics::Leaf;
use crate::error::skipped;
use crate::properties::{flag, number};
use crate::{Error, Result};

pub(super) const ROW_ID: i32 = 2_147_483_540;
pub(super) const LAST_UPDATED: i32 = 2_147_483_539;
const MIB: usize = 1 << 20;
/// A row group is held in memory until it is complete, and then until it is written. So the default is half of Java's.
pub(super) const ROW_GROUP_BYTES: usize = 64 * MIB;
const MAX_ROW_GROUP_BYTES: usize = 256 * MIB;
/// A thread cannot give way while it compresses a page, and this much takes it under a millisecond.
const PAGE_BYTES: usize = 256 << 10;
/// The bounds of a target size that a property sets. Below the least, footers would outweigh the rows.
const TARGET_BYTES: std::ops::RangeInclusive<u64> = 64 << 10..=2 << 30;

pub(crate) struct Layout {
    /// The current schema and, in format v3, row lineage.
    pub(super) columns: Vec<Column>,
    pub(super) leaves: Vec<Leaf>,
    pub(super) arrow: SchemaRef,
    pub(super) parquet: SchemaDescriptor,
    pub(super) properties: WriterProperties,
    pub(super) names: Option<NameMapping>,
    pub(super) order: Option<SortOrder>,
    pub(super) z_order: bool,
    pub target_size: u64,
}

impl Layout {
    /// Refuses a table whose files would not come out as its own writers make them.
    pub fn new(metadata: &TableMetadata, policy: &Policy) -> Result<Self> {
        if let Some(format) =
            metadata.property("write.format.default").filter(|it| !it.eq_ignore_ascii_case("parquet"))
        {
            return Err(skipped!("The table is written as {format}, and only Parquet is rewritten"));
        }
        if metadata.property("encryption.key-id").is_some() {
            return Err(skipped!("The table is encrypted by its writers"));
        }
        let mut columns =
            metadata.current_schema().fields.iter().map(Column::new).collect::<Result<Vec<_>>>()?;
        if metadata.format_version() >= 3 {
            columns.push(Column::reserved(ROW_ID, "_row_id"));
            columns.push(Column::reserved(LAST_UPDATED, "_last_updated_sequence_number"));
        }
        let fields = columns.iter().map(Column::parquet).collect::<Result<_>>()?;
        let parquet = SchemaDescriptor::new(
            ParquetType::group_type_builder("table").with_fields(fields).build()?.into(),
        );
        let leaves = Leaf::all(metadata, &columns)?;
        let configured = policy.target_file_size_mb.map(|size| u64::from(size) << 20);
        let target_size = configured.or(number(metadata, "write.target-file-size-bytes")?);
        let target_size = target_size.unwrap_or(u64::from(Policy::TARGET_FILE_SIZE_MB) << 20);
        Ok(Self {
            arrow: Arc::new(Schema::new(
                columns.iter().map(|column| column.arrow.clone()).collect::<Vec<_>>(),
            )),
            properties: bloom_filters(writer_properties(metadata)?, metadata, &leaves, &parquet)?.build(),
            names: name_mapping(metadata)?,
            order: order(metadata, policy.strategy)?,
            z_order: policy.strategy == Strategy::ZOrder,
            target_size: target_size.clamp(*TARGET_BYTES.start(), *TARGET_BYTES.end()),
            columns,
            leaves,
            parquet,
        })
    }

    pub fn is_sorted(&self) -> bool {
        self.order.is_some()
    }

    /// The values of a field that is in no list or map.
    pub(super) fn leaf(&self, batch: &RecordBatch, id: i32) -> Result<ArrayRef> {
        let found =
            self.columns.iter().zip(batch.columns()).find_map(|(column, array)| column.leaf(array, id));
        found.unwrap_or_else(|| Err(skipped!("The schema has no field {id} outside lists and maps")))
    }
}

fn order(metadata: &TableMetadata, strategy: Strategy) -> Result<Option<SortOrder>> {
    let mut order = metadata.default_sort_order().clone();
    order.fields.retain(|field| field.transform != Transform::Void);
    match strategy {
        Strategy::Binpack => Ok(None),
        Strategy::Auto if order.fields.is_empty() => Ok(None),
        _ if order.fields.is_empty() => {
            Err(skipped!("The strategy needs a sort order, and the table has none"))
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
        "zstd" => ZstdLevel::try_new(level.map_or(1, i32::from)).map(Compression::ZSTD),
        "gzip" => GzipLevel::try_new(level.map_or(6, u32::from)).map(Compression::GZIP),
        "brotli" => BrotliLevel::try_new(level.map_or(1, u32::from)).map(Compression::BROTLI),
        _ => return Err(skipped!("The Parquet codec {codec} is not supported")),
    };
    chosen.map_err(|cause| skipped!("write.parquet.compression-level is not one of {codec}: {cause}"))
}

fn bloom_filters(
    mut builder: WriterPropertiesBuilder,
    metadata: &TableMetadata,
    leaves: &[Leaf],
    schema: &SchemaDescriptor,
) -> Result<WriterPropertiesBuilder> {
    for (leaf, column) in leaves.iter().zip(schema.columns()) {
        let name = |setting: &str| format!("write.parquet.bloom-filter-{setting}.column.{}", leaf.name);
        if flag(metadata, &name("enabled")) == Some(true) {
            let rate = number::<f64>(metadata, &name("fpp"))?.filter(|rate| 0.0 < *rate && *rate < 1.0);
            builder = builder.set_column_bloom_filter_fpp(column.path().clone(), rate.unwrap_or(0.01));
        }
    }
    Ok(builder)
}
