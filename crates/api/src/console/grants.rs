//! Granting and revoking without writing a policy.

use catalog::access::grant::{self, Level, Scope};
use catalog::access::{Action, EntityKind, EntityName, NewEntity};
use catalog::{BucketName, Error, Namespace, Result, Table};
use maud::{Markup, html};

use super::fields::{Fields, button, primary};
use super::widgets::{part, rows, section};
use super::{Done, Visit, access, links, no_action};

const LEVELS: [(&str, &str); 3] =
    [("read", "Read"), ("write", "Read and write"), ("append", "Only send new rows")];

/// The scopes that take in a table or a namespace, the narrowest first.
pub(super) struct On {
    scopes: Vec<Offer>,
    /// Where its holder should go.
    url: String,
}

struct Offer {
    scope: Scope,
    label: &'static str,
    /// As the grant records it.
    words: String,
}

impl On {
    pub fn table(visit: &Visit, table: &Table) -> Self {
        let (name, bucket_arn, namespace) =
            (links::name_of(visit, table), table.bucket.arn(), table.namespace.clone());
        let (bucket, parts) = (
            links::typed_bucket(&name.bucket),
            Vec::from_iter(table.namespace.0.iter().chain([&table.name])),
        );
        let offer = |scope: Scope, label, parts: &[&String]| Offer {
            words: scope.describe(parts.iter().copied(), &bucket),
            scope,
            label,
        };
        let by_name = Scope::Name {
            bucket_arn: bucket_arn.clone(),
            namespace: namespace.clone(),
            table: table.name.clone(),
        };
        let scopes = vec![
            offer(Scope::Table { arn: table.arn() }, "This table", &parts),
            offer(by_name, "Any table of this name", &parts),
            offer(
                Scope::Namespace { bucket_arn, namespace },
                "Its whole namespace",
                &parts[..parts.len() - 1],
            ),
        ];
        Self { scopes, url: links::table(&name).url }
    }

    pub async fn namespace(visit: &Visit, bucket: &BucketName, name: &Namespace) -> Result<Self> {
        let bucket_arn =
            visit.catalog.namespaces.load_namespace(&visit.caller, bucket, name).await?.bucket.arn();
        let scope = Scope::Namespace { bucket_arn, namespace: name.clone() };
        let words = scope.describe(&name.0, &links::typed_bucket(bucket));
        Ok(Self {
            scopes: vec![Offer { scope, label: "This namespace", words }],
            url: links::namespace(bucket, name).url,
        })
    }

    /// Grants the level and the scope that the form has chosen, and says so.
    pub async fn grant(&self, visit: &Visit, holder: EntityName<'_>, name: &str) -> Result<String> {
        let (level, Offer { scope, words, .. }) = self.chosen(visit)?;
        let (iam, policy) = (&visit.catalog.iam, scope.policy_name());
        let before = iam
            .get_inline_policy(&visit.caller, holder, &policy)
            .await
            .ok()
            .and_then(|it| grant::read(&policy, &it.value));
        iam.put_inline_policy(&visit.caller, holder, &policy, &scope.policy(level, words).to_string())
            .await?;
        let replaced = before
            .filter(|(old, _)| *old != level)
            .map(|(old, _)| format!(" That replaces the grant to {} it.", old.verb()));
        Ok(format!("{name} may now {} {words}.{}", level.verb(), replaced.unwrap_or_default()))
    }

    fn chosen(&self, visit: &Visit) -> Result<(Level, &Offer)> {
        let offer = self.scopes.get(visit.form.parsed::<usize>("scope")?.unwrap_or(0));
        Level::parse(visit.form.required("level")?).zip(offer).ok_or_else(no_action)
    }
}

pub(super) fn levels(form: &Fields) -> Markup {
    form.select("May", "level", &LEVELS)
}

pub(super) async fn show(visit: &Visit, on: &On) -> Markup {
    let (grant, invite) = (visit.fields("grant"), visit.fields("invite"));
    let scopes =
        Vec::from_iter(on.scopes.iter().enumerate().map(|(at, offer)| (at.to_string(), offer.label)));
    let terms = |form: &Fields| html! { (levels(form)) @if scopes.len() > 1 { (form.select("On", "scope", &scopes)) } };
    let (holders, iam) = (holders(visit).await, &visit.catalog.iam);
    let may_invite = iam.may_manage(&visit.caller, Action::CreateUser, EntityName::User("*")).await;
    html! {
        (section("Grants", html! {
            (part(granted(visit, on).await))
            @if !holders.is_empty() {
                (grant.form("inline", html! { (grant.select("Who", "holder", &holders)) (terms(&grant)) (primary("Grant", "grant")) }))
            }
        }))
        @if may_invite { (section("Share with someone new", html! {
            p.hint { "This makes a user with an access key, which signs in to this console and works in every client." }
            (invite.form("inline", html! { (invite.text("User name", "name", "")) (terms(&invite)) (button("Create user and grant", "invite")) }))
        })) }
    }
}

/// Those to whom the caller could grant something, as options.
async fn holders(visit: &Visit) -> Vec<(String, String)> {
    let mut all = Vec::new();
    for kind in [EntityKind::User, EntityKind::Group, EntityKind::Role] {
        let names = access::offered(visit, kind).await.map(|it| it.name);
        all.extend(
            names.map(|name| (format!("{}s/{name}", kind.as_str()), format!("{name} ({})", kind.as_str()))),
        );
    }
    all
}

async fn granted(visit: &Visit, on: &On) -> Result<Markup> {
    let mut found = Vec::new();
    for Offer { scope, label, .. } in &on.scopes {
        for (holder, text) in
            visit.catalog.iam.inline_policies_named(&visit.caller, &scope.policy_name()).await?
        {
            let (kind, level) =
                (holder.kind.as_str(), grant::read(&text.name, &text.value).map(|(level, _)| level));
            let revoke = visit.lone_button(
                "Revoke",
                "revoke",
                &[("holder", &format!("{kind}s/{}", holder.name)), ("policy", &text.name)],
            );
            found.push(html! { tr { td { (links::entity(&holder)) } td { (kind) } td { (level.map_or("", label_of)) } td { (label) } td { (revoke) } } });
        }
    }
    Ok(rows(&["Who", "Kind", "May", "On", "Actions"], found, "There is no grant that you may see."))
}

pub(super) fn label_of(level: Level) -> &'static str {
    LEVELS.iter().find(|(name, _)| *name == level.name()).map_or("", |(_, label)| label)
}

pub(super) async fn change(visit: &Visit, on: &On) -> Result<Done> {
    if visit.action()? == "invite" {
        return invite(visit, on).await;
    }
    let (tab, name) = visit.form.required("holder")?.split_once('/').ok_or_else(no_action)?;
    let (_, holder) = access::parse(tab, name)?;
    match visit.action()? {
        "grant" => on.grant(visit, holder, name).await.map(Done::said),
        "revoke" => revoke(visit, holder, name).await,
        _ => Err(no_action()),
    }
}

pub(super) async fn revoke(visit: &Visit, holder: EntityName<'_>, name: &str) -> Result<Done> {
    let (iam, policy) = (&visit.catalog.iam, visit.form.required("policy")?);
    let text = iam.get_inline_policy(&visit.caller, holder, policy).await?;
    let (level, words) =
        grant::read(policy, &text.value).ok_or_else(|| Error::Invalid(format!("{policy} is not a grant")))?;
    iam.delete_inline_policy(&visit.caller, holder, policy).await?;
    Ok(Done::said(format!("Revoked the grant that let {name} {} {words}.", level.verb())))
}

async fn invite(visit: &Visit, on: &On) -> Result<Done> {
    let (iam, name) = (&visit.catalog.iam, visit.typed("name").unwrap_or_default());
    let user = EntityName::User(name);
    on.chosen(visit)?;
    for action in [Action::PutUserPolicy, Action::CreateAccessKey] {
        if !iam.may_manage(&visit.caller, action, user).await {
            return Err(Error::Denied(format!("No user was made, since you may not perform {action} on it")));
        }
    }
    iam.create_entity(
        &visit.caller,
        EntityKind::User,
        NewEntity { name: name.into(), ..NewEntity::default() },
    )
    .await?;
    let words = on.grant(visit, user, name).await?;
    let (_, key) = iam.create_access_key(&visit.caller, user).await?;
    let shown = html! { (access::secret(visit, &key)) p { "They sign in with it at " a href=(on.url) { (visit.endpoint) (on.url) } } };
    Ok(Done::Secret(format!("{words} Their key is {}.", key.id), shown))
}
