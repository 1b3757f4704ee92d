//! The `auth-tls-*` annotations.

use super::authority::Authority;
use super::*;

const REQUIRED: (&str, &str) = ("auth-tls-secret", "app/clients");

fn guarded(pod: &Backend) -> SiteBuilder {
    Site::serving(&[pod])
        .with(ca_secret("clients", "ca"))
        .with(annotated("app", &[REQUIRED]))
}

fn stranger() -> pki::Identity {
    pki::Order {
        name: "eve",
        authority: "stranger",
        ..pki::Order::default()
    }
    .issue()
}

#[test]
fn the_ca_rotates_and_a_deleted_one_closes_the_host_until_it_is_back() {
    let pod = Backend::named("web");
    let mut site = guarded(&pod).start();
    let [ann, eve] =
        [pki::issue("ann", &[]), stranger()].map(|identity| presenting(site.request(SECURE_APP), &identity));
    let clients = [ann, eve, site.request(SECURE_APP)];
    let statuses = || clients.each_ref().map(status_over_both);
    assert_eq!(statuses(), [200, 400, 400]);
    let kept = Http2::connect(&clients[0]);
    assert_eq!(kept.send(&clients[0]).status(), 200);

    site.apply(ca_secret("clients", "stranger"));
    assert_eq!(statuses(), [400, 200, 400]);
    assert!(
        matches!(kept.send(&clients[0]).status(), 400 | 421),
        "a connection outlived its CA"
    );
    site.delete("Secret", "clients");
    assert_eq!(statuses(), [403; 3]);
    site.wait_for_log(&["app/app", "closed", "clients"]);
    site.apply(ca_secret("clients", "ca"));
    assert_eq!(statuses(), [200, 400, 400]);
}

#[test]
fn a_connection_from_before_the_guard_does_not_pass_it() {
    let pod = Backend::named("web");
    let mut site = guarded(&pod).with(Ingress::new("app")).start();
    let request = site.request(SECURE_APP);
    let (mut first, second) = (request.connect().unwrap(), Http2::connect(&request));
    let mut statuses = || {
        [
            request.send_on(&mut first).unwrap().status(),
            second.send(&request).status(),
        ]
    };
    assert_eq!(statuses(), [200, 200]);
    site.annotate(&[REQUIRED]);
    assert!(statuses().iter().all(|status| matches!(status, 400 | 421)));
}

#[test]
fn a_handshake_for_another_name_does_not_count() {
    let pod = Backend::named("web");
    let other = annotated("other", &[("auth-tls-secret", "app/strangers")]);
    let site = guarded(&pod)
        .with(ca_secret("strangers", "stranger"))
        .with(other)
        .with(Ingress::new("open"))
        .start();
    for (sni, identity) in [
        ("other.example.com", Some(stranger())),
        ("open.example.com", None),
        ("", None),
    ] {
        let request = site.request(SECURE_APP).tls(TlsOptions {
            sni: Some(sni.into()),
            identity,
            ..TlsOptions::default()
        });
        assert!(matches!(status_over_both(&request), 400 | 421), "{sni:?}");
    }
    assert_eq!(pod.requests(), 0);
}

#[test]
fn over_plain_http_a_client_cannot_claim_a_certificate() {
    let pod = Backend::named("web");
    let mut site = guarded(&pod).start();
    site.annotate(&[REQUIRED, ("auth-tls-verify-client", "optional")]);
    site.request(APP)
        .header("ssl-client-verify", "SUCCESS")
        .header("ssl-client-subject-dn", "CN=ann")
        .send();
    let seen = pod.last();
    assert_eq!(
        [seen.header("ssl-client-verify"), seen.header("ssl-client-subject-dn")],
        [None, None]
    );
}

#[test]
fn revocation_and_depth_take_effect_live() {
    let (pod, root) = (Backend::named("web"), Authority::root());
    let trusting = |crl: &str| objects::secret("clients", &[("ca.crt", &root.pem()), ("ca.crl", crl)]);
    let mut site = guarded(&pod)
        .with(objects::secret("clients", &[("ca.crt", &root.pem())]))
        .start();
    let upper = root.intermediate("upper");
    let identities = [
        root.issue("a", 1),
        root.issue("b", 2),
        upper.issue("c", 3),
        upper.intermediate("lower").issue("d", 4),
    ];
    let clients = identities.map(|identity| presenting(site.request(SECURE_APP), &identity));
    let statuses = || clients.each_ref().map(Request::status);
    assert_eq!(statuses(), [200, 200, 200, 400]);
    site.annotate(&[REQUIRED, ("auth-tls-verify-depth", "2")]);
    assert_eq!(statuses(), [200; 4]);

    site.apply(trusting(&(root.revoking(1) + &upper.revoking(9))));
    assert_eq!(statuses(), [400, 200, 200, 400]);
    site.wait_for_log(&["client certificate is refused", "CN=a", "certificate revoked"]);
    site.apply(trusting("not a list"));
    assert_eq!(statuses(), [403; 4]);
    site.wait_for_log(&["app/app", "closed", "ca.crl"]);
}

#[test]
fn each_mode_tells_the_backend_and_the_auth_server_the_truth() {
    let (pod, auth) = (Backend::named("web"), Backend::named("auth"));
    let mut site = guarded(&pod).start();
    let expired = pki::Order {
        name: "old",
        expired: true,
        ..pki::Order::default()
    }
    .issue();
    let anonymous = site
        .request(SECURE_APP)
        .header("ssl-client-verify", "SUCCESS")
        .header("ssl-client-cert", "forged");
    let [ann, eve, old] =
        [pki::issue("ann", &[]), stranger(), expired].map(|each| presenting(anonymous.clone(), &each));
    let unverified = Some("FAILED:unable to verify the first certificate");
    for (mode, verdicts) in [
        ("on", [None, Some("SUCCESS"), None, None]),
        ("optional", [Some("NONE"), Some("SUCCESS"), None, None]),
        ("optional_no_ca", [Some("NONE"), Some("SUCCESS"), unverified, None]),
        ("off", [Some("NONE"); 4]),
    ] {
        site.annotate(&[REQUIRED, ("auth-tls-verify-client", mode), ("auth-url", &url_of(&auth))]);
        for (client, verdict) in [&anonymous, &ann, &eve, &old].into_iter().zip(verdicts) {
            assert_eq!(
                status_over_both(client),
                if verdict.is_some() { 200 } else { 400 },
                "{mode}"
            );
            for seen in verdict.iter().flat_map(|_| [pod.last(), auth.last()]) {
                assert_eq!(
                    [seen.header("ssl-client-verify"), seen.header("ssl-client-cert")],
                    [verdict, None],
                    "{mode}"
                );
            }
        }
    }
}

#[test]
fn the_subject_is_matched_on_every_protocol_version() {
    let pod = Backend::named("web");
    let mut site = guarded(&pod).start();
    site.annotate(&[REQUIRED, ("auth-tls-match-cn", "CN=ann,")]);
    for version in rustls::ALL_VERSIONS {
        for (name, rsa, status) in [("ann", false, 200), ("ann", true, 200), ("anna", false, 403)] {
            let identity = Some(
                pki::Order {
                    name,
                    rsa,
                    ..pki::Order::default()
                }
                .issue(),
            );
            let options = TlsOptions {
                identity,
                version: Some(version),
                ..TlsOptions::default()
            };
            assert_eq!(
                status_over_both(&site.request(SECURE_APP).tls(options)),
                status,
                "{name} over {version:?}"
            );
        }
    }
    assert_eq!(site.status(SECURE_APP), 400);
}

#[test]
fn an_error_page_on_the_host_is_served_in_place_of_the_request() {
    let pod = Backend::named("web");
    let mut site = guarded(&pod).start();
    site.annotate(&[REQUIRED, ("auth-tls-error-page", "/help")]);
    site.get(&format!("{SECURE_APP}private"));
    assert_eq!(
        pod.received().iter().map(Message::target).collect::<Vec<_>>(),
        ["/help"]
    );
}

#[test]
fn the_log_names_an_algorithm_that_is_refused() {
    let (pod, folder) = (Backend::named("web"), tempfile::TempDir::new().unwrap());
    for arguments in [
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:secp256k1 -nodes -keyout ca.key -subj /CN=ca -out ca",
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -subj /CN=ann -CA ca -CAkey ca.key -out ann",
    ] {
        let made = std::process::Command::new("openssl")
            .args(arguments.split(' '))
            .current_dir(&folder)
            .output();
        assert!(made.unwrap().status.success(), "{arguments}");
    }
    let [ca, certificate, key] =
        ["ca", "ann", "key"].map(|name| std::fs::read_to_string(folder.path().join(name)).unwrap());
    let site = guarded(&pod)
        .with(objects::secret("clients", &[("ca.crt", &ca)]))
        .start();
    assert_eq!(
        presenting(site.request(SECURE_APP), &pki::Identity { certificate, key }).status(),
        400
    );
    site.wait_for_log(&[
        "client certificate is refused",
        "CN=ann",
        "unsupported algorithm: a key on secp256k1",
    ]);
}
