//! Ages, which are why a table that nobody writes still comes to have work.

/// Judges ages, and remembers when the first of its answers will change.
pub(crate) struct Ages {
    now: i64,
    pub next_at: Option<i64>,
}

impl Ages {
    pub fn at(now: i64) -> Self {
        Self { now, next_at: None }
    }

    /// Whether less than `limit` milliseconds have passed since `made_at`.
    pub fn is_young(&mut self, made_at: i64, limit: i64) -> bool {
        let of_age = made_at.saturating_add(limit);
        if of_age > self.now {
            self.next_at = Some(self.next_at.map_or(of_age, |at| at.min(of_age)));
        }
        of_age > self.now
    }
}
