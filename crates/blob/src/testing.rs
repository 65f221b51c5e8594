//! A storage that fails chosen changes, before and after they land.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use crate::{BlobIds, Error, Sink, Source, Space, Storage};

/// What happens to one change: a create, a write, a drain, a finish or a delete.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// It fails without running.
    Before,
    /// It fails without running, for lack of room.
    Full,
    /// It runs, and is reported to have failed.
    After,
}

/// Decides which change to a storage fails.
#[derive(Debug, Clone, Default)]
pub struct Faults(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    plan: Option<(u64, Fault)>,
    changes: u64,
    space: Option<Space>,
}

impl Faults {
    /// A view of `storage` whose changes are subject to these faults.
    pub fn attach(&self, storage: Arc<dyn Storage>) -> Arc<dyn Storage> {
        Arc::new(Faulty { inner: storage, faults: self.clone() })
    }

    /// Applies `fault` to the `number`th change from now, counting from 0.
    pub fn once(&self, number: u64, fault: Fault) {
        *self.0.lock() = State { plan: Some((number, fault)), changes: 0, space: None };
    }

    /// Has the storage claim this size, until the next plan.
    pub fn claim(&self, space: Space) {
        self.0.lock().space = Some(space);
    }

    /// Ends the plan, and says whether its fault was still to come.
    pub fn clear(&self) -> bool {
        std::mem::take(&mut *self.0.lock()).plan.is_some()
    }

    /// The changes since a plan was last made or ended.
    pub fn changes(&self) -> u64 {
        self.0.lock().changes
    }

    fn run<T>(&self, change: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let mut state = self.0.lock();
        let this = state.changes;
        let due = state.plan.take_if(|(number, _)| *number == this);
        state.changes += 1;
        drop(state);
        let failure = || Error::io("do as asked", io::Error::other("injected fault"));
        match due {
            None => change(),
            Some((_, Fault::Before)) => Err(failure()),
            Some((_, Fault::Full)) => Err(Error::io("write", ErrorKind::StorageFull.into())),
            Some((_, Fault::After)) => change().and_then(|_| Err(failure())),
        }
    }
}

struct Faulty<T> {
    inner: T,
    faults: Faults,
}

impl Storage for Faulty<Arc<dyn Storage>> {
    fn space(&self) -> Result<Option<Space>, Error> {
        Ok(self.faults.0.lock().space)
    }

    fn create(&self, id: Uuid) -> Result<Box<dyn Sink>, Error> {
        let inner = self.faults.run(|| self.inner.create(id))?;
        Ok(Box::new(Faulty { inner, faults: self.faults.clone() }))
    }

    fn read(&self, id: Uuid, range: Range<u64>) -> Result<Box<dyn Source>, Error> {
        self.inner.read(id, range)
    }

    fn len(&self, id: Uuid) -> Result<u64, Error> {
        self.inner.len(id)
    }

    fn delete(&self, id: Uuid) -> Result<(), Error> {
        self.faults.run(|| self.inner.delete(id))
    }

    fn list(&self) -> Result<BlobIds, Error> {
        self.inner.list()
    }

    fn identity(&self) -> Result<Option<String>, Error> {
        self.inner.identity()
    }

    fn set_identity(&self, identity: &str) -> Result<(), Error> {
        self.inner.set_identity(identity)
    }
}

impl Sink for Faulty<Box<dyn Sink>> {
    fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.faults.run(|| self.inner.write(bytes))
    }

    fn drain(&mut self) -> Result<(), Error> {
        self.faults.run(|| self.inner.drain())
    }

    fn finish(self: Box<Self>) -> Result<(), Error> {
        let Self { inner, faults } = *self;
        faults.run(|| inner.finish())
    }
}
