//! Posts each record of the change log to the operator's URLs, as a CloudEvent that is signed as Standard Webhooks says.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use auth::sigv4::sha256_hex;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use catalog::Catalog;
use catalog::feed::Subscription;
use catalog::log::Record;
use http::header::CONTENT_TYPE;
use reqwest::{Url, redirect};
use ring::hmac;
use serde_json::json;

use super::stopping::Stop;

/// How long a receiver may take over one record.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long records are posted before the cursor is saved. A kill has those posted again.
const TURN: Duration = Duration::from_secs(1);
/// The pause after a failure doubles from the first of these to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(15));

/// One receiver.
pub struct Webhook {
    url: Url,
    http: reqwest::Client,
    key: hmac::Key,
    /// What the events name as their source.
    source: String,
    catalog: Catalog,
}

impl Webhook {
    pub fn new(url: &Url, secret: &[u8], public_url: Option<&str>, catalog: &Catalog) -> Result<Arc<Self>> {
        let mut http = reqwest::Client::builder().redirect(redirect::Policy::none()).timeout(TIMEOUT);
        if url.scheme() == "http" {
            // Plain HTTP needs no certificates, and a small container has none.
            http = http.tls_certs_only([]).no_proxy();
        }
        Ok(Arc::new(Self {
            url: url.clone(),
            http: http.user_agent(concat!("floeberg/", env!("CARGO_PKG_VERSION"))).build()?,
            key: hmac::Key::new(hmac::HMAC_SHA256, secret),
            source: format!("{}/floeberg/v1/changes", public_url.unwrap_or_default()),
            catalog: catalog.clone(),
        }))
    }

    /// A URL that is new to the server gets the changes from now on. It may hold a secret, so only its hash is stored.
    pub async fn subscribe(&self) -> catalog::Result<Subscription> {
        self.catalog.feed.subscribe(&format!("webhook:{}", sha256_hex(self.url.as_str().as_bytes()))).await
    }

    /// Posts records until the server stops. One that is not taken holds up those after it.
    pub async fn run(self: Arc<Self>, mut stop: Stop) {
        let (mut pause, mut subscription) = (PAUSES.0, None);
        while !stop.is_asked() {
            match self.take_turn(&mut subscription, &mut stop).await {
                Ok(()) => pause = PAUSES.0,
                Err(error) => {
                    let (receiver, cause) = (self.url.origin().ascii_serialization(), format!("{error:#}"));
                    tracing::warn!(
                        receiver,
                        ?cause,
                        "a change could not be posted, and is tried again in {pause:?}"
                    );
                    stop.pause(pause).await;
                    pause = (pause * 2).min(PAUSES.1);
                }
            }
        }
    }

    async fn take_turn(&self, subscription: &mut Option<Subscription>, stop: &mut Stop) -> Result<()> {
        let subscription = match subscription {
            Some(known) => known,
            None => subscription.insert(self.subscribe().await?),
        };
        let Some(records) = subscription.next(stop.asked()).await? else { return Ok(()) };
        let (began, mut delivered, mut outcome) = (Instant::now(), 0, Ok(()));
        while let Some(record) = records.get(delivered).filter(|_| outcome.is_ok() && began.elapsed() < TURN)
        {
            tokio::select! {
                posted = self.post(record) => outcome = posted,
                () = stop.asked() => break,
            }
            delivered += usize::from(outcome.is_ok());
        }
        subscription.acknowledge(&records[..delivered], outcome.is_err()).await?;
        outcome
    }

    async fn post(&self, record: &Record) -> Result<()> {
        let event = json!({
            "specversion": "1.0", "id": record.id, "source": self.source, "type": record.change.kind,
            "subject": record.change.subject, "time": record.timestamp(), "datacontenttype": "application/json",
            "data": record,
        });
        let (id, seconds, body) = (record.id.to_string(), self.catalog.now() / 1000, event.to_string());
        let signature = hmac::sign(&self.key, format!("{id}.{seconds}.{body}").as_bytes());
        let request = self
            .http
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/cloudevents+json; charset=utf-8")
            .header("webhook-id", id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature)));
        let sent = request.body(body).send().await.map_err(reqwest::Error::without_url);
        let status = sent.context("there was no answer")?.status();
        ensure!(status.is_success(), "the answer was {status}");
        Ok(())
    }
}
