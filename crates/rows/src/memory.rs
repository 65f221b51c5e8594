//! Counts memory before it is taken, so that no file's contents can take more than the allowance.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;

use crate::column::items;
use crate::{Error, FaultKind, Result};

/// An allowance, and how much of it is in use.
pub(crate) struct Meter {
    pub limit: usize,
    used: AtomicUsize,
}

/// Bytes that count against a [`Meter`] until this is dropped.
pub(crate) struct Charge {
    meter: Arc<Meter>,
    bytes: usize,
}

impl Meter {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    /// Fails, naming `what`, if there is no room for so many more bytes.
    pub fn charge(self: &Arc<Self>, bytes: usize, what: &str) -> Result<Charge> {
        let add = |used: usize| used.checked_add(bytes).filter(|sum| *sum <= self.limit);
        match self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add) {
            Ok(_) => Ok(Charge { meter: self.clone(), bytes }),
            Err(_) => Err(too_large(what, self.limit)),
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.meter.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

pub(crate) fn too_large(what: &str, limit: usize) -> Error {
    Error::new(FaultKind::TooLarge, format_args!("{what} would take over {} MiB of memory", limit >> 20))
}

/// The bytes that one value of a type takes in Arrow, apart from its text and its list items.
pub(crate) fn fixed_bytes(kind: &DataType) -> usize {
    match kind {
        DataType::Struct(fields) => fields.iter().map(|field| fixed_bytes(field.data_type())).sum(),
        DataType::FixedSizeBinary(length) => length.unsigned_abs() as usize,
        other => other.primitive_width().unwrap_or(4),
    }
}

/// The bytes that each of `rows` rows takes once no two of them share a value.
pub(crate) fn row_bytes(columns: &[ArrayRef], rows: usize) -> Vec<usize> {
    let mut sizes = vec![columns.iter().map(|column| fixed_bytes(column.data_type())).sum(); rows];
    columns.iter().for_each(|column| add_varying_bytes(column, &mut sizes));
    sizes
}

fn add_varying_bytes(array: &ArrayRef, sizes: &mut [usize]) {
    fn add(sizes: &mut [usize], lengths: impl Iterator<Item = usize>) {
        sizes.iter_mut().zip(lengths).for_each(|(size, length)| *size += length);
    }
    let viewed = |view: &u128| *view as u32 as usize;
    match array.data_type() {
        DataType::BinaryView => add(sizes, array.as_binary_view().views().iter().map(viewed)),
        DataType::Utf8View => add(sizes, array.as_string_view().views().iter().map(viewed)),
        DataType::Binary => add(sizes, array.as_binary::<i32>().offsets().lengths()),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().for_each(|member| add_varying_bytes(member, sizes));
        }
        _ => {
            if let Some((offsets, values)) = items(array) {
                let inner = row_bytes(std::slice::from_ref(&values), values.len());
                add(
                    sizes,
                    offsets.windows(2).map(|ends| inner[ends[0] as usize..ends[1] as usize].iter().sum()),
                );
            }
        }
    }
}

/// Cuts rows of these `sizes` into runs of at most `bytes`, or of one row. Gives the length of each.
pub(crate) fn cut(sizes: impl IntoIterator<Item = usize>, bytes: usize) -> Vec<usize> {
    let (mut runs, mut room) = (Vec::new(), 0);
    for size in sizes {
        match runs.last_mut() {
            Some(run) if size <= room => *run += 1,
            _ => {
                runs.push(1);
                room = bytes;
            }
        }
        room = room.saturating_sub(size);
    }
    runs
}
