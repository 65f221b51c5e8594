//! The files that a job left alone, while it did the rest.

use catalog::maintenance::{Change, Job, JobReport, LeftFile, Outcome};
use rows::Fault;

/// The most damaged files, and the most others, that a report lists.
const MAX_LISTED: usize = 100;
/// The most that a job's status names.
const MAX_NAMED: usize = 10;

#[derive(Default)]
pub(crate) struct Left {
    pub listed: Vec<LeftFile>,
    unlisted: u64,
    /// The files whose rewrite was given up in the last pass.
    pub discarded: u64,
}

impl Left {
    pub fn add(&mut self, fault: Fault) {
        let damaged = fault.is_failure();
        let (reason, file) = (fault.to_string(), fault.file.unwrap_or_default());
        if self.has(&file) {
            return;
        }
        match self.listed.iter().filter(|it| it.damaged == damaged).count() {
            ..MAX_LISTED => self.listed.push(LeftFile { file, reason, damaged }),
            _ => self.unlisted += 1,
        }
    }

    pub fn has(&self, path: &str) -> bool {
        self.listed.iter().any(|it| it.file == path)
    }

    /// A job that left a file has not succeeded, whatever else it did: it failed if the file is damaged.
    pub fn report(mut self, job: Job, changes: Vec<Change>) -> JobReport {
        self.listed.sort_by_key(|it| !it.damaged);
        let mut named: Vec<_> = self.listed.iter().take(MAX_NAMED).map(|it| it.reason.clone()).collect();
        let more = (self.listed.len() - named.len()) as u64 + self.unlisted;
        named.extend((more > 0).then(|| format!("and {more} more")));
        let discarded =
            || format!("The rewrite of {} files was discarded, since a writer changed them", self.discarded);
        named.extend((self.discarded > 0).then(discarded));
        if named.is_empty() {
            return JobReport::new(job, Outcome::Done(changes));
        }
        let outcome =
            if self.listed.iter().any(|it| it.damaged) { Outcome::Failed } else { Outcome::Skipped };
        JobReport {
            job,
            outcome: outcome(named.join("; ")),
            changes,
            left: self.listed,
            unlisted: self.unlisted,
        }
    }
}
