//! What a long policy adds to a request.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use auth::policy::{Action, Decision, Kind, Policies, Policy, Request, Requester};
use serde_json::{Value, json};

use crate::api::{Api, Key};
use crate::client::{self, Client};
use crate::options::Options;
use crate::report::Report;
use crate::table::{Summary, Table};

const STATEMENTS: usize = 100;
/// The difference is small beside the noise, so the two users take many short turns in each round.
const TURNS: u32 = 10;

/// Loads of a small table by a user with one statement, and by one with a hundred.
pub fn long_policy(options: &Options, report: &mut Report) -> Result<()> {
    let server = options.start_server(&[])?;
    let root = server.api();
    let mut load = [Client::Load(Table::with_snapshots(root, 1, Summary::Bare)?)];
    let users = [user_with(root, 1)?, user_with(root, STATEMENTS)?];
    let mut best = [0f64; 2];
    for _ in 0..options.rounds * TURNS {
        for (user, best) in users.iter().zip(&mut best) {
            *best = best.max(client::measure(user, &mut load, options.seconds / TURNS)?);
        }
    }
    let [short, long] = best.map(|rate| 1e6 / rate);
    let figure = format!("{short:.1} then {long:.1} µs: {:+.1} µs", long - short);
    report.figure(
        &format!("Load, under 1 then {STATEMENTS} policy statements"),
        &figure,
        "+20 µs",
        long - short <= 20.0,
    );
    let alone = decision_time()?.as_secs_f64() * 1e6;
    report.figure(
        &format!("One decision under {STATEMENTS} statements, without the request"),
        &format!("{alone:.1} µs"),
        "20 µs",
        alone <= 20.0,
    );
    Ok(())
}

/// The best of many short batches, in this process.
fn decision_time() -> Result<Duration> {
    const BATCH: u32 = 20;
    let identity = &[Policy::parse(&policy(STATEMENTS), Kind::Identity)?.into()];
    let account = "000000000000";
    let request = Request {
        requester: Requester::Aws { account, arn: "arn:aws:iam::000000000000:user/u", session_arn: None },
        action: Action::GetTableData,
        resource: "arn:aws:s3tables:us-east-1:000000000000:bucket/warehouse/table/0",
        account,
        facts: &|_| Some(auth::policy::Value::Text("bench")),
    };
    let allowed =
        |_| Policies { identity, ..Policies::default() }.decide(black_box(request)) == Decision::Allowed;
    (0..1000).try_fold(Duration::MAX, |best, _| {
        let began = Instant::now();
        ensure!((0..BATCH).all(allowed), "the policy refused the request");
        Ok(best.min(began.elapsed() / BATCH))
    })
}

/// Every statement matches a load's actions and resource, and only the last one's condition holds, so none
/// can be passed over.
fn policy(statements: usize) -> String {
    let statement = |left: usize| {
        let namespace = if left == 0 { "b*".into() } else { format!("team_{left}_*") };
        json!({
            "Effect": "Allow",
            "Action": ["s3tables:Get*", "s3tables:List*"],
            "Resource": ["arn:aws:s3tables:*:*:bucket/warehouse/table/*", "arn:aws:s3tables:*:*:bucket/warehouse"],
            "Condition": {"StringLikeIfExists": {"s3tables:namespace": namespace}},
        })
    };
    let listed = Value::from_iter((0..statements).rev().map(statement));
    json!({"Version": "2012-10-17", "Statement": listed}).to_string()
}

fn user_with(root: &Api, statements: usize) -> Result<Api> {
    let iam = |action: &str, form: &str| {
        let target = format!("/?Action={action}&UserName=user{statements}");
        anyhow::Ok(String::from_utf8(root.connect()?.fetch(root.post(&target, form))?)?)
    };
    iam("CreateUser", "")?;
    iam("PutUserPolicy", &format!("PolicyName=rights&PolicyDocument={}", policy(statements)))?;
    let reply = iam("CreateAccessKey", "")?;
    let element = |name: &str| {
        let text = reply.split(&format!("<{name}>")).nth(1).and_then(|rest| rest.split('<').next());
        text.map(str::to_owned).with_context(|| format!("the reply has no {name}"))
    };
    root.as_user(&Key { id: element("AccessKeyId")?, secret: element("SecretAccessKey")? })
}
