//! Statistics files and encryption keys, which the server checks and keeps but does not use.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::Serialize;

use crate::error::ensure;
use crate::json::{Decode, Json, Object, Unknown};
use crate::{Properties, Result};

/// As lenient as Java's decoder.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct PartitionStatistics {
    pub snapshot_id: i64,
    pub statistics_path: String,
    file_size_in_bytes: i64,
    #[serde(flatten)]
    unknown: Unknown,
}

impl PartitionStatistics {
    fn from_members(mut object: Object) -> Result<Self> {
        Ok(Self {
            snapshot_id: object.required("snapshot-id")?,
            statistics_path: object.required("statistics-path")?,
            file_size_in_bytes: object.required("file-size-in-bytes")?,
            unknown: object.unknown(),
        })
    }
}

impl Decode<'_> for PartitionStatistics {
    fn decode(json: Json<'_>) -> Result<Self> {
        Self::from_members(json.read()?)
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Statistics {
    /// The members that both kinds of statistics have.
    #[serde(flatten)]
    pub file: PartitionStatistics,
    file_footer_size_in_bytes: i64,
    blob_metadata: Vec<Blob>,
}

impl Decode<'_> for Statistics {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        Ok(Self {
            file_footer_size_in_bytes: object.required("file-footer-size-in-bytes")?,
            blob_metadata: object.required("blob-metadata")?,
            file: PartitionStatistics::from_members(object)?,
        })
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
struct Blob {
    #[serde(rename = "type")]
    kind: String,
    snapshot_id: i64,
    sequence_number: i64,
    fields: Vec<i32>,
    #[serde(skip_serializing_if = "Properties::is_empty")]
    properties: Properties,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Decode<'_> for Blob {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        Ok(Self {
            kind: object.required("type")?,
            snapshot_id: object.required("snapshot-id")?,
            sequence_number: object.required("sequence-number")?,
            fields: object.required("fields")?,
            properties: object.or_default("properties")?,
            unknown: object.unknown(),
        })
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct EncryptionKey {
    pub key_id: String,
    encrypted_key_metadata: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    encrypted_by_id: Option<String>,
    #[serde(skip_serializing_if = "Properties::is_empty")]
    properties: Properties,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Decode<'_> for EncryptionKey {
    fn decode(json: Json<'_>) -> Result<Self> {
        let mut object: Object = json.read()?;
        let key = Self {
            key_id: object.required("key-id")?,
            encrypted_key_metadata: object.required("encrypted-key-metadata")?,
            encrypted_by_id: object.nullable("encrypted-by-id")?,
            properties: object.or_default("properties")?,
            unknown: object.unknown(),
        };
        ensure!(
            BASE64.decode(&key.encrypted_key_metadata).is_ok(),
            "encrypted-key-metadata: expected base64"
        );
        Ok(key)
    }
}
