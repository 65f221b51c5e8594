//! The HTTP protocols: decode, call the catalog once, encode.
