//! CSV and TSV, as spreadsheets and people write them. The start of a file shows how it is written.

mod column;
mod header;
mod notation;
mod records;

use std::io::Read;

use metadata::PrimitiveType;

use self::column::Evidence;
use self::header::Header;
use self::notation::Notation;
use self::records::Records;
use crate::builder::Builder;
use crate::error::{excerpt, invalid};
use crate::rows::Place;
use crate::scalar::Scalar;
use crate::{Guess, Result, Rows, json};

/// What a person has said of a file. The rest is found out.
#[derive(Debug, Clone, Default)]
pub struct Dialect {
    pub delimiter: Option<u8>,
    /// How many lines with text in them come before the header.
    pub skip: Option<usize>,
    /// The names of the columns, if it has no header.
    pub names: Vec<String>,
    /// The decimal mark.
    pub decimal: Option<char>,
    /// As `strftime` takes it.
    pub date_format: Option<String>,
    /// Values that are null in any column.
    pub nulls: Vec<String>,
}

/// How one file is written.
pub struct Survey {
    header: Header,
    nulls: Vec<String>,
    columns: Vec<(Notation, Option<PrimitiveType>)>,
}

impl Survey {
    /// Looks at about the first `bytes` of a file.
    pub fn new(file: impl Read, bytes: usize, dialect: &Dialect) -> Result<Self> {
        let mut sample = Vec::new();
        let is_whole = file.take(bytes as u64 + 1).read_to_end(&mut sample)? <= bytes;
        let header = Header::find(&sample, dialect)?;
        let (mut records, mut seen) =
            (header.body(&sample[..])?, vec![Evidence::new(dialect); header.names.len()]);
        // What is wrong with a line is told when it is read.
        while let Ok(Some(record)) = records.next() {
            if !is_whole && record.end >= bytes as u64 {
                break;
            }
            let cells = record.cells.iter().map(|cell| header.unpadded(cell));
            for (evidence, cell) in
                seen.iter_mut().zip(cells).filter(|(_, cell)| !is_among(cell, &dialect.nulls))
            {
                evidence.add(cell.trim());
            }
        }
        let columns = Evidence::conclude(seen, header.delimiter);
        Ok(Self { header, nulls: dialect.nulls.clone(), columns })
    }

    /// The line of the header, if text above it is passed over.
    pub fn header_line(&self) -> Option<u64> {
        (self.header.skipped > 0).then_some(self.header.line)
    }

    /// The columns that the sample suggests. One with neither a name nor a value is none.
    pub fn guess(&self) -> Result<Guess> {
        if let Some(name) = &self.header.doubt {
            let cause = invalid!(
                "the header has {}, which looks like a value: give --header A,B,... if the file has no header, or \
                 --skip-lines {} if this is it",
                excerpt(name),
                self.header.skipped
            );
            return Err(cause.at("line", self.header.line));
        }
        let all = self.header.names.iter().zip(&self.columns).enumerate();
        let named = all.filter(|(at, (_, (_, kind)))| kind.is_some() || !self.header.unnamed.contains(at));
        Guess::record(named.map(|(_, (name, (_, kind)))| {
            Ok((name.clone(), kind.clone().map_or(Guess::Unknown, Guess::Leaf)))
        }))
    }

    /// Reads the file from its start. The names in its header match in any letter case.
    pub fn read(&self, file: impl Read, rows: &mut Rows) -> Result<()> {
        let (names, is_lenient) = (&self.header.names, rows.is_lenient());
        let places: Vec<_> = names.iter().map(|name| rows.place(name, true)).collect();
        let mut records: Records<_> = self.header.body(file)?;
        while let Some(record) = records.next()? {
            let mut read_row = || {
                let cells = record.cells;
                if cells.len() < self.header.least
                    || cells.iter().skip(names.len()).any(|it| !it.trim().is_empty())
                {
                    return Err(invalid!(
                        "it has {} fields, and the header has {}",
                        cells.len(),
                        names.len()
                    ));
                }
                for (((name, place), (notation, _)), cell) in
                    names.iter().zip(&places).zip(&self.columns).zip(cells)
                {
                    let cell = Some(self.header.unpadded(cell)).filter(|cell| !is_among(cell, &self.nulls));
                    let is_null = || cell.is_none_or(|cell| cell.trim().is_empty());
                    match *place {
                        Place::Column(at) => rows.set((name, at), at.is_none() && is_null(), |it| {
                            push(it, cell, notation, is_lenient)
                        })?,
                        Place::Deleted => rows.set_deleted(cell.filter(|_| !is_null()).map(str::trim))?,
                    }
                }
                rows.end_row()
            };
            read_row().map_err(|error| error.at("line", record.line()))?;
        }
        Ok(())
    }
}

fn is_among(cell: &str, nulls: &[String]) -> bool {
    nulls.iter().any(|null| null == cell)
}

/// Whether it is one of the words by which R, spreadsheets and databases write that there is no value.
fn is_null_word(text: &str) -> bool {
    text.len() <= 4 && ["NA", "N/A", "#N/A", "NULL", "\\N"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// An empty cell is null, but for text that is required.
fn push(builder: &mut Builder, cell: Option<&str>, notation: &Notation, is_lenient: bool) -> Result<()> {
    let Some(cell) = cell else { return builder.null() };
    if builder.kind() == Some(&PrimitiveType::String)
        && !(cell.is_empty() && builder.column.arrow.is_nullable())
    {
        return builder.scalar(Scalar::Cell(cell));
    }
    match (builder.kind(), cell.trim()) {
        (_, text) if text.is_empty() || (is_lenient && is_null_word(text)) => builder.null(),
        (Some(kind), text) => builder.scalar(Scalar::Cell(&notation.standard(text, kind)?)),
        (None, text) => json::push_text(builder, text),
    }
}
