//! `object_store` retries every 5xx and then hides its status. Two of them are final, and mean something here.

use std::io;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Client(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct Client(HttpClient);

#[async_trait]
impl HttpService for Client {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.execute(request).await?;
        let kind = match response.status().as_u16() {
            501 => io::ErrorKind::Unsupported,
            507 => io::ErrorKind::StorageFull,
            _ => return Ok(response),
        };
        let cause = io::Error::new(kind, format!("the store answered {}", response.status()));
        Err(HttpError::new(HttpErrorKind::Unknown, cause))
    }
}

/// `Unsupported` or `StorageFull`, if the store said so.
pub(super) fn kind_of(error: &object_store::Error) -> io::ErrorKind {
    let top: &(dyn std::error::Error + 'static) = error;
    let causes = std::iter::successors(Some(top), |cause| cause.source());
    let mut kinds = causes.filter_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
    kinds
        .find(|kind| matches!(kind, io::ErrorKind::Unsupported | io::ErrorKind::StorageFull))
        .unwrap_or(io::ErrorKind::Other)
}
