//! Documents that are stored as patches.

use std::ops::Range;

use bytes::Bytes;
use objects::{Error, Revision, index};
use store::testing::Backend;

use crate::bodies::assert_ranges;
use crate::{Fixture, TABLE, noise, now};

store::on_both_stores!(
    every_revision_reads_back_whatever_is_said_of_it,
    a_base_lasts_as_long_as_a_patch_on_it,
    small_changes_take_little_room,
);

type Copied = Vec<(Range<usize>, usize)>;

/// Cuts, inserts and swaps parts of `old`, and now and then misstates where one came from.
fn edit(old: &[u8], random: &mut fastrand::Rng) -> (Bytes, Copied) {
    let mut cuts: Vec<_> =
        (0..random.usize(..4)).map(|_| random.usize(..=old.len())).chain([0, old.len()]).collect();
    cuts.sort_unstable();
    let mut parts: Vec<_> =
        cuts.array_windows().map(|[a, b]| (*a + random.usize(..50)).min(*b)..*b).collect();
    if random.u8(..8) == 0 {
        random.shuffle(&mut parts);
    }
    let (mut new, mut copied) = (Vec::new(), Copied::new());
    for part in parts {
        new.extend(noise(random.usize(..100), random.u64(..)));
        let claimed = match random.u8(..24) {
            0 => part.start + 1,
            1 => usize::MAX,
            _ => part.start,
        };
        copied.push((new.len()..new.len() + part.len(), claimed));
        new.extend(&old[part]);
    }
    new.extend(noise(random.usize(..2) * 30, random.u64(..)));
    (new.into(), copied)
}

async fn every_revision_reads_back_whatever_is_said_of_it(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    for (seed, size, revisions) in [(1, 9_000, 60), (2, 40_000, 60), (3, 1_200_000, 8)] {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (mut json, mut revision) = (noise(size, seed), None);
        for _ in 0..revisions {
            let (staged, lineage) = fixture.objects.stage_document(json.clone(), revision).await.unwrap();
            let object = fixture.name("document", staged).await.unwrap();
            assert!(fixture.get("document").await == Some(json.clone()), "seed {seed}");
            assert_ranges(&fixture, &object, &json).await;
            assert_eq!(object.parts().len(), 1);
            let (next, copied) = edit(&json, random);
            revision = Some(Revision { previous: std::mem::replace(&mut json, next), lineage, copied });
        }
    }
    fixture.assert_nothing_leaks().await;
}

async fn a_base_lasts_as_long_as_a_patch_on_it(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let (previous, json) = (noise(1_200_000, 1).slice(..1_199_000), noise(1_200_000, 1));
    let (whole, lineage) = fixture.objects.stage_document(previous.clone(), None).await.unwrap();
    fixture.name("whole", whole).await.unwrap();
    let stage = || {
        let (previous, copied) = (previous.clone(), vec![(0..previous.len(), 0)]);
        fixture
            .objects
            .stage_document(json.clone(), Some(Revision { previous, lineage: lineage.clone(), copied }))
    };
    let patched = fixture.name("patched", stage().await.unwrap().0).await.unwrap();
    fixture.name("copy", patched.copy()).await.unwrap();

    for key in ["whole", "patched"] {
        fixture.write(move |tx| index::remove(tx, TABLE, key, now())).await;
        fixture.reclaim().await.unwrap();
        assert_eq!(fixture.files().len(), 1);
        assert!(fixture.get("copy").await == Some(json.clone()));
    }
    fixture.assert_nothing_leaks().await;
    assert!(matches!(fixture.name("late", stage().await.unwrap().0).await, Err(Error::Reclaimed(_))));
}

async fn small_changes_take_little_room(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let (text, mut revision) = (noise(220_000, 1), None);
    for start in (0..20_000).step_by(200) {
        let json = text.slice(start..start + 200_000);
        let (staged, lineage) = fixture.objects.stage_document(json.clone(), revision).await.unwrap();
        fixture.name("document", staged).await.unwrap();
        revision = Some(Revision { previous: json, lineage, copied: vec![(0..199_800, 200)] });
    }
    let sizes = "SELECT LENGTH(bytes) + CAST(0 AS BIGINT) FROM bodies";
    let stored: i64 = fixture.write(move |tx| tx.all(sizes, &[], store::Row::take::<i64>)).await.iter().sum();
    assert!(stored < 6 * 200_000, "100 documents of 200,000 bytes take {stored}");
}
