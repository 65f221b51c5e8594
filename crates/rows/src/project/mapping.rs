//! The table's name mapping, by which columns are found in files that have no field ids.

use std::collections::HashMap;

use metadata::TableMetadata;
use serde::Deserialize;

use crate::Result;
use crate::error::unfit;

/// By the id of a struct, or `None` for the top level, what each name in it stands for.
pub(crate) struct NameMapping(HashMap<Option<i32>, HashMap<String, Option<i32>>>);

#[derive(Deserialize)]
struct Mapped {
    #[serde(rename = "field-id")]
    id: Option<i32>,
    names: Vec<String>,
    fields: Option<Vec<Mapped>>,
}

impl NameMapping {
    pub fn of(metadata: &TableMetadata) -> Result<Option<Self>> {
        let Some(json) = metadata.property("schema.name-mapping.default") else { return Ok(None) };
        let top: Vec<Mapped> =
            serde_json::from_str(json).map_err(|cause| unfit!("The name mapping is unusable: {cause}"))?;
        let (mut pending, mut mapping) = (vec![(None, top)], HashMap::<_, HashMap<_, _>>::new());
        while let Some((parent, fields)) = pending.pop() {
            for Mapped { id, names, fields } in fields {
                mapping.entry(parent).or_default().extend(names.into_iter().map(|name| (name, id)));
                pending.extend(fields.filter(|_| id.is_some()).map(|fields| (id, fields)));
            }
        }
        Ok(Some(Self(mapping)))
    }

    /// `None` if the mapping does not know the name, and else the field that it gives the name, if any.
    pub fn id(&self, parent: Option<i32>, name: &str) -> Option<Option<i32>> {
        self.0.get(&parent)?.get(name).copied()
    }
}
