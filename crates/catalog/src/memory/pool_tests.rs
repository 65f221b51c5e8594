use futures_util::FutureExt;
use futures_util::future::join_all;

use super::*;

/// Takes charges of `each` bytes until one would have to wait.
fn flood(pool: &Arc<Pool>, holder: u64, each: u64) -> Vec<Grant> {
    std::iter::from_fn(|| pool.take(Holder(holder), each, each).now_or_never().flatten()).collect()
}

#[test]
fn each_flood_leaves_half_of_what_was_free() {
    let pool = Pool::new(1600);
    let floods = [1, 2, 3].map(|holder| flood(&pool, holder, 10));
    assert_eq!(floods.each_ref().map(Vec::len), [80, 40, 20]);
    drop(floods);
    assert_eq!((pool.reserved(), pool.state.lock().accounts.len()), (0, 0));
}

#[test]
fn bytes_that_are_only_claimed_cost_others_nothing() {
    let pool = Pool::new(100);
    let _stalled = pool.take(Holder(1), 1, 90).now_or_never().unwrap();
    assert!(pool.take(Holder(1), 1, 90).now_or_never().is_none());
    assert!(pool.take(Holder(2), 99, 99).now_or_never().is_some());
}

#[test]
fn a_large_charge_is_not_kept_out_by_a_stream_of_small_ones() {
    let pool = Pool::new(100);
    let small = pool.take(Holder(1), 1, 1).now_or_never();
    let mut large = Box::pin(pool.take(Holder(2), 1000, 1000));
    assert!(large.as_mut().now_or_never().is_none());
    assert!(pool.take(Holder(1), 1, 1).now_or_never().is_none());
    drop(small);
    assert_eq!(large.now_or_never().flatten().map(|grant| grant.held), Some(100));
}

#[test]
fn a_full_line_refuses_at_once() {
    let pool = Pool::new(1);
    let _all = flood(&pool, 1, 1);
    let mut line: Vec<_> = (0..=MAX_WAITING).map(|_| Box::pin(pool.take(Holder(1), 1, 1))).collect();
    let refused = line.iter_mut().filter_map(|waiter| waiter.as_mut().now_or_never()).count();
    assert_eq!(refused, 1);
}

#[tokio::test]
async fn work_that_grows_always_finishes() {
    for seed in 0..200 {
        let (pool, mut random) = (Pool::new(100), fastrand::Rng::with_seed(seed));
        let work = async |holder: u64, most: u64, step: usize| {
            let mut grant = pool.take(Holder(holder), 1, most).await.unwrap();
            for size in (1..=most).step_by(step) {
                grant.grow_to(size).await;
                assert!(pool.reserved() <= 100);
                tokio::task::yield_now().await;
            }
        };
        let all = join_all((0..12).map(|_| work(random.u64(..6), random.u64(1..130), random.usize(1..20))));
        tokio::time::timeout(std::time::Duration::from_secs(60), all).await.unwrap();
        assert_eq!((pool.reserved(), pool.state.lock().accounts.len()), (0, 0), "seed {seed}");
    }
}
