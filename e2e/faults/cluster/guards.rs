//! A guard's Secret is fetched apart from its Ingress. No moment in between may let anybody in.

use serde_json::json;

use crate::access::{BASIC, annotated, ca_secret, presenting, signed_in, users};
use crate::support::*;

#[track_caller]
fn assert_never_asked_for(pod: &Backend, target: &str) {
    assert!(
        pod.received().iter().all(|request| request.target() != target),
        "{target} reached the pod"
    );
}

pub fn a_guard_holds_from_the_first_request(cluster: &Cluster) {
    let (pod, proxy) = (Backend::named("private"), super::replica(cluster).start());
    cluster.apply_all(objects::service("private", &[&pod]));
    cluster.apply(ca_secret("clients", "ca"));
    let [ann, eve] = ["ann", "eve"].map(|name| pki::issue(name, &[]));
    let forbidden = [
        proxy.request("http://denied.example.com/forbidden").from("192.0.2.7"),
        presenting(proxy.request("https://mutual.example.com/forbidden"), &eve),
        proxy.request("http://broken.example.com/forbidden"),
    ];
    let attempts = forbidden.each_ref().map(Traffic::start);

    let broken = annotated("broken-guard", &[("whitelist-source-range", "198.51.100.0/33")]).host("broken.example.com");
    let ingresses = [
        annotated("denied", &[("denylist-source-range", "192.0.2.0/24")]).to("private"),
        annotated(
            "mutual",
            &[("auth-tls-secret", "app/clients"), ("auth-tls-match-cn", "CN=ann")],
        )
        .to("private"),
        broken.paths(&[("/forbidden", "Prefix", "private")]),
        Ingress::new("broken").to("private"),
    ];
    cluster.apply_all(ingresses.map(Into::into));
    for permitted in [
        proxy.request("http://denied.example.com/"),
        presenting(proxy.request("https://mutual.example.com/"), &ann),
        proxy.request("http://broken.example.com/"),
    ] {
        wait_until(&format!("{} is served", permitted.host), || permitted.status() == 200);
    }
    for each in attempts.iter() {
        each.wait_for_more();
    }
    assert_eq!(forbidden.each_ref().map(Request::status), [403, 403, 503]);
    assert_never_asked_for(&pod, "/forbidden");
}

/// The Secret returns with another password, so that a remembered one cannot pass for recovery.
pub fn a_guard_whose_secret_is_deleted_lets_nobody_in(cluster: &Cluster) {
    const URL: &str = "http://guarded.example.com/";
    let (pod, proxy) = (Backend::named("guarded"), super::replica(cluster).start());
    let (bystanders, anonymous) = (
        Traffic::start(&proxy.request(APP)),
        Traffic::start(&proxy.request(&format!("{URL}anonymous"))),
    );
    let [first, second] = ["ann:first", "ann:second"].map(|credentials| signed_in(proxy.request(URL), credentials));
    cluster.apply_all(objects::service("guarded", &[&pod]));
    cluster.apply_all([
        users("ann:{PLAIN}first"),
        annotated("guarded", &BASIC).to("guarded").into(),
    ]);
    wait_until("the password passes", || first.status() == 200);

    cluster.delete(objects::object("v1", "Secret", "users", json!({})));
    wait_until("the route is closed", || first.status() == 503);
    proxy.wait_for_log(&["app/guarded", "closed", "users"]);
    cluster.apply(Ingress::new("unrelated"));
    proxy.wait_for_status("http://unrelated.example.com/", 200);
    anonymous.wait_for_more();

    cluster.apply(users("ann:{PLAIN}second"));
    wait_until("the new password passes", || second.status() == 200);
    assert_eq!(first.status(), 401);
    anonymous.wait_for_more();
    assert_never_asked_for(&pod, "/anonymous");
    bystanders.assert_unharmed();
}
