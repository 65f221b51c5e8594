use floeberg_auth::token::{Error, MAX_TOKEN_CHARS, Opened, Purpose, TokenKey};

fn open(key: &TokenKey, purpose: Purpose, token: &str, now_ms: i64) -> Result<Opened<String>, Error> {
    key.open(purpose, token, now_ms)
}

#[test]
fn a_token_opens_under_its_key_and_purpose_until_it_expires() {
    let token = TokenKey::new(&[1; 32]).seal(Purpose::Bearer, &"claims", 1000, 7).unwrap();
    let (key, token) = (TokenKey::new(&[1; 32]), token.expose());
    let opened = Opened { claims: "claims".to_owned(), expires_at_ms: 1000 };
    assert_eq!(open(&key, Purpose::Bearer, token, 999), Ok(opened));
    assert_eq!(open(&key, Purpose::Bearer, token, 1000), Err(Error::Expired));
    assert_eq!(open(&key, Purpose::Session, token, 0), Err(Error::Invalid));
    assert_eq!(open(&TokenKey::new(&[2; 32]), Purpose::Bearer, token, 0), Err(Error::Invalid));
}

#[test]
fn any_change_to_a_token_is_noticed() {
    let key = TokenKey::new(&[1; 32]);
    let token = key.seal(Purpose::Bearer, &"claims", 1000, 7).unwrap();
    let token = token.expose();
    for at in 0..token.len() {
        let other = if token[at..].starts_with('A') { 'B' } else { 'A' };
        let changed = format!("{}{other}{}", &token[..at], &token[at + 1..]);
        assert_eq!(open(&key, Purpose::Bearer, &changed, 0), Err(Error::Invalid));
        assert_eq!(open(&key, Purpose::Bearer, &token[..at], 0), Err(Error::Invalid));
    }
}

#[test]
fn session_keys_follow_from_the_token_and_stay_out_of_debug() {
    let key = TokenKey::new(&[1; 32]);
    let [first, second] = [1, 2].map(|nonce| key.credentials(&"claims", 1000, nonce).unwrap());
    let (id, secret) = key.session_key(first.session_token.expose());
    assert_eq!((id.len(), secret.expose().len()), (20, 40));
    assert_eq!(id, first.access_key_id);
    assert!(secret.matches(first.secret_access_key.expose()));
    assert!(!secret.matches(second.secret_access_key.expose()));
    let shown = format!("{first:?}");
    assert!(!shown.contains(secret.expose()) && !shown.contains(first.session_token.expose()));
}

#[test]
fn oversized_claims_are_refused() {
    let sealed = TokenKey::new(&[1; 32]).seal(Purpose::Bearer, &"x".repeat(MAX_TOKEN_CHARS), 1, 1);
    assert_eq!(sealed.err(), Some(Error::TooLarge));
}
