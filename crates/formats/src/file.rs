//! One file of rows, in whichever format, gzipped or not.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use rows::File;

use crate::csv::{Dialect, Survey};
use crate::error::invalid;
use crate::{Guess, Result, Rows, guess_json, guess_parquet, read_json, read_parquet};

/// So much of a file of text decides its notation, and the types of a new table.
const SAMPLE_BYTES: usize = 16 << 20;
/// The footer and pages of a Parquet file that are held at a time.
const PARQUET_MEMORY: usize = 384 << 20;
const PIECE_BYTES: usize = 256 << 10;
pub const GZIP: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Csv,
    Json,
    Parquet,
}

/// What was said of a file. The rest is found out.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    pub kind: Option<FileKind>,
    pub encoding: Option<&'static Encoding>,
    pub dialect: Dialect,
}

pub fn encoding(label: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label(label.as_bytes())
        .ok_or_else(|| "expected a name such as utf-8, utf-16le or windows-1252".into())
}

pub fn delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] => Ok(*byte),
        _ => Err("expected one ASCII character, or tab".into()),
    }
}

pub struct RowFile {
    file: Arc<dyn File>,
    encoding: Option<&'static Encoding>,
    content: Content,
}

enum Content {
    Csv(Survey),
    Json,
    Parquet,
}

impl RowFile {
    /// `name` helps to tell JSON from CSV.
    pub fn open(name: &str, file: Arc<dyn File>, reading: &Reading) -> Result<Self> {
        let mut opened = Self { file, encoding: reading.encoding, content: Content::Json };
        opened.content = match reading.kind.map_or_else(|| opened.kind(&name.to_lowercase()), Ok)? {
            FileKind::Parquet => Content::Parquet,
            FileKind::Json => Content::Json,
            FileKind::Csv => Content::Csv(Survey::new(opened.text()?, SAMPLE_BYTES, &reading.dialect)?),
        };
        Ok(opened)
    }

    fn kind(&self, name: &str) -> Result<FileKind> {
        let (mut start, mut magic) = (Vec::new(), [0; 4]);
        self.text()?.take(4096).read_to_end(&mut start)?;
        let is_named_csv = [".csv", ".tsv"].iter().any(|it| name.trim_end_matches(".gz").ends_with(it));
        match (self.bytes()?.read_exact(&mut magic).map(|()| &magic), start.trim_ascii_start().first()) {
            (Ok(b"PAR1"), _) => Ok(FileKind::Parquet),
            (Ok(b"PK\x03\x04"), _) => {
                Err(invalid!("it is a ZIP archive or a workbook: unpack it, or save it as CSV"))
            }
            (_, None) => Err(invalid!("it is empty")),
            (_, Some(b'{' | b'[')) if !is_named_csv => Ok(FileKind::Json),
            _ if name.contains(".json") => Ok(FileKind::Json),
            _ => Ok(FileKind::Csv),
        }
    }

    /// The line of a CSV file's header, if text above it is passed over.
    pub fn header_line(&self) -> Option<u64> {
        if let Content::Csv(survey) = &self.content { survey.header_line() } else { None }
    }

    /// The columns that its start suggests.
    pub fn guess(&self) -> Result<Guess> {
        match &self.content {
            Content::Csv(survey) => survey.guess(),
            Content::Json => guess_json(&next_lines(&mut BufReader::new(self.text()?))?, true),
            Content::Parquet => guess_parquet(self.parquet()?, PARQUET_MEMORY),
        }
    }

    pub fn read(&self, rows: &mut Rows) -> Result<()> {
        match &self.content {
            Content::Csv(survey) => survey.read(self.text()?, rows),
            Content::Parquet => read_parquet(self.parquet()?, PARQUET_MEMORY, rows),
            Content::Json => {
                let (mut text, mut lines) = (BufReader::new(self.text()?), 0);
                while let piece = next_lines(&mut text)?
                    && !piece.is_empty()
                {
                    read_json(&piece, lines, rows)?;
                    lines += piece.iter().filter(|byte| **byte == b'\n').count() as u64;
                }
                Ok(())
            }
        }
    }

    fn is_gzipped(&self) -> Result<bool> {
        Ok(self.file.read(0..self.file.size().min(2))? == GZIP[..])
    }

    fn bytes(&self) -> Result<Box<dyn Read>> {
        let stored = BufReader::with_capacity(PIECE_BYTES, InOrder { file: self.file.clone(), at: 0 });
        Ok(if self.is_gzipped()? { Box::new(MultiGzDecoder::new(stored)) } else { Box::new(stored) })
    }

    /// UTF-8 passes as it is, so that a byte which is none is refused by its line.
    fn text(&self) -> Result<impl Read + use<>> {
        let encoding = self.encoding.filter(|it| *it != encoding_rs::UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        Ok(decoder
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(self.bytes()?))
    }

    /// Parquet is read at any offset, so a gzipped file is inflated first.
    fn parquet(&self) -> Result<Arc<dyn File>> {
        if !self.is_gzipped()? {
            return Ok(self.file.clone());
        }
        let mut file = tempfile::tempfile()?;
        Ok(Arc::new(Inflated { size: io::copy(&mut self.bytes()?, &mut file)?, file }))
    }
}

/// The next few megabytes of JSON lines, up to the end of a line. One array is read whole.
fn next_lines(text: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut piece = Vec::new();
    text.take(SAMPLE_BYTES as u64).read_to_end(&mut piece)?;
    if piece.trim_ascii_start().starts_with(b"[") {
        text.read_to_end(&mut piece)
    } else {
        text.read_until(b'\n', &mut piece)
    }?;
    Ok(piece)
}

struct InOrder {
    file: Arc<dyn File>,
    at: u64,
}

impl Read for InOrder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.file.size().min(self.at + buffer.len() as u64);
        let bytes =
            self.file.read(self.at..end).map_err(|cause| io::Error::other(crate::Error::from(cause)))?;
        self.at = end;
        (&bytes[..]).read(buffer)
    }
}

struct Inflated {
    file: std::fs::File,
    size: u64,
}

impl File for Inflated {
    fn size(&self) -> u64 {
        self.size
    }

    fn version(&self) -> Option<u128> {
        None
    }

    fn read(&self, range: Range<u64>) -> rows::Result<Bytes> {
        read_range(&self.file, range)
    }
}

/// A range of a file of this machine.
pub fn read_range(file: &std::fs::File, range: Range<u64>) -> rows::Result<Bytes> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start)?;
    Ok(bytes.into())
}
