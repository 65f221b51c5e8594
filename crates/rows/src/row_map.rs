//! Where a rewrite put each row, so that deletes which arrive meanwhile can follow it.
//!
//! The rows that a rewrite keeps are numbered as they are read. Unless it sorts, they are written in that order, and
//! the sizes of its files say all. A sort leaves the number of each row that it wrote in a file, eight bytes to a row.

use std::io::Write;
use std::sync::Arc;

use roaring::{RoaringBitmap, RoaringTreemap};
use uuid::Uuid;

use crate::{File, NewFile, NewFiles, Result, Table};

/// Numbers that are fetched at a time.
const STEP: u64 = 128 << 10;

#[derive(Debug, Default)]
pub(crate) struct RowMap {
    /// The path and the rows of each new file.
    pub outputs: Vec<(String, u64)>,
    /// The key of a sort's numbers.
    pub order: Option<String>,
}

impl RowMap {
    /// The number of each row that was written, in turn.
    pub fn numbers(&self, table: &Table) -> Result<Numbers> {
        let file = self.order.as_ref().map(|key| table.files.open(key)).transpose()?;
        Ok(Numbers { file, next: 0, ahead: Vec::new() })
    }

    /// The positions, in each new file, of the rows with these `numbers`.
    pub fn positions(&self, table: &Table, numbers: &RoaringTreemap) -> Result<Vec<RoaringBitmap>> {
        let (mut written, mut first) = (self.numbers(table)?, 0);
        let in_output = |(_, rows): &(String, u64)| {
            let (start, mut found) = (first, RoaringBitmap::new());
            first += rows;
            if self.order.is_none() || numbers.is_empty() {
                return Ok(numbers
                    .iter()
                    .filter(|it| (start..first).contains(it))
                    .map(|it| (it - start) as u32)
                    .collect());
            }
            for at in (0..*rows).step_by(STEP as usize) {
                let batch = written.take(STEP.min(rows - at) as usize)?;
                found.extend(
                    (at as u32..).zip(batch).filter(|(_, it)| numbers.contains(*it)).map(|(row, _)| row),
                );
            }
            Ok(found)
        };
        self.outputs.iter().map(in_output).collect()
    }
}

/// Reads the numbers of the rows that a rewrite wrote.
pub(crate) struct Numbers {
    file: Option<Arc<dyn File>>,
    /// How many have been fetched, and the last of those, which have not been taken.
    next: u64,
    ahead: Vec<u64>,
}

impl Numbers {
    pub fn in_order() -> Self {
        Self { file: None, next: 0, ahead: Vec::new() }
    }

    /// The next `count`, or as many as there are.
    pub fn take(&mut self, count: usize) -> Result<Vec<u64>> {
        let Some(file) = &self.file else {
            self.next += count as u64;
            return Ok((self.next - count as u64..self.next).collect());
        };
        if self.ahead.len() < count {
            let end = (self.next + STEP.max(count as u64)).min(file.size() / 8);
            let bytes = file.read(8 * std::mem::replace(&mut self.next, end)..8 * end)?;
            self.ahead.extend(bytes.as_chunks().0.iter().map(|number| u64::from_le_bytes(*number)));
        }
        Ok(self.ahead.drain(..count.min(self.ahead.len())).collect())
    }
}

/// Writes the numbers of a sort's rows.
pub(crate) struct OrderFile {
    key: String,
    file: Box<dyn NewFile>,
}

impl OrderFile {
    pub fn new(new_files: &dyn NewFiles) -> Result<Self> {
        let key = format!("spill/order-{}", Uuid::new_v4());
        Ok(Self { file: new_files.create(&key)?, key })
    }

    pub fn write(&mut self, numbers: &[u64]) -> Result<()> {
        Ok(self.file.write_all(&Vec::from_iter(numbers.iter().flat_map(|number| number.to_le_bytes())))?)
    }

    /// Its key.
    pub fn finish(mut self) -> Result<String> {
        self.file.finish().map(|_| self.key)
    }
}
