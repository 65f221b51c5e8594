//! Keys, tokens and grants across nodes, over time, and when a write's outcome is unknown.

use std::time::Duration;

use auth::sigv4::{self, Signature, Signer};
use auth::token::Credentials;
use catalog::access::{EntityKind, EntityName, NewEntity, Origin, SessionRequest};
use catalog::{AccessKey, AuthFailure, BucketName, Caller, Error, Load, PolicyHolder, Result, Table};
use serde_json::{Value, json};
use store::testing::{Backend, Fault};

use crate::fixture::{self, Node, name};

store::on_both_stores!(
    revocations_reach_another_node_within_five_seconds,
    a_revocation_whose_answer_is_lost_still_stops_at_once,
    each_kind_of_token_expires,
    a_secret_opens_only_for_its_own_principal,
    of_a_racing_attach_and_delete_one_fails,
    a_policy_never_outlives_its_bucket,
    a_new_user_does_not_inherit_the_tables_of_its_namesake,
    a_sign_out_ends_the_sessions_made_from_it,
    no_tag_may_use_the_prefix_of_aws,
);

const HOUR: Duration = Duration::from_secs(3600);

pub fn policy(statement: Value) -> String {
    json!({"Version": "2012-10-17", "Statement": statement}).to_string()
}

pub fn everything() -> String {
    policy(json!({"Effect": "Allow", "Action": "s3tables:*", "Resource": "*"}))
}

pub async fn create(node: &Node, kind: EntityKind, name: &str, document: Option<String>) -> String {
    let new = NewEntity { name: name.into(), document, ..NewEntity::default() };
    node.iam.create_entity(&Caller::root(), kind, new).await.unwrap().entity.arn()
}

/// A user that may do anything to tables, and its key.
pub async fn user(node: &Node, name: &str) -> AccessKey {
    create(node, EntityKind::User, name, None).await;
    let (root, user) = (Caller::root(), EntityName::User(name));
    node.iam.put_inline_policy(&root, user, "rights", &everything()).await.unwrap();
    node.iam.create_access_key(&root, user).await.unwrap().1
}

pub async fn holder(node: &Node, key: &AccessKey) -> Result<Caller> {
    node.sessions.authenticate_key(&key.id, key.secret.expose(), Origin::default()).await
}

async fn vended(node: &Node, caller: &Caller) -> Credentials {
    node.iceberg.load_table(caller, &name("t"), &Load::default()).await.unwrap().credentials
}

/// Signs a request for the table's files, and has `node` judge it.
async fn opens(node: &Node, credentials: &Credentials, table: &Table) -> Result<()> {
    let Credentials { access_key_id, secret_access_key, session_token, .. } = credentials.clone();
    let (region, service, session_token) = ("us-east-1".into(), "s3".into(), Some(session_token));
    let signer = Signer { access_key_id, secret_access_key, session_token, region, service };
    let (mut parts, ()) = http::Request::get("http://node/").body(()).unwrap().into_parts();
    signer.sign(&parts.method, &parts.uri, &mut parts.headers, sigv4::EMPTY_SHA256, node.now()).unwrap();
    let signature = Signature::parse((&parts).into()).unwrap().unwrap();
    let (caller, _) =
        node.sessions.check_signer(signature, Origin::default()).await?.verify_s3((&parts).into())?;
    node.files.bucket_table(&caller, &table.s3_bucket()).await.map(drop)
}

async fn revocations_reach_another_node_within_five_seconds(backend: Backend) {
    let (cluster, first) = fixture::start(backend).await;
    let (second, table, root) = (cluster.node().await, first.create("t").await.table, Caller::root());
    let mut held = Vec::new();
    for name in ["keyless", "rightless", "denied", "untouched"] {
        let key = user(&first, name).await;
        let credentials = vended(&first, &holder(&first, &key).await.unwrap()).await;
        opens(&second, &credentials, &table).await.unwrap();
        held.push((key, credentials));
    }

    first.iam.delete_access_key(&root, EntityName::User("keyless"), &held[0].0.id).await.unwrap();
    first.iam.delete_inline_policy(&root, EntityName::User("rightless"), "rights").await.unwrap();
    let denied = json!({"AWS": "arn:aws:iam::000000000000:user/denied"});
    let denial = policy(json!({"Effect": "Deny", "Principal": denied, "Action": "*", "Resource": "*"}));
    first
        .grants
        .put_resource_policy(&root, PolicyHolder::Bucket(&BucketName::default()), &denial)
        .await
        .unwrap();

    for (node, wait) in [(&first, 0), (&second, 5)] {
        tokio::time::sleep(Duration::from_secs(wait)).await;
        assert!(matches!(holder(node, &held[0].0).await, Err(Error::Unauthenticated(_))));
        assert!(matches!(opens(node, &held[0].1, &table).await, Err(Error::Unauthenticated(_))));
        assert!(matches!(opens(node, &held[1].1, &table).await, Err(Error::Denied(_))));
        assert!(matches!(opens(node, &held[2].1, &table).await, Err(Error::Denied(_))));
        opens(node, &held[3].1, &table).await.unwrap();
    }
}

async fn a_revocation_whose_answer_is_lost_still_stops_at_once(backend: Backend) {
    let (_cluster, node) = fixture::start(backend).await;
    let key = user(&node, "ada").await;
    holder(&node, &key).await.unwrap();
    node.store_faults.plan(|_| Some(Fault::AnswerLost));
    let revoked = node.iam.delete_access_key(&Caller::root(), EntityName::User("ada"), &key.id).await;
    assert!(matches!(revoked, Err(Error::Unknown(_))), "{revoked:?}");
    assert!(matches!(holder(&node, &key).await, Err(Error::Unauthenticated(_))));
}

async fn each_kind_of_token_expires(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let (table, ada) =
        (node.create("t").await.table, holder(&node, &user(&node, "ada").await).await.unwrap());
    let trust = json!({"Effect": "Allow", "Principal": {"AWS": ada.arn()}, "Action": "sts:AssumeRole"});
    let role_arn = create(&node, EntityKind::Role, "r", Some(policy(trust))).await;
    node.iam
        .put_inline_policy(&Caller::root(), EntityName::Role("r"), "rights", &everything())
        .await
        .unwrap();
    let request = SessionRequest { role_arn, name: "job".into(), ..SessionRequest::default() };
    let signing =
        [node.sessions.assume_role(&ada, &request).await.unwrap().credentials, vended(&node, &ada).await];
    let bearer = node.sessions.issue_bearer_token(&ada).unwrap().token;

    let restarted = cluster.node().await;
    for (step, expired) in [(HOUR * 9 / 10, false), (HOUR / 10, true)] {
        cluster.clock.advance(step);
        for outcome in [
            opens(&restarted, &signing[0], &table).await,
            opens(&restarted, &signing[1], &table).await,
            restarted.sessions.authenticate_bearer(bearer.expose(), Origin::default()).await.map(drop),
        ] {
            let refused = matches!(outcome, Err(Error::Unauthenticated(AuthFailure::ExpiredToken)));
            assert!(if expired { refused } else { outcome.is_ok() }, "{outcome:?}");
        }
    }
}

async fn a_secret_opens_only_for_its_own_principal(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let key = user(&node, "ada").await;
    let tamper = |tx: &mut store::Tx| tx.execute("UPDATE access_keys SET principal = '000000000000'", &[]);
    assert_eq!(cluster.test.store.write(tamper).await.unwrap(), 1);
    assert!(matches!(holder(&node, &key).await, Err(Error::Internal(_))));
}

async fn of_a_racing_attach_and_delete_one_fails(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let (other, root) = (cluster.node().await, Caller::root());
    create(&node, EntityKind::User, "ada", None).await;
    for round in 0..10 {
        let arn = create(&node, EntityKind::Policy, &format!("p{round}"), Some(everything())).await;
        let (attached, deleted) = tokio::join!(
            node.iam.set_attachment(&root, EntityName::User("ada"), &arn, true),
            other.iam.delete_entity(&root, EntityName::Policy(&arn)),
        );
        assert_ne!(attached.is_ok(), deleted.is_ok(), "{attached:?} {deleted:?}");
        assert_eq!(node.iam.get_entity(&root, EntityName::Policy(&arn)).await.is_ok(), attached.is_ok());
    }
}

async fn a_policy_never_outlives_its_bucket(backend: Backend) {
    let (cluster, node) = fixture::start(backend).await;
    let (other, root, bucket) = (cluster.node().await, Caller::root(), BucketName::default());
    let open = policy(json!({"Effect": "Allow", "Principal": "*", "Action": "*", "Resource": "*"}));
    node.grants.put_resource_policy(&root, PolicyHolder::Bucket(&bucket), &open).await.unwrap();
    node.namespaces.drop_namespace(&fixture::plain(), &bucket, &fixture::namespace("n")).await.unwrap();
    let delete =
        async move { other.buckets.delete_bucket(&fixture::plain(), &BucketName::default()).await.unwrap() };
    let mut first = Some(Fault::Preceded(Box::pin(delete)));
    node.store_faults.plan(move |_| first.take());
    let late = node.grants.put_resource_policy(&root, PolicyHolder::Bucket(&bucket), &open).await;
    assert!(matches!(late, Err(Error::NotFound(_))), "{late:?}");
    assert_eq!(cluster.count("attributes WHERE family = 'policy'").await, 0);
}

async fn a_new_user_does_not_inherit_the_tables_of_its_namesake(backend: Backend) {
    let (_cluster, node) = fixture::start(backend).await;
    let (root, ada) = (Caller::root(), create(&node, EntityKind::User, "ada", None).await);
    node.create("t").await;
    node.grants.set_table_owner(&root, &name("t"), &ada).await.unwrap();
    node.iam.delete_entity(&root, EntityName::User("ada")).await.unwrap();
    assert_eq!(create(&node, EntityKind::User, "ada", None).await, ada);
    assert_eq!(node.grants.table_owner(&root, &name("t")).await.unwrap(), format!("deleted:{ada}"));
}

async fn a_sign_out_ends_the_sessions_made_from_it(backend: Backend) {
    let (_cluster, node) = fixture::start(backend).await;
    let (table, ada) =
        (node.create("t").await.table, holder(&node, &user(&node, "ada").await).await.unwrap());
    let trust = json!({"Effect": "Allow", "Principal": {"AWS": ada.arn()}, "Action": "sts:AssumeRole"});
    let role_arn = create(&node, EntityKind::Role, "r", Some(policy(trust))).await;
    node.iam
        .put_inline_policy(&Caller::root(), EntityName::Role("r"), "rights", &everything())
        .await
        .unwrap();
    let token = node.sessions.sign_in(&ada).unwrap().token;
    let signed_in = node.sessions.authenticate_bearer(token.expose(), Origin::default()).await.unwrap();
    let request = SessionRequest { role_arn, name: "job".into(), ..SessionRequest::default() };
    let session = node.sessions.assume_role(&signed_in, &request).await.unwrap().credentials;
    opens(&node, &session, &table).await.unwrap();

    node.sessions.sign_out(&signed_in).await.unwrap();
    assert!(matches!(opens(&node, &session, &table).await, Err(Error::Unauthenticated(_))));
}

async fn no_tag_may_use_the_prefix_of_aws(backend: Backend) {
    let (_cluster, node) = fixture::start(backend).await;
    create(&node, EntityKind::User, "ada", None).await;
    let (root, tag) = (Caller::root(), ("AWS:x".to_owned(), "1".to_owned()));
    let bucket = catalog::aws::Subject::Bucket(BucketName::default());
    for outcome in [
        node.iam.tag_entity(&root, EntityName::User("ada"), vec![tag.clone()]).await,
        node.configuration.tag(&root, &bucket, [tag].into()).await,
    ] {
        assert!(matches!(&outcome, Err(Error::Invalid(why)) if why.contains("reserved")), "{outcome:?}");
    }
}
