//! Progress on standard error: a bar on a terminal, and else a line now and then.

use std::io::{IsTerminal, Write, stderr};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rewrite::Step;

const LINE_INTERVAL: Duration = Duration::from_secs(5);

pub enum Meter {
    Bar(ProgressBar),
    /// With the time of the last.
    Lines(Mutex<Instant>),
}

impl Meter {
    pub fn new() -> Self {
        match ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}") {
            Ok(style) if stderr().is_terminal() => {
                Self::Bar(ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear))
            }
            _ => Self::Lines(Mutex::new(Instant::now())),
        }
    }

    pub fn show(&self, Step { what, done, total }: Step) {
        match self {
            Self::Bar(bar) => {
                bar.set_length(total as u64);
                bar.set_position(done as u64);
                bar.set_message(what);
            }
            Self::Lines(last) => {
                if let Ok(mut last) = last.lock()
                    && (done == total || last.elapsed() >= LINE_INTERVAL)
                {
                    *last = Instant::now();
                    // Nobody may be reading.
                    let _ = writeln!(stderr(), "{what}: {done} of {total}");
                }
            }
        }
    }
}
