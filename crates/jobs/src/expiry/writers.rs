//! The history that a streaming writer needs in order to resume.
//!
//! Flink and Kafka Connect note their progress in the summary of each snapshot that they commit. To resume, they
//! walk from the head of their branch through the parents until they find their own last note. If the chain is
//! broken first, they take all that is pending for uncommitted: they fail, or write it twice.

use std::collections::HashSet;

use metadata::{Properties, TableMetadata};

use crate::ages::Ages;

/// How long a writer's last snapshot is kept, unless the table says.
const DEFAULT_AGE_MS: i64 = 30 * 86_400_000;
/// Flink takes a new job id at each restart, so on a busy table the age alone would hold too many snapshots.
const MAX_CHAIN: usize = 10_000;

#[derive(PartialEq, Eq, Hash)]
enum Writer {
    Flink {
        job: String,
        operator: Option<String>,
    },
    /// The key of its offsets, which names the control topic and the connector's group.
    KafkaConnect(String),
}

fn writers(mut summary: Properties) -> impl Iterator<Item = Writer> {
    let job =
        summary.remove("flink.job-id").filter(|_| summary.contains_key("flink.max-committed-checkpoint-id"));
    let flink = job.map(|job| Writer::Flink { job, operator: summary.remove("flink.operator-id") });
    let offsets = summary.into_keys().filter(|key| key.starts_with("kafka.connect.offsets."));
    offsets.map(Writer::KafkaConnect).chain(flink)
}

/// How many snapshots, from the `head` of a branch back, hold the last one of each writer that may yet resume.
///
/// Unless the table sets an `age_ms`, a writer's snapshot is also kept at any age if it would be among the
/// `min_snapshots` newest but for Floeberg's compactions.
pub(super) fn chain_length(
    metadata: &TableMetadata,
    head: i64,
    min_snapshots: i64,
    age_ms: Option<i64>,
    clock: &mut Ages,
) -> i64 {
    let (mut seen, mut by_others, mut length) = (HashSet::new(), 0, 0);
    for (depth, snapshot) in (1..).zip(metadata.ancestors(head).take(MAX_CHAIN)) {
        if metadata.is_own_compaction(snapshot) {
            continue;
        }
        by_others += 1;
        let known = seen.len();
        seen.extend(writers(metadata.summary(snapshot.id).unwrap_or_default()));
        let is_in_minimum = age_ms.is_none() && by_others <= min_snapshots;
        if seen.len() > known
            && (is_in_minimum || clock.is_young(snapshot.timestamp_ms, age_ms.unwrap_or(DEFAULT_AGE_MS)))
        {
            length = depth;
        }
    }
    length
}
