//! Counts of files, for reports and for a snapshot's summary.

use catalog::maintenance::{Change, Tally};
use manifest::{DataFile, FileContent, ManifestFile};
use metadata::Properties;
use serde_json::{Map, Value as Json};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Totals {
    pub data: Tally,
    pub deletes: Tally,
    pub manifests: Tally,
    pub records: i64,
    position_deletes: i64,
    equality_deletes: i64,
}

impl Totals {
    pub fn of_manifests<'a>(manifests: impl IntoIterator<Item = &'a ManifestFile>) -> Self {
        let mut totals = Self::default();
        manifests
            .into_iter()
            .for_each(|manifest| totals.manifests.add(manifest.length.max(0).unsigned_abs()));
        totals
    }

    pub fn add(&mut self, file: &DataFile) {
        let (tally, rows) = match file.content {
            FileContent::Data => (&mut self.data, &mut self.records),
            FileContent::PositionDeletes => (&mut self.deletes, &mut self.position_deletes),
            FileContent::EqualityDeletes => (&mut self.deletes, &mut self.equality_deletes),
        };
        let size = file.content_size.filter(|_| file.is_vector()).unwrap_or(file.size);
        tally.add(size.max(0).unsigned_abs());
        *rows = rows.saturating_add(file.record_count);
    }

    pub fn changes(&self, after: &Self) -> Vec<Change> {
        let change = |what: &str, before, after| Change { what: what.into(), before, after };
        vec![
            change("data files", self.data, after.data),
            change("delete files", self.deletes, after.deletes),
            change("manifests", self.manifests, after.manifests),
        ]
    }

    /// The numbers in the summary of a snapshot that holds these files.
    pub fn numbers(&self, added: &Self, removed: &Self) -> [(&'static str, i128); 17] {
        let bytes = |totals: &Self| i128::from(totals.data.with(totals.deletes).bytes);
        [
            ("added-data-files", added.data.count.into()),
            ("added-records", added.records.into()),
            ("added-delete-files", added.deletes.count.into()),
            ("added-position-deletes", added.position_deletes.into()),
            ("added-files-size", bytes(added)),
            ("deleted-data-files", removed.data.count.into()),
            ("deleted-records", removed.records.into()),
            ("removed-delete-files", removed.deletes.count.into()),
            ("removed-position-deletes", removed.position_deletes.into()),
            ("removed-equality-deletes", removed.equality_deletes.into()),
            ("removed-files-size", bytes(removed)),
            ("total-data-files", self.data.count.into()),
            ("total-delete-files", self.deletes.count.into()),
            ("total-records", self.records.into()),
            ("total-position-deletes", self.position_deletes.into()),
            ("total-equality-deletes", self.equality_deletes.into()),
            ("total-files-size", bytes(self)),
        ]
    }

    /// The summary itself. Engines answer `count(*)` from its totals.
    pub fn summary(&self, operation: &str, added: &Self, removed: &Self) -> Json {
        let numbers = self.numbers(added, removed);
        let texts = [("operation", operation.to_owned()), ("engine-name", "floeberg".to_owned())];
        let all = texts.into_iter().chain(numbers.map(|(name, number)| (name, number.to_string())));
        all.map(|(name, text)| (name.to_owned(), text.into())).collect::<Map<_, _>>().into()
    }

    /// The summary of a snapshot that adds and removes these files. As with every writer, it has only the totals that
    /// its `parent` has.
    pub fn summary_after(parent: Option<&Properties>, operation: &str, added: &Self, removed: &Self) -> Json {
        let (mut summary, less) =
            (added.summary(operation, added, removed), removed.summary(operation, added, removed));
        let number = |text: Option<&str>| text?.parse::<i128>().ok();
        summary.as_object_mut().into_iter().for_each(|fields| {
            fields.retain(|name, value| {
                if !name.starts_with("total-") {
                    return value != "0";
                }
                let before = parent.map_or(Some(0), |parent| number(parent.get(name).map(String::as_str)));
                let after = || before?.checked_add(number(value.as_str())? - number(less[name].as_str())?);
                after().filter(|after| *after >= 0).map(|after| *value = after.to_string().into()).is_some()
            });
        });
        summary
    }
}
