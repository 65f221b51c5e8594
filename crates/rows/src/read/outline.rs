//! A walk over a footer before it is decoded. The decoder sets memory aside for as many items as the footer claims, and
//! recurses as deep as its schema goes, so either could end the process.

use manifest::avro::Cursor;

use crate::error::unfit;
use crate::{Error, Result};

/// Of the schema. Iceberg's types take two levels for each list or map, and nest less than half as deep as this.
const MAX_SCHEMA_DEPTH: usize = 128;
/// Of the footer's own structures.
const MAX_DEPTH: u8 = 16;
/// The ids of `FileMetaData.schema` and of `SchemaElement.num_children`.
const SCHEMA: i64 = 2;
const CHILDREN: i64 = 5;

/// Fails unless all that the footer counts is there, and its schema is of a bounded depth.
pub(super) fn check(footer: &[u8]) -> Result<()> {
    let (mut thrift, mut children) = (Thrift(footer), Vec::new());
    let walked = thrift.fields(|thrift, id, kind| match id {
        SCHEMA => (0..thrift.list()?.0).try_for_each(|_| thrift.children().map(|count| children.push(count))),
        _ => thrift.skip(kind, MAX_DEPTH),
    });
    let damaged = || Error::damaged("its footer is damaged");
    walked.ok_or_else(damaged)?;
    // How many children each open group still lacks.
    let mut open = Vec::<u64>::new();
    for count in children {
        if let Some(lacking) = open.last_mut() {
            *lacking -= 1;
        }
        open.push(count);
        if open.len() > MAX_SCHEMA_DEPTH {
            return Err(unfit!("The file's columns are nested over {MAX_SCHEMA_DEPTH} deep"));
        }
        while open.pop_if(|lacking| *lacking == 0).is_some() {}
    }
    open.is_empty().then_some(()).ok_or_else(damaged)
}

/// The rest of a message in Thrift's compact protocol. Every step takes at least a byte, or fails.
struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn bytes(&mut self, count: u64) -> Option<()> {
        self.0.split_off(..usize::try_from(count).ok()?).map(drop)
    }

    /// The two halves of a byte.
    fn header(&mut self) -> Option<(u8, u8)> {
        self.0.split_off_first().map(|byte| (byte >> 4, byte & 0xf))
    }

    /// Integers are encoded as in Avro.
    fn signed(&mut self) -> Option<i64> {
        let mut cursor = Cursor::new(self.0);
        let number = cursor.varint().ok()?;
        self.0 = cursor.rest();
        Some(number)
    }

    fn size(&mut self) -> Option<u64> {
        self.signed().map(|zigzag| (zigzag << 1 ^ zigzag >> 63).cast_unsigned())
    }

    /// The length of a list, and the type of its items.
    fn list(&mut self) -> Option<(u64, u8)> {
        let (short, kind) = self.header()?;
        Some((if short == 0xf { self.size()? } else { short.into() }, kind))
    }

    /// Has `each` take the value of each field of a struct, given its id and type.
    fn fields(&mut self, mut each: impl FnMut(&mut Self, i64, u8) -> Option<()>) -> Option<()> {
        let mut id = 0_i64;
        loop {
            let (step, kind) = self.header()?;
            if kind == 0 {
                return Some(());
            }
            id = if step == 0 { self.signed()? } else { id.checked_add(step.into())? };
            each(self, id, kind)?;
        }
    }

    fn children(&mut self) -> Option<u64> {
        let mut count = 0;
        self.fields(|thrift, id, kind| match id {
            CHILDREN => thrift.signed().map(|number| count = number),
            _ => thrift.skip(kind, MAX_DEPTH),
        })?;
        count.try_into().ok()
    }

    /// Parquet has no maps.
    fn skip(&mut self, kind: u8, depth: u8) -> Option<()> {
        let depth = depth.checked_sub(1)?;
        match kind {
            1 | 2 => Some(()),
            3 => self.bytes(1),
            4..=6 => self.signed().map(drop),
            7 => self.bytes(8),
            8 => self.size().and_then(|size| self.bytes(size)),
            9 | 10 => match self.list()? {
                (count, 1 | 2) => self.bytes(count),
                (count, kind) => (0..count).try_for_each(|_| self.skip(kind, depth)),
            },
            12 => self.fields(|thrift, _, kind| thrift.skip(kind, depth)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::check;

    /// A footer that has only a schema, whose elements have these numbers of children.
    fn footer(children: &[u8]) -> Vec<u8> {
        let length = [children.len() as u8 | 0x80, (children.len() >> 7) as u8];
        let elements = children.iter().flat_map(|count| [0x55, 2 * count, 0]);
        [0x29, 0xfc].into_iter().chain(length).chain(elements).chain([0]).collect()
    }

    #[test]
    fn a_schema_must_be_whole_and_of_bounded_depth() {
        let nested = |depth| footer(&[vec![1; depth], vec![0]].concat());
        assert!(check(&footer(&[2, 1, 0, 0])).is_ok() && check(&nested(127)).is_ok());
        assert!(check(&nested(128)).unwrap_err().to_string().contains("nested over 128 deep"));
        assert!(check(&footer(&[3, 1, 0, 0])).is_err());
    }

    #[test]
    fn a_list_must_have_the_items_that_it_claims() {
        assert!(check(&[0x49, 0x2c, 0, 0, 0]).is_ok());
        assert!(check(&[0x49, 0xfc, 0xff, 0xff, 0xff, 0xff, 0x07, 0, 0, 0]).is_err());
    }
}
