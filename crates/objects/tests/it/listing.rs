//! Listings against a model: filter, fold, sort.

use std::collections::BTreeSet;

use fastrand::Rng;
use objects::index::{self, ListQuery};
use store::testing::Backend;
use uuid::Uuid;

use crate::{Fixture, TABLE, noise};

store::on_both_stores!(pages_add_up_to_the_model);

/// Few symbols, so that keys share prefixes; and the extremes of byte order and of collation.
const SYMBOLS: [&str; 9] = ["a", "a", "/", "/", "B", "\0", " ", "é", "\u{10ffff}"];

fn text(random: &mut Rng, lengths: std::ops::RangeInclusive<usize>) -> String {
    (0..random.usize(lengths)).map(|_| SYMBOLS[random.usize(..SYMBOLS.len())]).collect()
}

/// Each entry's name, and whether it is a key.
fn model(keys: &BTreeSet<String>, query: &ListQuery) -> Vec<(String, bool)> {
    let ListQuery { prefix, delimiter, after, .. } = query;
    let fold = |rest: &str| match rest.split_once(delimiter).filter(|_| !delimiter.is_empty()) {
        Some((head, _)) => (format!("{prefix}{head}{delimiter}"), false),
        None => (format!("{prefix}{rest}"), true),
    };
    let entries: BTreeSet<_> = keys.iter().filter_map(|key| key.strip_prefix(prefix)).map(fold).collect();
    entries.into_iter().filter(|(name, _)| name > after).collect()
}

async fn pages_add_up_to_the_model(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let mut random = Rng::with_seed(1);
    let keys: BTreeSet<String> = (0..500).map(|_| text(&mut random, 1..=6)).collect();
    let (all, staged) = (keys.clone(), fixture.stage(&noise(1, 1)).await.unwrap());
    let fill = move |tx: &mut store::Tx| {
        index::create(tx, Uuid::max(), "another table's", &staged, 0)?;
        all.iter().try_for_each(|key| index::create(tx, TABLE, key, &staged, 0).map(drop))
    };
    fixture.write(fill).await;

    for _ in 0..100 {
        let mut query = ListQuery {
            prefix: text(&mut random, 0..=2),
            delimiter: text(&mut random, 0..=2),
            after: text(&mut random, 0..=3),
            limit: [1, 7, 32, 1000][random.usize(..4)],
        };
        let expected = model(&keys, &query);
        let pages = expected.len().div_ceil(query.limit).max(1);
        for number in 0..pages.min(8) {
            let asked = query.clone();
            let page = fixture.store.scan(move |tx| index::list(tx, TABLE, &asked)).await.unwrap();
            let names: Vec<_> =
                page.entries.into_iter().map(|entry| (entry.name, entry.object.is_some())).collect();
            assert_eq!(names, expected.chunks(query.limit).nth(number).unwrap_or_default(), "{query:?}");
            assert_eq!(page.truncated, number + 1 < pages, "{query:?}");
            query.after = names.last().map(|(name, _)| name.clone()).unwrap_or_default();
        }
    }
}
