//! Reads values from Avro's binary encoding.

use super::{Field, Schema};
use crate::{Error, Result, limits};

/// Steps allowed on top of those earned by bytes, so that a tiny block of a wide schema still reads.
const FREE_STEPS: usize = 256;

/// A value that is not a collection or a record.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "each variant is the Avro type of its name")]
pub enum Scalar<'a> {
    Null,
    Boolean(bool),
    Long(i64),
    Float(f32),
    Double(f64),
    Bytes(&'a [u8]),
    String(&'a str),
}

/// A position in encoded data. The typed readers see through unions, and give `None` for null.
#[derive(Debug)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    steps: usize,
}

impl<'a> Cursor<'a> {
    /// Starts at the first byte.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self::resume(bytes, Self::allowance(bytes.len()))
    }

    pub(super) fn allowance(bytes: usize) -> usize {
        bytes.saturating_mul(limits::STEPS_PER_BYTE).saturating_add(FREE_STEPS)
    }

    pub(super) fn resume(rest: &'a [u8], steps: usize) -> Self {
        Self { rest, steps }
    }

    pub(super) fn steps_left(&self) -> usize {
        self.steps
    }

    /// The bytes not yet read.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub(super) fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let Some((taken, rest)) = self.rest.split_at_checked(length) else { return Err(Error::Truncated) };
        self.rest = rest;
        Ok(taken)
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or(Error::Truncated)?;
        self.rest = rest;
        Ok(*taken)
    }

    /// A zigzag integer of variable length.
    pub fn varint(&mut self) -> Result<i64> {
        let mut zigzag = 0u64;
        let mut shift = 0;
        while let [byte, rest @ ..] = self.rest {
            self.rest = rest;
            if shift == 63 && *byte > 1 {
                return Err(Error::Damaged("an integer has more than 64 bits"));
            }
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
            shift += 7;
        }
        Err(Error::Truncated)
    }

    pub(super) fn sized(&mut self) -> Result<&'a [u8]> {
        let length = usize::try_from(self.varint()?).map_err(|_| Error::Damaged("a length is negative"))?;
        self.take(length)
    }

    /// Picks the branch of any union. Every visit to a value passes through here, and is counted.
    fn branch<'s>(&mut self, mut schema: &'s Schema) -> Result<&'s Schema> {
        if self.steps == 0 {
            return Err(Error::limit("Avro values for each byte", limits::STEPS_PER_BYTE));
        }
        self.steps -= 1;
        while let Schema::Union(branches) = schema {
            let chosen = usize::try_from(self.varint()?).ok().and_then(|index| branches.get(index));
            let Some(chosen) = chosen else { return Err(Error::Damaged("a union has no such branch")) };
            schema = chosen;
        }
        Ok(schema)
    }

    /// Calls `each` for every item in the blocks of an array or map.
    pub fn blocks<E: From<Error>>(
        &mut self,
        mut each: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut total = 0u64;
        loop {
            let count = self.varint()?;
            if count == 0 {
                return Ok(());
            }
            if count < 0 {
                // The block's size in bytes. Skipping by it would let two readers disagree on the contents.
                self.varint()?;
            }
            total = total.saturating_add(count.unsigned_abs());
            if total > limits::ITEMS {
                return Err(
                    Error::Limit { what: "items in an Avro array or map", limit: limits::ITEMS }.into()
                );
            }
            for _ in 0..count.unsigned_abs() {
                each(self)?;
            }
        }
    }

    /// Passes over a value.
    pub fn skip(&mut self, schema: &Schema) -> Result<()> {
        match self.branch(schema)? {
            Schema::Null | Schema::Union(_) => Ok(()),
            Schema::Boolean => self.take(1).map(drop),
            Schema::Long => self.varint().map(drop),
            Schema::Float => self.take(4).map(drop),
            Schema::Double => self.take(8).map(drop),
            Schema::Bytes | Schema::String => self.sized().map(drop),
            Schema::Fixed(size) => self.take(*size).map(drop),
            Schema::Array(items) => self.blocks(|cursor| cursor.skip(items)),
            Schema::Map(values) => self.blocks(|cursor| cursor.sized().and_then(|_| cursor.skip(values))),
            Schema::Record(fields) => fields.iter().try_for_each(|field| self.skip(&field.schema)),
        }
    }

    /// Reads a value of any primitive type. A string that is not UTF-8, as ClickHouse writes them, gives its bytes.
    pub fn scalar(&mut self, schema: &Schema) -> Result<Scalar<'a>> {
        Ok(match self.branch(schema)? {
            Schema::Null => Scalar::Null,
            Schema::Boolean => Scalar::Boolean(self.array()? != [0]),
            Schema::Long => Scalar::Long(self.varint()?),
            Schema::Float => Scalar::Float(f32::from_le_bytes(self.array()?)),
            Schema::Double => Scalar::Double(f64::from_le_bytes(self.array()?)),
            Schema::Bytes => Scalar::Bytes(self.sized()?),
            Schema::Fixed(size) => Scalar::Bytes(self.take(*size)?),
            Schema::String => {
                let bytes = self.sized()?;
                utf8(bytes).map_or(Scalar::Bytes(bytes), Scalar::String)
            }
            Schema::Array(_) | Schema::Map(_) | Schema::Union(_) | Schema::Record(_) => {
                return Err(Error::WrongType("a primitive"));
            }
        })
    }

    /// Reads a boolean.
    pub fn boolean(&mut self, schema: &Schema) -> Result<Option<bool>> {
        match self.scalar(schema)? {
            Scalar::Null => Ok(None),
            Scalar::Boolean(value) => Ok(Some(value)),
            _ => Err(Error::WrongType("a boolean")),
        }
    }

    /// Reads an `int` or a `long`.
    pub fn long(&mut self, schema: &Schema) -> Result<Option<i64>> {
        match self.scalar(schema)? {
            Scalar::Null => Ok(None),
            Scalar::Long(value) => Ok(Some(value)),
            _ => Err(Error::WrongType("an integer")),
        }
    }

    /// Reads an integer that fits 32 bits, whichever type it was written as.
    pub fn int(&mut self, schema: &Schema) -> Result<Option<i32>> {
        let narrow =
            |value| i32::try_from(value).map_err(|_| Error::Invalid { field: "32-bit integer", value });
        self.long(schema)?.map(narrow).transpose()
    }

    /// Reads `bytes`, a `fixed`, or a string's bytes.
    pub fn bytes(&mut self, schema: &Schema) -> Result<Option<&'a [u8]>> {
        match self.branch(schema)? {
            Schema::Null => Ok(None),
            Schema::Bytes | Schema::String => self.sized().map(Some),
            Schema::Fixed(size) => self.take(*size).map(Some),
            _ => Err(Error::WrongType("a string or bytes")),
        }
    }

    /// Reads a string.
    pub fn string(&mut self, schema: &Schema) -> Result<Option<&'a str>> {
        self.bytes(schema)?.map(utf8).transpose()
    }

    /// Enters a record. The caller must then read or skip each of the fields, in order.
    pub fn record<'s>(&mut self, schema: &'s Schema) -> Result<&'s [Field]> {
        match self.branch(schema)? {
            Schema::Null => Ok(&[]),
            Schema::Record(fields) => Ok(fields),
            _ => Err(Error::WrongType("a record")),
        }
    }

    /// Reads an array, keeping the items for which `item` gives a value.
    pub fn items<T>(
        &mut self,
        schema: &Schema,
        mut item: impl FnMut(&mut Self, &Schema) -> Result<Option<T>>,
    ) -> Result<Option<Vec<T>>> {
        let items = match self.branch(schema)? {
            Schema::Null => return Ok(None),
            Schema::Array(items) => items,
            _ => return Err(Error::WrongType("an array")),
        };
        let mut kept = Vec::new();
        self.blocks(|cursor| item(cursor, items).map(|value| kept.extend(value)))?;
        Ok(Some(kept))
    }
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|_| Error::Damaged("a string is not UTF-8"))
}
