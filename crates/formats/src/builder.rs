//! Collects the values of one column, and makes an Arrow array of them.

use std::cell::Cell;
use std::mem::take;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, FixedSizeBinaryArray,
    Float32Array, Float64Array, Int32Array, Int64Array, ListArray, MapArray, StructArray, make_array,
};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::DataType;
use foldhash::HashMap;
use metadata::PrimitiveType;
use parquet::variant::Variant;
use rows::{Column, Shape};

use crate::error::invalid;
use crate::scalar::{Scalar, Typed};
use crate::{Error, ErrorKind, Result, json};

/// What all builders of a set of rows share.
pub(crate) struct Context {
    /// The bytes that they hold, and the most that they may.
    pub bytes: Cell<usize>,
    pub limit: usize,
    /// See [`Rules::is_lenient`](crate::Rules).
    pub is_lenient: bool,
}

impl Context {
    fn charge(&self, bytes: usize) -> Result<()> {
        self.bytes.set(self.bytes.get().saturating_add(bytes));
        if self.bytes.get() > self.limit {
            let cause = format!("the rows take over {} MiB once they are decoded", self.limit >> 20);
            return Err(Error::new(ErrorKind::NoRoom, cause));
        }
        Ok(())
    }
}

pub(crate) struct Builder<'a> {
    pub column: &'a Column,
    pub context: Rc<Context>,
    nulls: NullBufferBuilder,
    /// Whether the last value is a placeholder for one that is required.
    lacks: bool,
    longs: Vec<i64>,
    decimals: Vec<i128>,
    floats: Vec<f64>,
    /// A variant has its metadata in the first, and its value in the second. Other bytes are in the first.
    bytes: [Bytes; 2],
    /// Of each list or map.
    lengths: Vec<usize>,
    pub members: Members<'a>,
}

#[derive(Default)]
struct Bytes {
    lengths: Vec<usize>,
    data: Vec<u8>,
}

/// The fields of a struct or of a row, a list's element, or a map's key and value.
pub(crate) struct Members<'a> {
    pub all: Vec<Builder<'a>>,
    places: HashMap<&'a str, usize>,
    /// How many structs are complete.
    count: usize,
    context: Rc<Context>,
}

impl<'a> Members<'a> {
    pub fn new(columns: &'a [Column], context: &Rc<Context>) -> Self {
        let all = columns.iter().map(|column| Builder::new(column, context)).collect();
        let places = columns.iter().enumerate().map(|(at, it)| (it.name(), at)).collect();
        Self { all, places, count: 0, context: context.clone() }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// The position of the field of this name or, if `any_case`, of the only one that differs just in letter case.
    pub fn place(&self, name: &str, any_case: bool) -> Option<usize> {
        self.places.get(name).copied().or_else(|| {
            let folded = any_case.then(|| name.to_lowercase())?;
            let mut alike = self.places.iter().filter(|(own, _)| own.to_lowercase() == folded);
            alike.next().filter(|_| alike.next().is_none()).map(|(_, at)| *at)
        })
    }

    /// Whether the field at `place` has its value in the present struct.
    pub fn is_given(&self, place: usize) -> bool {
        self.all[place].nulls.len() > self.count
    }

    /// Has `fill` give the field `name`, which is at `place`, its value. A null for a field that there is not loses nothing.
    pub fn set(
        &mut self,
        (name, place): (&str, Option<usize>),
        is_null: bool,
        fill: impl FnOnce(&mut Builder<'a>) -> Result<()>,
    ) -> Result<()> {
        let done = match place {
            Some(at) if self.is_given(at) => Err(invalid!("it is given twice")),
            Some(at) => fill(&mut self.all[at]),
            // It counts all the same, since such nulls may take no bytes of the input.
            None if is_null => self.context.charge(1),
            None if let Some(own) = self.place(name, true).map(|at| self.all[at].column.name()) => {
                Err(invalid!("the table spells it {}", crate::error::excerpt(own)))
            }
            None => Err(Error::new(ErrorKind::NewColumn, "the table has no such column")),
        };
        done.map_err(|error| error.within(name))
    }

    /// Ends a struct. A field that was not given gets its default, and a required one must be `excused` to have none.
    pub fn end(&mut self, excused: impl Fn(&Column) -> bool) -> Result<()> {
        for builder in &mut self.all {
            let column = builder.column;
            let filled = match &column.write_default {
                _ if builder.nulls.len() > self.count => Ok(()),
                Some(default) => json::push(builder, default),
                None => builder.null(),
            };
            let checked = filled.and_then(|()| if excused(column) { Ok(()) } else { builder.check() });
            checked.map_err(|error| error.within(column.name()))?;
        }
        self.count += 1;
        Ok(())
    }

    pub fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        self.count = 0;
        self.all.iter_mut().map(Builder::finish).collect()
    }
}

impl<'a> Builder<'a> {
    fn new(column: &'a Column, context: &Rc<Context>) -> Self {
        let (longs, decimals, floats, bytes, lengths) = Default::default();
        let (members, nulls) = (Members::new(&column.children, context), NullBufferBuilder::new(0));
        Self {
            column,
            context: context.clone(),
            nulls,
            lacks: false,
            longs,
            decimals,
            floats,
            bytes,
            lengths,
            members,
        }
    }

    /// The column's type, if it is a primitive one.
    pub fn kind(&self) -> Option<&'a PrimitiveType> {
        if let Shape::Leaf(kind) = &self.column.shape { Some(kind) } else { None }
    }

    /// A required column gets a placeholder, which whatever holds it must [check](Self::check) for.
    pub fn null(&mut self) -> Result<()> {
        let is_required = !self.column.arrow.is_nullable();
        match (&self.column.shape, self.column.arrow.data_type()) {
            (Shape::Struct, _) => {
                self.members.all.iter_mut().try_for_each(Self::null)?;
                self.members.count += 1;
            }
            // No names, and a null.
            (Shape::Variant, _) => {
                self.bytes.iter_mut().zip([&[1, 0, 0][..], &[0]]).for_each(|(all, own)| all.push(own))
            }
            (Shape::List | Shape::Map, _) => self.lengths.push(0),
            (_, DataType::Binary) => self.bytes[0].push(&[]),
            (_, DataType::FixedSizeBinary(length)) => {
                self.context.charge(length.unsigned_abs() as usize)?;
                self.bytes[0].push(&vec![0; length.unsigned_abs() as usize]);
            }
            (_, DataType::Float32 | DataType::Float64) => self.floats.push(0.0),
            (_, DataType::Decimal128(..)) => self.decimals.push(0),
            _ => self.longs.push(0),
        }
        self.nulls.append(is_required);
        self.lacks = is_required;
        self.context.charge(8)
    }

    fn check(&self) -> Result<()> {
        if self.lacks { Err(invalid!("it is required, and has no value")) } else { Ok(()) }
    }

    pub fn scalar(&mut self, value: Scalar) -> Result<()> {
        let kind = self.kind().ok_or_else(|| self.mismatch(value))?;
        match value.to(kind)? {
            Typed::Integer(value) if matches!(kind, PrimitiveType::Decimal { .. }) => {
                self.decimals.push(value)
            }
            Typed::Integer(value) => self.longs.push(value as i64),
            Typed::Float(value) => self.floats.push(value),
            Typed::Bytes(bytes) => {
                self.context.charge(bytes.len())?;
                self.bytes[0].push(&bytes);
            }
        }
        self.valid()
    }

    /// A variant, in its own encoding.
    pub fn variant(&mut self, metadata: &[u8], value: &[u8]) -> Result<()> {
        self.context.charge(metadata.len() + value.len())?;
        rows::guarded(|| Ok(Variant::try_new(metadata, value).map(drop)?))?;
        self.bytes.iter_mut().zip([metadata, value]).for_each(|(all, own)| all.push(own));
        self.valid()
    }

    /// A struct, whose fields `fill` sets.
    pub fn record(&mut self, fill: impl FnOnce(&mut Members<'a>) -> Result<()>) -> Result<()> {
        self.expect(&Shape::Struct, "an object")?;
        fill(&mut self.members)?;
        self.members.end(|_| false)?;
        self.valid()
    }

    /// A list or a map. `fill` calls [`Self::item`] for each element, or for each key and its value.
    pub fn collection(&mut self, shape: &Shape, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.expect(shape, if *shape == Shape::List { "a list" } else { "a map" })?;
        let before = self.members.all[0].nulls.len();
        fill(self)?;
        self.lengths.push(self.members.all[0].nulls.len() - before);
        self.valid()
    }

    /// An element or a key at 0, and a map's value at 1.
    pub fn item(&mut self, at: usize, fill: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let builder = &mut self.members.all[at];
        fill(builder).and_then(|()| builder.check()).map_err(|error| error.within(builder.column.name()))
    }

    fn expect(&self, shape: &Shape, given: &str) -> Result<()> {
        if self.column.shape == *shape { Ok(()) } else { Err(self.mismatch(given)) }
    }

    pub fn mismatch(&self, given: impl std::fmt::Display) -> Error {
        let kind = match &self.column.shape {
            Shape::Leaf(kind) => kind.to_string(),
            nested => format!("{nested:?}").to_lowercase(),
        };
        invalid!("{given} is not a value of type {kind}")
    }

    fn valid(&mut self) -> Result<()> {
        self.nulls.append_non_null();
        self.lacks = false;
        self.context.charge(8)
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        let (nulls, kind) = (self.nulls.finish(), self.column.arrow.data_type());
        let (longs, floats, [first, second]) =
            (take(&mut self.longs), take(&mut self.floats), take(&mut self.bytes));
        let (offsets, mut members) =
            (OffsetBuffer::from_lengths(take(&mut self.lengths)), self.members.finish()?);
        let ints = || longs.iter().map(|it| *it as i32).collect();
        Ok(match kind {
            DataType::Struct(parts) if self.column.shape == Shape::Variant => {
                let arrays =
                    [first, second].map(|part| part.finish(None)).into_iter().collect::<Result<_>>()?;
                Arc::new(StructArray::try_new(parts.clone(), arrays, nulls)?)
            }
            DataType::Struct(fields) => Arc::new(StructArray::try_new(fields.clone(), members, nulls)?),
            DataType::List(element) => {
                Arc::new(ListArray::try_new(element.clone(), offsets, members.remove(0), nulls)?)
            }
            DataType::Map(entry, _) => {
                let parts = self.column.children.iter().map(|part| part.arrow.clone()).collect();
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    offsets,
                    StructArray::try_new(parts, members, None)?,
                    nulls,
                    false,
                )?)
            }
            DataType::Boolean => {
                Arc::new(BooleanArray::new(longs.iter().map(|it| *it != 0).collect(), nulls))
            }
            DataType::Int32 => Arc::new(Int32Array::new(ints(), nulls)),
            DataType::Date32 => Arc::new(Date32Array::new(ints(), nulls)),
            DataType::Float32 => {
                Arc::new(Float32Array::new(floats.iter().map(|it| *it as f32).collect(), nulls))
            }
            DataType::Float64 => Arc::new(Float64Array::new(floats.into(), nulls)),
            DataType::Decimal128(..) => Arc::new(
                Decimal128Array::new(take(&mut self.decimals).into(), nulls).with_data_type(kind.clone()),
            ),
            DataType::Binary => first.finish(nulls)?,
            DataType::FixedSizeBinary(length) => {
                Arc::new(FixedSizeBinaryArray::try_new(*length, first.data.into(), nulls)?)
            }
            _ => make_array(
                Int64Array::new(longs.into(), nulls)
                    .into_data()
                    .into_builder()
                    .data_type(kind.clone())
                    .build()?,
            ),
        })
    }
}

impl Bytes {
    fn push(&mut self, bytes: &[u8]) {
        self.lengths.push(bytes.len());
        self.data.extend_from_slice(bytes);
    }

    fn finish(self, nulls: Option<arrow_buffer::NullBuffer>) -> Result<ArrayRef> {
        Ok(Arc::new(BinaryArray::try_new(OffsetBuffer::from_lengths(self.lengths), self.data.into(), nulls)?))
    }
}
