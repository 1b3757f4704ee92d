//! What a closed or refused Ingress does to its own paths and to its neighbours'.

use super::*;
use crate::base::diagnostic::Verdict;
use crate::ingress::classes::Selection;
use crate::settings::table;

const HOST: &str = "app.example.com";
const REFUSED_WITH_A_GUARD: [(&str, &str); 2] = [("whitelist-source-range", "10.0.0.0/8"), ("limit-rps", "many")];

fn verdict(compiler: &Compiler, key: &str) -> Verdict {
    compiler.ingress(&Key::parse(key).unwrap()).unwrap().verdict
}

fn root() -> Json {
    ingress("a/root", 0, &[[HOST, "/", "Prefix", "web"]], &[])
}

#[test]
fn every_guard_that_is_not_honoured_closes_its_route_and_every_other_key_warns() {
    let unsupported: Vec<_> = table::unsupported().filter(|each| each.annotation.is_some()).collect();
    assert!(!unsupported.is_empty());
    for each in unsupported {
        let admin = ingress(
            "a/admin",
            1,
            &[[HOST, "/admin", "Prefix", "admin"]],
            &[(each.key, "true")],
        );
        let compiler = compiled(&[root(), admin], json!({"allowSnippetAnnotations": true}));
        let expected = if each.guard {
            (Verdict::Closed, Err(503))
        } else {
            (Verdict::Warned, Ok("a-admin-80".into()))
        };
        assert_eq!(
            (
                verdict(&compiler, "a/admin"),
                outcome(&snapshot(&compiler), HOST, "/admin")
            ),
            expected,
            "{}",
            each.key
        );
        assert_eq!(
            outcome(&snapshot(&compiler), HOST, "/"),
            Ok("a-web-80".into()),
            "{}",
            each.key
        );
    }
}

#[test]
fn a_refused_guard_is_not_taken_over_by_a_broader_host() {
    for broader in ["*.example.com", ""] {
        let refused = ingress(
            "b/admin",
            1,
            &[[HOST, "/admin", "Prefix", "admin"]],
            &REFUSED_WITH_A_GUARD,
        );
        let snapshot = snapshot(&compiled(
            &[ingress("a/all", 0, &[[broader, "/", "Prefix", "web"]], &[]), refused],
            json!({}),
        ));
        assert_eq!(outcome(&snapshot, HOST, "/admin/users"), Err(503), "{broader}");
        assert_eq!(
            outcome(&snapshot, HOST, "/administer"),
            Ok("a-web-80".into()),
            "{broader}"
        );
        assert_eq!(
            outcome(&snapshot, "other.example.com", "/admin"),
            Ok("a-web-80".into()),
            "{broader}"
        );
    }
}

#[test]
fn a_refused_ingress_holds_only_what_it_would_have_won() {
    let refused = ingress(
        "b/late",
        1,
        &[
            [HOST, "/", "Prefix", "admin"],
            ["alone.example.com", "/", "Prefix", "admin"],
        ],
        &REFUSED_WITH_A_GUARD,
    );
    let snapshot = snapshot(&compiled(&[root(), refused], shared_by_all()));
    assert_eq!(outcome(&snapshot, HOST, "/"), Ok("a-web-80".into()));
    assert_eq!(outcome(&snapshot, "alone.example.com", "/"), Err(404));
}

#[test]
fn a_broken_host_wide_guard_closes_the_host_only_from_the_namespace_that_owns_it() {
    for (namespace, expected) in [
        ("a", (Verdict::Closed, Err(403))),
        ("b", (Verdict::Served, Ok("a-web-80".into()))),
    ] {
        let secret = format!("{namespace}/missing");
        let broken = ingress(
            &format!("{namespace}/admin"),
            1,
            &[[HOST, "/admin", "Prefix", "admin"]],
            &[("auth-tls-secret", &secret)],
        );
        let compiler = compiled(&[root(), broken], shared_by_all());
        assert_eq!(
            (verdict(&compiler, "a/root"), outcome(&snapshot(&compiler), HOST, "/")),
            expected
        );
        assert_eq!(outcome(&snapshot(&compiler), HOST, "/admin"), Err(403));
    }
}

#[test]
fn an_unreadable_reference_closes_a_new_route_or_a_new_guard_and_keeps_what_was_served() {
    let mut compiler = Compiler::new(Options {
        selection: Selection {
            without_class: true,
            ..Selection::default()
        },
        ..Options::default()
    });
    let version = |name: &str, annotations: &[(&str, &str)]| {
        let mut object = ingress(
            &format!("a/{name}"),
            0,
            &[[HOST, &format!("/{name}"), "Prefix", "web"]],
            annotations,
        );
        object["spec"]["ingressClassName"] = Json::Null;
        Event::Applied(Object::Ingress(typed(object)))
    };
    let services = service("a", "web", &[1]).map(Event::Applied);
    for event in services
        .into_iter()
        .chain([version("old", &[]), version("guarded", &[])])
    {
        compiler.apply(event);
    }
    compiler.compile();
    for name in ["guarded", "new"] {
        compiler.apply(version(name, &[("auth-type", "basic"), ("auth-secret", "users")]));
    }
    compiler.apply(version("old", &[("custom-headers", "a/headers")]));
    let wanted = compiler.compile().fetch;
    assert_eq!(outcome(&snapshot(&compiler), HOST, "/guarded"), Ok("a-web-80".into()));
    for reference in wanted {
        compiler.apply(Event::Unreadable(reference, "forbidden".into()));
    }
    compiler.compile();
    assert_eq!(outcome(&snapshot(&compiler), HOST, "/new"), Err(503));
    assert_eq!(outcome(&snapshot(&compiler), HOST, "/guarded"), Err(503));
    assert_eq!(outcome(&snapshot(&compiler), HOST, "/old"), Ok("a-web-80".into()));
    let report = compiler.ingress(&Key::new("a", "old")).unwrap();
    assert!(report.serving_previous && report.diagnostics[0].cause.contains("forbidden"));
}
