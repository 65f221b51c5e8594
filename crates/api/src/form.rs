//! Bodies of type `application/x-www-form-urlencoded`.

use std::collections::{BTreeMap, HashSet};
use std::str::FromStr;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use catalog::{Catalog, Error, Holder, Result};
use http_body_util::{BodyExt, Limited};

/// The largest body from a caller that is not known yet. It holds a web identity and a session policy.
pub(crate) const MAX_ANONYMOUS_BYTES: usize = 64 * 1024;

/// Reads a body of at most `limit` bytes, within the time that senders are given. One of more than
/// [`MAX_ANONYMOUS_BYTES`] is charged to its `sender`.
pub(crate) async fn read(
    catalog: &Catalog,
    sender: Option<Holder>,
    body: Body,
    limit: usize,
) -> Result<Bytes> {
    let most = body.size_hint().exact().unwrap_or(u64::MAX).min(limit as u64);
    let mut buffer = catalog.memory.buffer(sender.unwrap_or(Holder::unverified("", None)), most);
    let receive = async {
        let (mut body, broken) = (Limited::new(body, limit), |_| {
            Error::Invalid(format!("The body was cut short, or is over {limit} bytes"))
        });
        while let Some(frame) = body.frame().await {
            buffer.push(&frame.map_err(broken)?.into_data().unwrap_or_default()).await?;
        }
        Ok(())
    };
    let received = tokio::time::timeout(catalog.settings().body_timeout, receive).await;
    received.unwrap_or_else(|_| Err(Error::Invalid("The body did not arrive in time".into())))?;
    Ok(buffer.into_bytes())
}

/// The fields of a form.
#[derive(Default)]
pub(crate) struct Form(pub BTreeMap<String, String>);

impl Form {
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        Self(form_urlencoded::parse(bytes).into_owned().collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn required(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::Invalid(format!("The parameter {name} is missing")))
    }

    /// A number or a boolean, if the field is there.
    pub(crate) fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let invalid = |text| Error::Invalid(format!("{text:?} is not a value that {name} can have"));
        self.get(name).map(|text| text.parse().map_err(|_| invalid(text))).transpose()
    }

    /// The fields `{list}.member.1{part}`, `{list}.member.2{part}` and so on. A gap is refused, since what
    /// follows it would be lost.
    pub(crate) fn members(&self, list: &str, part: &str) -> Result<Vec<String>> {
        let lead = format!("{list}.member.");
        let numbers = self.0.keys().filter_map(|name| name.strip_prefix(&lead)?.split('.').next());
        let count = numbers.collect::<HashSet<_>>().len();
        (1..=count).map(|number| self.required(&format!("{lead}{number}{part}")).map(Into::into)).collect()
    }

    /// Refuses parameters of AWS's that Floeberg would not honour. An empty list asks for nothing.
    pub(crate) fn refuse(&self, names: &[&str]) -> Result<()> {
        let mut given = self.0.iter().filter(|(_, value)| !value.is_empty());
        match given.find_map(|(name, _)| name.split('.').next().filter(|it| names.contains(it))) {
            Some(name) => Err(Error::Invalid(format!("Floeberg does not support the parameter {name}"))),
            None => Ok(()),
        }
    }
}
