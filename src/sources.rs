//! The folders named by `--source`, under which linked files are read in place.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use bytes::Bytes;
use catalog::{Link, Sources};
use rewrite::{Place, Prefix, Stat};

use crate::settings::Settings;

pub struct Folders(Vec<Place>);

impl Folders {
    /// Refuses a source through which the server's own files could be read.
    pub fn open(settings: &Settings) -> Result<Self> {
        let aws = crate::moving::remote_variables(&settings.source)?;
        let open = |url: &String| Place::confined(url, &aws);
        let folders = settings.source.iter().map(open).collect::<Result<Vec<_>, _>>()?;
        for folder in &folders {
            for own in own_places(settings)? {
                let holds = |a: &Prefix, b: &Prefix| a.key(&b.join("")).is_ok();
                let overlaps = holds(folder.real(), &own) || holds(&own, folder.real());
                ensure!(!overlaps, "the source {} overlaps the server's own {own}", folder.url());
            }
        }
        Ok(Self(folders))
    }

    fn find<'a>(&self, url: &'a str) -> Result<(&Place, &'a str), String> {
        let found = self
            .0
            .iter()
            .find_map(|place| Some((place, place.url().key(url).or(place.real().key(url)).ok()?)));
        found.ok_or_else(|| format!("{url} is not under a --source of the server"))
    }
}

fn own_places(settings: &Settings) -> rewrite::Result<Vec<Prefix>> {
    let Settings { location, tls_key, audit_log, .. } = settings;
    let audit_file = audit_log.iter().filter(|path| path.as_os_str() != "-");
    let files =
        [&location.master_key_file, &location.config, tls_key].into_iter().flatten().chain(audit_file);
    let real =
        |path: &PathBuf| Ok(Place::open(&Path::new(".").join(path).to_string_lossy(), &[])?.real().clone());
    files.chain([&location.data]).map(real).chain(location.storage.iter().map(|url| url.parse())).collect()
}

impl fmt::Debug for Folders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(Place::url)).finish()
    }
}

fn link(url: &str, Stat { size, version }: Stat) -> Link {
    Link { url: url.into(), size, version }
}

impl Sources for Folders {
    fn check_covers(&self, url: &str) -> Result<(), String> {
        self.find(url).map(drop)
    }

    fn stat(&self, url: &str) -> Result<Link, String> {
        let (place, key) = self.find(url)?;
        place.stat(key).map(|stat| link(url, stat)).map_err(|cause| cause.to_string())
    }

    fn read(&self, url: &str, range: Range<u64>) -> Result<(Bytes, Link), String> {
        let (place, key) = self.find(url)?;
        place
            .read_range(key, range)
            .map(|(bytes, stat)| (bytes, link(url, stat)))
            .map_err(|cause| cause.to_string())
    }
}
