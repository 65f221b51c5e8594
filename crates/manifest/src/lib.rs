//! Iceberg manifest lists and manifests, and the Avro containers that hold them.
