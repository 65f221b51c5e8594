//! The URL of a PostgreSQL database. A refusal never shows its password.
#![no_main]

libfuzzer_sys::fuzz_target!(|rest: &str| {
    let _ = store::PostgresUrl::parse(&format!("postgres://{rest}"));
    if let Err(refusal) = store::PostgresUrl::parse(&format!("postgres://user:Zq7hidden@{rest}")) {
        assert!(!refusal.contains("Zq7hidden") || rest.contains(['Z', '%']));
    }
});
