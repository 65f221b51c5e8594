//! How much memory a row can take in a batch, worked out from a page before the page is decoded.

use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::basic::{ConvertedType, Encoding, Type as Physical};
use parquet::column::page::Page;
use parquet::data_type::Int32Type;
use parquet::encodings::decoding::{Decoder, DeltaBitPackDecoder};
use parquet::encodings::rle::RleDecoder;
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::ColumnDescriptor;

use crate::error::unfit;
use crate::{Error, Result};

/// Levels and lengths are decoded this many at a time.
const STEP: usize = 1024;

/// What one value or null takes in a batch, with its levels and offsets. Text stays in its page.
pub(super) fn value_bytes(column: &ColumnDescriptor) -> usize {
    let value = match column.physical_type() {
        Physical::FIXED_LEN_BYTE_ARRAY => (column.type_length().unsigned_abs() as usize).max(16),
        Physical::BYTE_ARRAY | Physical::INT96 => 16,
        _ if column.converted_type() == ConvertedType::DECIMAL => 16,
        _ => 8,
    };
    value + 2 + 6 * column.max_rep_level().unsigned_abs() as usize
}

/// What the footer leads one to expect of a row.
pub(super) fn usual_row(group: &RowGroupMetaData, mask: &ProjectionMask) -> usize {
    let chunks = group.columns().iter().enumerate().filter(|(at, _)| mask.leaf_included(*at));
    let total = chunks.fold(0_u64, |total, (_, chunk)| {
        let values =
            chunk.num_values().unsigned_abs().saturating_mul(value_bytes(chunk.column_descr()) as u64);
        total.saturating_add(values).saturating_add(chunk.uncompressed_size().unsigned_abs())
    });
    usize::try_from(total / group.num_rows().unsigned_abs().max(1)).unwrap_or(usize::MAX)
}

/// Measures the pages of one column chunk in turn.
#[derive(Default)]
pub(super) struct Widths {
    /// The values of the last row so far, which the next page may go on with.
    open_row: usize,
}

impl Widths {
    /// The most bytes that one row of a data page takes in a batch.
    pub fn widest_row(&mut self, column: &ColumnDescriptor, page: &Page) -> Result<usize> {
        let is_delta =
            matches!(page.encoding(), Encoding::DELTA_BYTE_ARRAY | Encoding::DELTA_LENGTH_BYTE_ARRAY);
        if column.max_rep_level() == 0 && !is_delta {
            return Ok(value_bytes(column));
        }
        let (count, [repetitions, values]) = (page.num_values() as usize, parts(column, page)?);
        let longest =
            if column.max_rep_level() == 0 { 1 } else { self.longest_row(column, repetitions, count)? };
        // Such values are copied out of their page, each with the prefix that it shares with the one before.
        let length = if is_delta { greatest_length(values, count)? } else { 0 };
        let copied = if page.encoding() == Encoding::DELTA_BYTE_ARRAY { length } else { 0 };
        Ok(longest.saturating_mul(value_bytes(column) + copied))
    }

    fn longest_row(
        &mut self,
        column: &ColumnDescriptor,
        repetitions: Bytes,
        mut count: usize,
    ) -> Result<usize> {
        let mut decoder = RleDecoder::new((i16::BITS - column.max_rep_level().leading_zeros()) as u8);
        decoder.set_data(repetitions)?;
        let (mut levels, mut longest) = ([0_i16; STEP], 0);
        while count > 0 {
            let read = Some(decoder.get_batch(&mut levels[..count.min(STEP)])?).filter(|read| *read > 0);
            for level in &levels[..read.ok_or_else(damaged)?] {
                self.open_row = if *level == 0 { 1 } else { self.open_row + 1 };
                (longest, count) = (longest.max(self.open_row), count - 1);
            }
        }
        Ok(longest)
    }
}

/// The repetition levels and the values of a data page.
fn parts(column: &ColumnDescriptor, page: &Page) -> Result<[Bytes; 2]> {
    let mut rest = page.buffer().clone();
    let take = |rest: &mut Bytes, length: usize| {
        (length <= rest.len()).then(|| rest.split_to(length)).ok_or_else(damaged)
    };
    let mut prefixed = |highest: i16, encoding: Encoding| match (highest, encoding) {
        (0, _) => Ok(Bytes::new()),
        (_, Encoding::RLE) => {
            let length = u32::from_le_bytes(*rest.first_chunk().ok_or_else(damaged)?) as usize;
            Ok(take(&mut rest, 4 + length)?.slice(4..))
        }
        _ => Err(unfit!("Levels are in the obsolete encoding {encoding}")),
    };
    let repetitions = match *page {
        Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
            let repetitions = prefixed(column.max_rep_level(), rep_level_encoding)?;
            prefixed(column.max_def_level(), def_level_encoding).map(|_| repetitions)?
        }
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            let repetitions = take(&mut rest, rep_levels_byte_len as usize)?;
            take(&mut rest, def_levels_byte_len as usize).map(|_| repetitions)?
        }
        Page::DictionaryPage { .. } => Bytes::new(),
    };
    Ok([repetitions, rest])
}

/// The greatest of the lengths with which a page of at most `count` values in a delta encoding begins.
fn greatest_length(values: Bytes, count: usize) -> Result<usize> {
    if values.is_empty() {
        return Ok(0);
    }
    let mut decoder = DeltaBitPackDecoder::<Int32Type>::new();
    decoder.set_data(values, count)?;
    let (mut lengths, mut greatest) = ([0; STEP], 0);
    while decoder.values_left() > 0 {
        let read = Some(decoder.values_left()).filter(|left| *left <= count).ok_or_else(damaged)?.min(STEP);
        Some(decoder.get(&mut lengths[..read])?).filter(|got| *got == read).ok_or_else(damaged)?;
        greatest =
            lengths[..read].iter().fold(greatest, |greatest, length| length.unsigned_abs().max(greatest));
    }
    Ok(greatest as usize)
}

fn damaged() -> Error {
    Error::damaged("a page has other values than it declares")
}
