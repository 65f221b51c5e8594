//! The staging folder, and the copy plan in it.

use std::borrow::Cow;

use parking_lot::Mutex;

use crate::place::NewFile;
use crate::walk::Sink;
use crate::{Document, Error, Place, Prefix, Result, Source};

/// The plan's name, as in Java.
pub(crate) const FILE_LIST: &str = "file-list";

/// Stages rewritten files, and notes where every file is to go.
pub(crate) struct Plan<'a> {
    source: &'a Source,
    to: &'a Prefix,
    staging: &'a Place,
    /// The table's folder, where nothing may be written.
    table: Prefix,
    /// None in a dry run.
    lines: Option<Mutex<NewFile>>,
}

impl<'a> Plan<'a> {
    /// Removes the marks of an earlier run's success: its plan and its copy of `end`.
    pub fn begin(
        source: &'a Source,
        (end, end_key): (&Document, &str),
        to: &'a Prefix,
        staging: &'a Place,
        dry_run: bool,
    ) -> Result<Self> {
        let table = source.place.real().join(source.prefix.key(&end.location)?).parse()?;
        let mut plan = Self { source, to, staging, table, lines: None };
        plan.check_apart(FILE_LIST)?;
        plan.check_apart(end_key)?;
        if !dry_run {
            staging.remove(FILE_LIST)?;
            staging.remove(end_key)?;
            plan.lines = Some(Mutex::new(staging.create(FILE_LIST)?));
        }
        Ok(plan)
    }

    /// Makes the plan appear.
    pub fn finish(self) -> Result<()> {
        self.lines.map_or(Ok(()), |lines| lines.into_inner().finish())
    }

    fn check_apart(&self, key: &str) -> Result<()> {
        let staged = self.staging.real().join(key);
        if self.table.key(&staged).is_ok()
            || self.source.place.real().key(&staged).is_ok_and(|same| same == key)
        {
            let staging = self.staging.url();
            return Err(Error::Invalid(format!(
                "staging in {staging} would write among the table's own files"
            )));
        }
        Ok(())
    }

    fn note(&self, place: &Place, key: &str) -> Result<()> {
        let Some(lines) = &self.lines else { return Ok(()) };
        let line = format!("{},{}\n", field(&place.url().join(key)), field(&self.to.join(key)));
        lines.lock().append(line.as_bytes())
    }
}

impl Sink for Plan<'_> {
    fn rewritten(&self, key: &str, bytes: &[u8]) -> Result<()> {
        self.check_apart(key)?;
        if self.lines.is_some() {
            self.staging.write(key, bytes)?;
        }
        self.note(self.staging, key)
    }

    fn unchanged(&self, key: &str, _: u64) -> Result<()> {
        self.note(&self.source.place, key)
    }
}

/// Java quotes nothing, so only a path that its plan could not hold is quoted.
fn field(path: &str) -> Cow<'_, str> {
    match path.bytes().any(|byte| matches!(byte, b',' | b'\n' | b'\r')) {
        true => format!("\"{}\"", path.replace('"', "\"\"")).into(),
        false => path.into(),
    }
}
