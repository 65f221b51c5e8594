//! How long an OIDC issuer's keys are believed.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use catalog::access::{EntityKind, OidcSettings, Origin};
use catalog::{Error, Result};
use parking_lot::Mutex;
use serde_json::json;
use store::testing::Backend;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::access::{create, policy};
use crate::fixture::{self, Cluster, Node};

const MINUTE: Duration = Duration::from_secs(60);

struct Setup {
    cluster: Cluster,
    node: Node,
    url: String,
    /// The seed of the one published key, or `None` while the issuer is down.
    published: Arc<Mutex<Option<u8>>>,
}

fn pair(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

/// One document serves as both the configuration and the key set.
async fn serve(listener: TcpListener, url: String, published: Arc<Mutex<Option<u8>>>) {
    while let Ok((mut socket, _)) = listener.accept().await {
        let mut lines = BufReader::new(&mut socket).lines();
        while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
        let Some(seed) = *published.lock() else { continue };
        let key = json!({"kty": "OKP", "crv": "Ed25519", "x": BASE64.encode(pair(seed).public_key())});
        let body = json!({"issuer": url, "jwks_uri": url, "keys": [key]});
        socket.write_all(format!("HTTP/1.0 200 OK\r\n\r\n{body}").as_bytes()).await.unwrap();
    }
}

impl Setup {
    async fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let (url, published) = (format!("http://{address}"), Arc::new(Mutex::new(Some(1))));
        tokio::spawn(serve(listener, url.clone(), published.clone()));

        let (mut cluster, first) = fixture::start(Backend::Sqlite).await;
        let provider = json!({"Federated": format!("arn:aws:iam::000000000000:oidc-provider/{address}")});
        let trust = policy(json!({"Effect": "Allow", "Principal": provider, "Action": "sts:*"}));
        let role = Some(create(&first, EntityKind::Role, "web", Some(trust)).await);
        let (issuer, audiences) = (url.clone(), vec!["lake".into()]);
        cluster.settings.oidc =
            vec![OidcSettings { issuer, audiences, role_claims: vec![], role, client: None }];
        Self { node: cluster.node().await, cluster, url, published }
    }

    /// Lets `time` pass, then presents a new token signed with the first key.
    async fn after(&self, time: Duration) -> Result<()> {
        self.cluster.clock.advance(time);
        let claims =
            json!({"iss": self.url, "aud": "lake", "sub": "ada", "exp": self.node.now() / 1000 + 60});
        let signed = [json!({"alg": "EdDSA"}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let token = format!("{signed}.{}", BASE64.encode(pair(1).sign(signed.as_bytes())));
        self.node.sessions.authenticate_bearer(&token, Origin::default()).await.map(drop)
    }
}

#[tokio::test]
async fn a_withdrawn_key_stops_within_five_minutes() {
    let setup = Setup::new().await;
    setup.after(Duration::ZERO).await.unwrap();
    *setup.published.lock() = Some(2);
    setup.after(MINUTE).await.unwrap();
    assert!(matches!(setup.after(5 * MINUTE).await, Err(Error::Unauthenticated(_))));
}

#[tokio::test]
async fn known_keys_outlast_an_outage_for_an_hour() {
    let setup = Setup::new().await;
    setup.after(Duration::ZERO).await.unwrap();
    *setup.published.lock() = None;
    setup.after(50 * MINUTE).await.unwrap();
    assert!(matches!(setup.after(11 * MINUTE).await, Err(Error::Unavailable(_))));
    *setup.published.lock() = Some(1);
    setup.after(MINUTE).await.unwrap();
}

#[tokio::test]
async fn callers_who_hang_up_cannot_hurry_the_fetches() {
    let (mut setup, silent) = (Setup::new().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    setup.url = format!("http://{}", silent.local_addr().unwrap());
    setup.cluster.settings.oidc[0].issuer = setup.url.clone();
    setup.node = setup.cluster.node().await;
    let began = std::time::Instant::now();
    for _ in 0..2 {
        tokio::select! {
            _ = silent.accept() => {}
            answer = setup.after(Duration::ZERO) => panic!("answered without a fetch: {answer:?}"),
        }
    }
    assert!(began.elapsed() >= Duration::from_secs(1));
}
