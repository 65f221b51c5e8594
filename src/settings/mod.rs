//! The server's settings. Each is a flag, a `FLOEBERG_*` variable and a TOML key, in that order of rank.

mod backup;
mod location;
mod oidc;
mod sources;
mod values;
mod webhooks;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

pub use self::backup::backup_location;
use clap::ArgAction;
use clap::builder::BoolishValueParser;
pub use location::Location;
pub use sources::parse;
use tracing::Level;
pub use values::{any_size, duration, instant, local_path};

pub const DEFAULT_DATA: &str = "./floeberg-data";

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    pub location: Location,

    #[command(flatten)]
    pub copy: backup::Backup,

    /// What this node does, of those that share a database
    #[arg(long, env = "FLOEBERG_ROLE", value_name = "ROLE", default_value = "all")]
    pub role: Role,

    /// The address to listen on
    #[arg(long, env = "FLOEBERG_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:8181")]
    #[arg(value_parser = values::address)]
    pub listen: String,

    /// The address by which clients reach the server [default: the one that each used]
    #[arg(long, env = "FLOEBERG_PUBLIC_URL", value_name = "URL", value_parser = values::url)]
    pub public_url: Option<String>,

    /// The region of table buckets that are named without one [default: as at the first start, us-east-1]
    #[arg(long, env = "FLOEBERG_REGION", value_parser = values::region)]
    pub region: Option<String>,

    /// A PEM file with the server's certificate chain. It is read again whenever it changes
    #[arg(long, env = "FLOEBERG_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,

    /// A PEM file with that certificate's private key
    #[arg(long, env = "FLOEBERG_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,

    /// A folder or URL whose files `import --link` may leave in place. Repeat it, or separate with commas
    #[arg(long, env = "FLOEBERG_SOURCE", value_name = "URL", value_delimiter = ',')]
    pub source: Vec<String>,

    /// How long bearer tokens and vended credentials last
    #[arg(long, env = "FLOEBERG_CREDENTIAL_LIFETIME", value_name = "TIME", default_value = "1h")]
    #[arg(value_parser = values::positive_duration)]
    pub credential_lifetime: Duration,

    /// How long deleted files, and tables dropped with purge, can be restored
    #[arg(long, env = "FLOEBERG_TRASH_RETENTION", value_name = "TIME", default_value = "7d")]
    #[arg(value_parser = values::duration)]
    pub trash_retention: Duration,

    /// How long a table that was dropped without purge is kept [default: until it is purged]
    #[arg(long, env = "FLOEBERG_DROPPED_RETENTION", value_name = "TIME", value_parser = values::positive_duration)]
    pub dropped_retention: Option<Duration>,

    /// How long the record of each change to the catalog or to access is kept
    #[arg(long, env = "FLOEBERG_HISTORY_RETENTION", value_name = "TIME", default_value = "30d")]
    #[arg(value_parser = values::duration)]
    pub history_retention: Duration,

    /// How long bytes that nothing names are kept for requests that still use them
    #[arg(long, env = "FLOEBERG_RECLAIM_GRACE", value_name = "TIME", default_value = "1h")]
    #[arg(value_parser = values::duration)]
    pub reclaim_grace: Duration,

    /// The pause between two passes of reclaim
    #[arg(long, env = "FLOEBERG_RECLAIM_INTERVAL", value_name = "TIME", default_value = "10m")]
    #[arg(value_parser = values::positive_duration)]
    pub reclaim_interval: Duration,

    /// The pause between two searches of the whole storage for what failed uploads have left
    #[arg(long, env = "FLOEBERG_STRAY_INTERVAL", value_name = "TIME", default_value = "24h")]
    #[arg(value_parser = values::duration)]
    pub stray_interval: Duration,

    /// How long a connection may go without a request. Keep it above that of a load balancer in front
    #[arg(long, env = "FLOEBERG_IDLE_TIMEOUT", value_name = "TIME", default_value = "75s")]
    #[arg(value_parser = values::positive_duration)]
    pub idle_timeout: Duration,

    /// How long a sender may take over an API request's body, or pause in an upload
    #[arg(long, env = "FLOEBERG_BODY_TIMEOUT", value_name = "TIME", default_value = "60s")]
    #[arg(value_parser = values::positive_duration)]
    pub body_timeout: Duration,

    /// The largest metadata document
    #[arg(long, env = "FLOEBERG_MAX_METADATA_SIZE", value_name = "SIZE", default_value = "128MiB")]
    #[arg(value_parser = values::size)]
    pub max_metadata_size: u64,

    /// The memory that documents in work may take up together
    #[arg(long, env = "FLOEBERG_MEMORY_BUDGET", value_name = "SIZE", default_value = "512MiB")]
    #[arg(value_parser = values::size)]
    pub memory_budget: u64,

    /// The free space below which uploads are refused [default: a twentieth of the disk, from 40MiB to 1GiB]
    #[arg(long, env = "FLOEBERG_DISK_RESERVE", value_name = "SIZE", value_parser = values::any_size)]
    pub disk_reserve: Option<u64>,

    /// How long a table must go without a commit before maintenance that is not urgent commits to it
    #[arg(long, env = "FLOEBERG_MAINTENANCE_QUIET", value_name = "TIME", default_value = "5m")]
    #[arg(value_parser = values::duration)]
    pub maintenance_quiet: Duration,

    /// How long background maintenance waits for that, and before it tries a failed job again
    #[arg(long, env = "FLOEBERG_MAINTENANCE_PATIENCE", value_name = "TIME", default_value = "1h")]
    #[arg(value_parser = values::positive_duration)]
    pub maintenance_patience: Duration,

    /// How long after a commit maintenance looks whether the table needs work at once
    #[arg(long, env = "FLOEBERG_MAINTENANCE_URGENT_DELAY", value_name = "TIME", default_value = "1s")]
    #[arg(value_parser = values::duration)]
    pub maintenance_urgent_delay: Duration,

    /// The threads that compaction may use, each with up to about 250 MB
    #[arg(long, env = "FLOEBERG_MAINTENANCE_THREADS", value_name = "COUNT", default_value = "2")]
    pub maintenance_threads: NonZeroUsize,

    #[command(flatten)]
    pub oidc: oidc::Oidc,

    #[command(flatten)]
    pub webhooks: webhooks::Webhooks,

    /// Serve the freshness and size of each table at /floeberg/v1/metrics, to callers who may read it
    #[arg(long, env = "FLOEBERG_TABLE_METRICS", value_name = "BOOL", default_value = "false")]
    #[arg(action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub table_metrics: bool,

    /// What to log: error, warn, info or debug
    #[arg(long, env = "FLOEBERG_LOG", value_name = "LEVEL", default_value = "info")]
    pub log: Level,

    /// The form of the log's lines
    #[arg(long, env = "FLOEBERG_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    /// A file to append the audit log to, or - for standard output [default: none is kept]
    #[arg(long, env = "FLOEBERG_AUDIT_LOG", value_name = "FILE", value_parser = local_path())]
    pub audit_log: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Role {
    All,
    /// Answer requests, and leave maintenance, reclaim and webhooks to other nodes
    Requests,
    /// Run those, and answer only for its health and metrics
    Jobs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Settings {
    pub fn catalog(&self) -> anyhow::Result<catalog::Settings> {
        Ok(catalog::Settings {
            region: self.region.clone(),
            credential_lifetime: self.credential_lifetime,
            trash_retention: self.trash_retention,
            dropped_retention: self.dropped_retention,
            table_metrics: self.table_metrics,
            history_retention: self.history_retention,
            reclaim_grace: self.reclaim_grace,
            body_timeout: self.body_timeout,
            max_metadata_size: self.max_metadata_size,
            memory_budget: self.memory_budget,
            disk_reserve: self.disk_reserve,
            maintenance: catalog::maintenance::Timing {
                quiet: self.maintenance_quiet,
                patience: self.maintenance_patience,
                urgent_delay: self.maintenance_urgent_delay,
            },
            oidc: self.oidc.settings()?,
            sources: Some(std::sync::Arc::new(crate::sources::Folders::open(self)?)),
        })
    }
}
