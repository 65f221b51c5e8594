//! What one file holds: sections of rows, in the encoding of a dump, and small blobs.

use store::{Cell, Replica, Row, dump};
use uuid::Uuid;

use crate::Result;

/// The id and length of each blob in the payload.
pub(crate) const SMALL_BLOBS: &str = "small blobs";
/// The id of each blob that is a file of its own.
pub(crate) const STORED_BLOBS: &str = "stored blobs";
/// Before a table's name: the keys of rows that are gone.
pub(crate) const DELETED: &str = "deleted from ";
const RETIRED_KEYS: &str = "retired keys";

/// A section whose name has no space holds rows of the table of that name.
#[derive(Default)]
pub(crate) struct Block {
    pub(crate) sections: Vec<(String, Vec<Vec<Cell>>)>,
    pub(crate) small: Vec<(Uuid, Vec<u8>)>,
    /// About what it takes when encoded.
    pub(crate) bytes: usize,
    /// The schema version of a block that was read.
    schema: i64,
}

impl Block {
    pub(crate) fn push(&mut self, section: &str, row: Vec<Cell>) {
        let size = |cell: &Cell| 9 + if let Cell::Bytes(bytes) = cell { bytes.len() } else { 0 };
        self.bytes += 9 + row.iter().map(size).sum::<usize>();
        match self.sections.iter_mut().rfind(|(name, _)| name == section) {
            Some((_, rows)) => rows.push(row),
            None => self.sections.push((section.into(), vec![row])),
        }
    }

    pub(crate) fn push_id(&mut self, section: &str, id: Uuid) {
        self.push(section, vec![id.into()]);
    }

    pub(crate) fn push_small(&mut self, id: Uuid, body: Vec<u8>) {
        self.bytes += 43 + body.len();
        self.small.push((id, body));
    }

    /// Removes a section, and reads its rows.
    pub(crate) fn take<T>(
        &mut self,
        section: &str,
        read: impl Fn(&mut Row) -> Result<T, store::Error>,
    ) -> Result<Vec<T>> {
        let rows = self.sections.extract_if(.., |(name, _)| name == section).flat_map(|(_, rows)| rows);
        Ok(rows.map(|cells| read(&mut Row::new(cells))).collect::<Result<_, _>>()?)
    }

    pub(super) fn of_retired_keys(sealed: Vec<u8>) -> Self {
        Self { sections: vec![(RETIRED_KEYS.into(), vec![vec![Cell::Bytes(sealed)]])], ..Self::default() }
    }

    pub(super) fn take_retired_keys(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(self.take(RETIRED_KEYS, Row::take)?.pop())
    }

    /// The text to encrypt, and the payload.
    pub(crate) fn encode(&self) -> Result<(Vec<u8>, Vec<u8>)> {
        let mut text = Vec::new();
        let mut payload = Vec::with_capacity(self.small.iter().map(|(_, body)| body.len()).sum());
        let mut out = dump::Writer::new(&mut text)?;
        for (name, rows) in &self.sections {
            out.section(name)?;
            rows.iter().try_for_each(|row| out.row(row))?;
        }
        out.section(SMALL_BLOBS)?;
        for (id, body) in &self.small {
            out.row(&[(*id).into(), Cell::Int(body.len() as i64)])?;
            payload.extend_from_slice(body);
        }
        out.finish()?;
        Ok((text, payload))
    }

    /// A blob that `payload` is too short for comes out short, and fails its own authentication later.
    pub(crate) fn decode(text: &[u8], mut payload: &[u8]) -> Result<Self> {
        let mut input = dump::Reader::new(text)?;
        let mut block = Self { schema: input.version(), ..Self::default() };
        while let Some(name) = input.section()? {
            let rows =
                std::iter::from_fn(|| input.row().transpose()).map(|row| row.map(|mut row| row.rest()));
            block.sections.push((name, rows.collect::<Result<_, _>>()?));
        }
        for (id, len) in block.take(SMALL_BLOBS, |row| Ok((row.take::<Uuid>()?, row.take::<u32>()?)))? {
            let body;
            (body, payload) = payload.split_at(payload.len().min(len as usize));
            block.small.push((id, body.to_vec()));
        }
        Ok(block)
    }

    /// Writes the rows and small blobs to a database.
    pub(crate) fn apply(self, replica: &mut Replica) -> Result<()> {
        replica.expect_schema(self.schema)?;
        for (name, rows) in &self.sections {
            if let Some(table) = name.strip_prefix(DELETED) {
                replica.delete(table, rows)?;
            } else if !name.contains(' ') {
                replica.put(name, rows)?;
            }
        }
        let bodies: Vec<_> =
            self.small.into_iter().map(|(id, body)| vec![id.into(), Cell::Bytes(body)]).collect();
        Ok(replica.put(objects::backup::BODIES_TABLE, &bodies)?)
    }
}
