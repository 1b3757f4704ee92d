//! What is served after an edit that gets an Ingress refused.

use super::*;
use crate::base::diagnostic::Verdict;
use crate::base::object::Kind;
use crate::compile::state::records::RecordId;

const HOST: &str = "app.example.com";
const FAULT: (&str, &str) = ("client-body-buffer-size", "bogus");
const DENY_LIST: (&str, &str) = ("denylist-source-range", "198.51.100.0/24");

fn version(revision: u32, paths: &[&str], annotations: &[(&str, &str)]) -> Event {
    let paths: Vec<_> = paths.iter().map(|path| [HOST, path, "Prefix", "admin"]).collect();
    let mut object = ingress("a/admin", 1, &paths, annotations);
    object["metadata"]["resourceVersion"] = revision.to_string().into();
    Event::Applied(Object::Ingress(typed(object)))
}

/// A replica beside a neighbour that has `/`, after it has seen these versions.
fn after(versions: impl IntoIterator<Item = Event>) -> Compiler {
    let mut compiler = compiled(&[ingress("a/root", 0, &[[HOST, "/", "Prefix", "web"]], &[])], json!({}));
    for version in versions {
        apply(&mut compiler, [version]);
    }
    compiler
}

#[test]
fn an_edit_that_touches_a_guard_closes_and_any_other_keeps_the_version_before() {
    let before = [DENY_LIST, ("satisfy", "any"), ("proxy-body-size", "2m")];
    let served = Ok("a-admin-80".into());
    for (edited, expected) in [
        (&[DENY_LIST, before[1], ("proxy-body-size", "3m")][..], &served),
        (&[before[1]], &served),
        (
            &[DENY_LIST, before[1], ("allowlist-source-range", "10.0.0.0/8")],
            &Err(503),
        ),
        (
            &[DENY_LIST, before[1], ("configuration-snippet", "deny all;")],
            &Err(503),
        ),
        (&[("denylist-source-range", "203.0.113.0/24"), before[1]], &Err(503)),
        (&[DENY_LIST], &Err(503)),
    ] {
        let edit = version(2, &["/admin"], &[edited, &[FAULT]].concat());
        let compiler = after([version(1, &["/admin"], &before), edit]);
        assert_eq!(
            &outcome(&snapshot(&compiler), HOST, "/admin/users"),
            expected,
            "{edited:?}"
        );
        assert_eq!(outcome(&snapshot(&compiler), HOST, "/"), Ok("a-web-80".into()));
        let report = compiler.ingress(&Key::new("a", "admin")).unwrap();
        assert_eq!(
            (report.verdict, report.serving_previous),
            (Verdict::Refused, expected.is_ok()),
            "{edited:?}"
        );
    }
}

#[test]
fn a_path_that_a_refused_edit_adds_to_a_guarded_ingress_does_not_fall_to_a_neighbour() {
    let edit = version(2, &["/admin", "/admin/new", "/reports"], &[DENY_LIST, FAULT]);
    let snapshot = snapshot(&after([version(1, &["/admin"], &[DENY_LIST]), edit]));
    assert_eq!(outcome(&snapshot, HOST, "/reports"), Err(503));
    assert_eq!(outcome(&snapshot, HOST, "/admin/new"), Ok("a-admin-80".into()));
}

#[test]
fn the_newer_of_the_record_and_the_replicas_own_memory_is_the_version_before() {
    let id = RecordId::Version(Key::new("a", "admin"));
    let refused = |revision| version(revision, &["/third"], &[FAULT]);
    let stale = record(&after([version(9, &["/first"], &[]), refused(10)]), &id).unwrap();

    let mut running = after([version(11, &["/second"], &[]), refused(12), stale.clone()]);
    assert_eq!(outcome(&snapshot(&running), HOST, "/second"), Ok("a-admin-80".into()));
    let current = record(&running, &id).unwrap();
    let started_later = after([stale, refused(12), current.clone()]);
    assert_eq!(format!("{:?}", started_later.draft), format!("{:?}", running.draft));
    apply(&mut running, [current]);
    assert!(running.record_change(&id, &registry()).is_none());
}

#[test]
fn to_remove_a_guard_closes_where_a_stricter_one_takes_its_place() {
    let everyone = ("allowlist-source-range", "0.0.0.0/0");
    let office = ("whitelist-source-range", "10.0.0.0/8");
    let any = ("satisfy", "any");
    for (spec, before, edited, expected) in [
        (json!({}), &[everyone][..], &[FAULT][..], Ok("a-admin-80".into())),
        (
            json!({"whitelistSourceRange": ["10.0.0.0/8"]}),
            &[everyone],
            &[FAULT],
            Err(503),
        ),
        (json!({}), &[everyone, office], &[office, FAULT], Err(503)),
        (json!({}), &[everyone, any], &[any, FAULT], Err(503)),
    ] {
        let mut compiler = after([Event::Applied(config(spec)), version(1, &["/admin"], before)]);
        assert_eq!(outcome(&snapshot(&compiler), HOST, "/admin"), Ok("a-admin-80".into()));
        apply(&mut compiler, [version(2, &["/admin"], edited)]);
        assert_eq!(
            outcome(&snapshot(&compiler), HOST, "/admin"),
            expected,
            "{before:?} to {edited:?}"
        );
    }
}

#[test]
fn a_refused_edit_of_a_server_snippet_closes_its_locations() {
    let open = ("server-snippet", "location /metrics { return 200; }");
    let guarded = ("server-snippet", "location /metrics { deny all; }");
    let mut compiler = after([
        Event::Applied(config(json!({"allowSnippetAnnotations": true}))),
        version(1, &["/admin"], &[open]),
    ]);
    assert_eq!(outcome(&snapshot(&compiler), HOST, "/metrics"), Err(200));
    apply(&mut compiler, [version(2, &["/admin"], &[guarded, FAULT])]);
    assert_eq!(outcome(&snapshot(&compiler), HOST, "/metrics"), Err(503));
    assert_eq!(outcome(&snapshot(&compiler), HOST, "/"), Ok("a-web-80".into()));
}

#[test]
fn what_a_guarded_path_would_gain_as_a_regex_does_not_fall_to_a_neighbour() {
    let edit = version(2, &["/admin"], &[DENY_LIST, ("use-regex", "true"), FAULT]);
    let snapshot = snapshot(&after([version(1, &["/admin"], &[DENY_LIST]), edit]));
    assert_eq!(outcome(&snapshot, HOST, "/admin"), Ok("a-admin-80".into()));
    assert_eq!(outcome(&snapshot, HOST, "/ADMIN"), Err(503));
    assert_eq!(outcome(&snapshot, HOST, "/admin2"), Err(503));
}

#[test]
fn the_version_before_outlasts_a_class_that_is_replaced() {
    let class = || {
        Event::Applied(Object::IngressClass(typed(
            json!({"metadata": {"name": "nginx"}, "spec": {"controller": "k8s.io/ingress-nginx"}}),
        )))
    };
    let id = RecordId::Version(Key::new("a", "admin"));
    let mut compiler = after([class(), version(1, &["/admin"], &[]), version(2, &["/admin"], &[FAULT])]);
    compiler.options.from_files = false;
    let stored = record(&compiler, &id).unwrap();
    apply(
        &mut compiler,
        [stored, Event::Deleted(Kind::IngressClass, Key::cluster_scoped("nginx"))],
    );
    assert_eq!(outcome(&snapshot(&compiler), HOST, "/admin"), Err(404));
    assert!(compiler.record_change(&id, &registry()).is_none());
    apply(&mut compiler, [class()]);
    assert_eq!(outcome(&snapshot(&compiler), HOST, "/admin"), Ok("a-admin-80".into()));
}
