//! Proofs that upkeep changed no row.
//!
//! - A group's: the rows that were read, less those that are deleted, are the rows that its new files give back.
//! - A [commit's](prove_commit): the new snapshot lacks only such groups, and no file that stays loses a delete.
//! - A [comparison](compare) of two snapshots, long after.
//! - An erasure's: each copy of a file, and then the head of each branch, lacks only the rows that were to go.
//!
//! A proof is of no use if it shares the mistakes that it is to find. So it shares only the decoders of files with
//! the rest of this crate. It opens the delete files itself and has its own rule of where they apply, in [`Ledger`],
//! and it finds columns and takes their values as they are stored, in `digest`.

mod commit;
mod compare;
mod digest;
mod ledger;
mod receipt;
mod rows;

use std::fmt::Display;

use arrow_schema::Fields;
use manifest::DataFile;
use roaring::RoaringBitmap;

pub use self::commit::prove_commit;
pub(crate) use self::compare::compare_without;
pub use self::compare::{Comparison, compare};
use self::digest::Digest;
pub use self::ledger::{Ledger, Opened};
pub use self::receipt::{Positions, Receipt};
use self::rows::{Checksum, LiveRows};
use crate::read::Stored;
use crate::row_map::{Numbers, RowMap};
use crate::{Error, FaultKind, Input, Layout, LiveFile, Result, Table};

/// The proof of one group, while its inputs are read.
pub(crate) struct GroupProof<'a> {
    table: &'a Table<'a>,
    inputs: LiveRows<'a>,
    expected: Checksum,
}

impl<'a> GroupProof<'a> {
    pub fn new(
        table: &'a Table<'a>,
        layout: &'a Layout,
        ledger: &Ledger,
        inputs: &'a [Input],
    ) -> Result<Self> {
        let (digest, files) =
            (Digest::new(table.metadata, layout.names.as_ref()), inputs.iter().map(|it| &it.data));
        let inputs = LiveRows::load(table, digest, &layout.columns, ledger, files.collect())?;
        Ok(Self { table, inputs, expected: Checksum::numbered(Numbers::in_order()) })
    }

    /// What takes in each batch of the input at `at`, which has these `fields`.
    pub fn input(&mut self, at: usize, fields: &Fields) -> impl FnMut(&Stored) -> Result<()> + use<'_, 'a> {
        self.inputs.tally(at, fields, &mut self.expected)
    }

    /// Reads `outputs` back. A fault in one of them is a failure of the proof. `order` is a sort's.
    pub fn conclude_rewrite(self, outputs: &[DataFile], order: Option<String>) -> Result<Receipt> {
        let sizes = outputs.iter().map(|file| (file.path.clone(), file.record_count.unsigned_abs()));
        let map = RowMap { outputs: sizes.collect(), order };
        let (expected, mut found) = (self.expected, Checksum::numbered(map.numbers(self.table)?));
        for (output, like) in outputs.iter().zip(self.inputs.files.first().into_iter().cycle()) {
            let read = self.inputs.add_undeleted(&like.beside(output.clone(), like.sequence), &mut found);
            read.or_else(|error| {
                Err(unproven(format_args!("its output is unusable: {}", error.into_fault()?)))
            })?;
        }
        let listed: i64 = self.inputs.files.iter().map(|data| data.file.record_count).sum();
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
        Ok(Receipt { inputs: self.inputs.into_proved(), map: Some(map) })
    }

    /// For inputs that stay, and whose rows at these positions were found to be `deleted`.
    pub fn conclude_deletes(self, deleted: &[RoaringBitmap]) -> Result<Receipt> {
        let inputs = self.inputs.into_proved();
        match inputs.iter().zip(deleted).find(|(proved, found)| proved.deleted != **found) {
            Some((proved, _)) => Err(unproven(format_args!("other rows of {} are deleted", proved.path))),
            None => Ok(Receipt { inputs, map: None }),
        }
    }
}

/// Proves that `outputs` hold the rows of `input` that are not `gone`, in their order.
pub(crate) fn prove_copy(
    table: &Table,
    layout: &Layout,
    (input, gone): (&LiveFile, &RoaringBitmap),
    outputs: &[DataFile],
) -> Result<()> {
    let digest = Digest::new(table.metadata, layout.names.as_ref());
    let mut rows = LiveRows::load(table, digest, &layout.columns, &Ledger::default(), vec![input])?;
    let [mut expected, mut found] = [(); 2].map(|()| Checksum::numbered(Numbers::in_order()));
    rows.pass_over(|_| Some(gone))?;
    rows.add_all(&mut expected)?;
    for output in outputs {
        rows.add_undeleted(&input.beside(output.clone(), input.sequence), &mut found)?;
    }
    ((expected.rows, expected.sum) == (found.rows, found.sum))
        .then_some(())
        .ok_or_else(|| unproven("other rows were written than those that stay").in_file(&input.file.path))
}

pub(crate) fn unproven(cause: impl Display) -> Error {
    Error::new(FaultKind::Unproven, format_args!("A rewrite failed its proof: {cause}"))
}
