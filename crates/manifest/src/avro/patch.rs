//! Changes some fields of every record, and keeps the header and all other fields byte for byte.

use super::{Container, Cursor, IdsByName, Schema, Writer, put_bytes, put_long};
use crate::{Error, Result};

/// A block is closed once it holds this much, as in Java.
const BLOCK_BYTES: usize = 64 << 10;

/// One field of a record, still encoded.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub id: Option<i32>,
    pub schema: &'a Schema,
    pub bytes: &'a [u8],
}

impl<'a> Slot<'a> {
    /// Decodes the field with one of [`Cursor`]'s readers.
    pub fn read<T>(&self, read: impl FnOnce(&mut Cursor<'a>, &Schema) -> Result<T>) -> Result<T> {
        read(&mut Cursor::new(self.bytes), self.schema)
    }

    /// Writes the field as it was.
    pub fn keep(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.bytes);
    }

    /// Writes `value` in place of the field.
    pub fn put_long(&self, out: &mut Vec<u8>, value: i64) -> Result<()> {
        let Schema::Long = self.choose_value(out) else { return Err(Error::WrongType("an integer")) };
        put_long(out, value);
        Ok(())
    }

    /// Writes `value` in place of the field.
    pub fn put_bytes(&self, out: &mut Vec<u8>, value: &[u8]) -> Result<()> {
        let (Schema::Bytes | Schema::String) = self.choose_value(out) else {
            return Err(Error::WrongType("a string or bytes"));
        };
        put_bytes(out, value);
        Ok(())
    }

    /// Writes an array in place of the field. `put` writes one item, of the type of the slot that it is given.
    pub fn put_items<T>(
        &self,
        out: &mut Vec<u8>,
        items: &[T],
        mut put: impl FnMut(&mut Vec<u8>, Slot<'_>, &T) -> Result<()>,
    ) -> Result<()> {
        let Schema::Array(schema) = self.choose_value(out) else { return Err(Error::WrongType("an array")) };
        if !items.is_empty() {
            put_long(out, items.len() as i64);
        }
        items.iter().try_for_each(|item| put(out, Slot { id: None, schema, bytes: &[] }, item))?;
        put_long(out, 0);
        Ok(())
    }

    /// Writes one of the key-value records of which Iceberg makes its maps.
    pub fn put_pair(
        &self,
        out: &mut Vec<u8>,
        key: i32,
        put_value: impl FnOnce(&mut Vec<u8>, Slot<'_>) -> Result<()>,
    ) -> Result<()> {
        let wrong = Error::WrongType("a key and a value");
        let Schema::Record(fields) = self.choose_value(out) else { return Err(wrong) };
        let [key_field, value_field] = &**fields else { return Err(wrong) };
        Slot { schema: &key_field.schema, ..*self }.put_long(out, key.into())?;
        put_value(out, Slot { schema: &value_field.schema, ..*self })
    }

    /// Writes the choice of the branch that is not null, if the type is a union, and gives the value's type.
    fn choose_value(&self, out: &mut Vec<u8>) -> &'a Schema {
        let Schema::Union(branches) = self.schema else { return self.schema };
        let chosen = branches.iter().enumerate().find(|(_, branch)| !matches!(branch, Schema::Null));
        let (index, branch) = chosen.unwrap_or((0, &Schema::Null));
        put_long(out, index as i64);
        branch
    }
}

/// The fields of one record, which together hold all of its bytes.
pub(crate) struct Row<'a>(pub Vec<Slot<'a>>);

impl<'a> Row<'a> {
    /// Decodes the field `id`. One that is absent is as good as null.
    pub fn get<T>(
        &self,
        id: i32,
        read: impl FnOnce(&mut Cursor<'a>, &Schema) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        self.0.iter().find(|slot| slot.id == Some(id)).map_or(Ok(None), |slot| slot.read(read))
    }

    fn split(&mut self, cursor: &mut Cursor<'a>, schema: &'a Schema, nested: Option<i32>) -> Result<()> {
        let since = |start: &'a [u8], cursor: &Cursor<'a>| &start[..start.len() - cursor.rest().len()];
        let start = cursor.rest();
        let fields = cursor.record(schema)?;
        // The choice of a union's branch, or nothing.
        self.0.push(Slot { id: None, schema, bytes: since(start, cursor) });
        for field in fields {
            if nested.is_some() && field.id == nested {
                self.split(cursor, &field.schema, None)?;
            } else {
                let start = cursor.rest();
                cursor.skip(&field.schema)?;
                self.0.push(Slot { id: field.id, schema: &field.schema, bytes: since(start, cursor) });
            }
        }
        Ok(())
    }
}

/// Copies a container, with each record as `edit` writes it. The fields of the record field `nested` stand
/// in the row in its place.
pub(crate) fn patch<E: From<Error>>(
    bytes: &[u8],
    ids: IdsByName,
    nested: Option<i32>,
    mut edit: impl FnMut(&Row<'_>, &mut Vec<u8>) -> std::result::Result<(), E>,
) -> std::result::Result<Vec<u8>, E> {
    let container = Container::parse(bytes, ids)?;
    let (mut records, mut writer) = (container.records(), Writer::like(&container));
    let (mut block, mut count) = (Vec::new(), 0);
    while let Some(row) = records.read(|cursor, schema| {
        let mut row = Row(Vec::with_capacity(32));
        row.split(cursor, schema, nested).map(|()| row)
    })? {
        edit(&row, &mut block)?;
        count += 1;
        if block.len() >= BLOCK_BYTES {
            writer.block(std::mem::take(&mut count), &block)?;
            block.clear();
        }
    }
    if count > 0 {
        writer.block(count, &block)?;
    }
    Ok(writer.finish())
}
