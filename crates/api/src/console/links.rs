//! The addresses of pages.

use catalog::access::{Entity, EntityKind};
use catalog::{Bucket, BucketName, Namespace, Table, TableName, dotted};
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
        // A client can give a table a name that is only spaces.
        let is_blank = self.text.trim().is_empty();
        html! { a href=(self.url) { @if is_blank { (dotted::join([&self.text])) } @else { (self.text) } } }
    }
}

/// The shortest name that means the bucket to this caller.
pub(super) fn short_name(visit: &Visit, bucket: &Bucket) -> BucketName {
    shortened(visit, bucket.full_name())
}

pub(super) fn shortened(visit: &Visit, name: BucketName) -> BucketName {
    let home = (Some(visit.caller.account()), Some(visit.catalog.region()));
    if (name.account.as_deref(), name.region.as_deref()) == home {
        BucketName::parse(&name.name)
    } else {
        name
    }
}

pub(super) fn with_query<'a>(path: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

/// How a bucket is typed.
pub(super) fn typed_bucket(name: &BucketName) -> String {
    match (name.account.as_deref(), name.region.as_deref()) {
        (None, None) => name.name.clone(),
        (account, region) => format!(
            "arn:aws:s3tables:{}:{}:bucket/{}",
            region.unwrap_or(""),
            account.unwrap_or(""),
            name.name
        ),
    }
}

pub(super) fn upload(bucket: &BucketName, namespace: &Namespace) -> String {
    with_query(
        "/console/upload",
        [("bucket", &*typed_bucket(bucket)), ("namespace", &dotted::join(&namespace.0))],
    )
}

/// With its namespace.
pub(super) fn dotted_table(visit: &Visit, record: &Table) -> Link {
    let name = name_of(visit, record);
    Link { text: super::format::name(&name), ..table(&name) }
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
    let mut trail = vec![Link { text: "Tables".into(), url: HOME.into() }, bucket(within)];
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
