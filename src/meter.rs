//! Progress of long work: a bar on standard error if that is a terminal, and else nothing.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Dropping it clears the bar.
pub struct Meter(ProgressBar);

impl Meter {
    pub fn new() -> Self {
        Self::with(ProgressBar::new(0))
    }

    pub fn with(bar: ProgressBar) -> Self {
        let style = ProgressStyle::with_template("{prefix}{msg} {wide_bar} {pos}/{len}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        Self(bar.with_style(style).with_finish(ProgressFinish::AndClear))
    }

    pub fn show(&self, what: &'static str, done: u64, total: u64) {
        self.0.set_length(total);
        self.0.set_position(done);
        self.0.set_message(what);
    }
}
