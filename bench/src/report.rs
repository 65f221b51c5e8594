//! The results, as Markdown on standard output. Each row is printed as soon as it is known.

use std::borrow::Borrow;
use std::time::Duration;

const FIGURES: &[&str] = &["Case", "Measured", "Target"];

/// The tables printed so far.
#[derive(Default)]
pub struct Report {
    columns: &'static [&'static str],
}

impl Report {
    /// Starts a table with these columns, unless it is the one being printed.
    pub fn table(&mut self, columns: &'static [&'static str]) {
        if self.columns != columns {
            self.columns = columns;
            println!();
            self.row(columns);
            self.row(&vec!["---"; columns.len()]);
        }
    }

    /// Adds a row to the current table.
    pub fn row(&self, cells: &[impl Borrow<str>]) {
        println!("| {} |", cells.join(" | "));
    }

    /// Adds a row to the table of memory and growth.
    pub fn figure(&mut self, case: &str, measured: &str, target: &str) {
        self.table(FIGURES);
        self.row(&[case, measured, target]);
    }
}

/// A number with its thousands set apart.
pub fn count(value: usize) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

/// A size in decimal units.
pub fn bytes(value: u64) -> String {
    match value {
        ..1000 => format!("{value} B"),
        1000..1_000_000 => format!("{:.0} KB", value as f64 / 1e3),
        _ => format!("{:.1} MB", value as f64 / 1e6),
    }
}

/// A time in milliseconds.
pub fn millis(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}
