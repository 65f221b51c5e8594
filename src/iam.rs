//! Calls to the server's IAM and STS, which take forms and answer in XML.

use anyhow::{Context, Result, bail};
use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::client::{Client, encoded, next_step};
use crate::output::printable;

type Fields<'a> = &'a [(&'a str, &'a str)];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page<T> {
    #[serde(alias = "Users", alias = "Groups", alias = "AccessKeyMetadata", alias = "PolicyNames")]
    items: Members<T>,
    marker: Option<String>,
}

#[derive(Deserialize)]
struct Members<T> {
    #[serde(default = "Vec::new")]
    member: Vec<T>,
}

impl Client {
    /// The result of an action of IAM.
    pub async fn iam<T: DeserializeOwned>(&self, action: &str, fields: Fields<'_>) -> Result<T> {
        element(&self.query("iam", action, fields).await?, &format!("{action}Result"))
    }

    /// An action of IAM that has no result.
    pub async fn iam_change(&self, action: &str, fields: Fields<'_>) -> Result<()> {
        self.query("iam", action, fields).await.map(drop)
    }

    /// Every page of one of IAM's listings.
    pub async fn iam_list<T: DeserializeOwned>(&self, action: &str, fields: Fields<'_>) -> Result<Vec<T>> {
        let mut page: Page<T> = self.iam(action, fields).await?;
        let mut all = page.items.member;
        while let Some(marker) = page.marker {
            page = self.iam(action, &[fields, &[("Marker", &marker)]].concat()).await?;
            all.extend(page.items.member);
        }
        Ok(all)
    }

    /// The id of the caller's account.
    pub async fn account(&self) -> Result<String> {
        element(&self.query("sts", "GetCallerIdentity", &[]).await?, "Account")
    }

    async fn query(&self, service: &str, action: &str, fields: Fields<'_>) -> Result<String> {
        let fields = fields.iter().map(|(name, value)| format!("&{name}={}", encoded(value)));
        let version = if service == "sts" { "2011-06-15" } else { "2010-05-08" };
        let body = format!("Action={action}&Version={version}{}", String::from_iter(fields));
        let reply = self.send(Method::POST, "/", service, "application/x-www-form-urlencoded", body).await?;
        let (status, xml) = (reply.status(), reply.text().await?);
        if !status.is_success() {
            let message: String =
                element(&xml, "Message").with_context(|| format!("the server answered {status}"))?;
            bail!("{}{}", printable(&message), next_step(&element::<String>(&xml, "Code")?));
        }
        Ok(xml)
    }
}

/// The first element of this name.
fn element<T: DeserializeOwned>(xml: &str, name: &str) -> Result<T> {
    let rest = xml.find(&format!("<{name}>")).and_then(|start| xml.get(start..));
    Ok(quick_xml::de::from_str(
        rest.with_context(|| format!("the reply has no {name}: is this a Floeberg server?"))?,
    )?)
}
