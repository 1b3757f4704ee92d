//! What Ingresses have in common in memory, and what they must not.

use super::*;
use crate::model::route::Route;

fn route_for(snapshot: &Arc<Snapshot>, host: &str, path: &str) -> Arc<Route> {
    let mut exchange = exchange(snapshot, host, path).unwrap();
    exchange.route_request(None).unwrap();
    exchange.route.shared().clone()
}

#[test]
fn paths_share_a_program_only_where_their_settings_are_the_same() {
    let slow = [("proxy-read-timeout", "300")];
    let ingresses = [
        ingress(
            "a/one",
            1,
            &[["one", "/a", "Prefix", "web"], ["one", "/b", "Prefix", "admin"]],
            &slow,
        ),
        ingress("b/two", 2, &[["two", "/", "Prefix", "web"]], &slow),
        ingress("b/plain", 3, &[["plain", "/", "Prefix", "web"]], &[]),
    ];
    let snapshot = compiled(&ingresses, json!({})).publish().snapshot.unwrap();
    let first = route_for(&snapshot, "one", "/a");
    for (host, path, shares, backend) in [
        ("one", "/a", true, Some("a/web:80")),
        ("one", "/b", true, Some("a/admin:80")),
        ("one", "/other", true, None),
        ("two", "/", true, Some("b/web:80")),
        ("plain", "/", false, Some("b/web:80")),
    ] {
        let route = route_for(&snapshot, host, path);
        assert_eq!(Arc::ptr_eq(&route.program, &first.program), shares, "{host}{path}");
        let keys = route.backend_keys();
        assert_eq!(
            keys.first().map(ToString::to_string).as_deref(),
            backend,
            "{host}{path}"
        );
    }
}

#[test]
fn a_server_snippet_does_not_reach_another_host_through_a_shared_program() {
    let closing = [("server-snippet", "deny all;")];
    let ingresses = [
        ingress("a/before", 1, &[["before", "/", "Prefix", "web"]], &[]),
        ingress("a/guard", 2, &[["closed", "/guard", "Prefix", "web"]], &closing),
        ingress("a/guarded", 3, &[["closed", "/", "Prefix", "web"]], &[]),
        ingress("a/later", 4, &[["later", "/", "Prefix", "web"]], &[]),
    ];
    let spec = json!({"allowSnippetAnnotations": true, "annotationsRiskLevel": "Critical"});
    let snapshot = compiled(&ingresses, spec).publish().snapshot.unwrap();
    let outcomes = ["before", "closed", "later"].map(|host| outcome(&snapshot, host, "/").err());
    assert_eq!(outcomes, [None, Some(403), None]);
}
