//! Clones and mirrors.

use catalog::aws::Subject;
use catalog::copies::Amendment;
use catalog::{BucketName, Catalog, Namespace, TableName};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::iceberg::Result;

/// The table that is to be made. It is in its source's bucket unless another is named.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewTable {
    bucket: Option<String>,
    namespace: Namespace,
    name: String,
}

impl NewTable {
    fn beside(self, source: &TableName) -> TableName {
        TableName {
            bucket: bucket_or(self.bucket, &source.bucket),
            namespace: self.namespace,
            name: self.name,
        }
    }
}

fn bucket_or(named: Option<String>, usual: &BucketName) -> BucketName {
    named.map_or_else(|| usual.clone(), |name| BucketName::parse(&name))
}

pub(super) async fn clone_table(catalog: &Catalog, call: &Call, from: TableName) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        to: NewTable,
        at: Option<String>,
    }
    let Body { to, at } = call.json().await?;
    let to = to.beside(&from);
    Ok(json!({"id": catalog.clones.clone_table(call.request()?, from, to, at).await?}))
}

pub(super) async fn mirror(catalog: &Catalog, call: &Call, from: TableName) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        to: NewTable,
        #[serde(default)]
        rule: Amendment,
    }
    let Body { to, rule } = call.json().await?;
    let to = to.beside(&from);
    Ok(json!({"id": catalog.mirrors.create(call.request()?, (from, to), rule).await?}))
}

pub(super) async fn detach(catalog: &Catalog, call: &Call, mirror: TableName) -> Result<Value> {
    Ok(catalog.mirrors.detach(&call.request()?, &Subject::Table(mirror)).await.map(|()| json!({}))?)
}

pub(super) async fn clone_namespace(
    catalog: &Catalog,
    call: &Call,
    from: (BucketName, Namespace),
) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct NewNamespace {
        bucket: Option<String>,
        namespace: Namespace,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        to: NewNamespace,
    }
    let NewNamespace { bucket, namespace } = call.json::<Body>().await?.to;
    let to = (bucket_or(bucket, &from.0), namespace);
    Ok(json!(catalog.clones.clone_namespace(call.request()?, from, to).await?))
}
