//! The Arrow stream of a new Lance table. The manifest that is written for it can be read again.
#![no_main]

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let _ = lance::Manifest::parse(stream);
    let batches = match lance::has_rows(stream) {
        Ok(true) => formats::arrow_batches(&bytes::Bytes::copy_from_slice(stream)).ok(),
        other => other.ok().map(|_| Vec::new()),
    };
    if let Some(files) = batches.and_then(|batches| lance::Manifest::first(stream, &batches, 0).ok()) {
        lance::Manifest::parse(&files.last().unwrap().1).unwrap();
    }
});
