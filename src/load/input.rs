//! One file of rows, in whichever format.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail};
use bytes::Bytes;
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use formats::csv::{Dialect, Survey};
use formats::{Guess, Rows};

use super::fetch::LocalFile;

/// So much of a file of text decides its notation, and the types of a new table.
const SAMPLE_BYTES: usize = 16 << 20;
/// The footer and pages of a Parquet file that are held at a time.
const PARQUET_MEMORY: usize = 384 << 20;
const GZIP: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    #[value(alias = "tsv")]
    Csv,
    #[value(alias = "jsonl")]
    Json,
    Parquet,
}

/// What was said of the files.
pub struct Reading {
    pub kind: Option<Kind>,
    pub encoding: Option<&'static Encoding>,
    pub dialect: Dialect,
}

pub fn encoding(label: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label(label.as_bytes())
        .ok_or_else(|| "expected a name such as utf-8, utf-16le or windows-1252".into())
}

pub struct Input {
    file: LocalFile,
    size: u64,
    /// How far the last reader has come in it.
    position: Arc<AtomicU64>,
    encoding: Option<&'static Encoding>,
    content: Content,
}

enum Content {
    Csv(Survey),
    Json,
    Parquet,
}

/// An open file that notes how far it has been read.
struct Tracked {
    file: File,
    size: u64,
    position: Arc<AtomicU64>,
}

impl Input {
    pub fn open(file: LocalFile, reading: &Reading) -> Result<Self> {
        let size = file.path.metadata()?.len();
        let mut input =
            Self { file, size, position: Arc::default(), encoding: reading.encoding, content: Content::Json };
        input.content = input.examine(reading)?;
        Ok(input)
    }

    fn examine(&self, reading: &Reading) -> Result<Content> {
        let mut start = Vec::new();
        self.text()?.take(4096).read_to_end(&mut start)?;
        let is_named_csv = [".csv", ".tsv"]
            .iter()
            .any(|it| self.name().to_lowercase().trim_end_matches(".gz").ends_with(it));
        let mut magic = [0; 4];
        let kind =
            match (self.bytes()?.read_exact(&mut magic).map(|()| &magic), start.trim_ascii_start().first()) {
                _ if let Some(kind) = reading.kind => kind,
                (Ok(b"PAR1"), _) => Kind::Parquet,
                (Ok(b"PK\x03\x04"), _) => {
                    bail!("it is a ZIP archive or a workbook: unpack it, or save it as CSV")
                }
                (_, None) => bail!("it is empty"),
                (_, Some(b'{' | b'[')) if !is_named_csv => Kind::Json,
                _ if self.name().to_lowercase().contains(".json") => Kind::Json,
                _ => Kind::Csv,
            };
        Ok(match kind {
            Kind::Parquet => Content::Parquet,
            Kind::Json => Content::Json,
            Kind::Csv => {
                let survey = Survey::new(self.text()?, SAMPLE_BYTES, &reading.dialect)?;
                if let Some(line) = survey.header_line().filter(|_| reading.dialect.skip.is_none()) {
                    eprintln!(
                        "note: the header of {} is taken to be line {line} (see --skip-lines)",
                        self.name()
                    );
                }
                Content::Csv(survey)
            }
        })
    }

    pub fn name(&self) -> &str {
        &self.file.name
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn position(&self) -> u64 {
        self.position.load(Ordering::Relaxed)
    }

    /// The columns that its start suggests.
    pub fn guess(&self) -> Result<Guess> {
        let mut guess = match &self.content {
            Content::Csv(survey) => survey.guess()?,
            Content::Json => formats::guess_json(&next_lines(&mut BufReader::new(self.text()?))?, true)?,
            Content::Parquet => formats::guess_parquet(self.parquet()?, PARQUET_MEMORY)?,
        };
        self.file.partition.iter().for_each(|(name, value)| guess.add_constant(name, value.as_deref()));
        self.position.store(0, Ordering::Relaxed);
        Ok(guess)
    }

    pub fn read(&self, rows: &mut Rows) -> Result<()> {
        rows.set_constants(&self.file.partition);
        match &self.content {
            Content::Csv(survey) => survey.read(self.text()?, rows)?,
            Content::Parquet => formats::read_parquet(self.parquet()?, PARQUET_MEMORY, rows)?,
            Content::Json => {
                let (mut text, mut lines) = (BufReader::new(self.text()?), 0);
                while let piece = next_lines(&mut text)?
                    && !piece.is_empty()
                {
                    formats::read_json(&piece, lines, rows)?;
                    lines += piece.iter().filter(|byte| **byte == b'\n').count() as u64;
                }
            }
        }
        self.position.store(self.size, Ordering::Relaxed);
        Ok(())
    }

    fn tracked(&self) -> Result<Tracked> {
        self.position.store(0, Ordering::Relaxed);
        Ok(Tracked { file: File::open(&self.file.path)?, size: self.size, position: self.position.clone() })
    }

    fn is_gzipped(&self) -> Result<bool> {
        let mut magic = [0; 2];
        Ok(self.tracked()?.file.read_at(&mut magic, 0)? == 2 && magic == GZIP)
    }

    fn bytes(&self) -> Result<Box<dyn Read>> {
        Ok(if self.is_gzipped()? {
            Box::new(MultiGzDecoder::new(self.tracked()?))
        } else {
            Box::new(self.tracked()?)
        })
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
    fn parquet(&self) -> Result<Arc<dyn rows::File>> {
        if !self.is_gzipped()? {
            return Ok(Arc::new(self.tracked()?));
        }
        let mut file = tempfile::tempfile()?;
        Ok(Arc::new(Tracked {
            size: io::copy(&mut self.bytes()?, &mut file)?,
            file,
            position: Arc::default(),
        }))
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

impl Read for Tracked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.position.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

impl rows::File for Tracked {
    fn size(&self) -> u64 {
        self.size
    }

    fn version(&self) -> Option<u128> {
        None
    }

    fn read(&self, range: Range<u64>) -> rows::Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start)?;
        self.position.store(range.start, Ordering::Relaxed);
        Ok(bytes.into())
    }
}
