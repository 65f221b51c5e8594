//! A Parquet file that belongs to no table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::{Field, Fields};
use bytes::Bytes;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::LogicalType;

use super::{Footer, ParquetFile, Source, Wanted, guarded};
use crate::memory::Meter;
use crate::{File, Result};

/// It is read in bounded memory, as a table's files are.
pub struct LooseFile(ParquetFile<'static>);

impl LooseFile {
    /// The metadata that marks a field of UUIDs in Arrow.
    pub const UUID: (&str, &str) = ("ARROW:extension:name", "arrow.uuid");

    pub fn open(file: Arc<dyn File>, memory: usize) -> Result<Self> {
        let (source, meter) = (Source::new(file)?, Meter::new(memory));
        let footer = guarded(|| Footer::read(&source, &meter))?;
        Ok(Self(ParquetFile {
            files: Arc::new(HashMap::<String, Bytes>::new()),
            meter,
            path: "",
            source,
            footer,
        }))
    }

    /// The columns, in the types that the file declares.
    pub fn fields(&self) -> Result<Fields> {
        let stored = self.0.footer.metadata.file_metadata().schema_descr();
        let schema = guarded(|| Ok(parquet_to_arrow_schema(stored, None)?))?;
        let fields = schema.fields().iter().zip(stored.root_schema().get_fields()).map(|(field, stored)| {
            let is_uuid = stored.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid);
            let mark = is_uuid.then(|| (Self::UUID.0.into(), Self::UUID.1.into()));
            Field::clone(field).with_metadata(mark.into_iter().collect())
        });
        Ok(fields.collect())
    }

    /// Gives `each` the columns of each batch, and its number of rows. Text is bytes there, and INT96 twelve bytes.
    pub fn read(&self, mut each: impl FnMut(&[ArrayRef], usize) -> Result<()>) -> Result<()> {
        self.0.read(&Wanted::default(), |stored| each(&stored.columns, stored.rows))
    }
}
