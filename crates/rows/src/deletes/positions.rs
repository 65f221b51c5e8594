//! Decodes position delete files and deletion vectors.

use std::collections::HashSet;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_cast::cast;
use arrow_schema::DataType;
use manifest::{DataFile, PATH_COLUMNS, puffin};
use roaring::{RoaringBitmap, RoaringTreemap};

use super::check_targets;
use crate::read::{ParquetFile, Wanted, id_of};
use crate::table::MAX_WHOLE_BYTES;
use crate::{Error, Result, Table};

pub(crate) const POSITION_COLUMN: i32 = 2_147_483_545;

/// The paths of the data files that a position delete file names.
pub fn paths_in(table: &Table, delete: &DataFile) -> Result<HashSet<String>> {
    let mut paths = HashSet::new();
    for_each_run(table, delete, |path, _| {
        paths.insert(path.to_owned());
        check_targets(paths.len())
    })?;
    Ok(paths)
}

/// Gives `each` a path and its positions, for every run of rows of a position delete file that name one path.
pub(crate) fn for_each_run(
    table: &Table,
    delete: &DataFile,
    mut each: impl FnMut(&str, &[i64]) -> Result<()>,
) -> Result<()> {
    let file = ParquetFile::open(table, delete)?;
    let column = |id, name: &str| {
        let found = file.fields().iter().position(|field| id_of(field) == Some(id));
        let found = found.or_else(|| Some(file.fields().find(name)?.0));
        found.ok_or_else(|| Error::damaged(format_args!("it has no column {name}")).in_file(&delete.path))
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

/// The positions in a deletion vector. No file has a row past 32 bits.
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
        let bitmap = puffin::bitmap_of(&blob).ok_or_else(damaged)?;
        let all = Some(RoaringTreemap::deserialize_from(bitmap)?);
        let all =
            all.filter(|all| u64::try_from(vector.record_count) == Ok(all.len())).ok_or_else(damaged)?;
        Ok(all.bitmaps().find(|(high, _)| *high == 0).map(|(_, low)| low.clone()).unwrap_or_default())
    };
    read().map_err(|error: Error| error.in_file(&vector.path))
}
