//! Immutable encrypted bytes.
