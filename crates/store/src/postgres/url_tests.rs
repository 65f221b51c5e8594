use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::*;

fn hosts(url: &str) -> Vec<String> {
    let hosts = Url::parse(url).unwrap().hosts;
    hosts.iter().map(|Host { name, address, port }| format!("{name} {address} {port}")).collect()
}

#[test]
fn hosts_are_read_as_libpq_reads_them() {
    assert_eq!(hosts("postgres://u@a:1,b,[::1]:3/db"), ["a a 1", "b b 5432", "::1 ::1 3"]);
    assert_eq!(hosts("postgresql://u@ignored:9/db?host=a,b&port=7"), ["a a 7", "b b 7"]);
    assert_eq!(hosts("postgres://u@db/?hostaddr=10.0.0.1"), ["db 10.0.0.1 5432"]);
    assert_eq!(hosts("postgres://u@%2Ftmp:5/db"), ["/tmp /tmp 5"]);
    assert_eq!(hosts("postgres:///db?user=a@b"), ["/var/run/postgresql /var/run/postgresql 5432"]);
}

#[test]
fn any_password_comes_through() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let password: String = (0..random.usize(1..12)).map(|_| random.char('!'..'\u{ff}')).collect();
        let escaped = utf8_percent_encode(&password, NON_ALPHANUMERIC);
        for url in [format!("postgres://u:{escaped}@h/db"), format!("postgres://u@h?password={escaped}")] {
            assert_eq!(Url::parse(&url).unwrap().password.as_ref(), Some(&password));
        }
    }
    for unescaped in ["a?b", "a/b", "a:b"] {
        let url = Url::parse(&format!("postgres://u:{unescaped}@h/db?sslmode=require")).unwrap();
        assert_eq!((url.password.as_deref(), url.tls.mode), (Some(unescaped), SslMode::Require));
    }
}

#[test]
fn what_cannot_work_is_refused_by_its_name_and_without_its_value() {
    let refused =
        ["target_session_attrs", "gssencmode", "sslmode", "port", "connect_timeout", "sslcert", "typo"];
    for name in refused.into_iter().chain(UNSUPPORTED) {
        let refusal = Url::parse(&format!("postgres://u:hidden@h/db?{name}=hidden")).err().unwrap();
        assert!(refusal.contains(name) && !refusal.contains("hidden"), "{refusal}");
    }
}
