//! Hands a row group's pages to Arrow's decoders, each charged to the allowance for as long as anything holds it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use bytes::Bytes;
use manifest::avro::Cursor;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::codec::Decompressor;
use super::widths::{Widths, value_bytes};
use super::window::{Reader, Source, WHOLE_BYTES, Window};
use crate::memory::{Charge, Meter, too_large};
use crate::{Error, Files, Result};

/// The decoded values of one batch may take this part of the allowance, beside the pages that they come from.
const BATCHES_IN_ALLOWANCE: usize = 4;
/// The least and the most that is read ahead in one column.
const STEPS: (usize, usize) = (1 << 10, 1 << 20);
const PAGES: &str = "The pages of a row group";

/// What the columns of one row group share.
pub(super) struct Shared {
    files: Arc<dyn Files>,
    meter: Arc<Meter>,
    source: Source,
    batch_rows: usize,
    /// The sum, over the columns, of the widest row that each has had.
    widest_row: AtomicUsize,
    decompressor: Mutex<Decompressor>,
    /// Arrow keeps only the text of an error.
    failure: Mutex<Option<Error>>,
}

impl Shared {
    pub fn new(files: Arc<dyn Files>, meter: Arc<Meter>, source: Source, batch_rows: usize) -> Arc<Self> {
        let (widest_row, decompressor, failure) = Default::default();
        Arc::new(Self { files, meter, source, batch_rows, widest_row, decompressor, failure })
    }

    /// What lies behind an error of Arrow's reader.
    pub fn cause_of(&self, error: Error) -> Error {
        self.failure.lock().take().unwrap_or(error)
    }

    fn noted<T>(&self, result: Result<T, impl Into<Error>>) -> ParquetResult<T> {
        result.map_err(|error| ParquetError::General(self.failure.lock().insert(error.into()).to_string()))
    }

    fn widen(&self, bytes: usize) -> Result<()> {
        let limit = self.meter.limit / BATCHES_IN_ALLOWANCE;
        let row = self.widest_row.fetch_add(bytes.min(limit + 1), Ordering::Relaxed).saturating_add(bytes);
        (row <= limit / self.batch_rows).then_some(()).ok_or_else(|| too_large("One row", limit))
    }
}

/// The column chunks of one row group.
pub(super) struct Chunks<'a> {
    pub shared: Arc<Shared>,
    pub metadata: &'a ParquetMetaData,
    pub group: &'a RowGroupMetaData,
}

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, at: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let step = (WHOLE_BYTES / self.group.num_columns()).clamp(STEPS.0, STEPS.1);
        let pages = Pages::new(self.shared.clone(), self.group.column(at), self.num_rows(), step)?;
        Ok(Box::new(OneChunk(Some(pages))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneChunk(Option<Pages>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for OneChunk {}

/// The bytes of a column chunk, for Parquet's parser of page headers.
struct Chunk {
    window: Arc<Window>,
    meter: Arc<Meter>,
    /// Where the next page's header starts.
    next_page: AtomicU64,
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.window.end
    }
}

impl ChunkReader for Chunk {
    type T = Reader;

    fn get_read(&self, at: u64) -> ParquetResult<Reader> {
        Ok(Reader { window: self.window.clone(), at, piece: Bytes::new() })
    }

    /// This is how the body of a page is read.
    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.next_page.store(start + length as u64, Ordering::Relaxed);
        let read = self.meter.charge(length, PAGES).and_then(|_room| self.window.get(start, length));
        read.map_err(|error| ParquetError::External(error.into()))
    }
}

impl Chunk {
    /// The size of the next page once it is decompressed, which Parquet's parser keeps to itself. A header is a
    /// Thrift struct that begins with two integers, encoded as in Avro: the type of the page, and this.
    fn next_size(&self) -> Result<Option<usize>> {
        let header = self.window.get(self.next_page.load(Ordering::Relaxed), 8)?;
        let size = match &*header {
            [] => return Ok(None),
            [0x15, ..0x80, 0x15, rest @ ..] => {
                Cursor::new(rest).varint().ok().and_then(|it| it.try_into().ok())
            }
            _ => None,
        };
        size.map(Some).ok_or_else(|| Error::damaged("a page has no usable header"))
    }
}

/// The pages of one column chunk.
struct Pages {
    shared: Arc<Shared>,
    chunk: Arc<Chunk>,
    /// Takes the chunk to be uncompressed, and so gives pages as they are stored.
    stored: SerializedPageReader<Chunk>,
    codec: Compression,
    column: ColumnDescPtr,
    widths: Widths,
    widest_row: usize,
    /// What the decoder keeps of the dictionary, and of the last page's lengths.
    dictionary: Option<Charge>,
    lengths: Option<Charge>,
}

struct Charged(Bytes, #[expect(dead_code, reason = "it is held for its drop")] Charge);

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Pages {
    fn new(
        shared: Arc<Shared>,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        step: usize,
    ) -> ParquetResult<Self> {
        let ((start, length), codec, column) =
            (chunk.byte_range(), chunk.compression(), chunk.column_descr_ptr());
        let plain = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
        let window = Arc::new(Window::new(shared.source.clone(), start + length, step));
        let chunk = Arc::new(Chunk { window, meter: shared.meter.clone(), next_page: start.into() });
        let stored = SerializedPageReader::new(chunk.clone(), &plain, rows, None)?;
        let (widths, widest_row, dictionary, lengths) = Default::default();
        Ok(Self { shared, chunk, stored, codec, column, widths, widest_row, dictionary, lengths })
    }

    fn load(&mut self) -> Result<Option<Page>> {
        let Shared { files, meter, decompressor, .. } = &*self.shared;
        files.checkpoint()?;
        let Some(size) = self.chunk.next_size()? else { return Ok(None) };
        let Some(mut page) = self.stored.get_next_page()? else { return Ok(None) };
        let (buffer, plain) = match &mut page {
            Page::DataPageV2 {
                buf, is_compressed, rep_levels_byte_len: a, def_levels_byte_len: b, ..
            } => (buf, is_compressed.then_some(*a as usize + *b as usize)),
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, Some(0)),
        };
        let plain = plain.filter(|_| self.codec != Compression::UNCOMPRESSED);
        let charge = meter.charge(plain.map_or(buffer.len(), |_| size), PAGES)?;
        let whole =
            plain.map(|plain| decompressor.lock().page(self.codec, buffer, plain, size)).transpose()?;
        *buffer = Bytes::from_owner(Charged(whole.map_or_else(|| buffer.clone(), Into::into), charge));

        let count = page.num_values() as usize;
        if page.is_dictionary_page() {
            self.dictionary = Some(meter.charge(count * value_bytes(&self.column), PAGES)?);
            return Ok(Some(page));
        }
        if matches!(page.encoding(), Encoding::DELTA_BYTE_ARRAY | Encoding::DELTA_LENGTH_BYTE_ARRAY) {
            self.lengths = Some(meter.charge(count * 2 * size_of::<i32>(), PAGES)?);
        }
        let widest = self.widths.widest_row(&self.column, &page)?.max(self.widest_row);
        self.shared.widen(widest - std::mem::replace(&mut self.widest_row, widest))?;
        Ok(Some(page))
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        let page = self.load();
        self.shared.noted(page)
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.shared.noted(self.stored.peek_next_page())
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.get_next_page().map(drop)
    }
}

impl Iterator for Pages {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
