//! Making a mirror, taking one over, and changing its rule.

use std::sync::Arc;

use access::Permit;
use records::log::{Change, Receipt, Verb};
use records::{audit, table};
use rows::restrict::Amendment;
use store::Tx;
use uuid::Uuid;

use super::link::{self, Link};
use super::{Mirrors, restricted};
use crate::swap::until_fresh;
use crate::{Caller, Error, Kind, Request, Result, Table, TableName};

impl Mirrors {
    /// Makes `to` a mirror of `from` that follows with the caller's rights, and gives its id. If it is one already, the
    /// caller takes its maker's place. With an `amendment` it is restricted. It runs to its end even if the caller stops
    /// waiting.
    pub async fn create(
        self: &Arc<Self>,
        request: Request,
        (from, to): (TableName, TableName),
        amendment: Amendment,
    ) -> Result<Uuid> {
        let this = self.clone();
        audit::detach(async move {
            let attempt =
                || Box::pin(this.try_create(&request.caller, request.receipt(), (&from, &to), &amendment));
            let id = this.log.once(request.receipt(), until_fresh(attempt)).await?;
            this.fill_restricted(id).await.map(|()| id)
        })
        .await
    }

    async fn try_create(
        &self,
        caller: &Caller,
        receipt: Receipt,
        (from, to): (&TableName, &TableName),
        amendment: &Amendment,
    ) -> Result<Uuid> {
        let source = self.backlog.flushed(self.resolver.table_to_copy(caller, from).await?).await?;
        if source.mirror_of.is_some() {
            return Err(Error::Invalid(format!(
                "{from} is a mirror itself: mirror the table that it follows"
            )));
        }
        let (mirror_of, maker) = (Some(source.arn()), caller.principal_id().to_owned());
        let (_, holder) = self.resolver.authorized_name(caller, to, Kind::Iceberg).await?;
        if let Some(mirror) = holder.filter(|it| it.mirror_of == mirror_of) {
            let mirror = self.resolver.authorize_server_writes(caller, &mirror).await?;
            return self.take_over(caller, receipt, (source, mirror), amendment).await;
        }
        let new = self.resolver.new_table(caller, to, Kind::Iceberg).await?;
        let new = new.at(Table { mirror_of, ..Table::clone(&new) });
        self.resolver.authorize_server_writes(caller, &new).await?;
        if *amendment != Amendment::default() {
            let (rule, schema) = self.amended(caller, &source, None, amendment).await?;
            return self.start_afresh(receipt, (&source, &new), (&rule, &schema), Some(maker)).await;
        }
        let id = (source.id, new.id.to_string());
        let filled = self.copier.fill(source, None, new).await?;
        self.publish(receipt, id.clone(), filled, move |tx, _| link::set_maker(tx, &id, &maker)).await
    }

    async fn take_over(
        &self,
        caller: &Caller,
        receipt: Receipt,
        (source, mirror): (Permit, Permit),
        amendment: &Amendment,
    ) -> Result<Uuid> {
        let (id, maker) = ((source.id, mirror.id.to_string()), caller.principal_id().to_owned());
        let link = self.store.read(move |tx| Link::get(tx, &id)).await?;
        let link = link.ok_or_else(|| Error::Exists(format!("{} is a replica", mirror.full_name())))?;
        let (old, mut reworded) = (link.parsed_rule()?, None);
        if old.is_some() || *amendment != Amendment::default() {
            let (rule, schema) = self.amended(caller, &source, old.as_ref(), amendment).await?;
            if !old.is_some_and(|old| old.means_the_same(&rule)) {
                return self.start_afresh(receipt, (&source, &mirror), (&rule, &schema), Some(maker)).await;
            }
            reworded = Some(restricted::encode(&rule)?);
        }
        let change = Change::of_table(caller.author(), Verb::Update, &mirror);
        let take_over = move |tx: &mut Tx| {
            table::lock_listed(tx, &mirror)?;
            Link::get(tx, &link.id)?
                .filter(|now| now.rule == link.rule)
                .ok_or_else(|| Error::stale(&mirror))?;
            reworded.iter().try_for_each(|rule| link::reword(tx, &link.id, rule))?;
            link::set_maker(tx, &link.id, &maker).map(|()| mirror.id)
        };
        self.log.apply(receipt, [change], take_over).await
    }

    /// A restricted mirror starts empty. Its maker is told if it stays so.
    async fn fill_restricted(self: &Arc<Self>, mirror: Uuid) -> Result<()> {
        let find = || self.store.read(move |tx| Link::of_mirror(tx, mirror));
        let Some(link) = find().await?.filter(|it| it.rule.is_some()) else { return Ok(()) };
        let this = self.clone();
        tokio::spawn(async move { this.follow(&link.id).await }).await??;
        let failure = find().await?.and_then(|link| link.failure);
        failure.map_or(Ok(()), |cause| {
            Err(Error::Invalid(format!("The mirror has its rule, but cannot follow: {cause}")))
        })
    }
}
