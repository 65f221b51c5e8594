//! What a change promises under races and lost answers, whichever database holds the records.

mod races;
mod restores;
mod unknown;

use catalog::Kind;
use store::testing::Fault;

use crate::fixture::{Node, name, plain};

/// Has `rival` run just before the next write of `node`.
fn before_next_write(node: &Node, rival: impl Future<Output = ()> + Send + 'static) {
    node.store_faults.once(0, Fault::Preceded(Box::pin(rival)));
}

async fn drop_t(node: &Node) {
    node.tables.drop_table(&plain(), &name("t"), Kind::Iceberg, false, None).await.unwrap();
}
