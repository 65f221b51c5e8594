//! Makes a job's threads yield to requests. Only Linux has priorities by thread.

/// Gives this thread, and those that it starts, a tenth of the usual share of a busy core.
pub(crate) fn lower() {
    #[cfg(target_os = "linux")]
    if let Err(error) = rustix::process::nice(10) {
        tracing::debug!(%error, "maintenance runs at the usual priority");
    }
}

/// Leaves this thread only the time that no other wants. A low share is not enough for long work: the thread
/// would keep its core until the next tick, some milliseconds, at each of the wake-ups within one request.
///
/// There is no way back, and a busy machine can starve the thread, so it must hold nothing that requests wait for.
pub(crate) fn idle() {
    #[cfg(target_os = "linux")]
    {
        use thread_priority::{NormalThreadSchedulePolicy, ThreadPriority, ThreadSchedulePolicy};

        let policy = ThreadSchedulePolicy::Normal(NormalThreadSchedulePolicy::Idle);
        let thread = thread_priority::thread_native_id();
        // This also resets the nice value, which fails without privileges, but only once the policy is set.
        let _ = thread_priority::set_thread_priority_and_policy(thread, ThreadPriority::Min, policy);
    }
}
