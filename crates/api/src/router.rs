//! One port serves every protocol: the host or the path tells some apart, and the signature's service the rest.

use auth::sigv4::signing_name;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::{HeaderName, Method, StatusCode};

use crate::unread::Watch;
use crate::{App, admin, console, glue, iceberg, lance, query, s3, s3tables};

pub(crate) const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The protocol of a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    Iceberg,
    Lance,
    Admin,
    Console,
    Status,
    /// IAM and STS.
    Query,
    S3Tables,
    Glue,
    S3,
}

impl Api {
    pub(crate) fn of(request: &Request) -> Self {
        let path = request.uri().path();
        let reads = matches!(*request.method(), Method::GET | Method::HEAD);
        match path.split('/').nth(1).unwrap_or_default() {
            // The path is then a key, whatever it looks like.
            _ if s3::bucket_in_host(request.headers()).is_some() => Self::S3,
            "iceberg" | "v1" => Self::Iceberg,
            "lance" => Self::Lance,
            "floeberg" => Self::Admin,
            "console" if signing_name(request.uri(), request.headers()).is_none() => Self::Console,
            "" if reads && is_browser(request) => Self::Console,
            _ if reads && matches!(path, "/healthz" | "/readyz" | "/metrics") => Self::Status,
            _ => Self::of_aws(request),
        }
    }

    /// The APIs of AWS, which all start at the root.
    fn of_aws(request: &Request) -> Self {
        match signing_name(request.uri(), request.headers()) {
            Some("iam" | "sts") => Self::Query,
            Some("s3tables") => Self::S3Tables,
            name if name == Some("glue") || glue::operation(request.headers()).is_some() => Self::Glue,
            None if query::claims(request) => Self::Query,
            _ => Self::S3,
        }
    }

    /// Its name in metrics and logs.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Iceberg => "iceberg",
            Self::Lance => "lance",
            Self::Admin => "admin",
            Self::Console => "console",
            Self::Status => "status",
            Self::Query => "iam",
            Self::S3Tables => "s3tables",
            Self::Glue => "glue",
            Self::S3 => "s3",
        }
    }

    /// Where AWS's SDKs look for the id of a request.
    pub(crate) fn request_id_header(self) -> Option<HeaderName> {
        match self {
            Self::S3 => Some(const { HeaderName::from_static("x-amz-request-id") }),
            Self::Query | Self::S3Tables | Self::Glue => {
                Some(const { HeaderName::from_static("x-amzn-requestid") })
            }
            _ => None,
        }
    }

    /// Each protocol's future has kilobytes, and is boxed so that the layers above do not copy it as they wrap it.
    pub(crate) async fn answer(self, app: &App, request: Request) -> Response {
        let (request, body) = Watch::on(request);
        body.mark(match self {
            _ if !app.serves && self != Self::Status => {
                let cause = "This node only runs jobs: send requests to another".into();
                iceberg::Failure::new(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailableException", cause)
                    .into_response()
            }
            Self::Iceberg => Box::pin(iceberg::handle(app, request)).await,
            Self::Lance => Box::pin(lance::handle(app, request)).await,
            Self::Admin => Box::pin(admin::handle(app, request)).await,
            Self::Console => Box::pin(console::handle(app, request)).await,
            Self::Status => Box::pin(status(app, request.into_parts().0.uri.path())).await,
            Self::Query => Box::pin(query::handle(&app.catalog, request)).await,
            Self::S3Tables => Box::pin(s3tables::handle(&app.catalog, request)).await,
            Self::Glue => Box::pin(glue::handle(&app.catalog, request)).await,
            Self::S3 => Box::pin(s3::handle(&app.catalog, request)).await,
        })
    }
}

/// Whether a person has opened the server's bare address.
fn is_browser(request: &Request) -> bool {
    let (uri, headers) = (request.uri(), request.headers());
    let wants_page =
        headers.get(http::header::ACCEPT).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
    wants_page && uri == "/" && !headers.contains_key(http::header::AUTHORIZATION)
}

/// These need no key, and so name nothing.
async fn status(app: &App, path: &str) -> Response {
    match path {
        "/readyz" => match app.catalog.operator.ready().await {
            Ok(()) => "ready\n".into_response(),
            Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")).into_response(),
        },
        "/metrics" => match metrics(app).await {
            Ok(text) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response(),
        },
        _ => "ok\n".into_response(),
    }
}

async fn metrics(app: &App) -> catalog::Result<String> {
    app.catalog.operator.measure_space().await;
    let of_backup = app.backup.metrics().map_err(|error| catalog::Error::Internal(error.to_string()))?;
    Ok(of_backup + &app.catalog.metrics.render(&app.catalog.memory)?)
}
