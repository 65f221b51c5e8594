//! Random identity policies, judged here and by `iam-rs`; and wildcards against their definition.
//!
//! `iam-rs` cannot combine kinds of policy, so those rules are in `policy.rs`.

use floeberg_auth::policy::{Action, Decision, Key, Kind, Request, Value};
use iam_rs::{Arn, Context, IAMPolicy, IAMRequest, Principal, PrincipalId};
use serde_json::{Value as Json, json};

use crate::policy::{ALICE, by_identity, compile, request};

const BUCKET: &str = "arn:aws:s3tables:us-east-1:111111111111:bucket";
const ACTIONS: [Action; 4] =
    [Action::GetTable, Action::GetTableData, Action::PutTableData, Action::ListTables];
const NAMES: [&str; 3] = ["sales", "salt", "HR"];

fn one<T: Copy>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn statement(random: &mut fastrand::Rng) -> Json {
    let actions =
        ["*", "s3tables:*", "s3tables:Get*", "s3tables:*Data", "s3tables:GetTable", "s3tables:?etTable"];
    let tables = ["*", "lake", "lake/*", "lake/table/1", "lake/table/?", "l*/table/*2", "pond/*"];
    let mut statement = json!({
        "Effect": one(random, &["Allow", "Allow", "Deny"]),
        one(random, &["Action", "Action", "NotAction"]): [one(random, &actions), one(random, &actions[2..])],
        one(random, &["Resource", "Resource", "NotResource"]): format!("{BUCKET}/{}", one(random, &tables)),
    });
    for _ in 0..random.usize(..3) {
        let operator = one(
            random,
            &["StringEquals", "StringNotEquals", "StringLike", "StringNotLike", "StringEqualsIgnoreCase"],
        );
        let key = one(random, &["s3tables:namespace", "s3tables:tableName"]);
        statement["Condition"][operator][key] =
            json!(one(random, &["sales", "sal*", "hr", "HR", "s?lt", "*"]));
    }
    statement
}

#[test]
fn decisions_agree_with_iam_rs() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut seen = Vec::new();
    for _ in 0..2000 {
        let statements: Json = (0..random.usize(1..4)).map(|_| statement(&mut random)).collect();
        let (action, namespace, name) =
            (one(&mut random, &ACTIONS), one(&mut random, &NAMES), one(&mut random, &NAMES));
        let resource = format!("{BUCKET}/{}", one(&mut random, &["lake", "lake/table/1", "lake/table/12"]));

        let document = json!({"Version": "2012-10-17", "Statement": statements}).to_string();
        let context = Context::new()
            .with_string("s3tables:namespace", namespace)
            .with_string("s3tables:tableName", name);
        let alice = Principal::Aws(PrincipalId::String(ALICE.into()));
        let asked =
            IAMRequest::new_with_context(alice, action.name(), Arn::parse(&resource).unwrap(), context);
        let expected =
            match iam_rs::evaluate_policy(&IAMPolicy::from_json(&document).unwrap(), &asked).unwrap() {
                iam_rs::Decision::Allow => Decision::Allowed,
                iam_rs::Decision::Deny => Decision::Denied,
                iam_rs::Decision::NotApplicable => Decision::NotAllowed,
            };

        let facts = |key: &Key| Some(Value::Text(if *key == Key::Namespace { namespace } else { name }));
        let ours = Request { action, resource: &resource, facts: &facts, ..request() };
        assert_eq!(by_identity(compile(Kind::Identity, statements), ours), expected, "{document} {asked:?}");
        seen.push(expected);
    }
    for decision in [Decision::Allowed, Decision::Denied, Decision::NotAllowed] {
        assert!(seen.iter().filter(|it| **it == decision).count() > 100, "{decision:?} is hardly tried");
    }
}

fn like(pattern: &str, text: &str) -> bool {
    let condition = json!({"StringLike": {"s3tables:tableName": pattern}});
    let policy = compile(
        Kind::Identity,
        json!({"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": condition}),
    );
    by_identity(policy, Request { facts: &|_| Some(Value::Text(text)), ..request() }) == Decision::Allowed
}

fn by_definition(pattern: &[char], text: &[char]) -> bool {
    match (pattern, text) {
        ([], _) => text.is_empty(),
        (['*', rest @ ..], _) => (0..=text.len()).any(|skipped| by_definition(rest, &text[skipped..])),
        ([symbol, rest @ ..], [next, more @ ..]) => {
            (*symbol == '?' || symbol == next) && by_definition(rest, more)
        }
        (_, []) => false,
    }
}

#[test]
fn wildcards_agree_with_their_definition() {
    let mut random = fastrand::Rng::with_seed(8);
    for _ in 0..5000 {
        let mut word =
            |symbols: &[char]| (0..random.usize(..7)).map(|_| one(&mut random, symbols)).collect::<Vec<_>>();
        let (pattern, text) = (word(&['a', 'é', '*', '*', '?']), word(&['a', 'é']));
        let found = like(&String::from_iter(&pattern), &String::from_iter(&text));
        assert_eq!(found, by_definition(&pattern, &text), "{pattern:?} {text:?}");
    }
}

#[test]
fn many_wildcards_do_not_take_exponential_time() {
    assert!(!like(&format!("{}b", "*a".repeat(200)), &"a".repeat(255)));
}
