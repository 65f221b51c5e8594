//! The settings for OpenID Connect issuers.

use anyhow::{Result, ensure};
use catalog::access::{OidcClient, OidcSettings};

#[derive(clap::Args)]
pub struct Oidc {
    /// The URLs of the OpenID Connect issuers whose tokens are accepted, exactly as in their "iss", with commas between them
    #[arg(long, env = "FLOEBERG_OIDC_ISSUER", value_name = "URL", value_delimiter = ',')]
    oidc_issuer: Vec<String>,

    /// The audiences that a token may be for, with commas between them
    #[arg(long, env = "FLOEBERG_OIDC_AUDIENCE", value_name = "NAMES", value_delimiter = ',')]
    oidc_audience: Vec<String>,

    /// The claims that list the roles of a token's bearer, by name or ARN, with commas between them
    #[arg(long, env = "FLOEBERG_OIDC_ROLE_CLAIM", value_name = "CLAIM", value_delimiter = ',')]
    oidc_role_claim: Vec<String>,

    /// The role, by name or ARN, of a bearer whose claims give none
    #[arg(long, env = "FLOEBERG_OIDC_ROLE", value_name = "ROLE")]
    oidc_role: Option<String>,

    /// The console's client id at each issuer, in their order, so that people can sign in there. Leave one empty for none
    #[arg(long, env = "FLOEBERG_OIDC_CLIENT_ID", value_name = "ID", value_delimiter = ',')]
    oidc_client_id: Vec<String>,

    /// The secret of each of those clients, in the same order. A public client has none
    #[arg(
        long,
        env = "FLOEBERG_OIDC_CLIENT_SECRET",
        hide_env_values = true,
        value_name = "SECRET",
        value_delimiter = ','
    )]
    oidc_client_secret: Vec<String>,
}

impl Oidc {
    /// Checked here and not by clap, which would not see the settings file's part.
    pub fn settings(&self) -> Result<Vec<OidcSettings>> {
        let [issuers, audiences, role_claims, ids, secrets] = [
            &self.oidc_issuer,
            &self.oidc_audience,
            &self.oidc_role_claim,
            &self.oidc_client_id,
            &self.oidc_client_secret,
        ]
        .map(|list| Vec::from_iter(list.iter().map(|it| it.trim().to_owned())));
        let is_bare = [&audiences, &role_claims, &ids, &secrets].iter().all(|it| it.is_empty())
            && self.oidc_role.is_none();
        ensure!(is_bare || !issuers.is_empty(), "the other --oidc settings need --oidc-issuer");
        ensure!(
            ids.is_empty() || ids.len() == issuers.len(),
            "--oidc-client-id needs one id, or an empty one, for each issuer"
        );
        ensure!(
            secrets.is_empty() || secrets.len() == ids.len(),
            "--oidc-client-secret needs one secret, or an empty one, for each client id"
        );
        let settings = |(at, issuer): (usize, &String)| {
            let given = |list: &[String]| list.get(at).filter(|it| !it.is_empty()).cloned();
            let client = given(&ids).map(|id| OidcClient { id, secret: given(&secrets).map(Into::into) });
            ensure!(
                client.is_some() || !audiences.is_empty(),
                "--oidc-issuer needs --oidc-audience or --oidc-client-id"
            );
            ensure!(!issuers[..at].contains(issuer), "--oidc-issuer names {issuer} twice");
            let (audiences, role_claims, role) =
                (audiences.clone(), role_claims.clone(), self.oidc_role.clone());
            Ok(OidcSettings { issuer: issuer.clone(), audiences, role_claims, role, client })
        };
        issuers.iter().enumerate().map(settings).collect()
    }
}
