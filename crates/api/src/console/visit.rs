//! A request from someone who has signed in.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use catalog::access::{Action, Resource};
use catalog::{Bucket, Caller, Catalog, Error, Namespace, Paging, Result, Table, TableName, dotted};
use formats::MAX_PAYLOAD_BYTES;
use http::header::CONTENT_TYPE;
use http::request::Parts;

use super::session::{self, Session};
use super::{PAGE_SIZE, links};
use crate::App;
use crate::form::{self, Form};

/// Room for the largest policy, percent-encoded.
const MAX_FORM_BYTES: usize = 1 << 20;

pub(super) struct Visit {
    pub app: App,
    pub catalog: Catalog,
    pub caller: Caller,
    /// The server's address, as clients are to use it.
    pub endpoint: String,
    /// The command that gives the root key, as far as this visitor may know it.
    pub env_command: String,
    pub path: String,
    route: Vec<String>,
    pub query: Form,
    /// What was posted, if anything, and the name and the bytes of a file that came with it.
    pub form: Form,
    pub file: Option<(String, Bytes)>,
    /// What each form must send back.
    pub form_token: String,
    /// Why what was posted was refused, and whether its form has said so.
    pub refusal: OnceLock<Error>,
    pub has_shown_refusal: AtomicBool,
}

impl Visit {
    pub async fn receive(
        app: &App,
        parts: &Parts,
        (session, route): (Session, Vec<String>),
        body: Body,
    ) -> Result<Arc<Self>> {
        let (Session { caller, form_token }, kind) = (session, parts.headers.get(CONTENT_TYPE));
        let boundary = kind
            .and_then(|it| multer::parse_boundary(it.to_str().ok()?).ok())
            .filter(|_| route == ["upload"]);
        let limit = MAX_FORM_BYTES + boundary.as_ref().map_or(0, |_| MAX_PAYLOAD_BYTES);
        if boundary.is_some() && body.size_hint().lower() > limit as u64 {
            return Err(Error::TooLarge(super::upload::too_large()));
        }
        let body = form::read(&app.catalog, Some((&caller).into()), body, limit).await?;
        let (form, file) = match boundary {
            Some(boundary) => with_file(body, boundary)
                .await
                .map_err(|cause| Error::Invalid(format!("The form is damaged: {cause}")))?,
            None => (Form::parse(&body), None),
        };
        Ok(Arc::new(Self {
            app: app.clone(),
            catalog: app.catalog.clone(),
            caller,
            endpoint: app.endpoint(parts)?,
            env_command: session::env_command(app, parts).into(),
            path: parts.uri.path().into(),
            route,
            query: query(parts),
            form,
            file,
            form_token,
            refusal: OnceLock::new(),
            has_shown_refusal: false.into(),
        }))
    }

    /// The parts of the path after `/console`.
    pub fn route(&self) -> Vec<&str> {
        self.route.iter().map(String::as_str).collect()
    }

    /// This page's address, in which `parameter` has this value or none.
    pub fn url_with(&self, parameter: &str, value: Option<&str>) -> String {
        let kept = self.query.0.iter().filter(|(name, _)| ![parameter, "done"].contains(&name.as_str()));
        links::with_query(
            &self.path,
            kept.map(|(name, value)| (&**name, &**value)).chain(value.map(|it| (parameter, it))),
        )
    }

    pub fn paging(&self, parameter: &str) -> Paging {
        Paging {
            token: self.query.get(parameter).map(Into::into),
            limit: Some(PAGE_SIZE),
            ..Paging::default()
        }
    }

    pub fn request(&self) -> Result<catalog::Request> {
        catalog::Request::new(self.caller.clone(), None, &[])
    }

    /// Whether to offer what takes `action`. If that cannot be told, the attempt will say why.
    pub async fn may(&self, action: Action, table: &Table) -> bool {
        self.catalog.authorizer.may(&self.caller, action, Resource::Table(table)).await.unwrap_or(true)
    }

    pub async fn may_create_in(&self, bucket: &Bucket, namespace: &Namespace) -> bool {
        let name = Resource::NewTable(bucket, namespace, "*");
        self.catalog.authorizer.may(&self.caller, Action::CreateTable, name).await.unwrap_or(true)
    }

    pub fn action(&self) -> Result<&str> {
        self.form.required("action")
    }

    /// Whether the person has seen what the form will destroy, and sent it again.
    pub fn has_agreed(&self) -> bool {
        self.form.get("agreed").is_some()
    }

    /// A field that was posted, without the spaces around it, unless nothing else is in it.
    pub fn typed(&self, name: &str) -> Option<&str> {
        filled(&self.form, name)
    }

    /// The table that a field names, as `TABLE` or `NAMESPACE.TABLE`, in the bucket of `beside`.
    pub fn typed_table(&self, field: &str, beside: &TableName) -> Result<TableName> {
        let (namespace, name) =
            dotted::split_table(self.typed(field).unwrap_or_default(), &beside.namespace.0)
                .map_err(|cause| Error::Invalid(format!("That is no name for a table: {cause}")))?;
        Ok(TableName { bucket: beside.bucket.clone(), namespace: Namespace(namespace), name })
    }
}

pub(super) fn filled<'a>(form: &'a Form, name: &str) -> Option<&'a str> {
    form.get(name).map(str::trim).filter(|text| !text.is_empty())
}

pub(super) fn query(parts: &Parts) -> Form {
    Form::parse(parts.uri.query().unwrap_or_default().as_bytes())
}

async fn with_file(body: Bytes, boundary: String) -> multer::Result<(Form, Option<(String, Bytes)>)> {
    let body = futures_util::stream::iter([Ok::<_, multer::Error>(body)]);
    let (mut fields, mut form, mut file) = (multer::Multipart::new(body, boundary), Form::default(), None);
    while let Some(field) = fields.next_field().await? {
        match (field.file_name().map(String::from), field.name().unwrap_or_default().to_owned()) {
            (Some(name), _) => file = Some((name, field.bytes().await?)),
            (None, name) => _ = form.0.insert(name, field.text().await?),
        }
    }
    Ok((form, file))
}
