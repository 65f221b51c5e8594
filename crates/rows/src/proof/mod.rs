//! Proofs that upkeep changed no row.
//!
//! - A group's: the rows that were read, less those that are deleted, are the rows that its new files give back.
//! - A [commit's](prove_commit): the new snapshot lacks only such groups, and no file that stays loses a delete.
//! - A [comparison](compare) of two snapshots, long after.
//!
//! A proof is of no use if it shares the mistakes that it is to find. So it shares only the decoders of files with
//! the rest of this crate. It opens the delete files itself and has its own rule of where they apply, in [`Ledger`],
//! and it finds columns and takes their values as they are stored, in `digest`.

mod commit;
mod compare;
mod digest;
mod ledger;
mod rows;

use std::fmt::Display;

use arrow_schema::Fields;
use manifest::DataFile;

pub use self::commit::prove_commit;
pub use self::compare::{Comparison, compare};
use self::digest::Digest;
pub use self::ledger::{Ledger, Opened};
use self::rows::{Checksum, LiveRows};
use crate::read::Stored;
use crate::{Error, FaultKind, Layout, LiveFile, Result, Table};

/// What a group's proof showed, for the proof of the commit to hold against the snapshot that it replaces.
#[derive(Debug, Default)]
pub struct Receipt {
    /// The path of each input, and a fingerprint of its listing and of the deletes that were applied to it.
    inputs: Vec<(String, u64)>,
    /// The path and the rows of each output.
    outputs: Vec<(String, i64)>,
}

/// The proof of one group, while its inputs are read.
pub(crate) struct GroupProof<'a> {
    ledger: &'a Ledger,
    inputs: LiveRows<'a>,
    expected: Checksum,
}

impl<'a> GroupProof<'a> {
    pub fn new(
        table: &'a Table<'a>,
        layout: &'a Layout,
        ledger: &'a Ledger,
        inputs: Vec<&'a LiveFile>,
    ) -> Result<Self> {
        let digest = Digest::new(table.metadata, layout.names.as_ref());
        let inputs = LiveRows::load(table, digest, &layout.columns, ledger, inputs)?;
        Ok(Self { ledger, inputs, expected: Checksum::default() })
    }

    /// What takes in each batch of the input at `at`, which has these `fields`.
    pub fn input(&mut self, at: usize, fields: &Fields) -> impl FnMut(&Stored) -> Result<()> + use<'_, 'a> {
        self.inputs.tally(at, fields, &mut self.expected)
    }

    /// Reads `outputs` back. A fault in one of them is a failure of the proof.
    pub fn conclude(self, outputs: &[DataFile]) -> Result<Receipt> {
        let mut found = Checksum::default();
        for (output, like) in outputs.iter().zip(self.inputs.files.first().into_iter().cycle()) {
            let read = self.inputs.add_undeleted(&like.beside(output.clone(), like.sequence), &mut found);
            read.or_else(|error| {
                Err(unproven(format_args!("its output is unusable: {}", error.into_fault()?)))
            })?;
        }
        let (expected, files) = (self.expected, self.inputs.files);
        let listed: i64 = files.iter().map(|data| data.file.record_count).sum();
        let (read, deleted, written) = (expected.rows + expected.deleted, expected.deleted, found.rows);
        if (read, expected.rows) != (listed.cast_unsigned(), written) {
            return Err(unproven(format_args!(
                "{read} of {listed} rows were read, {deleted} are deleted, and {written} were written"
            )));
        } else if expected.sum != found.sum {
            return Err(unproven(format_args!(
                "the {written} rows that were written have other values than those that were read"
            )));
        }
        let input = |data: &&LiveFile| {
            Ok((data.file.path.clone(), ledger::fingerprint(data, self.ledger.deletes_of(data)?)))
        };
        let outputs = outputs.iter().map(|file| (file.path.clone(), file.record_count)).collect();
        Ok(Receipt { inputs: files.iter().map(input).collect::<Result<_>>()?, outputs })
    }
}

fn unproven(cause: impl Display) -> Error {
    Error::new(FaultKind::Unproven, format_args!("A rewrite failed its proof: {cause}"))
}
