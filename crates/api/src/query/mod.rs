//! AWS's query protocol, which IAM and STS share: a form in, XML out.

mod error;
mod xml;

pub(crate) use xml::Xml;

use auth::sigv4::sha256;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use catalog::{AuthFailure, Caller, Catalog, Error, Result};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};

use crate::form::{self, Form};
use crate::observe::RequestId;
use crate::{authenticate, iam, sts};

/// Room for the largest policy, with every byte percent-encoded.
const MAX_BODY_BYTES: usize = 4 * auth::policy::MAX_POLICY_BYTES;

/// An authenticated request.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub catalog: &'a Catalog,
    pub caller: &'a Caller,
    pub form: &'a Form,
}

/// Whether a request without a signature is in this protocol, as `AssumeRoleWithWebIdentity` is.
pub(crate) fn claims(request: &Request) -> bool {
    let names_action = |query: &str| query.split('&').any(|field| field.starts_with("Action="));
    let is_form = |kind: &HeaderValue| kind.as_bytes().starts_with(b"application/x-www-form-urlencoded");
    request.uri().path() == "/"
        && (request.headers().get(CONTENT_TYPE).is_some_and(is_form)
            || request.uri().query().is_some_and(names_action))
}

/// Answers a request to IAM or STS.
pub(crate) async fn handle(catalog: &Catalog, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let id = parts.extensions.get().map(|RequestId(id)| id.to_string()).unwrap_or_default();
    let (status, body) = match receive(catalog, &parts, body).await {
        Ok((caller, form)) => {
            let action = form.get("Action").unwrap_or_default();
            match dispatch(catalog, &parts, caller, &form).await {
                Ok(result) => (StatusCode::OK, envelope(action, &form, result, &id)),
                Err(error) => error::encode(&error, action, &id),
            }
        }
        Err(error) => error::encode(&error, "", &id),
    };
    let headers = [(CONTENT_TYPE, "text/xml"), (CACHE_CONTROL, "no-store")];
    (status, headers, body).into_response()
}

async fn receive(catalog: &Catalog, parts: &Parts, body: axum::body::Body) -> Result<(Option<Caller>, Form)> {
    let pending = match authenticate::begin(catalog, parts).await {
        Err(Error::Unauthenticated(AuthFailure::Missing)) => None,
        begun => Some(begun?),
    };
    let limit = if pending.is_some() { MAX_BODY_BYTES } else { form::MAX_ANONYMOUS_BYTES };
    let body = form::read(catalog, pending.as_ref().map(|it| it.holder(parts)), body, limit).await?;
    let caller = pending.map(|pending| pending.finish(parts, &sha256(&body))).transpose()?;
    let query = parts.uri.query().unwrap_or_default();
    Ok((caller, Form::parse(&[query.as_bytes(), &body].join(&b'&'))))
}

async fn dispatch(catalog: &Catalog, parts: &Parts, caller: Option<Caller>, form: &Form) -> Result<Xml> {
    if form.get("Action") == Some(sts::WEB_IDENTITY) {
        return sts::assume_role_with_web_identity(catalog, authenticate::origin(parts), form).await;
    }
    let call = Call { catalog, caller: &caller.ok_or(AuthFailure::Missing)?, form };
    let action = form.required("Action")?;
    if is_sts(form) { sts::dispatch(call, action).await } else { iam::dispatch(call, action).await }
}

fn is_sts(form: &Form) -> bool {
    form.get("Version") == Some(sts::VERSION)
}

/// `action` is one that was just carried out, so it is safe in a tag.
fn envelope(action: &str, form: &Form, result: Xml, id: &str) -> String {
    let namespace = if is_sts(form) { sts::NAMESPACE } else { iam::NAMESPACE };
    let content = Xml::default()
        .nest(&format!("{action}Result"), result)
        .nest("ResponseMetadata", Xml::default().text("RequestId", id));
    format!("<{action}Response xmlns=\"{namespace}\">{content}</{action}Response>")
}

/// The error for an action that AWS may have and Floeberg does not.
pub(crate) fn unsupported(service: &str, action: &str) -> Error {
    Error::Unsupported(format!("Floeberg does not support the {service} action {action:?}"))
}
