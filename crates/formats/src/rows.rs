//! Rows on their way into a table.

use std::mem::take;
use std::rc::Rc;

use rows::{Column, DELETED, pack};

use crate::builder::{Builder, Context, Members};
use crate::error::invalid;
use crate::scalar::{Scalar, declared_boolean};
use crate::{Error, ErrorKind, Result};

/// The size of the parts in which rows are given out.
const PART_BYTES: usize = 8 << 20;

/// What rows have to fit.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub columns: &'a [Column],
    /// The ids of the key's fields if the rows are upserts, and else empty.
    pub key: &'a [i32],
    /// For a file that a person saved: names match in any letter case, JSON may have numbers for text and text for
    /// numbers, and words such as `NA` are null where they cannot be text.
    pub is_lenient: bool,
    /// The most rows, and bytes of them, that are held.
    pub max_rows: usize,
    pub max_bytes: usize,
}

type Sink<'a> = Box<dyn FnMut(Vec<u8>) -> Result<()> + 'a>;

/// Takes rows from the readers, and gives them out [packed](pack).
pub struct Rows<'a> {
    rules: Rules<'a>,
    context: Rc<Context>,
    members: Members<'a>,
    /// For each row, and for the one that is being read.
    deleted: Vec<bool>,
    is_deleted: bool,
    sink: Option<Sink<'a>>,
    count: u64,
    constants: Vec<(String, Option<String>)>,
}

/// Where a value of a row goes.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Column(Option<usize>),
    Deleted,
}

impl<'a> Rows<'a> {
    pub fn new(rules: Rules<'a>) -> Self {
        let context =
            Rc::new(Context { bytes: 0.into(), limit: rules.max_bytes, is_lenient: rules.is_lenient });
        let members = Members::new(rules.columns, &context);
        let (deleted, constants) = Default::default();
        Self { rules, context, members, deleted, is_deleted: false, sink: None, count: 0, constants }
    }

    /// Has them go to `sink` whenever a few megabytes have gathered.
    pub fn in_parts(self, sink: impl FnMut(Vec<u8>) -> Result<()> + 'a) -> Self {
        Self { sink: Some(Box::new(sink)), ..self }
    }

    /// Gives the rows that follow these values, as text, in the columns that they leave out.
    pub fn set_constants(&mut self, constants: &[(String, Option<String>)]) {
        self.constants = constants.into();
    }

    /// How many have been read.
    pub fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn is_lenient(&self) -> bool {
        self.rules.is_lenient
    }

    /// Those that have not been given out, if there are any.
    pub fn take(&mut self) -> Result<Option<Vec<u8>>> {
        if self.members.len() == 0 {
            return Ok(None);
        }
        let Rules { columns, key, .. } = self.rules;
        let (arrays, deleted) = (self.members.finish()?, take(&mut self.deleted));
        self.context.bytes.set(0);
        Ok(Some(pack(columns, arrays, (!key.is_empty()).then(|| (key, deleted.into())))?))
    }

    /// A table's own column of that name is only a column, unless the rows are upserts.
    pub(crate) fn place(&self, name: &str, any_case: bool) -> Place {
        match self.members.place(name, any_case || self.rules.is_lenient) {
            own if name == DELETED && (own.is_none() || !self.rules.key.is_empty()) => Place::Deleted,
            own => Place::Column(own),
        }
    }

    /// Has `fill` give a column its value in the present row.
    pub(crate) fn set(
        &mut self,
        named: (&str, Option<usize>),
        is_null: bool,
        fill: impl FnOnce(&mut Builder<'a>) -> Result<()>,
    ) -> Result<()> {
        self.members.set(named, is_null, fill)
    }

    /// Takes the text of the present row's [`DELETED`], unless that is null.
    pub(crate) fn set_deleted(&mut self, text: Option<&str>) -> Result<()> {
        self.is_deleted = match text.map(declared_boolean) {
            None => false,
            Some(_) if self.rules.key.is_empty() => {
                return Err(invalid!("it is only for upserts").within(DELETED));
            }
            Some(value) => value.ok_or_else(|| invalid!("it must be true or false").within(DELETED))?,
        };
        Ok(())
    }

    /// A row that is deleted needs only its key.
    pub(crate) fn end_row(&mut self) -> Result<()> {
        for (name, value) in &self.constants {
            let place = self.members.place(name, true);
            if let Some(text) = value.as_ref().filter(|_| place.is_none_or(|at| !self.members.is_given(at))) {
                self.members.set((name, place), false, |it| it.scalar(Scalar::Cell(text)))?;
            }
        }
        let (is_deleted, key) = (take(&mut self.is_deleted), self.rules.key);
        self.members.end(|column| is_deleted && !holds_any(column, key))?;
        self.deleted.push(is_deleted);
        self.count += 1;
        let held = self.members.len();
        if self.sink.is_some() && (self.context.bytes.get() >= PART_BYTES || held >= self.rules.max_rows) {
            let part = self.take()?;
            return self.sink.as_mut().zip(part).map_or(Ok(()), |(sink, part)| sink(part));
        }
        if held > self.rules.max_rows {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("a request has at most {} rows", self.rules.max_rows),
            ));
        }
        Ok(())
    }
}

fn holds_any(column: &Column, ids: &[i32]) -> bool {
    ids.contains(&column.id) || column.children.iter().any(|child| holds_any(child, ids))
}
