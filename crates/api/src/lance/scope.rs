//! What all routes decode alike: the id, the body, modes and paging.

use catalog::lance::Mode;
use catalog::{BucketName, Catalog, Error, Namespace, Paging, Result, TableName};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::App;
use crate::call::Call;

/// The most entries in a page, for a client that pages.
const PAGE_SIZE: u32 = 1000;
/// A listing repeats it for every level of every table.
const MAX_DELIMITER_BYTES: usize = 64;

/// A call, and the id in its path.
pub(super) struct Scope<'a> {
    pub app: &'a App,
    pub catalog: &'a Catalog,
    pub call: &'a Call,
    pub delimiter: String,
    /// A table bucket, then the levels of a namespace, then perhaps a table. The root has no parts.
    id: Vec<String>,
}

#[derive(Deserialize)]
struct Identified {
    id: Option<Vec<String>>,
}

impl<'a> Scope<'a> {
    pub fn new(app: &'a App, call: &'a Call, id: &str) -> Result<Self> {
        let delimiter = call.query("delimiter").map_or("$".into(), String::from);
        if !(1..=MAX_DELIMITER_BYTES).contains(&delimiter.len()) {
            return Err(Error::Invalid(format!(
                "The delimiter must be 1 to {MAX_DELIMITER_BYTES} bytes long"
            )));
        }
        let is_root = id.is_empty() || id == delimiter;
        let id = if is_root { Vec::new() } else { id.split(&delimiter).map(Into::into).collect() };
        Ok(Self { app, catalog: &app.catalog, call, delimiter, id })
    }

    /// `None` for the root.
    pub fn namespace(&self) -> Option<(BucketName, Namespace)> {
        namespace_of(&self.id)
    }

    pub fn table(&self) -> Result<TableName> {
        match self.id.split_last().and_then(|(name, outer)| Some((namespace_of(outer)?, name))) {
            Some(((bucket, namespace), name)) if !namespace.0.is_empty() => {
                Ok(TableName { bucket, namespace, name: name.clone() })
            }
            _ => Err(Error::Invalid(format!(
                "A table's id is a table bucket, a namespace and a name, such as [\"warehouse\", \"ml\", \"t\"], \
                 not {:?}",
                self.id
            ))),
        }
    }

    /// The JSON body, which may be left out. An id in it must be the path's.
    pub async fn body<T: DeserializeOwned + Default + Send + 'static>(&self) -> Result<T> {
        if self.call.body()?.is_empty() {
            return Ok(T::default());
        }
        if let Some(id) = self.call.json::<Identified>().await?.id.filter(|id| *id != self.id) {
            return Err(Error::Invalid(format!("The body names {id:?}, but the path names {:?}", self.id)));
        }
        self.call.json().await
    }

    /// Checks the body of a route that takes nothing from it.
    pub async fn check_body(&self) -> Result<()> {
        self.body::<Option<Identified>>().await.map(drop)
    }

    /// A client that names neither a limit nor a page gets everything.
    pub fn paging(&self) -> Result<Paging> {
        let token = self.call.query("page_token").filter(|token| !token.is_empty()).map(String::from);
        let limit = match self.call.query("limit") {
            None => token.as_ref().map(|_| PAGE_SIZE),
            Some(text) => {
                let invalid = || Error::Invalid(format!("limit must be a positive number, not {text:?}"));
                Some(text.parse::<u32>().ok().filter(|limit| *limit > 0).ok_or_else(invalid)?.min(PAGE_SIZE))
            }
        };
        Ok(Paging { token, limit, ..Paging::default() })
    }
}

pub(super) fn namespace_of(id: &[String]) -> Option<(BucketName, Namespace)> {
    id.split_first().map(|(bucket, levels)| (BucketName::parse(bucket), Namespace(levels.to_vec())))
}

/// The value of a mode, in any case and with or without underscores. The first choice is the default.
pub(super) fn choice<T: Copy, const N: usize>(given: Option<&str>, choices: [(&str, T); N]) -> Result<T> {
    let plain = |text: &str| text.replace('_', "").to_ascii_lowercase();
    let found = choices.iter().find(|(name, _)| given.is_none_or(|given| plain(given) == plain(name)));
    found.map(|(_, value)| *value).ok_or_else(|| {
        let names = choices.map(|(name, _)| name).join(", ");
        Error::Invalid(format!("{:?} is not one of {names}", given.unwrap_or_default()))
    })
}

pub(super) fn create_mode(given: Option<&str>) -> Result<Mode> {
    choice(given, [("create", Mode::Create), ("exist_ok", Mode::ExistOk), ("overwrite", Mode::Overwrite)])
}
