//! Iceberg table and view documents: parse, check, update, serialise.
