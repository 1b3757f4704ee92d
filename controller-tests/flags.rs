//! Flags that cannot work stop the start, and say why.

use std::net::TcpListener;

use crate::support::tidegate;

#[test]
fn contradictions_and_bad_values_are_refused() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let cluster = format!("--apiserver-host=http://{}", silent.local_addr().unwrap());
    for (flags, cause) in [
        (
            &["--publish-service=a/b", "--publish-status-address=203.0.113.1"][..],
            "not both",
        ),
        (
            &["--publish-service=a/b/c"],
            r#"--publish-service: "b/c" is not a valid name"#,
        ),
        (
            &["--publish-status-address=203.0.113.1,https://x"],
            r#""https://x" is neither"#,
        ),
        (&["--election-id=No_Good"], r#"--election-id: "No_Good""#),
        (&["--election-ttl=1s"], "from 3s to 1h"),
        (&["--validating-webhook=nowhere"], "--validating-webhook"),
        (
            &["--validating-webhook=127.0.0.1:0", "--validating-webhook-key=key.pem"],
            "give both",
        ),
    ] {
        let listeners = ["http", "https", "admin"].map(|name| format!("--{name}-listen=127.0.0.1:0"));
        let output = tidegate()
            .args(["run", &cluster])
            .args(listeners)
            .args(flags)
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && said.contains(cause), "{flags:?}: {said}");
    }
}
