//! Decodes position delete files and deletion vectors.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_cast::cast;
use arrow_schema::DataType;
use crc_fast::CrcAlgorithm;
use manifest::{DataFile, PATH_COLUMNS};
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::read::{ParquetFile, Wanted, id_of};
use crate::table::MAX_WHOLE_BYTES;
use crate::{Error, LiveFile, Result, Table};

const POSITION_COLUMN: i32 = 2_147_483_545;
const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

/// Gives `each` a path and its positions, for every run of rows of a position delete file that name one path.
pub(crate) fn for_each_run(
    table: &Table,
    delete: &LiveFile,
    mut each: impl FnMut(&str, &[i64]) -> Result<()>,
) -> Result<()> {
    delete.check_format(table)?;
    let file = ParquetFile::open(table, &delete.file)?;
    let column = |id, name: &str| {
        let found = file.fields().iter().position(|field| id_of(field) == Some(id));
        let found = found.or_else(|| Some(file.fields().find(name)?.0));
        found
            .ok_or_else(|| Error::damaged(format_args!("it has no column {name}")).in_file(&delete.file.path))
    };
    let columns = [column(PATH_COLUMNS[0], "file_path")?, column(POSITION_COLUMN, "pos")?];
    file.read(&Wanted { columns: Some(columns.into()), ..Wanted::default() }, |stored| {
        let malformed = || Error::damaged("a path or position is null, negative or of the wrong type");
        let paths = stored.columns[columns[0]].as_binary_view_opt().ok_or_else(malformed)?;
        let positions = cast(&stored.columns[columns[1]], &DataType::Int64).map_err(|_| malformed())?;
        let positions = positions.as_primitive::<Int64Type>();
        if positions.iter().any(|position| position.is_none_or(i64::is_negative)) {
            return Err(malformed());
        }
        let mut first = 0;
        for run in Vec::from_iter(paths).chunk_by(PartialEq::eq) {
            let path = run[0].and_then(|path| std::str::from_utf8(path).ok()).ok_or_else(malformed)?;
            each(path, &positions.values()[first..first + run.len()])?;
            first += run.len();
        }
        Ok(())
    })
}

/// The positions in a deletion vector, which is its length, the magic bytes, a bitmap, and a checksum of those two.
/// No file has a row past 32 bits.
pub(crate) fn read_vector(table: &Table, vector: &DataFile) -> Result<RoaringBitmap> {
    let damaged = || Error::damaged("a deletion vector is damaged");
    let place = |value: Option<i64>| value.and_then(|value| u64::try_from(value).ok()).ok_or_else(damaged);
    let read = || {
        let (start, length) =
            (place(vector.content_offset)?, place(vector.content_size)?.min(MAX_WHOLE_BYTES));
        let file = Some(table.open(&vector.path)?)
            .filter(|file| start + length <= file.size())
            .ok_or_else(damaged)?;
        let _room = table.meter.charge(2 * length as usize, "A deletion vector")?;
        let blob = file.read(start..start + length)?;
        let (size, rest) = blob.split_first_chunk().ok_or_else(damaged)?;
        let (body, checksum) = rest.split_last_chunk().ok_or_else(damaged)?;
        let is_whole = u32::from_be_bytes(*size) as usize == body.len()
            && u64::from(u32::from_be_bytes(*checksum))
                == crc_fast::checksum(CrcAlgorithm::Crc32IsoHdlc, body);
        let bitmap = body.strip_prefix(&VECTOR_MAGIC).filter(|_| is_whole).ok_or_else(damaged)?;
        let all = Some(RoaringTreemap::deserialize_from(bitmap)?);
        let all =
            all.filter(|all| u64::try_from(vector.record_count) == Ok(all.len())).ok_or_else(damaged)?;
        Ok(all.bitmaps().find(|(high, _)| *high == 0).map(|(_, low)| low.clone()).unwrap_or_default())
    };
    read().map_err(|error: Error| error.in_file(&vector.path))
}
