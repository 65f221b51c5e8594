//! Compiles a document into statements.

use super::json::{Json, Node};
use super::pattern::Syntax;
use super::{
    Actions, Error, Kind, MAX_POLICY_BYTES, Negatable, Pattern, Policy, Principals, Statement, condition,
    futile,
};

impl Policy {
    /// Compiles a document, or names the first place in it that cannot be evaluated.
    pub fn parse(text: &str, kind: Kind) -> Result<Self, Error> {
        if text.len() > MAX_POLICY_BYTES {
            let problem = format!("it has {} bytes, and at most {MAX_POLICY_BYTES} are allowed", text.len());
            return Err(Node::root(&Json::Null).error(problem));
        }
        let json = Json::parse(text)?;
        let root = Node::root(&json);
        let [version, _, listed] = root.only(["Version", "Id", "Statement"])?;
        let variables = match version {
            None => false,
            Some(version) => match version.text()? {
                "2012-10-17" => true,
                "2008-10-17" => false,
                _ => return Err(version.error("expected \"2012-10-17\"")),
            },
        };
        let syntax = Syntax { wildcards: true, variables, claims: kind == Kind::Trust };
        let nodes = listed.ok_or_else(|| root.error("Statement is missing"))?.items()?;
        let mut futile = None;
        let statements =
            nodes.iter().filter_map(|node| statement(node, kind, syntax, &mut futile).transpose());
        Ok(Self { statements: statements.collect::<Result<_, _>>()?, futile })
    }
}

/// `None` for a statement that is only about other services of AWS, or only for them. Its conditions need not be understood.
fn statement(
    node: &Node<'_>,
    kind: Kind,
    syntax: Syntax,
    futile: &mut Option<Error>,
) -> Result<Option<Statement>, Error> {
    let [_, effect, principal, not_principal, action, not_action, resource, not_resource, conditions] = node
        .only([
            "Sid",
            "Effect",
            "Principal",
            "NotPrincipal",
            "Action",
            "NotAction",
            "Resource",
            "NotResource",
            "Condition",
        ])?;
    let effect = effect.ok_or_else(|| node.error("Effect is missing"))?;
    let allows = match effect.text()? {
        "Allow" => true,
        "Deny" => false,
        _ => return Err(effect.error("expected \"Allow\" or \"Deny\"")),
    };
    if let Some(not_principal) = not_principal.as_ref().filter(|_| allows) {
        return Err(not_principal.error("NotPrincipal goes only with \"Effect\": \"Deny\""));
    }
    let principals = element(node, "Principal", [principal, not_principal], kind != Kind::Identity)?;
    let resources = element(node, "Resource", [resource, not_resource], kind != Kind::Trust)?;
    let named = element(node, "Action", [action, not_action], true)?;
    let mut check = |element: &Option<Negatable<Node>>, rule: fn(&str) -> Result<(), String>| {
        let restriction = element.as_ref().filter(|it| it.negated == allows && futile.is_none());
        restriction
            .and_then(|it| it.listed.each(rule).err())
            .into_iter()
            .for_each(|error| *futile = Some(error));
    };
    check(&named, futile::action);
    check(&resources, futile::resource);
    let actions = named.map(|named| actions(&named, allows)).transpose()?.unwrap_or_default();
    let principals = principals.map(|it| it.read(Principals::parse)).transpose()?;
    if actions.is_empty() {
        return Ok(None);
    }
    let is_tolerated = actions.only_concern_replication()
        || principals.as_ref().is_some_and(|it| !it.negated && it.listed.are_all_services());
    let resources =
        resources.map(|it| it.read(|node| node.each(|arn| resource_arn(arn, syntax)))).transpose();
    let conditions = conditions.map(|it| condition::parse(&it, syntax)).transpose();
    let (resources, conditions) = match resources.and_then(|resources| Ok((resources, conditions?))) {
        Ok((resources, conditions)) => (resources, conditions.unwrap_or_default()),
        // Policies written for AWS pass roles to, and trust, services of all kinds, on conditions that mean nothing
        // here. Such an Allow allows nothing, and such a Deny always applies.
        Err(_) if is_tolerated && allows => return Ok(None),
        Err(_) if is_tolerated => (None, Vec::new()),
        Err(error) => return Err(error),
    };
    Ok(Some(Statement { allows, actions, principals, resources, conditions }))
}

/// The one of an element's two forms that a statement has, if this kind of policy has the element.
fn element<'j>(
    statement: &Node<'j>,
    name: &str,
    forms: [Option<Node<'j>>; 2],
    expected: bool,
) -> Result<Option<Negatable<Node<'j>>>, Error> {
    let (listed, negated) = match forms {
        [Some(_), Some(both)] => return Err(both.error(format!("the statement also has {name}"))),
        [Some(listed), None] => (listed, false),
        [None, Some(listed)] => (listed, true),
        [None, None] if expected => return Err(statement.error(format!("{name} is missing"))),
        [None, None] => return Ok(None),
    };
    if !expected {
        return Err(listed.error(format!("this kind of policy has no {name}")));
    }
    Ok(Some(Negatable { listed, negated }))
}

impl Negatable<Node<'_>> {
    fn read<T>(&self, read: impl FnOnce(&Node<'_>) -> Result<T, Error>) -> Result<Negatable<T>, Error> {
        Ok(Negatable { listed: read(&self.listed)?, negated: self.negated })
    }
}

fn actions(named: &Negatable<Node<'_>>, allows: bool) -> Result<Actions, Error> {
    let mut actions = Actions::default();
    named.listed.each(|text| {
        if !allows && !named.negated && text.to_ascii_lowercase().starts_with("glue:") {
            return Err(format!(
                "Glue calls are decided as s3tables actions, so denying {text:?} stops nothing"
            ));
        }
        actions.add(text)
    })?;
    Ok(if named.negated { actions.complement() } else { actions })
}

fn resource_arn(text: &str, syntax: Syntax) -> Result<Pattern, String> {
    let whole = text.split(':').count() >= 6 || text.ends_with('*');
    if text != "*" && !(text.starts_with("arn:") && whole) {
        return Err(format!("{text:?} is neither \"*\" nor an ARN"));
    }
    Pattern::parse(text, syntax)
}
