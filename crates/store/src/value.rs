//! Values on their way into and out of SQL.

use bytes::Bytes;
use uuid::Uuid;

use crate::Error;

/// A statement's parameter.
#[derive(Debug, Clone, Copy)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl Value<'_> {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Null | Self::Int(_) => 8,
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

/// Something that can be bound to a statement.
pub trait Param {
    fn value(&self) -> Value<'_>;
}

/// Binds each expression by reference: `tx.execute(SQL, params![id, name.as_bytes(), 1_i64])`.
#[macro_export]
macro_rules! params {
    ($($param:expr),* $(,)?) => { &[$($crate::Param::value(&$param)),*] };
}

macro_rules! param {
    ($($kind:ty => |$it:ident| $value:expr;)*) => {$(
        impl Param for $kind {
            fn value(&self) -> Value<'_> {
                let $it = self;
                $value
            }
        }
    )*};
}

param! {
    i64 => |it| Value::Int(*it);
    u32 => |it| Value::Int(i64::from(*it));
    // Sizes and counts, which never come near 2^63.
    u64 => |it| Value::Int(i64::try_from(*it).unwrap_or(i64::MAX));
    usize => |it| Value::Int(i64::try_from(*it).unwrap_or(i64::MAX));
    bool => |it| Value::Int(i64::from(*it));
    str => |it| Value::Text(it);
    String => |it| Value::Text(it);
    [u8] => |it| Value::Bytes(it);
    Vec<u8> => |it| Value::Bytes(it);
    Bytes => |it| Value::Bytes(it);
    Uuid => |it| Value::Bytes(it.as_bytes());
}

impl<const N: usize> Param for [u8; N] {
    fn value(&self) -> Value<'_> {
        Value::Bytes(self)
    }
}

impl<T: Param + ?Sized> Param for &T {
    fn value(&self) -> Value<'_> {
        T::value(self)
    }
}

impl<T: Param> Param for Option<T> {
    fn value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::value)
    }
}

/// One column of a result. Text arrives as its bytes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cell {
    Null,
    Int(i64),
    Bytes(Vec<u8>),
}

impl From<Value<'_>> for Cell {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Int(number) => Self::Int(number),
            Value::Text(text) => Self::Bytes(text.into()),
            Value::Bytes(bytes) => Self::Bytes(bytes.into()),
        }
    }
}

impl From<Uuid> for Cell {
    fn from(id: Uuid) -> Self {
        Self::Bytes(id.into())
    }
}

/// Something that can be read from a column.
pub trait Column: Sized {
    /// `None` if the cell holds something else.
    fn from_cell(cell: Cell) -> Option<Self>;
}

macro_rules! column {
    ($($kind:ty => $cell:pat => $value:expr;)*) => {$(
        impl Column for $kind {
            fn from_cell(cell: Cell) -> Option<Self> {
                if let $cell = cell { $value } else { None }
            }
        }
    )*};
}

column! {
    i64 => Cell::Int(it) => Some(it);
    u32 => Cell::Int(it) => it.try_into().ok();
    u64 => Cell::Int(it) => it.try_into().ok();
    bool => Cell::Int(it) => Some(it != 0);
    String => Cell::Bytes(it) => String::from_utf8(it).ok();
    Vec<u8> => Cell::Bytes(it) => Some(it);
    Bytes => Cell::Bytes(it) => Some(it.into());
    Uuid => Cell::Bytes(it) => Uuid::from_slice(&it).ok();
}

impl<T: Column> Column for Option<T> {
    fn from_cell(cell: Cell) -> Option<Self> {
        match cell {
            Cell::Null => Some(None),
            cell => T::from_cell(cell).map(Some),
        }
    }
}

/// One row of a result, read from left to right.
#[derive(Debug)]
pub struct Row(std::vec::IntoIter<Cell>);

impl Row {
    /// A row of these cells.
    pub fn new(cells: Vec<Cell>) -> Self {
        Self(cells.into_iter())
    }

    /// Takes all columns that are left.
    pub fn rest(&mut self) -> Vec<Cell> {
        self.0.by_ref().collect()
    }

    /// Takes the next column.
    pub fn take<T: Column>(&mut self) -> Result<T, Error> {
        self.0.next().and_then(T::from_cell).ok_or_else(|| {
            let kind = std::any::type_name::<T>();
            Error::Unexpected(format!("the column with {} after it is not a {kind}", self.0.len()))
        })
    }
}
