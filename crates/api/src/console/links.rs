//! The addresses of pages.

use catalog::access::{Entity, EntityKind};
use catalog::{Bucket, BucketName, Namespace, Table, TableName};
use maud::{Markup, Render, html};

use super::Visit;
pub(super) use crate::iceberg::encoded;
use crate::iceberg::prefix;

pub(super) const HOME: &str = "/console";

pub(super) struct Link {
    pub text: String,
    pub url: String,
}

impl Render for Link {
    fn render(&self) -> Markup {
        html! { a href=(self.url) { (self.text) } }
    }
}

/// The shortest name that means the bucket to this caller.
pub(super) fn short_name(visit: &Visit, bucket: &Bucket) -> BucketName {
    let at_home = bucket.account == visit.caller.account() && bucket.region == visit.catalog.region();
    if at_home { BucketName::parse(&bucket.name) } else { bucket.full_name() }
}

pub(super) fn name_of(visit: &Visit, table: &Table) -> TableName {
    TableName { bucket: short_name(visit, &table.bucket), ..table.full_name() }
}

pub(super) fn bucket(name: &BucketName) -> Link {
    Link { text: name.name.clone(), url: format!("/console/buckets/{}", prefix(name)) }
}

pub(super) fn namespace(within: &BucketName, name: &Namespace) -> Link {
    let url = format!("{}/namespaces/{}", bucket(within).url, encoded(&name.path()));
    Link { text: name.0.last().cloned().unwrap_or_default(), url }
}

pub(super) fn table(name: &TableName) -> Link {
    let url = format!("{}/tables/{}", namespace(&name.bucket, &name.namespace).url, encoded(&name.name));
    Link { text: name.name.clone(), url }
}

/// The way down to the namespace with these levels.
pub(super) fn trail(within: &BucketName, levels: &[String]) -> Vec<Link> {
    let mut trail = vec![Link { text: "Table buckets".into(), url: HOME.into() }, bucket(within)];
    let mut outer = Namespace::default();
    for level in levels {
        outer.0.push(level.clone());
        trail.push(namespace(within, &outer));
    }
    trail
}

pub(super) fn entity(entity: &Entity) -> Link {
    let url = match entity.kind {
        EntityKind::Policy => format!("/console/access/policies/{}", encoded(&entity.arn())),
        kind => format!("/console/access/{}s/{}", kind.as_str(), encoded(&entity.name)),
    };
    Link { text: entity.name.clone(), url }
}
