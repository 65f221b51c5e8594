//! The walker against `apache-avro`, and against damaged and hostile files.

#![cfg(test)]

mod damage;
mod iceberg;
mod oracle;
