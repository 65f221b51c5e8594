//! The results, as Markdown on standard output. Each row is printed as soon as it is known.

use std::borrow::Borrow;
use std::time::Duration;

const FIGURES: &[&str] = &["Case", "Measured", "Target"];

/// The table being printed, and the notes that will follow it.
#[derive(Default)]
pub struct Report {
    heading: String,
    notes: Vec<String>,
}

impl Report {
    /// Starts a table with these columns, unless it is the one being printed.
    pub fn table(&mut self, columns: &[&str]) {
        let heading = columns.join(" | ");
        if self.heading != heading {
            self.print_notes();
            println!("\n| {heading} |\n{}|", "|---".repeat(columns.len()));
            self.heading = heading;
        }
    }

    /// Adds a row to the current table.
    pub fn row(&self, cells: &[impl Borrow<str>]) {
        println!("| {} |", cells.join(" | "));
    }

    /// Adds a row to the table of memory and growth. `met` is whether the figure meets the target.
    pub fn figure(&mut self, case: &str, measured: &str, target: &str, met: bool) {
        self.table(FIGURES);
        self.row(&[case, &judged(measured, met), target]);
    }

    /// Adds a line to the list under the current table.
    pub fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    fn print_notes(&mut self) {
        if !self.notes.is_empty() {
            println!();
        }
        self.notes.drain(..).for_each(|note| println!("- {note}"));
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        self.print_notes();
    }
}

/// A figure, in bold if it misses its target.
pub fn judged(figure: &str, met: bool) -> String {
    if met { figure.into() } else { format!("**{figure}**") }
}

/// Requests per second.
pub fn rate(value: f64) -> String {
    if value < 100.0 { format!("{value:.1}/s") } else { format!("{}/s", count(value.round() as usize)) }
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
