//! Checks a file that is to be copied as it is. One with another size than its writer recorded is judged by its own end.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use manifest::avro::Container;
use manifest::relocate::Layout;
use parking_lot::Mutex;
use parquet::file::metadata::ParquetMetaDataReader;

use crate::relocated::Relocated;
use crate::seen::Seen;
use crate::{Error, Origin, Result, deletes, whole};

/// The most that is read in search of an Avro file's header.
const HEADER_BYTES: u64 = 16 << 20;
const SYNC_BYTES: usize = 16;

pub(crate) struct Inspector<'a> {
    files: &'a Relocated<'a>,
    /// The size and key of each file that is known to exist.
    sized: Seen,
    /// What was read of the files that have another size than recorded.
    found: Mutex<HashMap<String, Layout>>,
    /// Whether a Parquet file has been looked into, and whether one that was has no field ids.
    has_sample: AtomicBool,
    lacks_ids: AtomicBool,
}

impl<'a> Inspector<'a> {
    /// Lists the table's `folder`, which saves a request for each file. Without the right to list, that request is made.
    pub fn new(files: &'a Relocated<'a>, folder: Option<&str>) -> Self {
        let sized = Seen::default();
        let _ = folder
            .map(|folder| files.main.place.list(folder, |key, size| _ = sized.insert(&entry(key, size))));
        Self { files, sized, found: Mutex::default(), has_sample: false.into(), lacks_ids: false.into() }
    }

    /// The file's size.
    pub fn size(&self, key: &str, recorded: u64) -> Result<u64> {
        if self.sized.contains(&entry(key, recorded)) {
            return Ok(recorded);
        }
        let (place, stored) = self.files.locate(key);
        place.stat(&stored).map(|stat| stat.size).inspect(|size| _ = self.sized.insert(&entry(key, *size)))
    }

    /// What a manifest should say of the file, unless it has the size that was `recorded`.
    pub fn correct(&self, key: &str, format: &str, recorded: u64) -> Result<Option<Layout>> {
        if let Some(layout) = self.found.lock().get(key) {
            return Ok(Some(layout.clone()).filter(|it| it.size.unsigned_abs() != recorded));
        }
        let size = self.size(key, recorded)?;
        if size == recorded {
            if format.eq_ignore_ascii_case("parquet") && !self.has_sample.swap(true, Ordering::Relaxed) {
                self.read_end(key, "parquet", size)?;
            }
            return Ok(None);
        }
        let Some(layout) = self.read_end(key, &format.to_ascii_lowercase(), size)? else {
            // Bytes after the recorded end do no harm, since readers look for the footer there.
            return whole::check_size(self.files.url(key), size, recorded).map(|()| None);
        };
        let layout = Layout { size: size.cast_signed(), ..layout };
        self.found.lock().insert(key.into(), layout.clone());
        Ok(Some(layout))
    }

    /// Whether a data file names its columns without their ids. Only one file, and those that were corrected, are known.
    pub fn lacks_ids(&self) -> bool {
        self.lacks_ids.load(Ordering::Relaxed)
    }

    /// How many files were recorded wrongly.
    pub fn corrected(&self) -> usize {
        self.found.lock().len()
    }

    /// `None` if the file does not end as one of this format must.
    fn read_end(&self, key: &str, format: &str, size: u64) -> Result<Option<Layout>> {
        let (place, key) = self.files.locate(key);
        let read = |from: u64, to: u64| {
            if from < to { Ok(place.read_range(&key, from..to)?.0) } else { Ok::<_, Error>(Bytes::new()) }
        };
        let end = read(size.saturating_sub(SYNC_BYTES as u64), size)?;
        Ok(match (format, &end[..]) {
            ("parquet", &[.., a, b, c, d, b'P', b'A', b'R', b'1']) => {
                let Some(start) = (size - 8).checked_sub(u32::from_le_bytes([a, b, c, d]).into()) else {
                    return Ok(None);
                };
                let footer = ParquetMetaDataReader::decode_metadata(&read(start, size - 8)?).ok();
                footer.and_then(|footer| {
                    let fields = footer.file_metadata().schema().get_fields();
                    self.lacks_ids
                        .fetch_or(fields.iter().all(|it| !it.get_basic_info().has_id()), Ordering::Relaxed);
                    let mut chunks = footer.row_groups().iter().flat_map(|group| group.columns());
                    let lies_within =
                        chunks.all(|it| deletes::bytes_of(it).is_some_and(|bytes| bytes.end <= start));
                    let rows = Some(footer.file_metadata().num_rows());
                    lies_within.then(|| Layout { rows, ..deletes::layout(&footer) })
                })
            }
            ("orc", [.., b'O', b'R', b'C', _]) => Some(Layout::default()),
            ("avro", _) => {
                let start = read(0, size.min(HEADER_BYTES))?;
                let is_closed = Container::parse(&start, &[]).is_ok_and(|it| it.header().ends_with(&end));
                is_closed.then(Layout::default)
            }
            _ => None,
        })
    }
}

fn entry(key: &str, size: u64) -> String {
    format!("{size} {key}")
}
