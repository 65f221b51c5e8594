//! Files of every encoding read as Arrow's own reader gives them, in batches that stay within the allowance.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, BinaryViewArray, Float64Array, Int32Array, ListArray, StringArray};
use arrow_buffer::OffsetBuffer;
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use arrow_select::take::take;
use fastrand::Rng;
use manifest::DataFile;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};

use super::fixture::{Lake, MEMORY, longs};
use crate::memory::row_bytes;
use crate::read::{ParquetFile, Stored, Wanted};
use crate::{Error, FaultKind, Result};

fn read(lake: &Lake, file: &DataFile, each: impl FnMut(Stored) -> Result<()>) -> Result<()> {
    let metadata = lake.metadata();
    let table = lake.table(&metadata);
    let read = ParquetFile::open(&table, file).and_then(|file| file.read(&Wanted::default(), each));
    table.meter.charge(MEMORY, "Every charge is given back, so this").unwrap();
    read
}

/// Asserts that the file gives `columns`, and says how large its largest batch is.
fn assert_reads(lake: &Lake, columns: &[ArrayRef], properties: WriterPropertiesBuilder) -> usize {
    let file = lake.data((1..).zip(columns.to_vec()).collect(), Some(properties.build()));
    let (mut rows, mut largest) = (0, 0);
    let compare = |stored: Stored| {
        assert_eq!(stored.position as usize, rows);
        for (found, column) in stored.columns.iter().zip(columns) {
            assert!(*found == cast(&column.slice(rows, stored.rows), found.data_type()).unwrap());
        }
        (rows, largest) =
            (rows + stored.rows, largest.max(row_bytes(&stored.columns, stored.rows).iter().sum()));
        Ok(())
    };
    read(lake, &file, compare).unwrap();
    assert_eq!(rows, columns[0].len());
    largest
}

fn random_columns(rng: &mut Rng) -> Vec<ArrayRef> {
    let (rows, mut lists) = (rng.usize(1..3000), ListBuilder::new(StringBuilder::new()));
    let text =
        |rng: &mut Rng| rng.bool().then(|| format!("{}{}", "prefix ".repeat(rng.usize(..4)), rng.u8(..)));
    for _ in 0..rows {
        lists.append_option(
            (rng.u8(..9) > 0).then(|| (0..rng.u8(..4)).map(|_| text(rng)).collect::<Vec<_>>()),
        );
    }
    vec![
        longs((0..rows).map(|_| rng.i64(..))),
        Arc::new((0..rows).map(|_| text(rng)).collect::<StringArray>()),
        Arc::new((0..rows).map(|_| rng.bool().then(|| rng.f64())).collect::<Float64Array>()),
        Arc::new(lists.finish()),
    ]
}

fn random_properties(rng: &mut Rng, seed: usize) -> WriterPropertiesBuilder {
    use Compression as C;
    let levelled = [C::ZSTD(Default::default()), C::GZIP(Default::default()), C::BROTLI(Default::default())];
    let codecs = [&[C::UNCOMPRESSED, C::SNAPPY, C::LZ4, C::LZ4_RAW][..], &levelled].concat();
    let text =
        rng.choice([Encoding::PLAIN, Encoding::DELTA_BYTE_ARRAY, Encoding::DELTA_LENGTH_BYTE_ARRAY]).unwrap();
    WriterProperties::builder()
        .set_compression(codecs[seed % codecs.len()])
        .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][seed % 2])
        .set_dictionary_enabled(rng.u8(..3) == 0)
        .set_column_encoding("c2".into(), text)
        .set_column_encoding(["c4", "list", "item"].map(String::from).to_vec().into(), text)
        .set_write_batch_size(rng.usize(1..300))
        .set_data_page_row_count_limit(rng.usize(100..1000))
        .set_max_row_group_row_count(Some(rng.usize(500..3000)))
}

#[test]
fn every_codec_page_version_and_encoding_is_read() {
    for seed in 0..28 {
        let rng = &mut Rng::with_seed(seed as u64);
        assert_reads(&Lake::new(&[]), &random_columns(rng), random_properties(rng, seed));
    }
}

#[test]
fn a_file_that_is_cut_or_miscounted_is_damaged_by_name() {
    let (lake, rng) = (Lake::new(&[]), &mut Rng::with_seed(1));
    let file = lake.data((1..).zip(random_columns(rng)).collect(), None);
    let bytes = lake.files.0.lock().values().next().unwrap().clone();
    let cuts =
        (0..20).map(|_| rng.usize(..bytes.len())).flat_map(|at| [&bytes[..at], &bytes[bytes.len() - at..]]);
    let cut = cuts.map(|bytes| DataFile { path: lake.put(bytes.into()), ..file.clone() });
    for damaged in cut.chain([DataFile { record_count: 1, ..file.clone() }]) {
        let Err(Error::Fault(fault)) = read(&lake, &damaged, |_| Ok(())) else { panic!("it was read") };
        assert_eq!((fault.kind, fault.file), (FaultKind::Damaged, Some(damaged.path)));
    }
}

/// Short values, and then many times more than the allowance in long ones.
fn skewed_text() -> ArrayRef {
    let long = (0..20).map(|at| format!("{}{at}", "x".repeat(100_000)));
    let distinct = BinaryViewArray::from_iter_values(long.chain(["short".into()]));
    take(
        &distinct,
        &Int32Array::from_iter_values((0..20_400).map(|at| if at < 20_000 { 20 } else { at % 20 })),
        None,
    )
    .unwrap()
}

#[test]
fn large_values_come_in_small_batches_however_they_are_encoded() {
    let usual = || WriterProperties::builder().set_compression(Compression::SNAPPY).set_write_batch_size(4);
    let plain = || usual().set_dictionary_enabled(false);
    for properties in [
        usual().set_dictionary_page_size_limit(4 << 20),
        plain(),
        plain().set_encoding(Encoding::DELTA_BYTE_ARRAY),
    ] {
        assert!(assert_reads(&Lake::new(&[]), &[skewed_text()], properties) <= 4 << 20);
    }
}

fn zeros(lengths: impl Iterator<Item = usize>) -> ArrayRef {
    let offsets = OffsetBuffer::<i32>::from_lengths(lengths);
    let values = Arc::new(Int32Array::from(vec![0; offsets[offsets.len() - 1] as usize]));
    Arc::new(ListArray::new(Field::new_list_field(DataType::Int32, true).into(), offsets, values, None))
}

#[test]
fn long_lists_come_in_small_batches() {
    let lists = zeros((0..20_040).map(|at| if at < 20_000 { 0 } else { 30_000 }));
    assert!(assert_reads(&Lake::new(&[]), &[lists], WriterProperties::builder()) <= MEMORY / 4);
}

#[test]
fn a_row_or_a_page_beyond_the_allowance_is_refused() {
    let one_page =
        WriterProperties::builder().set_dictionary_enabled(false).set_data_page_size_limit(usize::MAX);
    let one_page = one_page.set_compression(Compression::SNAPPY).set_data_page_row_count_limit(usize::MAX);
    let value: ArrayRef = Arc::new(StringArray::from(vec!["x".repeat(2 << 20)]));
    let list: ArrayRef =
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![None; 1 << 18])]));
    for (column, properties, what) in [
        (value, None, "One row"),
        (list, None, "One row"),
        (skewed_text(), Some(one_page.build()), "The pages"),
    ] {
        let lake = Lake::new(&[]);
        let Err(Error::Fault(fault)) = read(&lake, &lake.data(vec![(1, column)], properties), |_| Ok(()))
        else {
            panic!()
        };
        assert!(fault.kind == FaultKind::TooLarge && fault.reason.starts_with(what), "{fault}");
    }
}
