//! Who can use a table. Each principal is judged as a request of its own would be, so no way of allowing is missed.

use access::grant::Level;
use access::{Action, Entity, EntityKind, Resource, Scope};

use super::Grants;
use crate::{Caller, Error, Paging, Result, Table, TableName};

/// The most users, and the most roles, that are judged.
pub const MAX_JUDGED: u32 = 10_000;

/// What a user or role may do with a table's rows.
#[derive(Debug)]
pub struct Reach {
    pub entity: Entity,
    pub level: Level,
}

impl Grants {
    /// The users and roles of the caller's account that can use a table now, from no particular address.
    pub async fn readers(&self, caller: &Caller, name: &TableName) -> Result<Vec<Reach>> {
        let table = self.resolver.table_of_any_kind(caller, name, Action::GetTablePolicy).await?;
        let mut all = Vec::new();
        for kind in [EntityKind::User, EntityKind::Role] {
            let paging = Paging { limit: Some(MAX_JUDGED), ..Paging::default() };
            let page = self.iam.list_entities(caller, (kind, Scope::Own), "/", paging).await?;
            if page.next.is_some() {
                return Err(Error::TooLarge(format!("At most {MAX_JUDGED} {}s are judged", kind.as_str())));
            }
            for entity in page.items.into_iter().map(|it| it.entity) {
                if let Some(principal) = Error::unless_denied(self.sessions.act_as(&entity.id).await)?
                    && let Some(level) = self.level(&principal, &table).await?
                {
                    all.push(Reach { entity, level });
                }
            }
        }
        Ok(all)
    }

    async fn level(&self, principal: &Caller, table: &Table) -> Result<Option<Level>> {
        let may = |action| self.authorizer.may(principal, action, Resource::Table(table));
        Ok(match may(Action::GetTableData).await? {
            true if may(Action::PutTableData).await? && may(Action::UpdateTableMetadataLocation).await? => {
                Some(Level::Write)
            }
            true => Some(Level::Read),
            false => may(Action::AppendRows).await?.then_some(Level::Append),
        })
    }
}
