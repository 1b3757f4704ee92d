//! The webhook, as `kubectl apply` meets it.

use std::fs;
use std::net::SocketAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::install::Install;
use crate::support::{Ingress, Proxy, Request, in_private_network, objects, pki, wait_until};

const CONFIGURATION: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/tidegate-webhook";
const SECRET: &str = "/api/v1/namespaces/tidegate/secrets/tidegate-webhook";

/// Whether it went through, and what kubectl printed beside.
fn kubectl_apply(install: &Install, ingress: Ingress) -> (bool, String) {
    let output = install.try_kubectl(&["apply", "-f", "-"], &Value::from(ingress).to_string());
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

fn faulty(name: &str) -> Ingress {
    Ingress::new(name).annotation("configuration-snippet", "return 200;")
}

/// Replaces the whole `clientConfig`, `caBundle` too. No kube-proxy runs here, so a URL stands in for the Service.
fn point_at(install: &Install, mut client_config: Value, port: u16) {
    client_config["url"] = json!(format!("https://127.0.0.1:{port}/networking/v1/ingresses"));
    set_client_config(install, 0, &client_config);
}

/// `index` is the webhook's place in the shipped configuration.
pub fn set_client_config(install: &Install, index: usize, client_config: &Value) {
    let patch = json!([{"op": "replace", "path": format!("/webhooks/{index}/clientConfig"), "value": client_config}]);
    install.kubectl(&[
        "patch",
        "validatingwebhookconfiguration/tidegate-webhook",
        "--type=json",
        "-p",
        &patch.to_string(),
    ]);
}

#[track_caller]
fn wait_until_denied_by(install: &Install, replica: &Proxy) {
    let denials = || replica.metric("tidegate_check_errors", &[r#"namespace="app""#, r#"ingress="probe""#]);
    let before = denials();
    let path = "/apis/networking.k8s.io/v1/namespaces/app/ingresses?dryRun=All";
    wait_until("this replica denies a faulty Ingress", || {
        install.request("POST", path, Some(&faulty("probe").into())).0 == 400 && denials() > before
    });
}

fn certificate(install: &Install) -> Value {
    install.request("GET", SECRET, None).1["data"]["tls.crt"].take()
}

#[test]
fn admission_uses_the_compiler() {
    in_private_network(|| {
        let install = Install::start();
        assert_eq!(
            kubectl_apply(&install, faulty("earlier")),
            (true, String::new()),
            "no replica, no obstacle"
        );
        let a = install.replica("a").flag("--validating-webhook=127.0.0.1:8441").start();
        let b = install.replica("b").flag("--validating-webhook=:8442").start();
        wait_until("the shipped configuration has its caBundle", || {
            let bundle =
                install.request("GET", CONFIGURATION, None).1["webhooks"][0]["clientConfig"]["caBundle"].take();
            bundle.is_string() && bundle == certificate(&install)
        });
        point_at(&install, json!({}), 8441);
        wait_until_denied_by(&install, &a);

        faults_are_denied_and_doubts_are_warnings(&install, &a);
        no_answer_tells_of_a_secret(&install);
        a_host_of_another_namespace_is_denied_with_the_rule_to_add(&install);
        what_is_not_ours_passes(&install);
        a_proxy_config_is_judged_too(&install);
        bad_requests_are_refused("127.0.0.1:8441".parse().unwrap());
        a_crowd_keeps_no_review_out(&install, &a);
        #[cfg(feature = "waf")]
        a_slow_trial_holds_up_no_other_review(&install);
        replicas_share_a_certificate_and_repair_it(&install, &a, &b);
        drop((a, b));
        a_certificate_can_come_from_files(&install);
    });
}

fn faults_are_denied_and_doubts_are_warnings(install: &Install, replica: &Proxy) {
    assert_eq!(kubectl_apply(install, Ingress::new("shop")), (true, String::new()));
    replica.wait_for_status("http://shop.example.com/", 200);
    assert_eq!(replica.metric("tidegate_check_success", &[r#"ingress="shop""#]), 1.0);

    for (ingress, words) in [
        (faulty("shop"), "configuration-snippet"),
        (Ingress::new("pattern").paths(&[("/(a|b)", "Prefix", "web")]), "/(a|b)"),
        (
            Ingress::new("open").annotation("allowlist-source-range", "10.0.0.0/99"),
            "allowlist-source-range",
        ),
        (Ingress::new("copy").host("shop.example.com"), "app/shop"),
    ] {
        let (applied, said) = kubectl_apply(install, ingress);
        assert!(
            !applied && said.contains("denied the request") && said.contains(words),
            "{said}"
        );
    }
    for (ingress, words) in [
        (
            Ingress::new("slow").annotation("proxy-read-timeout", "60s"),
            "proxy-read-timeout",
        ),
        (Ingress::new("early").to("not-yet"), "not-yet"),
    ] {
        let (applied, said) = kubectl_apply(install, ingress);
        assert!(
            applied && said.starts_with("Warning: ") && said.contains(words),
            "{said}"
        );
    }
}

/// The webhook does not know who is asking.
fn no_answer_tells_of_a_secret(install: &Install) {
    let naming = |name: &str, secret: &str| {
        Ingress::new(name)
            .tls(secret)
            .annotation("auth-type", "basic")
            .annotation("auth-secret", secret)
    };
    // A stored Ingress makes the replica fetch these two, and find one missing and one unusable.
    install.apply(objects::tls_secret(
        "held",
        &pki::issue("held", &["elsewhere.example.com"]),
    ));
    install.apply(objects::tls_secret(
        "unfetched",
        &pki::issue("unfetched", &["elsewhere.example.com"]),
    ));
    for secret in ["held", "absent"] {
        assert!(kubectl_apply(install, naming(secret, secret)).0);
        let about = format!("regarding.name={secret},reason=Closed");
        wait_until("its Secret has been fetched", || {
            !install
                .kubectl(&[
                    "get",
                    "events.events.k8s.io",
                    "-n",
                    "app",
                    "-o",
                    "name",
                    "--field-selector",
                    &about,
                ])
                .is_empty()
        });
    }
    for secret in ["held", "absent", "unfetched", "never-named"] {
        assert_eq!(
            kubectl_apply(install, naming("asking", secret)),
            (true, String::new()),
            "{secret}"
        );
    }
    install.kubectl(&["delete", "ingress", "held", "absent", "asking", "-n", "app"]);
}

fn a_host_of_another_namespace_is_denied_with_the_rule_to_add(install: &Install) {
    install.apply(objects::namespace("sso", json!({})));
    let login = Ingress::new("sso/login")
        .host("shop.example.com")
        .paths(&[("/login", "Prefix", "web")]);
    let (applied, said) = kubectl_apply(install, login.clone());
    let rule = said
        .split_once("add ")
        .and_then(|(_, rest)| rest.split_once(" to hostOwners"))
        .expect(&said)
        .0;
    assert!(!applied);
    install.configure(
        "default",
        json!({"hostOwners": [serde_saphyr::from_str::<Value>(rule).unwrap()]}),
    );
    wait_until("that rule lets it in", || kubectl_apply(install, login.clone()).0);

    // Once it is stored, it can be edited even though it has lost the host.
    install.configure("default", json!({}));
    install.condition("default", "Degraded", "True", "IngressProblems");
    install.condition("default", "Ready", "True", "Ready");
    let (applied, said) = kubectl_apply(install, login.annotation("proxy-body-size", "2m"));
    assert!(applied && said.contains("hostOwners"), "{said}");
}

fn what_is_not_ours_passes(install: &Install) {
    assert_eq!(
        kubectl_apply(install, faulty("foreign").class("other")),
        (true, String::new())
    );
    let relabelled = faulty("earlier").annotation("example.com/owner", "ada");
    assert_eq!(kubectl_apply(install, relabelled), (true, String::new()));
    install.kubectl(&["delete", "ingress", "earlier", "-n", "app"]);
}

fn bad_requests_are_refused(address: SocketAddr) {
    let request = || Request::new(address, "https://localhost/");
    assert_eq!(request().status(), 405);
    assert_eq!(request().post("{}").status(), 400);
    assert_eq!(request().post("[".repeat(100_000)).status(), 400);
    assert_eq!(request().post(vec![b' '; (4 << 20) + 1]).status(), 413);
}

fn a_crowd_keeps_no_review_out(install: &Install, replica: &Proxy) {
    let before = replica.open_files().len();
    let request = Request::new("127.0.0.1:8441".parse().unwrap(), "https://localhost/");
    // Past the handshake, a connection may stay idle for longer than this test waits.
    let _crowd: Vec<_> = (0..300).map(|_| request.connect().unwrap()).collect();
    assert!(!kubectl_apply(install, faulty("crowded")).0);
    assert!(replica.open_files().len() < before + 140);
}

#[cfg(feature = "waf")]
fn a_slow_trial_holds_up_no_other_review(install: &Install) {
    let guarded = |name: &str, rules: &str| {
        let ingress = Ingress::new(name).annotation("enable-modsecurity", "true");
        ingress.annotation("modsecurity-snippet", rules)
    };
    let review = |ingress: Ingress| {
        let object = Value::from(ingress);
        let (name, namespace) = (&object["metadata"]["name"], &object["metadata"]["namespace"]);
        let kind = json!({"group": "networking.k8s.io", "version": "v1", "kind": "Ingress"});
        let resource = json!({"group": "networking.k8s.io", "version": "v1", "resource": "ingresses"});
        let asked = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": "1", "kind": kind, "resource": resource, "name": name, "namespace": namespace,
            "operation": "CREATE", "userInfo": {}, "object": object}});
        let request = Request::new("127.0.0.1:8441".parse().unwrap(), "https://localhost/");
        request.post(asked.to_string()).send().text()
    };
    install.configure("default", json!({"allowSnippetAnnotations": true}));
    wait_until("snippets are allowed", || {
        review(faulty("allowed")).contains(r#""allowed":true"#)
    });
    let rule = |id| format!("SecRule ARGS \"@rx ^(?:.|.|.)*[xy]$\" \"id:{id},phase:1\"\n");
    let slow: String = (1..1000).map(rule).collect();
    std::thread::scope(|scope| {
        let hogs: Vec<_> = (0..20)
            .map(|at| guarded("hog/hog", &format!("SecMarker m{at}\n{slow}")))
            .map(|ingress| scope.spawn(|| review(ingress)))
            .collect();
        wait_until("rules that do not load are denied", || {
            review(guarded("broken", "SecAction \"id:1,explode\"")).contains(r#""allowed":false"#)
        });
        for hog in hogs {
            let answer = hog.join().unwrap();
            assert!(answer.contains("could not be tried in time"), "{answer}");
        }
    });
    install.configure("default", json!({}));
    wait_until("snippets are denied", || {
        review(faulty("denied")).contains(r#""allowed":false"#)
    });
}

fn replicas_share_a_certificate_and_repair_it(install: &Install, a: &Proxy, b: &Proxy) {
    let shared = certificate(install);
    point_at(install, json!({}), 8442);
    wait_until_denied_by(install, b);
    assert_eq!(certificate(install), shared);

    install.delete(objects::secret("tidegate/tidegate-webhook", &[]));
    wait_until("there is a new certificate", || certificate(install).is_string());
    assert_ne!(certificate(install), shared);
    install.assert_idle();
    wait_until_denied_by(install, b);
    point_at(install, json!({}), 8441);
    wait_until_denied_by(install, a);
}

fn a_certificate_can_come_from_files(install: &Install) {
    let folder = tempfile::tempdir().unwrap();
    let identity = pki::issue("webhook", &["127.0.0.1"]);
    let [certificate, key] = [("certificate", identity.certificate), ("key", identity.key)].map(|(name, pem)| {
        fs::write(folder.path().join(name), pem).unwrap();
        format!("--validating-webhook-{name}={}", folder.path().join(name).display())
    });
    point_at(
        install,
        json!({"caBundle": BASE64_STANDARD.encode(pki::authority_pem("ca"))}),
        8443,
    );
    let leases = install.leases();
    let replica = install
        .replica("c")
        .flag("--validating-webhook=:8443")
        .flag("--disable-leader-election");
    wait_until_denied_by(install, &replica.flag(certificate).flag(key).start());
    assert_eq!(install.leases(), leases, "--disable-leader-election holds no Lease");
}

fn a_proxy_config_is_judged_too(install: &Install) {
    let url = json!({"url": "https://127.0.0.1:8441/tidegate/v1/proxyconfigs"});
    set_client_config(install, 1, &url);
    let try_out = |name: &str, spec: Value| {
        let output = install.try_kubectl(
            &["apply", "--dry-run=server", "-f", "-"],
            &objects::proxy_config(name, spec).to_string(),
        );
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    let faulty = || json!({"logFormatUpstream": "$nonsense"});
    wait_until("a faulty spec is denied", || !try_out("default", faulty()).0);
    assert!(try_out("new", faulty()).1.contains("spec.logFormatUpstream"));
    assert_eq!(try_out("new", json!({"proxyBodySize": "8m"})), (true, String::new()));

    // The CRD of a newer version comes before its replicas.
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/ofTomorrow";
    let patch = json!([{"op": "add", "path": field, "value": {"type": "boolean"}}]).to_string();
    install.kubectl(&["patch", "crd/proxyconfigs.tidegate.dev", "--type=json", "-p", &patch]);
    wait_until("an unknown field is only warned of", || {
        let (is_admitted, said) = try_out("new", json!({"ofTomorrow": true}));
        is_admitted && said.contains("spec.ofTomorrow: this version of tidegate has no such field")
    });
    assert!(!try_out("new", json!({"ofTomorrow": true, "logFormatUpstream": "$nonsense"})).0);

    let rules = json!({"enableModsecurity": true, "modsecuritySnippet": "Include /no/such/file"});
    let (is_admitted, said) = try_out("new", rules);
    assert!(is_admitted && said.contains("only once they are stored"), "{said}");
}
