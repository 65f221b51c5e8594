//! What an operator can tune.

use std::time::Duration;

const MIB: u64 = 1 << 20;
const HOUR: Duration = Duration::from_secs(3600);

/// The catalog's settings. `docs/reference/settings.md` describes each.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The region of a table bucket that is named without one. The first start fixes it.
    pub region: Option<String>,
    /// How long bearer tokens and vended credentials last.
    pub credential_lifetime: Duration,
    /// How long a deleted object, or a table dropped with purge, can be restored.
    pub trash_retention: Duration,
    /// How long a table that was dropped without purge is kept, if not for ever.
    pub dropped_retention: Option<Duration>,
    /// Whether the metrics of each table are served.
    pub table_metrics: bool,
    /// How long the change log keeps a record.
    pub history_retention: Duration,
    /// How long bytes that nothing names are kept for requests that are still using them.
    pub reclaim_grace: Duration,
    /// How long a sender may take over an API request's body, or pause in an upload.
    pub body_timeout: Duration,
    /// The largest metadata document, in bytes.
    pub max_metadata_size: u64,
    /// The bytes that documents in work may take up together.
    pub memory_budget: u64,
    /// The bytes of each disk that uploads leave free, unless that is the default.
    pub disk_reserve: Option<u64>,
    /// When background maintenance may commit.
    pub maintenance: crate::maintenance::Timing,
    /// The issuer whose tokens are accepted, if any.
    pub oidc: Vec<access::OidcSettings>,
    /// Where linked files may be.
    pub sources: Option<std::sync::Arc<dyn objects::Sources>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            region: None,
            credential_lifetime: HOUR,
            trash_retention: 7 * 24 * HOUR,
            dropped_retention: None,
            table_metrics: false,
            history_retention: 30 * 24 * HOUR,
            reclaim_grace: HOUR,
            body_timeout: Duration::from_secs(60),
            max_metadata_size: 128 * MIB,
            memory_budget: 512 * MIB,
            disk_reserve: None,
            maintenance: crate::maintenance::Timing::default(),
            oidc: Vec::new(),
            sources: None,
        }
    }
}
