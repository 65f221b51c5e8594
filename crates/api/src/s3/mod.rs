//! S3, on the bucket of each table.

mod attributes;
mod body;
mod bucket;
mod chunked;
mod error;
mod guards;
mod headers;
mod multipart;
mod object;
mod request;
mod xml;

use axum::body::Body;
use catalog::Catalog;
use http::header::{CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::request::Parts;
use http::{HeaderValue, Method, Request};

use self::body::Incoming;
use self::error::Result;
pub(crate) use self::headers::checksum_header;
use self::request::Call;
pub(crate) use self::request::bucket_in_host;
use crate::authenticate;
use crate::observe::RequestId;

/// The parsers of request bodies, for fuzz targets and property tests.
#[doc(hidden)]
pub mod parsers {
    pub use super::chunked::ChunkDecoder;
    pub use super::xml::{parse_completion, parse_deletions};
}

type Response = http::Response<Body>;

/// Answers an S3 request.
pub(crate) async fn handle(catalog: &Catalog, request: Request<Body>) -> Response {
    let (parts, body) = request.into_parts();
    let mut body = Incoming::new(body, &parts.headers, catalog.settings().body_timeout);
    let id = parts.extensions.get::<RequestId>().map(|id| id.0);
    let mut response = serve(catalog, parts, &mut body).await.unwrap_or_else(|error| error.into_response(id));
    body.drain().await;
    // Anyone who can write a file could otherwise run scripts on the console's origin.
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

async fn serve(catalog: &Catalog, parts: Parts, body: &mut Incoming) -> Result<Response> {
    guards::check_not_form(&parts)?;
    let (caller, payload) = authenticate::s3(catalog, &parts).await?;
    let call = &Call::new(catalog, caller, parts)?;
    guards::check(call)?;
    guards::check_owners(call).await?;
    let copies = call.headers.contains_key(headers::COPY_SOURCE);
    let on_key = !call.file.key.is_empty();
    match (&call.method, on_key, call.subresource()) {
        (&Method::GET | &Method::HEAD, true, None) => object::get(call).await,
        (&Method::GET, true, Some("attributes")) => Box::pin(attributes::get(call)).await,
        (&Method::GET, true, Some("tagging")) => Box::pin(object::tags(call)).await,
        (&Method::PUT, true, None) if copies => Box::pin(object::copy(call)).await,
        (&Method::PUT, true, None) => Box::pin(object::put(call, body, payload)).await,
        (&Method::DELETE, true, None) => Box::pin(object::delete(call)).await,
        (&Method::POST, true, Some("uploads")) => Box::pin(multipart::create(call)).await,
        (&Method::PUT, true, Some("uploadId")) if copies => Box::pin(multipart::copy_part(call)).await,
        (&Method::PUT, true, Some("uploadId")) => Box::pin(multipart::put_part(call, body, payload)).await,
        (&Method::GET, true, Some("uploadId")) => Box::pin(multipart::list_parts(call)).await,
        (&Method::POST, true, Some("uploadId")) => Box::pin(multipart::complete(call, body, payload)).await,
        (&Method::DELETE, true, Some("uploadId")) => Box::pin(multipart::abort(call)).await,
        (&Method::GET, false, Some("uploads")) => Box::pin(multipart::list(call)).await,
        (&Method::HEAD, false, None) => Box::pin(bucket::head(call)).await,
        (&Method::GET, false, None) => Box::pin(bucket::list(call)).await,
        (&Method::GET, false, Some("location")) => Box::pin(bucket::location(call)).await,
        (&Method::POST, false, Some("delete")) => Box::pin(bucket::delete_objects(call, body, payload)).await,
        _ => Err(guards::unsupported(call)),
    }
}
