//! STS: who a caller is, and sessions of roles.

use catalog::access::{Origin, RoleSession, SessionRequest};
use catalog::{Catalog, Result};

use crate::form::Form;
use crate::query::{Call, Xml, unsupported};

pub(crate) const VERSION: &str = "2011-06-15";
pub(crate) const NAMESPACE: &str = "https://sts.amazonaws.com/doc/2011-06-15/";
/// The one action that takes no credentials.
pub(crate) const WEB_IDENTITY: &str = "AssumeRoleWithWebIdentity";

pub(crate) async fn dispatch(Call { catalog, caller, form }: Call<'_>, action: &str) -> Result<Xml> {
    match action {
        "GetCallerIdentity" => Ok(Xml::default()
            .text("Arn", caller.arn())
            .text("UserId", caller.user_id())
            .text("Account", caller.account())),
        "AssumeRole" => Ok(encode(&catalog.sessions.assume_role(caller, &decode(form)?).await?)),
        _ => Err(unsupported("STS", action)),
    }
}

pub(crate) async fn assume_role_with_web_identity(
    catalog: &Catalog,
    origin: Origin,
    form: &Form,
) -> Result<Xml> {
    let (token, request) = (form.required("WebIdentityToken")?, decode(form)?);
    let (session, identity) = catalog.sessions.assume_role_with_web_identity(token, origin, &request).await?;
    Ok(encode(&session)
        .text("SubjectFromWebIdentityToken", &identity.subject)
        .text("Audience", &identity.audience)
        .text("Provider", &identity.issuer))
}

fn decode(form: &Form) -> Result<SessionRequest> {
    form.refuse(&["Tags", "TransitiveTagKeys", "SerialNumber", "TokenCode", "SourceIdentity", "ProviderId"])?;
    Ok(SessionRequest {
        role_arn: form.required("RoleArn")?.into(),
        name: form.required("RoleSessionName")?.into(),
        seconds: form.parsed("DurationSeconds")?,
        policy: form.get("Policy").map(Into::into),
        policy_arns: form.members("PolicyArns", ".arn")?,
        external_id: form.get("ExternalId").map(Into::into),
    })
}

fn encode(RoleSession { arn, user_id, credentials }: &RoleSession) -> Xml {
    let credentials = Xml::default()
        .text("AccessKeyId", &credentials.access_key_id)
        .text("SecretAccessKey", credentials.secret_access_key.expose())
        .text("SessionToken", credentials.session_token.expose())
        .time("Expiration", credentials.expires_at_ms);
    let user = Xml::default().text("Arn", arn).text("AssumedRoleId", user_id);
    Xml::default().nest("Credentials", credentials).nest("AssumedRoleUser", user)
}
