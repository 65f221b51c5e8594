//! Turns what was typed into files of this machine, which can be read more than once.

use std::io::{Write, copy, stdin};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use rewrite::Place;
use tempfile::{NamedTempFile, TempPath};

use crate::output::{printable, spinner};

const PIECE_BYTES: u64 = 16 << 20;
/// How Hive, Spark and DuckDB name the folder of nulls.
const NULL_FOLDERS: [&str; 2] = ["__HIVE_DEFAULT_PARTITION__", "NULL"];

type Partition = Vec<(String, Option<String>)>;

pub struct LocalFile {
    /// For messages.
    pub name: String,
    pub path: PathBuf,
    /// What the folders on its way say, as Hive names them: `COLUMN=VALUE`.
    pub partition: Partition,
    _copy: Option<TempPath>,
}

pub async fn all(sources: &[String]) -> Result<Vec<LocalFile>> {
    let mut files = Vec::new();
    for source in sources {
        // A query may hold a signature.
        let name = printable(if source.contains("://") {
            source.split('?').next().unwrap_or_default()
        } else {
            source
        });
        add(source, &name, &mut files).await.with_context(|| format!("cannot read {name}"))?;
    }
    Ok(files)
}

async fn add(source: &str, name: &str, files: &mut Vec<LocalFile>) -> Result<()> {
    let path = Path::new(source.strip_prefix("file://").unwrap_or(source));
    let scheme = source.split_once("://").map(|(scheme, _)| scheme).filter(|it| *it != "file");
    if scheme.is_none() && source != "-" && (path.is_dir() || path.metadata()?.is_file()) {
        let before = files.len();
        add_path(path, Vec::new(), files)?;
        ensure!(files.len() > before, "the folder has no files");
        return Ok(());
    }
    let (mut local, _progress) = (NamedTempFile::new()?, spinner("Fetching"));
    match scheme {
        None if source == "-" => drop(copy(&mut stdin(), &mut local)?),
        None => drop(copy(&mut std::fs::File::open(path)?, &mut local)?),
        Some("http" | "https") => download(source, &mut local).await?,
        Some("s3") => tokio::task::block_in_place(|| download_object(source, &mut local))?,
        Some(other) => bail!("the scheme {other} is none of http, https, s3 and file"),
    }
    let (name, copy) = (if source == "-" { "standard input" } else { name }.into(), local.into_temp_path());
    files.push(LocalFile { name, path: copy.to_path_buf(), partition: Vec::new(), _copy: Some(copy) });
    Ok(())
}

/// A folder's files count in the order of their names, without hidden ones and markers such as `_SUCCESS`.
fn add_path(path: &Path, partition: Partition, files: &mut Vec<LocalFile>) -> Result<()> {
    if !path.is_dir() {
        files.push(LocalFile {
            name: printable(&path.to_string_lossy()),
            path: path.into(),
            partition,
            _copy: None,
        });
        return Ok(());
    }
    let mut entries = path.read_dir()?.collect::<Result<Vec<_>, _>>()?;
    entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
    entries.sort_by_key(std::fs::DirEntry::file_name);
    entries.iter().map(std::fs::DirEntry::path).try_for_each(|inner| {
        add_path(&inner, partition.iter().cloned().chain(partition_value(&inner)).collect(), files)
    })
}

fn partition_value(path: &Path) -> Option<(String, Option<String>)> {
    let (column, value) = path.file_name().filter(|_| path.is_dir())?.to_str()?.split_once('=')?;
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decoded(column), (!NULL_FOLDERS.contains(&value)).then(|| decoded(value))))
}

async fn download(url: &str, local: &mut impl Write) -> Result<()> {
    let client = reqwest::Client::builder().read_timeout(std::time::Duration::from_secs(120)).build()?;
    let reply = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
    let mut reply = reply.map_err(reqwest::Error::without_url)?;
    while let Some(piece) = reply.chunk().await.map_err(reqwest::Error::without_url)? {
        local.write_all(&piece)?;
    }
    Ok(())
}

fn download_object(url: &str, local: &mut impl Write) -> Result<()> {
    let (folder, key) = url.rsplit_once('/').filter(|(_, key)| !key.is_empty()).context("name one object")?;
    let place = Place::open(folder, &crate::moving::reach(url)?)?;
    let size = place.stat(key)?.size;
    for start in (0..size).step_by(PIECE_BYTES as usize) {
        local.write_all(&place.read_range(key, start..size.min(start + PIECE_BYTES))?.0)?;
    }
    Ok(())
}
