//! What a walk adds up on its way.

use manifest::relocate::{Layout, Listed};
use manifest::{FileContent, Status};

use crate::document::{Amount, Totals};

/// What lies below a manifest or a manifest list.
#[derive(Clone, Copy, Default)]
pub(crate) struct Below {
    /// The live data files, and the live delete files.
    pub files: [u64; 2],
    /// By how many bytes the files have grown.
    growth: Amount,
    bytes: Amount,
    /// Of the data files.
    rows: Amount,
    /// Whether the writer recorded one of them wrongly.
    is_corrected: bool,
}

impl Below {
    /// Counts a live file that was rewritten, and now has `size` bytes. Vectors have none: a summary counts their blobs,
    /// which stay as they are.
    pub fn add_position_deletes(&mut self, file: Listed<'_>, size: Option<i64>) {
        self.files[1] += 1;
        self.growth.add_file(file.status, size.map_or(0, |size| size.saturating_sub(file.size)));
        self.bytes.add_file(file.status, size.unwrap_or(0));
    }

    /// Counts a live file that stays as it is. It has a layout if it is not as recorded.
    pub fn add_unchanged(&mut self, file: Listed<'_>, layout: Option<&Layout>) {
        let is_data = file.content == FileContent::Data;
        self.files[usize::from(!is_data)] += 1;
        self.is_corrected |= layout.is_some();
        self.bytes.add_file(file.status, layout.map_or(file.size, |it| it.size));
        self.rows.add_file(
            file.status,
            if is_data { layout.and_then(|it| it.rows).unwrap_or(file.rows) } else { 0 },
        );
    }

    /// `is_added` if the list's own snapshot wrote the manifest.
    pub fn add_manifest(&mut self, part: &Self, is_added: bool) {
        self.files = [0, 1].map(|at| self.files[at] + part.files[at]);
        self.is_corrected |= part.is_corrected;
        self.growth.add(part.growth, is_added);
        self.bytes.add(part.bytes, is_added);
        self.rows.add(part.rows, is_added);
    }

    pub fn totals(self) -> Totals {
        if self.is_corrected {
            Totals::Counted { bytes: self.bytes, rows: self.rows }
        } else {
            Totals::Grown(self.growth)
        }
    }
}

impl Amount {
    fn add_file(&mut self, status: Status, amount: i64) {
        self.add(Self { live: amount, added: amount }, status == Status::Added);
    }

    fn add(&mut self, part: Self, is_added: bool) {
        self.live = self.live.saturating_add(part.live);
        self.added = self.added.saturating_add(if is_added { part.added } else { 0 });
    }
}

/// The new paths in a file of position deletes.
#[derive(Default)]
pub(crate) struct NamedPaths {
    /// The least and the greatest.
    pub bounds: Option<[String; 2]>,
    /// Whether more than the prefix of one has changed, so that the old bounds say nothing.
    pub has_odd: bool,
}

impl NamedPaths {
    pub fn add(&mut self, path: &str, is_odd: bool) {
        self.has_odd |= is_odd;
        let [least, greatest] = self.bounds.get_or_insert_with(|| [path.into(), path.into()]);
        if path < least.as_str() {
            *least = path.into();
        } else if path > greatest.as_str() {
            *greatest = path.into();
        }
    }
}
