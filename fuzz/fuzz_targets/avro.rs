//! Manifest lists and manifests. The input is read as a whole file, and as one block under each real header.
#![no_main]

use std::sync::LazyLock;

use manifest::avro::{Container, Writer};
use manifest::{Columns, Inheritance, Manifest, ManifestFile, write};

static HEADERS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| [write::list(&[], 1), write::manifest(&[], 1)]);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read(input);
    let Some((count, block)) = input.split_first() else { return };
    for header in &*HEADERS {
        let mut writer = Writer::like(&Container::parse(header, &[]).unwrap());
        writer.packed_block(usize::from(count % 4), block);
        read(&writer.finish());
    }
});

/// Whenever a manifest can be decoded, the walk that guards live files, which skips metrics, must see the same files.
fn read(file: &[u8]) {
    let listed = manifest::read_list(file).ok().and_then(|mut list| list.pop());
    let mut quick = Vec::new();
    let quick_result = manifest::walk::live_files(file, |file| quick.push(file.path));
    let Ok(manifest) = Manifest::parse(file) else { return };
    let Ok(mut entries) = manifest.entries(Columns::All).collect::<Result<Vec<_>, _>>() else { return };
    quick_result.unwrap();
    let live = entries.iter().filter(|entry| entry.status.is_live()).map(|entry| &entry.file.path);
    assert!(live.eq(&quick));
    let mut inheritance =
        Inheritance::new(&listed.unwrap_or(ManifestFile { first_row_id: Some(1), ..Default::default() }));
    let _ = entries.iter_mut().try_for_each(|entry| inheritance.apply(entry));
}
