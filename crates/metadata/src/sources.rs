//! The columns that a partition field or a sort field is computed from.

use crate::error::{ensure, invalid};
use crate::json::{Object, Source};
use crate::schema::Columns;
use crate::{Result, Transform};

/// Reads a field's first source, and all of its sources if it has several.
///
/// Format v3 has `source-ids` in place of `source-id` for a transform of several columns. Java reads only
/// `source-id`, so a field is written with both. No reader knows such a transform, so none uses the lone id.
pub(crate) fn read(object: &mut Object, transform: &Transform) -> Result<(i32, Vec<i32>)> {
    let (single, list) = (object.nullable::<i32>("source-id")?, object.take("source-ids")?);
    let Some(list) = list.filter(|list| !list.is_null()) else {
        return Ok((single.ok_or_else(|| invalid!("Missing field: source-id"))?, Vec::new()));
    };
    let checked = list.read::<Vec<i32>>().and_then(|ids| {
        let first = *ids.first().ok_or_else(|| invalid!("it is empty"))?;
        ensure!(single.is_none_or(|id| id == first), "it does not start with the source-id");
        ensure!(ids.len() == 1 || matches!(transform, Transform::Unknown(_)), "{transform} takes one column");
        Ok((first, if ids.len() == 1 { Vec::new() } else { ids }))
    });
    match (checked, single) {
        // A stored document may hold anything beside its `source-id`, and must still open.
        (Err(_), Some(id)) if list.source == Source::Document => Ok((id, Vec::new())),
        (checked, _) => checked.map_err(|error| invalid!("Invalid source-ids: {error}")),
    }
}

/// Checks the `source-ids` of a field that is being added.
pub(crate) fn check(ids: &[i32], columns: &Columns, version: u8) -> Result<()> {
    ensure!(ids.is_empty() || version >= 3, "A transform of several columns is not supported until v3");
    for id in ids {
        let column =
            columns.get(*id).ok_or_else(|| invalid!("Cannot find source column {id} of source-ids"))?;
        ensure!(
            column.field.field_type.as_primitive().is_some() && !column.in_collection,
            "Source column {id} is not primitive, or lies in a list or map"
        );
    }
    Ok(())
}
