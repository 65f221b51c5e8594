//! Bytes that compare as rows do in the table's order.

use arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::SortOptions;
use metadata::{NullOrder, PartitionField, SortDirection, Transform};

use super::transform;
use crate::error::unfit;
use crate::write::Leaf;
use crate::{Layout, Result};

/// The leading bytes of each field that a Z-curve passes through.
const Z_BYTES: usize = 8;

pub(crate) struct SortKey<'a> {
    layout: &'a Layout,
    fields: Vec<(&'a Leaf, Transform, SortOptions)>,
}

impl<'a> SortKey<'a> {
    /// By the fields of `partition`, and then by the layout's order.
    pub fn new(layout: &'a Layout, partition: &[PartitionField]) -> Result<Self> {
        let grouped =
            partition.iter().map(|field| (field.source_id, &field.transform, SortOptions::default()));
        let ordered = layout.order.iter().flat_map(|order| &order.fields).map(|field| {
            let options = SortOptions {
                descending: field.direction == SortDirection::Desc,
                nulls_first: field.null_order == NullOrder::NullsFirst,
            };
            (field.source_id, &field.transform, options)
        });
        let all = grouped.chain(ordered).filter(|(_, transform, _)| **transform != Transform::Void);
        let fields = all.map(|(source, transform, options)| {
            if let Transform::Unknown(name) = transform {
                return Err(unfit!("The table is sorted by the unknown transform {name}"));
            }
            let leaf = layout.plain_leaf(source);
            let leaf =
                leaf.ok_or_else(|| unfit!("The table is sorted by field {source}, which is no plain value"))?;
            Ok((leaf, transform.clone(), options))
        });
        Ok(Self { layout, fields: fields.collect::<Result<_>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    pub fn of(&self, batch: &RecordBatch) -> Result<BinaryArray> {
        let (mut fields, mut arrays) = (Vec::new(), Vec::new());
        for (leaf, function, options) in &self.fields {
            let values = transform::apply(function, &leaf.kind, self.layout.values(batch, leaf)?)?;
            fields.push(SortField::new_with_options(values.data_type().clone(), *options));
            arrays.push(values);
        }
        if !self.layout.z_order {
            return Ok(encode(fields, &arrays)?.try_into_binary()?);
        }
        let axes = fields.into_iter().zip(arrays).map(|(field, values)| encode(vec![field], &[values]));
        let axes = axes.collect::<Result<Vec<_>>>()?;
        let key =
            |row| interleave(&axes.iter().map(|axis| coordinate(axis.row(row).as_ref())).collect::<Vec<_>>());
        Ok(BinaryArray::from_iter_values((0..batch.num_rows()).map(key)))
    }
}

fn encode(fields: Vec<SortField>, arrays: &[ArrayRef]) -> Result<Rows> {
    Ok(RowConverter::new(fields)?.convert_columns(arrays)?)
}

/// The first bytes of an encoded value, after the one that marks a null. A narrower value is widened.
fn coordinate(encoded: &[u8]) -> u64 {
    encoded.iter().skip(1).take(Z_BYTES).fold(0, |value, byte| value << 8 | u64::from(*byte))
}

/// The highest bit of each coordinate, then the next of each, and so on.
fn interleave(coordinates: &[u64]) -> Vec<u8> {
    let mut key = vec![0; Z_BYTES * coordinates.len()];
    let bits =
        (0..u64::BITS).rev().flat_map(|bit| coordinates.iter().map(move |value| (value >> bit) as u8 & 1));
    bits.enumerate().for_each(|(at, bit)| key[at / 8] |= bit << (7 - at % 8));
    key
}
