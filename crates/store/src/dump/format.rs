//! The bytes of a dump: a magic line, the schema version, sections of rows, and the SHA-256 of all that.
//!
//! Numbers are 8 bytes, big-endian. A section is `S` and its name; a row is `R`, its width and its cells;
//! a cell is `N`, or `I` and a number, or `B` and bytes; bytes follow their length; the end is `E`.

use std::io::{self, ErrorKind, Read, Write};

use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};

use crate::{Cell, Error, Row, SCHEMA_VERSION};

const MAGIC: &[u8; 19] = b"Floeberg records 1\n";

/// Writes a dump. One that is not finished is never read as whole.
pub struct Writer<W> {
    out: W,
    hash: Context,
}

impl<W: Write> Writer<W> {
    /// Starts a dump of this release's schema.
    pub fn new(out: W) -> Result<Self, Error> {
        let mut writer = Self { out, hash: Context::new(&SHA256) };
        writer.put(MAGIC)?;
        writer.put(&SCHEMA_VERSION.to_be_bytes())?;
        Ok(writer)
    }

    /// Starts a section, to which the rows that follow belong.
    pub fn section(&mut self, name: &str) -> Result<(), Error> {
        self.bytes(b"S", name.as_bytes())
    }

    /// Adds a row.
    pub fn row(&mut self, cells: &[Cell]) -> Result<(), Error> {
        self.number(b"R", cells.len() as i64)?;
        cells.iter().try_for_each(|cell| match cell {
            Cell::Null => self.put(b"N"),
            Cell::Int(number) => self.number(b"I", *number),
            Cell::Bytes(bytes) => self.bytes(b"B", bytes),
        })
    }

    /// Ends the dump.
    pub fn finish(mut self) -> Result<(), Error> {
        self.put(b"E")?;
        let digest = self.hash.finish();
        self.out.write_all(digest.as_ref()).and_then(|()| self.out.flush()).map_err(unwritable)
    }

    fn bytes(&mut self, tag: &[u8], bytes: &[u8]) -> Result<(), Error> {
        self.number(tag, bytes.len() as i64)?;
        self.put(bytes)
    }

    fn number(&mut self, tag: &[u8], number: i64) -> Result<(), Error> {
        self.put(tag)?;
        self.put(&number.to_be_bytes())
    }

    fn put(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.hash.update(bytes);
        self.out.write_all(bytes).map_err(unwritable)
    }
}

/// Reads a dump. What it gave is known to be whole only once [`Reader::section`] has returned `None`.
pub struct Reader<R> {
    input: R,
    hash: Context,
    version: i64,
    /// The tag of what comes next.
    next: u8,
}

impl<R: Read> Reader<R> {
    /// Reads the head, and refuses a dump that a later release made.
    pub fn new(input: R) -> Result<Self, Error> {
        let mut reader = Self { input, hash: Context::new(&SHA256), version: 0, next: 0 };
        if reader.array()? != *MAGIC {
            return Err(Error::Dump("the file is not a backup of Floeberg's records".into()));
        }
        reader.version = reader.number()?;
        if reader.version > SCHEMA_VERSION {
            return Err(Error::Dump(format!(
                "the backup has a newer schema, version {}, and this release knows up to {SCHEMA_VERSION}: \
                 upgrade Floeberg",
                reader.version
            )));
        }
        [reader.next] = reader.array()?;
        Ok(reader)
    }

    /// The schema version of its rows.
    pub fn version(&self) -> i64 {
        self.version
    }

    /// Moves on to the next section and gives its name; at the end, checks the digest.
    pub fn section(&mut self) -> Result<Option<String>, Error> {
        while self.row()?.is_some() {}
        match self.next {
            b'S' => {
                let name = String::from_utf8(self.bytes()?).map_err(|_| damaged())?;
                [self.next] = self.array()?;
                Ok(Some(name))
            }
            b'E' => {
                let digest = self.hash.clone().finish();
                if self.array::<SHA256_OUTPUT_LEN>()? == digest.as_ref() { Ok(None) } else { Err(damaged()) }
            }
            _ => Err(damaged()),
        }
    }

    /// The section's next row.
    pub fn row(&mut self) -> Result<Option<Row>, Error> {
        if self.next != b'R' {
            return Ok(None);
        }
        let cells = (0..self.number()?).map(|_| self.cell()).collect::<Result<_, _>>()?;
        [self.next] = self.array()?;
        Ok(Some(Row::new(cells)))
    }

    fn cell(&mut self) -> Result<Cell, Error> {
        match &self.array()? {
            b"N" => Ok(Cell::Null),
            b"I" => self.number().map(Cell::Int),
            b"B" => self.bytes().map(Cell::Bytes),
            _ => Err(damaged()),
        }
    }

    fn bytes(&mut self) -> Result<Vec<u8>, Error> {
        /// Above any value that the store holds, so that a damaged length cannot exhaust memory.
        const MAX_BYTES: usize = 256 << 20;
        let len = usize::try_from(self.number()?).ok().filter(|len| *len <= MAX_BYTES);
        let mut bytes = vec![0; len.ok_or_else(damaged)?];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn number(&mut self) -> Result<i64, Error> {
        self.array().map(i64::from_be_bytes)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<(), Error> {
        self.input.read_exact(bytes).map_err(|cause| match cause.kind() {
            ErrorKind::UnexpectedEof => Error::Dump("the backup's records are truncated".into()),
            _ => Error::Dump(format!("cannot read the backup's records: {cause}")),
        })?;
        self.hash.update(bytes);
        Ok(())
    }
}

fn damaged() -> Error {
    Error::Dump("the backup's records are damaged".into())
}

fn unwritable(cause: io::Error) -> Error {
    Error::Dump(format!("cannot write the records: {cause}"))
}
