//! No secret value is shown.

use serde_json::json;

use super::*;

#[test]
fn no_log_dump_or_metric_holds_a_secret_value() {
    let pod = Backend::named("web");
    let auth = Backend::always(
        Reply::status(200)
            .header("X-Token", "hush-token")
            .header("Set-Cookie", "hush-cookie"),
    );
    let (identity, ca) = (pki::issue("app", &["app.example.com"]), pki::authority_pem("ca"));
    let guards = [
        ("auth-url", &*url_of(&auth)),
        ("auth-response-headers", "X-Token"),
        ("backend-protocol", "HTTPS"),
        ("proxy-ssl-secret", "app/identity"),
    ];
    let broken = [
        ("tls.crt", "hush-crt"),
        ("tls.key", "-----BEGIN hush-key"),
        ("ca.crt", "-----BEGIN hush-ca-----\nhush"),
    ];
    let mut site = Site::serving(&[&pod])
        .with(users("ann:{PLAIN}hush-password\nbob:hush-unhashed\nhush-line"))
        .with(objects::secret(
            "identity",
            &[
                ("tls.crt", &identity.certificate),
                ("tls.key", &identity.key),
                ("ca.crt", &ca),
            ],
        ))
        .with(objects::secret("broken", &broken))
        .with(annotated("app", &[&BASIC[..], &guards].concat()).tls("identity"))
        .with(
            annotated(
                "other",
                &[("auth-tls-secret", "app/broken"), ("proxy-ssl-secret", "app/broken")],
            )
            .tls("broken"),
        )
        .flag("--v=5")
        .start();
    let attempts = ["ann:hush-password", "ann:hush-guess", "bob:hush-unhashed"];
    assert_eq!(
        attempts.map(|attempt| signed_in(site.request(SECURE_APP), attempt).status()),
        [200, 401, 401]
    );
    site.wait_for_log(&["app/other", "broken"]);
    let pages = ["/dump", "/metrics"].map(|path| site.admin(path).send().text());
    assert!(pages.iter().all(|page| page.contains("app.example.com")));
    site.apply(objects::object(
        "v1",
        "Secret",
        "users",
        json!({"data": {"auth": "ann:hush-not-base64"}}),
    ));
    let exit = site.stop();
    assert!(exit.stdout.lines().count() >= attempts.len());

    let shown = [pages.concat(), exit.stdout, exit.stderr].concat();
    let as_bytes = format!("{:?}", b"hush").replace(['[', ']'], "");
    let key_line = identity.key.lines().nth(2).unwrap();
    for secret in ["hush", &as_bytes, key_line, &BASE64_STANDARD.encode(attempts[0])] {
        assert_eq!(shown.lines().find(|line| line.contains(secret)), None);
    }
}
