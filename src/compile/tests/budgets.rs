//! Every regex of an object counts against one budget.

use super::*;
use crate::base::diagnostic::{Code, Verdict};

/// Regexes of which each is valid, and which are too much together.
fn large(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|n| format!("/{n}(ab){{9000}}"))
}

fn with_paths(count: usize, annotations: &[(&str, &str)]) -> Json {
    let paths: Vec<_> = large(count).collect();
    let rules = paths
        .iter()
        .map(|path| ["a.example.com", path, "ImplementationSpecific", "web"]);
    ingress("a/big", 0, &Vec::from_iter(rules), annotations)
}

fn snippet(count: usize) -> String {
    large(count)
        .map(|regex| format!("if ($uri ~* \"{regex}\") {{ return 403; }}"))
        .collect()
}

#[test]
fn an_ingress_over_its_budget_is_refused_once_with_the_field_where_it_ended() {
    let aliases = large(20).map(|regex| format!("~{regex}")).collect::<Vec<_>>().join(",");
    for (ingress, field) in [
        (with_paths(20, &[("use-regex", "true")]), "spec.rules["),
        // A neighbour could make regexes of them.
        (with_paths(20, &[]), "spec.rules["),
        (with_paths(10, &[("rewrite-target", "/new")]), "rewrite-target"),
        (with_paths(1, &[("server-alias", &aliases)]), "server-alias"),
        (with_paths(1, &[("server-snippet", &snippet(20))]), "server-snippet"),
        (
            with_paths(10, &[("configuration-snippet", &snippet(10))]),
            "spec.rules[",
        ),
    ] {
        let mut compiler = compiled(&[], json!({"allowSnippetAnnotations": true}));
        compiler.options.ingress.validate_annotations = false;
        let denials = compiler.review(&typed(ingress.clone()), None).denials;
        apply(&mut compiler, [Event::Applied(Object::Ingress(typed(ingress)))]);
        let report = compiler.ingress(&Key::new("a", "big")).unwrap();
        assert_eq!(
            (report.verdict, &report.diagnostics),
            (Verdict::Refused, &denials),
            "{field}"
        );
        let [only] = &denials[..] else { panic!("{denials:?}") };
        assert!(
            only.code == Code::OverBudget && only.field.to_string().contains(field),
            "{only}"
        );
    }
}

#[test]
fn each_ingress_has_a_budget_of_its_own() {
    let ingresses = ["one", "two", "three"].map(|name| {
        let mut ingress = with_paths(10, &[("use-regex", "true")]);
        ingress["metadata"]["name"] = json!(name);
        ingress
    });
    assert_eq!(compiled(&ingresses, json!({})).problems().count(), 0);
}

#[test]
fn a_proxy_config_over_its_budget_is_not_accepted() {
    let problems = |count| {
        compiled(&[], json!({"serverSnippet": snippet(count)}))
            .config("default")
            .unwrap()
            .problems
    };
    assert_eq!(problems(10), []);
    assert!(
        problems(20)[0].to_string().contains("units in all"),
        "{:?}",
        problems(20)
    );
}
