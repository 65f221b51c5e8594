//! The settings for tokens from an OpenID Connect issuer.

use catalog::access::OidcSettings;

#[derive(clap::Args)]
pub struct Oidc {
    /// The URL of an OpenID Connect issuer whose tokens are accepted, exactly as in their "iss"
    #[arg(long, env = "FLOEBERG_OIDC_ISSUER", value_name = "URL")]
    oidc_issuer: Option<String>,

    /// The audiences that a token may be for, with commas between them
    #[arg(long, env = "FLOEBERG_OIDC_AUDIENCE", value_name = "NAMES", value_delimiter = ',')]
    oidc_audience: Vec<String>,

    /// A claim that lists the roles of a token's bearer, by name or ARN
    #[arg(long, env = "FLOEBERG_OIDC_ROLE_CLAIM", value_name = "CLAIM")]
    oidc_role_claim: Option<String>,

    /// The role, by name or ARN, of a bearer whose claim gives none
    #[arg(long, env = "FLOEBERG_OIDC_ROLE", value_name = "ROLE")]
    oidc_role: Option<String>,
}

impl Oidc {
    /// Checked here and not by clap, which would not see the settings file's part.
    pub fn settings(&self) -> anyhow::Result<Option<OidcSettings>> {
        let (role_claim, role) = (self.oidc_role_claim.clone(), self.oidc_role.clone());
        let audiences: Vec<String> = self.oidc_audience.iter().map(|it| it.trim().into()).collect();
        match self.oidc_issuer.clone() {
            None if audiences.is_empty() && role_claim.is_none() && role.is_none() => Ok(None),
            None => anyhow::bail!("the other --oidc settings need --oidc-issuer"),
            Some(_) if audiences.is_empty() => anyhow::bail!("--oidc-issuer needs --oidc-audience"),
            Some(issuer) => Ok(Some(OidcSettings { issuer, audiences, role_claim, role })),
        }
    }
}
