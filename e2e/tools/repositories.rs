//! `tidegate check` on repositories as people have them.

use serde_json::{Value, json};

use super::{Ran, entry, finding, run, yaml};
use crate::support::*;

const TEMPLATE: &str =
    "{{- if .Values.ingress.enabled }}\napiVersion: networking.k8s.io/v1\nkind: Ingress\n{{- end }}\n";

fn good(name: &str) -> String {
    yaml([Ingress::new(name).into()])
}

fn release(values: Value) -> String {
    yaml([objects::object(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        "shop",
        json!({"spec": {"values": values}}),
    )])
}

fn check(flags: &[&str], files: &[(&str, String)]) -> Ran {
    run(&[&["check", "."], flags].concat(), files)
}

#[test]
fn what_is_skipped_is_counted_with_the_way_to_check_it() {
    let several = json!({
        "ingress": {"main": {"hosts": ["a"]}, "admin": {"hosts": ["b"]}, "old": {"enabled": false, "hosts": ["c"]}},
        "grafana": {"ingress": {"enabled": true}},
        "unused": {"enabled": false, "ingress": {"enabled": true}},
        "networkPolicy": {"ingress": {"enabled": true}},
        "extraObjects": [{"kind": "Ingress", "spec": {}}],
    });
    let source = json!({"chart": "shop", "helm": {"values": "ingress:\n  enabled: true\n"}});
    let application = objects::object(
        "argoproj.io/v1alpha1",
        "Application",
        "shop",
        json!({"spec": {"sources": [source]}}),
    );
    let patch = "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {name: app, namespace: app}\n";
    let files = [
        ("app.yaml", good("app")),
        ("flux/release.yaml", release(several)),
        ("argo/application.yaml", yaml([application])),
        ("chart/values.yaml", "ingress: {enabled: true}".into()),
        ("chart/templates/ingress.yaml", TEMPLATE.into()),
        ("ansible/ingress.yaml.j2", TEMPLATE.into()),
        (".deploy/a/ingress.yaml", good("a") + &good("b")),
        (".git/ingress.yaml", good("c")),
        ("overlay/kustomization.yaml", "patches: [{path: patch.yaml}]".into()),
        ("overlay/patch.yaml", patch.into()),
    ];
    let ran = check(&[], &files);
    assert_eq!(ran.code, 0, "{}", ran.stdout);
    ran.says(&["skipped", "5 Ingresses in Helm values"]);
    ran.says(&["skipped", "2 Ingresses in templates"]);
    ran.says(&["skipped", "1 Ingress in patches"]);
    ran.says(&["skipped", "2 Ingresses in hidden"]);
    ran.says(&["helm template"]);
    ran.says(&["1 served", "10 more skipped"]);
    let report = check(&["-ojson"], &files).parsed();
    assert_eq!(
        (&report["totals"]["skipped"], &report["skipped"][1]["file"]),
        (&json!(10), &json!("./flux/release.yaml"))
    );
    check(&["-ohtml"], &files).says(&["Skipped: 2 Ingresses in templates"]);
    run(&["check", ".deploy"], &files).says(&["2 served"]);
}

#[test]
fn checking_nothing_is_no_success() {
    let config = yaml([objects::proxy_config("default", json!({}))]);
    let foreign = yaml([Ingress::new("app").class("other").into()]);
    for (path, file, text, code) in [
        ("a.yaml", "a.yaml", foreign.clone(), 2),
        ("a.yaml", "a.yaml", foreign + &good("ours"), 0),
        ("a.yaml", "a.yaml", release(json!({"ingress": {"enabled": true}})), 2),
        ("templates/a.yaml", "templates/a.yaml", TEMPLATE.into(), 2),
        (".", "a.yaml", config.clone(), 2),
        // A hook gives the files that a commit has changed, whatever they are.
        ("a.yaml", "a.yaml", config, 0),
        ("a.yaml", "a.yaml", "replicas: 2".into(), 0),
        ("-", "-", String::new(), 2),
    ] {
        assert_eq!(run(&["check", path], &[(file, &text)]).code, code, "{path}: {text}");
    }
}

#[test]
fn files_that_hold_nothing_of_ours_do_not_fail_the_run() {
    let secret = |name: &str, more: &str| {
        format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}, namespace: app}}\ndata: {{auth: 'ENC[x]'}}\n{more}"
        )
    };
    let guarded = Ingress::new("app")
        .annotation("auth-type", "basic")
        .annotation("auth-secret", "users");
    let mut files = vec![
        ("app.yaml", yaml([guarded.into()])),
        ("tsconfig.json", "{ // a comment\n \"a\": [1,, }".into()),
        ("playbook.yml", "- name: {{ item }}\n  a: [".into()),
        ("compose.yaml", "a: 1\na: 2\n".into()),
        (
            "chart/templates/service.yaml",
            "kind: Service\n{{ include \"x\" . }}\n".into(),
        ),
        ("unused.yaml", secret("unused", "")),
        ("users.yaml", secret("users", "sops: {version: 3}")),
    ];
    let ran = check(&[], &files);
    assert_eq!(ran.code, 0, "{}", ran.stdout);
    ran.says(&["./tsconfig.json:"]);
    ran.says(&["not checked", "Secret app/users"]);

    files[6].1 = secret("users", "");
    assert_eq!(check(&[], &files).code, 1, "a broken Secret that a guard names");
    files[6].1 = "{\"kind\": \"Ingress\", ".into();
    assert_eq!(check(&[], &files).code, 1, "a broken Ingress");
}

#[test]
fn placeholders_are_named_and_filled_in() {
    let ingress = Ingress::new("app")
        .host("app.${DOMAIN}")
        .annotation("whitelist-source-range", "${OFFICE}")
        .annotation("proxy-body-size", "${SIZE:=8m}")
        .annotation("upstream-hash-by", "$${host}${request_uri}")
        .annotation("auth-url", "http://auth.${zone}/?from=$host");
    let files = [("a.yaml", yaml([ingress.into()]))];
    let report = check(&["-ojson"], &files).parsed();
    let checked = entry(&report, "app");
    finding(checked, "warning", "--var DOMAIN=");
    finding(checked, "warning", "--var OFFICE=");
    assert!(
        checked.to_string().contains("--var zone=") && !checked.to_string().contains("SIZE"),
        "{checked:#}"
    );

    let variables = [
        "--var=DOMAIN=example.com",
        "--var=OFFICE=192.0.2.0/24",
        "--var=zone=example.com",
    ];
    check(&variables, &files).says(&["1 served"]);
    let explained = run(
        &[&["explain", "http://app.example.com/", "."], &variables[..]].concat(),
        &files,
    );
    explained.says(&["403"]);
    explained.says(&["8m"]);
}

#[test]
fn any_number_of_comment_lines_is_read() {
    let comments = "  # a note\n".repeat(5000);
    let text = good("app").replace("metadata:\n", &format!("metadata:\n{comments}"));
    check(&[], &[("a.yaml", comments + &text)]).says(&["1 served"]);
}

#[test]
fn advice_is_right_or_absent() {
    const LOOK_IT_UP: &str = "look up what you mean in docs/reference/annotations.md";
    for (name, advice) in [
        ("client-max-body-size", "write proxy-body-size in its place"),
        ("client_max_body_size", "write proxy-body-size in its place"),
        (
            "secure-backends",
            "if it is true, write backend-protocol: HTTPS in its place",
        ),
        (
            "enable-websocket",
            "remove it, since WebSockets work without any annotation",
        ),
        ("proxy_read_timeout", "did you mean proxy-read-timeout?"),
        ("rewrite-traget", "did you mean rewrite-target?"),
        ("use-gzip", "set useGzip in the ProxyConfig"),
        ("enable-cache", LOOK_IT_UP),
        ("proxy-timeout", LOOK_IT_UP),
        ("auth-user", LOOK_IT_UP),
    ] {
        let report = check(
            &["-ojson"],
            &[("a.yaml", yaml([Ingress::new("app").annotation(name, "1").into()]))],
        )
        .parsed();
        assert_eq!(finding(entry(&report, "app"), "warning", name)["fix"], advice, "{name}");
    }
}

#[test]
fn any_build_gives_the_verdicts_of_the_image_with_modsecurity() {
    let with_rules = |name, rules| {
        let ingress = Ingress::new(name).annotation("enable-modsecurity", "true");
        ingress.annotation("modsecurity-snippet", rules).into()
    };
    let files = [(
        "a.yaml",
        yaml([
            objects::proxy_config("default", json!({"allowSnippetAnnotations": true})),
            with_rules("good", "SecRuleEngine On"),
            with_rules("bad", "SecRule ARGS \"@inspectFile /bin/sh\" \"id:1,deny\""),
        ]),
    )];
    let report = check(&["--waf", "-ojson"], &files).parsed();
    assert_eq!(
        [&entry(&report, "good")["verdict"], &entry(&report, "bad")["verdict"]],
        ["served", "closed"]
    );
    if !cfg!(feature = "waf") {
        finding(entry(&report, "good"), "not-checked", "parse the rules");
        finding(
            entry(&check(&["-ojson"], &files).parsed(), "good"),
            "closes",
            "check --waf",
        );
    }
    run(&["explain", "--waf", "http://good.example.com/", "."], &files).says(&["provided", "ModSecurity"]);
}

#[test]
fn check_and_explain_take_every_flag_of_run() {
    let files = [("a.yaml", good("app"))];
    let flags = [
        "--shutdown-grace-period=30",
        "--v=2",
        "--enable-metrics=false",
        "--publish-status-address=192.0.2.1",
        "--http-listen=:8000",
        "--watch-namespace-selector=team=a",
        "--throttle-duration=1s",
        "--update-status=false",
        "--time-buckets=1,2",
        "--sync-period=1m",
    ];
    check(&flags, &files).says(&["1 served"]);
    run(&[&["explain", APP, "."], &flags[..]].concat(), &files).says(&["Ingress app/app"]);
}

#[test]
fn no_form_of_an_ingress_is_skipped_in_silence() {
    let ingress = Value::from(Ingress::new("inner"));
    let (text, values) = (good("inner"), "ingress:\n  enabled: true\n");
    let kustomization = |content: Value| ("a/kustomization.yaml", yaml([content]));
    let target = json!({"kind": "Ingress"});
    let mut encrypted = ingress.clone();
    encrypted["sops"] = json!({"version": 3});
    for (file, form) in [
        (kustomization(json!({"patches": [{"patch": text}]})), "patches"),
        (
            kustomization(json!({"patches": [{"path": "p.yaml", "target": target}]})),
            "patches",
        ),
        (
            kustomization(json!({"replacements": [{"source": target, "targets": [{"select": target}]}]})),
            "patches",
        ),
        (
            ("tasks.yml", yaml([json!([{"k8s": {"definition": ingress}}])])),
            "other objects",
        ),
        (
            ("a.yaml", yaml([json!({"kind": "Template", "objects": [ingress]})])),
            "other objects",
        ),
        (
            (
                "a.yaml",
                yaml([objects::config_map("a", json!({"values.yaml": values}))]),
            ),
            "other objects",
        ),
        (("a.yaml.dist", text.clone()), "templates"),
        (("values.yaml.gotmpl", values.into()), "templates"),
        (
            (
                "templates/a.yaml",
                "kind: List\nitems:\n{{ x }}\n  - apiVersion: a\n    kind: Ingress\n    metadata:\n".into(),
            ),
            "templates",
        ),
        ((".helm/values.yaml", values.into()), "hidden"),
        (("values.yaml", format!("{values}a: [")), "Helm values"),
        (("a.yaml", yaml([encrypted])), "files that SOPS"),
    ] {
        let ran = check(&[], &[("app.yaml", good("app")), file.clone()]);
        assert_eq!(ran.code, 0, "{file:?}: {}", ran.stdout);
        ran.says(&["skipped", &format!("1 Ingress in {form}")]);
        run(&["explain", "http://a/", "."], &[("app.yaml", good("app")), file]).says(&["left out", ": 1;"]);
    }
}

#[test]
fn what_only_refers_to_an_ingress_is_neither_counted_nor_a_fault() {
    for other in [
        "nameReference: [{kind: Ingress, fieldSpecs: []}]",
        "kind: Canary\nspec:\n  ingressRef:\n    kind: Ingress\n    name: {{ name }}:a\n",
        "kind: ingress-nginx\na: [",
        "kind: Deployment\nimage: {{ image }}:a\n",
    ] {
        let ran = check(&["-ojson"], &[("a.yaml", format!("{}---\n{other}", good("app")))]);
        assert_eq!((ran.code, &ran.parsed()["skipped"]), (0, &json!([])), "{other}");
    }
    let files = [("a.yaml", good("a")), (".k8s/b.yaml", good("b"))];
    assert_eq!(check(&[".k8s", "-ojson"], &files).parsed()["skipped"], json!([]));
}

#[test]
fn a_kustomization_gives_its_resources_their_namespace() {
    let text = good("web")
        .replace("  namespace: app\n", "")
        .replace("host: ", "host: ${SITE/./-}.");
    let files = [
        ("a/kustomization.yaml", "{namespace: a, resources: [i.yaml]}".into()),
        ("a/i.yaml", text.replace("${SITE/./-}", "$SITE")),
        ("b/kustomization.yaml", "{namespace: b, resources: [i.yaml]}".into()),
        ("b/i.yaml", text),
    ];
    check(&[], &files).says(&["2 warned"]);
    check(&["--var=SITE=x.y"], &files).says(&["2 served"]);
}

#[test]
fn a_placeholder_hides_no_other_fault() {
    let with = |snippet| yaml([Ingress::new("app").annotation("configuration-snippet", snippet).into()]);
    let config = yaml([objects::proxy_config(
        "default",
        json!({"allowSnippetAnnotations": true}),
    )]);
    let header = "add_header X ${DOMAIN};";
    check(&[], &[("a.yaml", with(header))]).says(&["1 refused"]);
    check(&[], &[("a.yaml", with(header) + &config)]).says(&["1 warned"]);
    check(
        &[],
        &[(
            "a.yaml",
            with("access_by_lua_block { x() } add_header X ${DOMAIN};") + &config,
        )],
    )
    .says(&["1 closed"]);
}
