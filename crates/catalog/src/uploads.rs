//! Files that a person has sent to make a table of. They wait here, encrypted like any other, until the person has seen
//! the columns and agreed.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use objects::{Objects, UNREAD, index};
use store::{Store, Tx};
use uuid::Uuid;

use crate::catalog::Services;
use crate::{Caller, Clock, Error, Kind, Resolver, Result, TableName};

/// The id under which they are stored. No table has it, so S3 does not reach them.
pub(crate) const HOLDER: Uuid = Uuid::from_u128(1);
const LIFETIME: Duration = Duration::from_secs(3600);
/// One more of a principal's takes the place of its oldest.
const MAX_WAITING: usize = 10;

pub struct Uploads {
    store: Store,
    objects: Objects,
    clock: Clock,
    resolver: Arc<Resolver>,
}

impl Uploads {
    pub(crate) fn new(services: &Services) -> Arc<Self> {
        Arc::new(Self {
            store: services.store.clone(),
            objects: services.objects.clone(),
            clock: services.clock.clone(),
            resolver: services.resolver.clone(),
        })
    }

    /// Keeps a file for a caller who may make the table `name`.
    pub async fn keep(&self, caller: &Caller, name: &TableName, file: Bytes) -> Result<Uuid> {
        self.resolver.authorized_name(caller, name, Kind::Iceberg).await?;
        self.objects.check_room_for_file(file.len() as u64)?;
        let staged = self.objects.stage_paced(stream::iter([Ok(file)])).await?;
        let (id, now, until) = (self.clock.new_id(), self.clock.now(), self.clock.after(LIFETIME));
        let (key, lead) = (key(caller, id), format!("{}/", caller.principal_id()));
        let add = move |tx: &mut Tx| {
            let own = index::page(tx, HOLDER, &lead, MAX_WAITING)?;
            if let Some(((oldest, _), (last, _))) = own.first().zip(own.get(MAX_WAITING - 1))
                && last.starts_with(&lead)
            {
                index::remove(tx, HOLDER, oldest, now)?;
            }
            index::create(tx, HOLDER, &key, &staged, now)?;
            Ok::<_, Error>(index::expire_at(tx, HOLDER, &key, until)?)
        };
        self.store.write(add).await.map(|()| id)
    }

    pub async fn read(&self, caller: &Caller, id: Uuid) -> Result<Bytes> {
        let key = key(caller, id);
        let gone = || {
            Error::NotFound(
                "That file is no longer kept: it is a table by now, or was sent over an hour ago".into(),
            )
        };
        let object = self.store.read(move |tx| index::get(tx, HOLDER, &key)).await?.ok_or_else(gone)?;
        Ok(self.objects.read_all(&object).await?)
    }

    pub async fn discard(&self, caller: &Caller, id: Uuid) -> Result<()> {
        let key = key(caller, id);
        self.store.write(move |tx| index::remove(tx, HOLDER, &key, UNREAD)).await?;
        Ok(self.objects.reclaim_unread(self.clock.now()).await?)
    }
}

fn key(caller: &Caller, id: Uuid) -> String {
    format!("{}/{id}", caller.principal_id())
}
