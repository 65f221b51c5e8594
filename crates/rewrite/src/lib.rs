//! Path rewrite of a table, anywhere.
