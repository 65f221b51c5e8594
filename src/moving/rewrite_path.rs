//! `floeberg rewrite-path`.

use anyhow::Result;
use rewrite::{Place, Prefix, Request, Source, Staged};

use crate::output::{Format, Output};

#[derive(clap::Args)]
pub struct Options {
    /// The table's current metadata.json, as a path or URL
    metadata: String,
    /// The prefix that the table's paths have now, in any scheme
    #[arg(long, value_name = "PREFIX")]
    from: Prefix,
    /// The prefix that they are to have
    #[arg(long, value_name = "PREFIX")]
    to: Prefix,
    /// Where the rewritten files and the copy plan go, as a path or URL
    #[arg(long, value_name = "DIR")]
    staging: String,
    /// Where the files under --from can be read, such as a mount [default: --from]
    #[arg(long, value_name = "URL")]
    read_from: Option<String>,
    /// Leave out this metadata file, those before it, and all that it reaches
    #[arg(long, value_name = "NAME")]
    start_version: Option<String>,
    /// The last metadata file to rewrite [default: METADATA]
    #[arg(long, value_name = "NAME")]
    end_version: Option<String>,
    /// Do not look whether the data files exist
    #[arg(long)]
    skip_data_check: bool,
    /// Check and count everything, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

pub fn run(options: &Options) -> Result<()> {
    let staged = super::with_progress(|progress| {
        let aws = super::remote_variables(&[
            options.read_from.as_ref().unwrap_or(&options.metadata),
            &options.staging,
        ])?;
        let (source, current) =
            Source::open(options.from.clone(), options.read_from.as_deref(), &options.metadata, &aws)?;
        let request = Request {
            source: &source,
            current: &current,
            to: &options.to,
            staging: &Place::open(&options.staging, &aws)?,
            start_version: options.start_version.as_deref(),
            end_version: options.end_version.as_deref(),
            dry_run: options.dry_run,
        };
        let stage = if options.skip_data_check { rewrite::stage_unchecked } else { rewrite::stage };
        Ok(stage(&request, progress)?)
    })?;
    let text = describe(&staged, options.skip_data_check);
    options.format.print(Output { text, json: serde_json::to_value(staged)? })
}

fn describe(staged: &Staged, skipped_check: bool) -> String {
    let Staged { metadata_location, file_list, counts, missing_documents, data_checked } = staged;
    let mut lines = vec![
        format!("New metadata  {metadata_location}"),
        format!("Copy plan     {}", file_list.as_deref().unwrap_or("none: this was a dry run")),
        format!(
            "Rewritten     {} documents, {} manifest lists, {} manifests, {} position delete files",
            counts.documents, counts.manifest_lists, counts.manifests, counts.position_delete_files
        ),
        format!(
            "Unchanged     {} data files, {} equality delete files, {} statistics files",
            counts.data_files, counts.equality_delete_files, counts.statistics_files
        ),
    ];
    lines
        .extend(missing_documents.iter().map(|path| format!("Left out      {path}, which no longer exists")));
    if !data_checked && !skipped_check {
        lines.push("Not found     any of the data files: only the metadata is there".into());
    }
    lines.join("\n")
}
