//! Evaluation: conditions, principals, and how the kinds of policy combine.

use std::sync::Arc;

use floeberg_auth::policy::Decision::{Allowed, Denied, NotAllowed};
use floeberg_auth::policy::{
    Action, Decision, Guard, Key, Kind, Policies, Policy, Request, Requester, Value,
};
use serde_json::{Value as Json, json};

pub const HOME: &str = "111111111111";
pub const ALICE: &str = "arn:aws:iam::111111111111:user/alice";
pub const TABLE: &str = "arn:aws:s3tables:us-east-1:111111111111:bucket/lake/table/42";
const AWAY: &str = "222222222222";
/// 2030-01-01T00:00:00Z.
const NOW_MS: i64 = 1_893_456_000_000;

pub fn compile(kind: Kind, statements: Json) -> Arc<Policy> {
    Policy::parse(&json!({"Version": "2012-10-17", "Statement": statements}).to_string(), kind)
        .unwrap()
        .into()
}

fn facts(key: &Key) -> Option<Value<'static>> {
    static GROUPS: std::sync::LazyLock<[String; 2]> = std::sync::LazyLock::new(|| ["a".into(), "b".into()]);
    Some(match key {
        Key::Namespace => Value::Text("Sales"),
        Key::TableName => Value::Text("alice_é"),
        Key::UserName => Value::Text("alice"),
        Key::PrincipalArn => Value::Text(ALICE),
        Key::PrincipalTag(name) if name == "star" => Value::Text("*"),
        Key::PrincipalTag(name) if name == "groups" => Value::List(&*GROUPS),
        Key::SecureTransport => Value::Text("false"),
        Key::CurrentTime => Value::Time(NOW_MS),
        Key::EpochTime => Value::Number(NOW_MS / 1000),
        Key::SourceIp => Value::Address("::ffff:10.1.2.3".parse().unwrap()),
        _ => return None,
    })
}

/// Alice asks to get a table.
pub fn request() -> Request<'static, 'static> {
    let requester = Requester::Aws { account: HOME, arn: ALICE, session_arn: None };
    Request { requester, action: Action::GetTable, resource: TABLE, account: HOME, facts: &facts }
}

pub fn by_identity(policy: Arc<Policy>, request: Request<'_, '_>) -> Decision {
    Policies { identity: &[policy], ..Policies::default() }.decide(request)
}

fn identity(effect: &str) -> Arc<Policy> {
    compile(Kind::Identity, json!({"Effect": effect, "Action": "*", "Resource": "*"}))
}

fn resource(effect: &str, element: &str, principal: Json) -> Arc<Policy> {
    compile(Kind::Resource, json!({"Effect": effect, element: principal, "Action": "*", "Resource": "*"}))
}

#[test]
fn conditions_follow_the_documented_rules() {
    let (absent, groups) = ("sts:ExternalId", "aws:PrincipalTag/Groups");
    for (operator, key, values, holds) in [
        ("StringEquals", "s3tables:namespace", json!(["x", "Sales"]), true),
        ("StringEquals", "S3Tables:Namespace", json!("sales"), false),
        ("StringEquals", "s3tables:namespace", json!("Sal*"), false),
        ("StringNotEquals", "s3tables:namespace", json!(["x", "Sales"]), false),
        ("StringNotEquals", "s3tables:namespace", json!(["x", "y"]), true),
        ("StringEqualsIgnoreCase", "s3tables:tableName", json!("${aws:username}_É"), true),
        ("StringEqualsIgnoreCase", "s3tables:namespace", json!("sale"), false),
        ("StringLike", "s3tables:tableName", json!("${aws:username}_?"), true),
        ("StringLike", "s3tables:tableName", json!("${aws:PrincipalTag/star}"), false),
        ("StringLike", "s3tables:tableName", json!("${sts:ExternalId}*"), false),
        ("StringLike", "s3tables:tableName", json!("${sts:ExternalId, 'ali'}*"), true),
        ("StringLike", "aws:PrincipalTag/star", json!("${*}"), true),
        ("StringLike", "s3tables:namespace", json!("${*}"), false),
        ("StringEquals", absent, json!("x"), false),
        ("StringNotEquals", absent, json!("x"), true),
        ("StringEqualsIfExists", absent, json!("x"), true),
        ("StringEqualsIfExists", "s3tables:namespace", json!("x"), false),
        ("Null", absent, json!(true), true),
        ("Null", absent, json!("false"), false),
        ("Null", "aws:username", json!("true"), false),
        ("Null", "aws:username", json!(false), true),
        ("ForAnyValue:StringEquals", groups, json!(["b", "c"]), true),
        ("ForAllValues:StringEquals", groups, json!(["b", "c"]), false),
        ("ForAllValues:StringEquals", groups, json!(["a", "b", "c"]), true),
        ("ForAnyValue:StringNotEquals", groups, json!("a"), true),
        ("StringNotEquals", groups, json!("a"), false),
        ("ForAllValues:StringEquals", absent, json!("x"), true),
        ("ForAnyValue:StringNotEquals", absent, json!("x"), false),
        ("Bool", "aws:SecureTransport", json!(false), true),
        ("Bool", "aws:SecureTransport", json!("True"), false),
        ("ArnLike", "aws:PrincipalArn", json!("arn:aws:iam::*:user/a*"), true),
        ("ArnNotEquals", "aws:PrincipalArn", json!(ALICE), false),
        ("NumericLessThan", "aws:EpochTime", json!(NOW_MS / 1000), false),
        ("NumericLessThanEquals", "aws:EpochTime", json!("1893456000"), true),
        ("NumericNotEquals", "aws:EpochTime", json!(1.5), true),
        ("DateEquals", "aws:CurrentTime", json!("2030-01-01"), true),
        ("DateEquals", "aws:EpochTime", json!("2030-01-01T01:00:00+01:00"), true),
        ("DateGreaterThan", "aws:CurrentTime", json!("2029-12-31T23:59:59Z"), true),
        ("DateLessThan", "aws:CurrentTime", json!(1_893_456_000), false),
        ("IpAddress", "aws:SourceIp", json!(["2001:db8::/32", "10.0.0.0/8"]), true),
        ("IpAddress", "aws:SourceIp", json!("10.1.2.4"), false),
        ("NotIpAddress", "aws:SourceIp", json!("10.1.2.3"), false),
    ] {
        let condition = json!({operator: {key: values}});
        let statement = json!({"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": condition});
        assert_eq!(
            by_identity(compile(Kind::Identity, statement), request()) == Allowed,
            holds,
            "{condition}"
        );
    }
}

#[test]
fn variables_need_the_current_version() {
    let condition = json!({"StringLike": {"s3tables:tableName": "${aws:username}*"}});
    let old =
        json!({"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": condition}});
    assert_eq!(
        by_identity(Policy::parse(&old.to_string(), Kind::Identity).unwrap().into(), request()),
        NotAllowed
    );
}

#[test]
fn one_side_is_enough_at_home_and_both_are_needed_across_accounts() {
    let by_name = resource("Allow", "Principal", json!({"AWS": ALICE}));
    let by_account = resource("Allow", "Principal", json!({"AWS": HOME}));
    let everyone = resource("Allow", "Principal", json!("*"));
    let another = resource("Allow", "Principal", json!({"AWS": [AWAY, format!("{ALICE}2")]}));
    // The outcomes without and with an identity policy that allows.
    for (policy, account, outcomes) in [
        (&by_name, HOME, [Allowed, Allowed]),
        (&everyone, HOME, [Allowed, Allowed]),
        (&by_account, HOME, [NotAllowed, Allowed]),
        (&another, HOME, [NotAllowed, Allowed]),
        (&by_name, AWAY, [NotAllowed, Allowed]),
        (&everyone, AWAY, [NotAllowed, Allowed]),
        (&by_account, AWAY, [NotAllowed, Allowed]),
        (&another, AWAY, [NotAllowed, NotAllowed]),
    ] {
        let guards = &[Guard { policy, knows_requester: true }];
        let decide = |identity| {
            Policies { identity, guards, ..Policies::default() }.decide(Request { account, ..request() })
        };
        assert_eq!([decide(&[]), decide(&[identity("Allow")])], outcomes, "{policy:?} in {account}");
    }
}

#[test]
fn a_deny_wins_wherever_it_stands() {
    let (allow, both) = ([identity("Allow")], [identity("Allow"), identity("Deny")]);
    let in_one = json!([
        {"Effect": "Allow", "Action": "*", "Resource": "*"},
        {"Effect": "Deny", "Action": "s3tables:gettable", "Resource": TABLE},
    ]);
    assert_eq!(by_identity(compile(Kind::Identity, in_one), request()), Denied);
    let all = Policies { root: true, identity: &allow, ..Policies::default() };
    let of_account = resource("Deny", "Principal", json!({"AWS": HOME}));
    assert_eq!(all.decide(request()), Allowed);
    assert_eq!(Policies { identity: &both, ..all }.decide(request()), Denied);
    assert_eq!(Policies { session: Some(&both), ..all }.decide(request()), Denied);
    let guards = &[Guard { policy: &of_account, knows_requester: false }];
    assert_eq!(Policies { guards, ..all }.decide(request()), Denied);
}

#[test]
fn a_session_policy_only_narrows() {
    let allow = [identity("Allow")];
    let other =
        [compile(Kind::Identity, json!({"Effect": "Allow", "NotAction": "s3tables:Get*", "Resource": "*"}))];
    let decide = |identity, session| Policies { identity, session, ..Policies::default() }.decide(request());
    assert_eq!(decide(&allow, Some(&allow)), Allowed);
    assert_eq!(decide(&allow, Some(&other)), NotAllowed);
    assert_eq!(decide(&[], Some(&allow)), NotAllowed);
}

#[test]
fn a_later_holder_of_a_name_inherits_denials_and_not_grants() {
    let alice = json!({"AWS": ALICE});
    for (effect, element, known, unknown) in [
        ("Allow", "Principal", Allowed, NotAllowed),
        ("Deny", "Principal", Denied, Denied),
        ("Deny", "NotPrincipal", NotAllowed, Denied),
    ] {
        let policy = resource(effect, element, alice.clone());
        let decide = |knows_requester| {
            Policies { guards: &[Guard { policy: &policy, knows_requester }], ..Policies::default() }
                .decide(request())
        };
        assert_eq!((decide(true), decide(false)), (known, unknown), "{effect} {element}");
    }
}

#[test]
fn a_role_is_assumed_only_if_it_trusts() {
    let provider = "arn:aws:iam::111111111111:oidc-provider/id.example";
    let decide = |principal: Json, requester, action| {
        let policy =
            compile(Kind::Trust, json!({"Effect": "Allow", "Principal": principal, "Action": "sts:*"}));
        let guards = &[Guard { policy: &policy, knows_requester: true }];
        let root = action == Action::AssumeRole;
        Policies { root, guards, ..Policies::default() }.decide(Request { requester, action, ..request() })
    };
    let (alice, web) = (request().requester, Requester::Federated(provider));
    assert_eq!(decide(json!({"AWS": HOME}), alice, Action::AssumeRole), Allowed);
    assert_eq!(decide(json!({"AWS": AWAY}), alice, Action::AssumeRole), NotAllowed);
    assert_eq!(decide(json!({"Federated": provider}), web, Action::AssumeRoleWithWebIdentity), Allowed);
    assert_eq!(decide(json!({"AWS": "*"}), web, Action::AssumeRoleWithWebIdentity), NotAllowed);
}

#[test]
fn a_deny_for_everyone_stops_a_web_identity() {
    let provider = "arn:aws:iam::111111111111:oidc-provider/id.example.com";
    let (requester, action) = (Requester::Federated(provider), Action::AssumeRoleWithWebIdentity);
    for (network, decision) in [("10.0.0.0/8", Allowed), ("192.168.0.0/16", Denied)] {
        let outside = json!({"NotIpAddress": {"aws:SourceIp": network}});
        let statements = json!([
            {"Effect": "Allow", "Principal": {"Federated": provider}, "Action": "sts:*"},
            {"Effect": "Deny", "Principal": "*", "Action": "sts:*", "Condition": outside},
        ]);
        let guards = &[Guard { policy: &compile(Kind::Trust, statements), knows_requester: true }];
        let policies = Policies { guards, ..Policies::default() };
        assert_eq!(policies.decide(Request { requester, action, ..request() }), decision);
    }
}

#[test]
fn only_the_start_of_an_impossibly_long_name_is_matched() {
    for (length, decision) in [(4000, Allowed), (5000, NotAllowed)] {
        let long = format!("arn:{}x", "a".repeat(length));
        let like = json!({"StringLike": {"s3tables:tableName": "*x"}});
        let by_name = json!({"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": like});
        let Request { requester, action, resource, account, .. } = request();
        let named = Request { requester, action, resource, account, facts: &|_| Some(Value::Text(&long)) };
        assert_eq!(by_identity(compile(Kind::Identity, by_name), named), decision);
        let by_arn = json!({"Effect": "Allow", "Action": "*", "Resource": "arn:*x*"});
        assert_eq!(
            by_identity(compile(Kind::Identity, by_arn), Request { resource: &long, ..request() }),
            decision
        );
    }
}
