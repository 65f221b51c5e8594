//! What the parser takes, and how it words a refusal.

use floeberg_auth::policy::{Decision, Kind, MAX_POLICY_BYTES, Policy};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value as Json, json};

use crate::policy::{by_identity, compile, request};

fn good() -> Json {
    json!({"Effect": "Allow", "Action": "s3tables:GetTable", "Resource": "*"})
}

/// A policy whose second statement is a good one with `changes`, where null removes an element.
fn changed(changes: &Json) -> String {
    let mut statement = good();
    let fields = statement.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    json!({"Version": "2012-10-17", "Statement": [good(), statement]}).to_string()
}

#[test]
fn a_statement_that_cannot_be_evaluated_is_refused_at_its_place() {
    let condition = |operator: &str, key: &str, value: Json| json!({"Condition": {operator: {key: value}}});
    for (changes, place, problem) in [
        (json!({"Effect": "allow"}), ".Effect", "\"Allow\" or \"Deny\""),
        (json!({"Effect": null}), "", "Effect is missing"),
        (json!({"Resource": null}), "", "Resource is missing"),
        (json!({"Conditions": {}}), ".Conditions", "unknown element"),
        (json!({"NotAction": "*"}), ".NotAction", "also has Action"),
        (json!({"Principal": "*"}), ".Principal", "has no Principal"),
        (json!({"Action": []}), ".Action", "empty"),
        (json!({"Action": ["s3tables:Get*", "s3tables:GetTabel"]}), ".Action[1]", "names no action"),
        (json!({"Action": "GetTable"}), ".Action", "not an action"),
        (json!({"Action": [["*"]]}), ".Action[0]", "expected a string"),
        (json!({"Effect": "Deny", "Action": "glue:DeleteTable"}), ".Action", "stops nothing"),
        (json!({"Resource": "lake"}), ".Resource", "nor an ARN"),
        (json!({"Resource": "arn:aws:s3tables:::bucket/${aws:username"}), ".Resource", "no closing"),
        (json!({"Resource": "arn:aws:s3tables:::bucket/${aws:nick}"}), ".Resource", "not a condition key"),
        (condition("StringEqual", "aws:username", json!("a")), ".Condition.StringEqual", "unknown condition"),
        (
            condition("NullIfExists", "aws:username", json!(true)),
            ".Condition.NullIfExists",
            "unknown condition",
        ),
        (condition("StringLike", "aws:SourceVpc", json!("a")), ".Condition.StringLike.aws:SourceVpc", "key"),
        (
            condition("StringLike", "id.example:sub", json!("a")),
            ".Condition.StringLike.id.example:sub",
            "key",
        ),
        (
            condition("Bool", "aws:SecureTransport", json!("yes")),
            ".Condition.Bool.aws:SecureTransport",
            "true",
        ),
        (condition("IpAddress", "aws:SourceIp", json!("10/8")), ".Condition.IpAddress.aws:SourceIp", "range"),
        (
            condition("DateEquals", "aws:EpochTime", json!(2030)),
            ".Condition.DateEquals.aws:EpochTime",
            "time",
        ),
    ] {
        let error = Policy::parse(&changed(&changes), Kind::Identity).unwrap_err();
        assert_eq!(error.place, format!("Statement[1]{place}"), "{changes}");
        assert!(error.problem.contains(problem), "{changes}: {error}");
    }
}

#[test]
fn a_principal_must_be_one_that_can_call() {
    for (element, principal, problem) in [
        ("Principal", json!("111111111111"), "an object"),
        ("Principal", json!({}), "no principal"),
        ("Principal", json!({"CanonicalUser": "79a5"}), "unknown element"),
        ("Principal", json!({"AWS": "arn:aws:iam::111111111111:user/*"}), "wildcard"),
        ("Principal", json!({"AWS": "arn:aws:iam::111111111111:group/g"}), "not an account id"),
        ("Principal", json!({"Federated": "id.example"}), "oidc-provider"),
        ("NotPrincipal", json!({"AWS": "111111111111"}), "only with"),
    ] {
        let mut statement = good();
        statement[element] = principal;
        let error = Policy::parse(&json!({"Statement": statement}).to_string(), Kind::Resource).unwrap_err();
        assert!(error.place.starts_with(&format!("Statement.{element}")), "{error}");
        assert!(error.problem.contains(problem), "{error}");
    }
}

#[test]
fn a_broken_document_is_refused_at_its_place() {
    for (text, message) in [
        ("{\r\n  \"Statement\": [,]\r\n}", "line 2 column 17: expected value"),
        (r#"{"Statement": {"Effect": "Deny", "Effect": "Allow"}}"#, "the key \"Effect\" is repeated"),
        (r#"{"Version": "2012-10-18", "Statement": []}"#, "Version: expected \"2012-10-17\""),
        ("{}", "the document: Statement is missing"),
        ("[]", "the document: expected an object"),
        (&"[".repeat(10_000), "recursion limit exceeded"),
        (&" ".repeat(MAX_POLICY_BYTES + 1), "at most 131072 are allowed"),
    ] {
        let error = Policy::parse(text, Kind::Identity).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let text = serde_json::to_string_pretty(&json!({"Statement": good()})).unwrap();
    let saved = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
    assert_eq!(
        by_identity(Policy::parse(&saved, Kind::Identity).unwrap().into(), request()),
        Decision::Allowed
    );
}

#[test]
fn statements_about_other_services_are_accepted_and_grant_nothing() {
    let statements = json!([
        {"Effect": "Allow", "Action": ["glue:*", "s3tables:PutTableReplication"], "Resource": "*"},
        {"Effect": "Allow", "Action": "kms:Decrypt", "Resource": "*", "Condition": {"StringLike": {"kms:ViaService": "s3.*"}}},
    ]);
    assert_eq!(by_identity(compile(Kind::Identity, statements), request()), Decision::NotAllowed);
}

#[test]
fn a_statement_for_a_service_of_aws_may_have_any_condition() {
    let mut statement = good();
    statement["Principal"] = json!({"Service": "replication.s3tables.amazonaws.com"});
    statement["Condition"] = json!({"StringEquals": {"aws:SourceAccount": "111111111111"}});
    assert_eq!(compile(Kind::Resource, statement).principals().count(), 0);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_in_a_statement_is_refused_at_its_place_or_evaluated(text in "([a*?$é{}:/,' ]|\\$\\{aws:username|arn:){0,12}") {
        let condition = |operator: &str| json!({"Condition": {operator: {"s3tables:tableName": text}}});
        let operators = ["StringLike", "StringEqualsIgnoreCase", "DateEquals", "IpAddress"].map(condition);
        for changes in operators.iter().chain(&[json!({"Action": text}), json!({"Resource": text})]) {
            match Policy::parse(&changed(changes), Kind::Identity) {
                Ok(policy) => prop_assert_eq!(by_identity(policy.into(), request()), Decision::Allowed),
                Err(error) => prop_assert!(error.place.starts_with("Statement[1].")),
            }
        }
    }
}
