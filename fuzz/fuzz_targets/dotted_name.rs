//! The name of a table as it is typed. What is printed for it is read as the same name.
#![no_main]

use catalog::dotted::{join, split};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(parts) = split(text) {
        assert_eq!(split(&join(&parts)), Ok(parts));
    }
});
