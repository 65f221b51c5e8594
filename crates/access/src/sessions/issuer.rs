//! A configured OpenID Connect issuer, and its keys as they rotate.

use std::sync::Arc;
use std::time::Duration;

use auth::Secret;
use auth::oidc::{KeySet, Unverified, WebIdentity};
use parking_lot::RwLock;
use records::{Clock, Error, Result};
use serde::Deserialize;
use tokio::time::Instant;

/// Keys are fetched again at this age, so a withdrawn key stops working.
const REFRESH_AFTER: Duration = Duration::from_secs(300);
/// While the issuer cannot be reached, its last keys serve until this age.
const USABLE_FOR: Duration = Duration::from_secs(3600);
/// After a failed refresh, good tokens wait for no other for this long.
const RETRY_AFTER: Duration = Duration::from_secs(30);
/// Tokens with unknown keys cannot make fetches more frequent than this.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// Whose tokens are accepted, and as which role.
#[derive(Debug, Clone)]
pub struct OidcSettings {
    /// The issuer's URL, exactly as its tokens have it.
    pub issuer: String,
    /// A token must be for one of these.
    pub audiences: Vec<String>,
    /// The claims that list a bearer's roles, by name or ARN.
    pub role_claims: Vec<String>,
    /// The role of a bearer whose claims give none.
    pub role: Option<String>,
    /// What the issuer knows the console as, if people sign in through it.
    pub client: Option<OidcClient>,
}

#[derive(Debug, Clone)]
pub struct OidcClient {
    pub id: String,
    /// `None` for a public client.
    pub secret: Option<Secret>,
}

/// Where people sign in, and where their codes are redeemed.
#[derive(Clone, Deserialize)]
pub(super) struct Endpoints {
    pub authorization_endpoint: String,
    pub token_endpoint: String,
}

pub(super) type Failure = Box<dyn std::error::Error + Send + Sync>;

impl OidcSettings {
    /// The URL without its scheme, which is how policies name the issuer.
    pub(crate) fn issuer_name(&self) -> Option<&str> {
        self.issuer.strip_prefix("https://").or_else(|| self.issuer.strip_prefix("http://"))
    }
}

pub(crate) struct Issuer {
    pub settings: OidcSettings,
    pub name: String,
    pub(super) client: reqwest::Client,
    endpoints: RwLock<Option<Endpoints>>,
    /// With the time when they were fetched.
    keys: RwLock<(Arc<KeySet>, i64)>,
    /// Held while fetching.
    last_attempt: tokio::sync::Mutex<Option<Attempt>>,
}

struct Attempt {
    began: Instant,
    /// `None` if the request that made it was abandoned.
    outcome: Option<Result<()>>,
}

impl Attempt {
    /// How long after it a routine refresh may begin.
    fn pause(&self) -> Duration {
        match self.outcome {
            Some(Ok(())) => Duration::ZERO,
            Some(Err(_)) => RETRY_AFTER,
            None => MIN_INTERVAL,
        }
    }
}

impl Issuer {
    /// Contacts nobody, so the server starts while the issuer is down.
    pub(super) fn new(settings: OidcSettings) -> Result<Self> {
        let url = &settings.issuer;
        let name = settings
            .issuer_name()
            .ok_or_else(|| Error::Invalid(format!("The OIDC issuer {url:?} is not an http(s) URL")))?;
        let client = reqwest::Client::builder().timeout(FETCH_TIMEOUT).https_only(url.starts_with("https:"));
        let client = client.build().map_err(|error| Error::Internal(format!("No HTTP client: {error}")))?;
        let (keys, endpoints) = Default::default();
        Ok(Self { name: name.into(), client, endpoints, keys, last_attempt: None.into(), settings })
    }

    pub(crate) async fn verify(
        &self,
        token: &str,
        audiences: &[String],
        clock: &Clock,
    ) -> Result<WebIdentity> {
        let (settings, arrived) = (&self.settings, Instant::now());
        let token = Unverified::parse(token, &settings.issuer, audiences, clock.now())?;
        if self.keys.read().1 < clock.before(REFRESH_AFTER)
            && let Ok(mut last) = self.last_attempt.try_lock()
            && last.as_ref().is_none_or(|it| it.began.elapsed() >= it.pause())
        {
            // A failure is logged, and the known keys may still serve.
            let _ = self.attempt(&mut last, clock).await;
        }
        let (keys, fetched_at) = self.keys.read().clone();
        if fetched_at > clock.before(USABLE_FOR)
            && let Ok(identity) = token.verify(&keys)
        {
            return Ok(identity);
        }
        self.fetch_since(arrived, clock).await?;
        let keys = self.keys.read().0.clone();
        Ok(token.verify(&keys)?)
    }

    pub(super) async fn endpoints(&self, clock: &Clock) -> Result<Endpoints> {
        if self.endpoints.read().is_none() {
            self.fetch_since(Instant::now(), clock).await?;
        }
        let lacking =
            || Error::Unavailable(format!("The OIDC issuer {} names no page to sign in at", self.name));
        self.endpoints.read().clone().ok_or_else(lacking)
    }

    /// Waits for a fetch that began after `arrived`. All who wait share one.
    async fn fetch_since(&self, arrived: Instant, clock: &Clock) -> Result<()> {
        let mut last = self.last_attempt.lock().await;
        match &*last {
            Some(Attempt { began, outcome: Some(outcome) }) if *began >= arrived => return outcome.clone(),
            Some(attempt) => tokio::time::sleep_until(attempt.began + MIN_INTERVAL).await,
            None => {}
        }
        self.attempt(&mut last, clock).await
    }

    /// It is noted before it starts, so that a caller who hangs up has used its turn too.
    async fn attempt(&self, last: &mut Option<Attempt>, clock: &Clock) -> Result<()> {
        let noted = last.insert(Attempt { began: Instant::now(), outcome: None });
        let outcome = self.fetch().await.map(|keys| *self.keys.write() = (Arc::new(keys), clock.now()));
        let outcome = outcome.map_err(|cause| {
            tracing::warn!(issuer = self.settings.issuer, ?cause, "the OIDC issuer's keys were not fetched");
            Error::Unavailable(
                "The keys of the OIDC issuer cannot be fetched; the server's log says why".into(),
            )
        });
        noted.outcome.insert(outcome).clone()
    }

    async fn fetch(&self) -> Result<KeySet, Failure> {
        #[derive(Deserialize)]
        struct Discovery {
            issuer: String,
            jwks_uri: String,
            #[serde(flatten)]
            endpoints: Option<Endpoints>,
        }
        let url = format!("{}/.well-known/openid-configuration", self.settings.issuer.trim_end_matches('/'));
        let Discovery { issuer, jwks_uri, endpoints } = serde_json::from_slice(&self.get(&url).await?)?;
        if issuer != self.settings.issuer {
            return Err(format!("{url} is the configuration of another issuer, {issuer}").into());
        }
        *self.endpoints.write() = endpoints;
        Ok(KeySet::parse(&self.get(&jwks_uri).await?)?)
    }

    async fn get(&self, url: &str) -> Result<Vec<u8>, Failure> {
        read(self.client.get(url).send().await?.error_for_status()?).await
    }
}

pub(super) async fn read(mut response: reqwest::Response) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_DOCUMENT_BYTES {
            return Err(format!("{} is over {MAX_DOCUMENT_BYTES} bytes", response.url()).into());
        }
    }
    Ok(body)
}
