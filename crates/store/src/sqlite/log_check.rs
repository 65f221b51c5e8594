//! Finds damage in the log that a killed server left.
//!
//! SQLite takes the first frame with a wrong checksum for the end of the log, and drops what follows without a word.
//! That is right for a write that a crash cut short. But a frame whose checksum builds on a commit's proves that the
//! commit had been synced, and so acknowledged.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::path::Path;

use crate::Error;

const HEADER_LEN: usize = 32;
const FRAME_HEADER_LEN: usize = 24;
/// SQLite's default, which is never changed here. A damaged header cannot be asked.
const PAGE_LEN: usize = 4096;

/// Refuses a database whose log has lost acknowledged commits. No connection may be open on it.
pub fn check_log(database: &Path) -> Result<(), Error> {
    let mut path = database.as_os_str().to_owned();
    path.push("-wal");
    let shown = Path::new(&path).display();
    match File::open(&path).and_then(|file| find_damage(BufReader::new(file))) {
        Ok(Some((whole, commits))) => Err(Error::Unavailable(format!(
            "{shown} is damaged, and at least {commits} acknowledged writes in it cannot be applied. Restore from a \
             backup; or copy the data directory, accept the loss with `truncate -s {whole} {shown}`, start the server \
             and run `floeberg check --deep`"
        ))),
        Ok(None) => Ok(()),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof) => Ok(()),
        Err(cause) => Err(Error::Unavailable(format!("cannot read {shown}: {cause}"))),
    }
}

/// The length of what SQLite will accept, and the number of acknowledged commits after it, if there are any.
fn find_damage(mut log: impl Read) -> io::Result<Option<(usize, u64)>> {
    let (mut header, mut frame) = ([0; HEADER_LEN], [0; FRAME_HEADER_LEN + PAGE_LEN]);
    log.read_exact(&mut header)?;
    let mut salt = header[16..24].to_vec();
    let mut sum = stored_sum(&header[24..]);
    let header_is_whole = checksum([0, 0], &header[..24]) == sum;
    let (mut whole, mut broken) = (if header_is_whole { HEADER_LEN } else { 0 }, !header_is_whole);
    let (mut is_first, mut after_lost_commit, mut commits) = (true, false, 0);
    loop {
        match log.read_exact(&mut frame) {
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
                return Ok((commits > 0).then_some((whole, commits)));
            }
            read => read?,
        }
        if std::mem::take(&mut is_first) && !header_is_whole {
            salt = frame[8..16].to_vec();
        }
        // Frames with another salt are left from before the log last started afresh.
        let is_current = frame[8..16] == salt;
        let follows = is_current
            && checksum(checksum(sum, &frame[..8]), &frame[FRAME_HEADER_LEN..]) == stored_sum(&frame[16..]);
        commits += u64::from(after_lost_commit && follows);
        broken |= !follows;
        whole += if broken { 0 } else { frame.len() };
        after_lost_commit = broken && is_current && frame[4..8] != [0; 4];
        sum = stored_sum(&frame[16..]);
    }
}

fn stored_sum(bytes: &[u8]) -> [u32; 2] {
    let words = bytes.as_chunks().0;
    [0, 1].map(|at| words.get(at).copied().map_or(0, u32::from_be_bytes))
}

/// SQLite's, in the byte order of the machine that wrote the log. On another, no frame follows, and nothing is found.
fn checksum([mut a, mut b]: [u32; 2], bytes: &[u8]) -> [u32; 2] {
    for [first, second] in bytes.as_chunks::<4>().0.as_chunks().0 {
        a = a.wrapping_add(u32::from_ne_bytes(*first)).wrapping_add(b);
        b = b.wrapping_add(u32::from_ne_bytes(*second)).wrapping_add(a);
    }
    [a, b]
}
