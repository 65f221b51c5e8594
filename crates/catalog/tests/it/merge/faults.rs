//! A merge whose writes fail, or that is overtaken before its swap.

use blob::testing::Fault as BlobFault;
use store::testing::{Backend, Fault};

use super::Scene;
use crate::fixture::{Draft, LARGE, is_refusal, noise, start};

store::on_both_stores!(a_failed_merge_applies_whole_or_not_at_all, a_merge_outlasts_a_busier_node);

/// A draft whose manifest has to be written anew, and is too large for the store.
fn bulky(mut draft: Draft) -> Draft {
    draft.entries[0].file.metrics.lower_bounds = vec![(1, noise(LARGE, 1))].into();
    draft.explicit()
}

async fn a_failed_merge_applies_whole_or_not_at_all(backend: Backend) {
    let (cluster, node) = start(backend).await;
    let in_store = [Fault::Before, Fault::Full, Fault::CommitLost, Fault::AnswerLost];
    let in_store = in_store.into_iter().chain([0, 2, 4, 6].map(Fault::Statement)).map(Ok);
    let in_blobs =
        [BlobFault::Before, BlobFault::After].into_iter().flat_map(|it| [(0, it), (1, it)]).map(Err);
    for (case, fault) in in_store.chain(in_blobs).enumerate() {
        let scene = Scene::new(&node, 2, &[]).await;
        let append = scene.prepare(2, bulky).await;
        scene.append(1).await;
        let table = scene.seen().await.table;
        let (keys, lands) = (node.keys(&table).await.unwrap(), matches!(fault, Ok(Fault::AnswerLost)));
        match fault {
            Ok(fault) => node.store_faults.once(0, fault),
            Err((write, fault)) => node.blob_faults.once(write, fault),
        }
        let answer = scene.send(&append).await.map(drop);
        assert_eq!(answer.as_ref().map_err(is_refusal), if lands { Ok(&()) } else { Err(false) }, "{case}");
        assert_eq!(node.keys(&table).await.unwrap() != keys, lands, "{case}");

        assert_eq!(cluster.node().await.send(&append.commit).await.unwrap().snapshots(), [1, 2], "{case}");
        assert_eq!(scene.files().await, [1, 2]);
        // The manifest, the list and the document.
        assert_eq!(node.keys(&table).await.unwrap().len(), keys.len() + 3, "{case}");
    }
    node.assert_whole().await;
    cluster.empty_out(&node).await;
}

async fn a_merge_outlasts_a_busier_node(backend: Backend) {
    let (cluster, scene) = Scene::start(backend, &[]).await;
    let append = scene.prepare(20, bulky).await;
    scene.append(1).await;
    let (other, table, mut ids) = (cluster.node().await, scene.table.clone(), 2..12);
    scene.node.store_faults.plan(move |_| {
        let (rival, id) = (Scene { node: other.clone(), table: table.clone() }, ids.next()?);
        Some(Fault::Preceded(Box::pin(async move { rival.append(id).await })))
    });
    scene.send(&append).await.unwrap();
    assert_eq!(scene.files().await, Vec::from_iter((1..12).chain([20])));
    cluster.empty_out(&scene.node).await;
}
