//! The rules that hold without a server. `tests/test_differential.py` compares the engine with Java's.

#![cfg(test)]

mod documents;
mod history;
mod layout;
mod random;
mod requests;
mod support;
mod types;
mod views;
