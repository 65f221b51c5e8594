//! What a command reports: as text for people, or as JSON for scripts.

pub use catalog::log::words::{cell, counted, items};
use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::Result;
pub use formats::printable;
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

pub struct Output {
    pub text: String,
    pub json: Value,
}

impl Format {
    pub fn print(&self, Output { text, json }: Output) -> Result<()> {
        Ok(if self.json { writeln!(stdout(), "{json:#}") } else { writeln!(stdout(), "{text}") }?)
    }
}

impl Output {
    /// The report of a change that makes nothing new.
    pub fn done(text: String) -> Self {
        Self { text, json: json!({}) }
    }

    /// A listing, in which `row` gives the cells of each item.
    pub fn list<const N: usize>(
        items: Vec<Value>,
        headings: [&str; N],
        row: impl Fn(&Value) -> [String; N],
    ) -> Self {
        Self { text: columns(headings.map(Into::into), items.iter().map(row)), json: items.into() }
    }
}

/// A line on standard error, if that is a terminal, for work whose size is not known. It goes when dropped.
pub fn spinner(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear).with_message(message);
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}

/// Lines of cells, padded so that they align.
pub fn columns<const N: usize>(first: [String; N], rest: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [first].into_iter().chain(rest).map(|row| row.map(|cell| printable(&cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let padded = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count()));
        String::from_iter(padded).trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Milliseconds since the epoch, to the second.
pub fn time(millis: &Value) -> String {
    let time = millis.as_i64().and_then(|millis| jiff::Timestamp::from_second(millis / 1000).ok());
    time.map(|time| time.to_string()).unwrap_or_default()
}
