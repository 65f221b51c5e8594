//! The records of a file that hold anything, with their lines.

use std::io::{Chain, Read};

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::Result;
use crate::error::invalid;

/// A record that is put after the file. The parser takes an open quote to run to the end, and then swallows it.
const END: &str = "\n\u{1e}\n";

pub(super) struct Records<R> {
    reader: Reader<Chain<R, &'static [u8]>>,
    cells: StringRecord,
    ending: Ending,
}

/// How the lines of a file end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Lf,
    CrLf,
    Cr,
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub cells: &'a StringRecord,
    /// The offset of the byte after it.
    pub end: u64,
    last_line: u64,
}

impl Ending {
    pub fn of(start: &[u8]) -> Self {
        match start.iter().position(|byte| *byte == b'\n') {
            None => Self::Cr,
            Some(at) if start[..at].ends_with(b"\r") => Self::CrLf,
            Some(_) => Self::Lf,
        }
    }
}

impl Record<'_> {
    /// The line in which it starts.
    pub fn line(&self) -> u64 {
        self.last_line.saturating_sub(self.cells.as_slice().matches('\n').count() as u64).max(1)
    }
}

impl<R: Read> Records<R> {
    pub fn new(file: R, delimiter: u8, ending: Ending) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(64 << 10);
        Self { reader: builder.from_reader(file.chain(END.as_bytes())), cells: StringRecord::new(), ending }
    }

    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        loop {
            let read = self.reader.read_record(&mut self.cells);
            let position = self.reader.position();
            // The parser counts line feeds, and stops before the one that follows a carriage return.
            let last_line = match self.ending {
                Ending::Lf => position.line() - 1,
                Ending::CrLf => position.line(),
                Ending::Cr => position.record(),
            };
            let (end, text) = (position.byte(), self.cells.as_slice());
            match read {
                Err(cause) if cause.is_io_error() => return Err(invalid!("{cause}")),
                Err(_) => {
                    return Err(
                        invalid!("it is not UTF-8; `floeberg load` takes --encoding").at("line", last_line)
                    );
                }
                Ok(false) => return Ok(None),
                Ok(true) if text.ends_with(END) => {
                    let start = position.line().saturating_sub(text.matches('\n').count() as u64);
                    return Err(invalid!("a quote is never closed").at("line", start));
                }
                Ok(true) if text.trim().is_empty() || text == END.trim() => {}
                Ok(true) => return Ok(Some(Record { cells: &self.cells, end, last_line })),
            }
        }
    }
}
