//! The files at a backup location, and a server's replies to a one-off backup.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    backup::parse_any(bytes);
    backup::one_off::parse_any(bytes);
});
