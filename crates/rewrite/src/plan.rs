//! The staging folder, and the copy plan in it.

use std::borrow::Cow;

use parking_lot::Mutex;

use crate::place::NewFile;
use crate::presence::Presence;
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
    /// None unless unchanged files are looked for.
    pub presence: Option<Presence<'a>>,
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
        let mut plan = Self { source, to, staging, table, lines: None, presence: None };
        plan.check_apart(FILE_LIST)?;
        plan.check_apart(end_key)?;
        if !dry_run {
            staging.remove(FILE_LIST)?;
            staging.remove(end_key)?;
            staging.sync()?;
            plan.lines = Some(Mutex::new(staging.create(FILE_LIST)?));
        }
        Ok(plan)
    }

    /// Makes the end version appear and then the plan, each once all before it is durable.
    pub fn finish(self, end_key: &str, end: &[u8]) -> Result<()> {
        self.note(self.staging, end_key)?;
        let Some(lines) = self.lines else { return Ok(()) };
        self.staging.write(end_key, end)?;
        lines.into_inner().finish()?;
        self.staging.sync()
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
            self.staging.put(key, bytes)?;
        }
        self.note(self.staging, key)
    }

    fn unchanged(&self, key: &str, size: u64) -> Result<()> {
        self.presence.iter().try_for_each(|presence| presence.check(key, size))?;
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
