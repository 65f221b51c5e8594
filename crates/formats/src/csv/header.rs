//! Finds a file's delimiter, and its header below any title.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use csv::StringRecord;

use super::Dialect;
use super::records::{Ending, Records};
use crate::Result;
use crate::error::{excerpt, invalid};

/// In the order in which they win a tie, the last first.
const DELIMITERS: [u8; 4] = *b"|,;\t";
/// The records that are looked at.
const RECORDS: usize = 200;
/// The most lines above a header that is found unaided.
const MAX_TITLE_LINES: usize = 20;

pub(super) struct Header {
    pub delimiter: u8,
    ending: Ending,
    /// The records above it, and its line.
    pub skipped: usize,
    pub line: u64,
    /// Whether the file has it, or else the names were given.
    is_in_file: bool,
    /// A name that looks like a value, if nobody said where the header is.
    pub doubt: Option<String>,
    pub names: Vec<String>,
    /// The positions of the names that were made up.
    pub unnamed: Vec<usize>,
    /// The fields up to the last with a name, which every line must have.
    pub least: usize,
    /// Whether a space follows each delimiter.
    is_padded: bool,
}

/// The first records under one delimiter, each with its line.
struct Start {
    delimiter: u8,
    records: Vec<(u64, StringRecord)>,
}

impl Header {
    pub fn find(sample: &[u8], dialect: &Dialect) -> Result<Self> {
        let ending = Ending::of(sample);
        let delimiters = dialect.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        let starts =
            delimiters.iter().map(|it| Start::new(sample, *it, ending)).collect::<Result<Vec<_>>>()?;
        let score = |start: &Start| {
            Some(start.usual_width())
                .filter(|(count, width)| *width > 1 && 2 * count >= start.records.len().min(4))
        };
        let split = starts
            .iter()
            .filter(|start| score(start).is_some() && start.is_split(dialect))
            .max_by_key(|start| score(start));
        // A file of one column is not split at all.
        let whole = Start::new(sample, dialect.delimiter.unwrap_or(0x1f), ending)?;
        let start = split.unwrap_or(&whole);
        let (given, is_in_file) = (StringRecord::from(&dialect.names[..]), dialect.names.is_empty());
        let skipped = dialect.skip.unwrap_or_else(|| if is_in_file { start.title_lines() } else { 0 });
        let (line, first) =
            start.records.get(skipped).ok_or_else(|| invalid!("there is no header: it is empty"))?;
        let cells = if is_in_file { first } else { &given };
        let name = |(at, cell): (usize, &str)| match cell.trim().trim_matches('"') {
            "" => format!("column_{}", at + 1),
            name => name.to_owned(),
        };
        let (names, mut seen) = (Vec::from_iter(cells.iter().enumerate().map(name)), HashSet::new());
        if let Some(again) = names.iter().find(|name| !seen.insert(name.to_lowercase())) {
            let cause = invalid!(
                "the header names {} twice: rename one, or give all names with --header and pass over this line with \
                 --skip-lines",
                excerpt(again)
            );
            return Err(cause.at("line", *line));
        }
        let unnamed: Vec<_> =
            cells.iter().enumerate().filter(|(_, it)| it.trim().is_empty()).map(|(at, _)| at).collect();
        Ok(Self {
            least: (0..names.len()).rfind(|at| !unnamed.contains(at)).map_or(0, |at| at + 1),
            doubt: names.iter().find(|it| is_in_file && dialect.skip.is_none() && is_number(it)).cloned(),
            is_in_file,
            is_padded: first.len() > 1 && first.iter().skip(1).all(|cell| cell.starts_with(' ')),
            delimiter: start.delimiter,
            line: *line,
            ending,
            skipped,
            names,
            unnamed,
        })
    }

    /// The records below it.
    pub fn body<R: Read>(&self, file: R) -> Result<Records<R>> {
        let mut records = Records::new(file, self.delimiter, self.ending);
        (0..self.skipped + usize::from(self.is_in_file)).try_for_each(|_| records.next().map(drop))?;
        Ok(records)
    }

    /// A cell without the space that belongs to its delimiter. The parser has then not seen its quotes.
    pub fn unpadded<'a>(&self, cell: &'a str) -> &'a str {
        match cell.strip_prefix(' ').filter(|_| self.is_padded) {
            Some(rest) => rest.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(rest),
            None => cell,
        }
    }
}

/// Dates and times count too.
fn is_number(cell: &str) -> bool {
    cell.trim_start().starts_with(|c: char| !c.is_alphabetic())
        && cell.contains(|c: char| c.is_ascii_digit())
        && cell.chars().all(|c| !c.is_alphabetic() || c == 'T')
}

impl Start {
    fn new(sample: &[u8], delimiter: u8, ending: Ending) -> Result<Self> {
        let (mut all, mut records) = (Records::new(sample, delimiter, ending), Vec::new());
        while records.len() < RECORDS {
            match all.next() {
                Ok(Some(record)) => records.push((record.line(), record.cells.clone())),
                Err(error) if records.is_empty() => return Err(error),
                _ => break,
            }
        }
        Ok(Self { delimiter, records })
    }

    /// How many records have the most usual number of fields, and that number.
    fn usual_width(&self) -> (usize, usize) {
        let mut counts = HashMap::<usize, usize>::new();
        self.records.iter().for_each(|(_, cells)| *counts.entry(cells.len()).or_default() += 1);
        counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or_default()
    }

    /// Whether the header has this delimiter too. A column of numbers with decimal commas is one column.
    fn is_split(&self, dialect: &Dialect) -> bool {
        let header = self.records.get(dialect.skip.unwrap_or_else(|| self.title_lines()));
        header.is_some_and(|(_, cells)| cells.len() > 1)
    }

    /// A title has one or two cells, above a fuller line that has no number in it.
    fn title_lines(&self) -> usize {
        let filled = |cells: &StringRecord| cells.iter().filter(|cell| !cell.trim().is_empty()).count();
        let enough = self
            .records
            .iter()
            .map(|(_, cells)| filled(cells))
            .max()
            .unwrap_or(0)
            .min(3)
            .min(self.usual_width().1);
        let first_full =
            self.records.iter().take(MAX_TITLE_LINES + 1).position(|(_, cells)| filled(cells) >= enough);
        first_full.filter(|at| !self.records[*at].1.iter().any(is_number)).unwrap_or(0)
    }
}
