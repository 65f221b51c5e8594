//! The policy of a table bucket or table, which is stored under its id.

use std::sync::Arc;

use auth::policy::{Kind, Policy};
use records::{Result, attributes};
use store::Tx;
use uuid::Uuid;

use crate::Authorizer;
use crate::directory::{DOCUMENT, POLICY_FAMILY, PRINCIPALS, bind};

/// A resource policy that compiles.
pub struct ResourcePolicy {
    document: String,
    policy: Arc<Policy>,
}

impl Authorizer {
    /// Refuses a document that cannot be evaluated as a resource policy.
    pub fn parse_policy(&self, document: &str) -> Result<ResourcePolicy> {
        let (document, policy) = self.directory.accept(document, Kind::Resource)?;
        Ok(ResourcePolicy { document, policy })
    }
}

impl ResourcePolicy {
    /// Makes this the policy of `resource`. Every user and role that it names must exist.
    pub fn store(&self, tx: &mut Tx, resource: Uuid) -> Result<()> {
        let principals = bind(tx, &self.policy)?;
        attributes::set(tx, resource, POLICY_FAMILY, DOCUMENT, &self.document)?;
        attributes::set(tx, resource, POLICY_FAMILY, PRINCIPALS, &principals)
    }

    /// The policy of `resource`, as it was put.
    pub fn read(tx: &mut Tx, resource: Uuid) -> Result<Option<String>> {
        attributes::get(tx, resource, POLICY_FAMILY, DOCUMENT)
    }

    /// Leaves `resource` without a policy.
    pub fn remove(tx: &mut Tx, resource: Uuid) -> Result<()> {
        attributes::remove(tx, resource, POLICY_FAMILY, DOCUMENT)?;
        attributes::remove(tx, resource, POLICY_FAMILY, PRINCIPALS).map(drop)
    }
}
