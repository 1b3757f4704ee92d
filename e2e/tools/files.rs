//! Files as people have them.

use std::fs;

use serde_json::{Value, json};

use super::{Ran, entry, finding, run, yaml};
use crate::support::*;

const ANCHORED: &str = "\
apiVersion: v1
kind: List
items:
  - &first
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata:
      name: first
      annotations: &shared
        nginx.ingress.kubernetes.io/proxy-read-timeout: 60s
    spec:
      ingressClassName: nginx
      defaultBackend: {service: {name: web, port: {number: 80}}}
  - <<: *first
    metadata:
      name: second
      annotations:
        <<: *shared
        nginx.ingress.kubernetes.io/ssl-redirect: maybe
        note:
";

fn check(files: &[(&str, impl AsRef<[u8]>)]) -> Ran {
    let is_piped = files.iter().any(|(name, _)| *name == "-");
    run(&["check", "--output=json", if is_piped { "-" } else { "." }], files)
}

fn without_places(mut value: Value) -> Value {
    match &mut value {
        Value::Object(entries) => {
            entries.retain(|name, _| name != "file" && name != "line");
            for each in entries.values_mut() {
                *each = without_places(each.take());
            }
        }
        Value::Array(items) => {
            for each in items {
                *each = without_places(each.take());
            }
        }
        _ => {}
    }
    value
}

#[test]
fn the_examples_give_one_report_however_they_are_saved() {
    let mut names: Vec<_> = fs::read_dir("examples")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    names.sort();
    let mut text: String = names
        .iter()
        .map(|name| format!("---\n{}", fs::read_to_string(name).unwrap()))
        .collect();
    text += &yaml([Ingress::new("sloppy").annotation("proxy-read-timeout", "über").into()]);
    let objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
    let original = check(&[("all.yaml", &text)]).parsed();
    assert_eq!([&original["totals"]["served"], &original["totals"]["warned"]], [1, 1]);

    let utf16 = |encode: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(encode).collect();
    let encoded: [Vec<u8>; 4] = [
        text.replace('\n', "\r\n").into(),
        format!("\u{feff}{text}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for (index, bytes) in encoded.iter().enumerate() {
        assert_eq!(check(&[("all.yaml", bytes)]).parsed(), original, "encoding {index}");
    }

    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let others = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: hello}\n---\nreplicas: 2\n---\n- a list\n";
    let rendered = text.replace(
        "---\n",
        "---\n# Source: chart/templates/empty.yaml\n\n---\n# Source: chart/a.yaml\n",
    );
    let pretty = |value: &Value| serde_json::to_string_pretty(value).unwrap();
    let apart = objects
        .iter()
        .enumerate()
        .map(|(index, each)| (format!("a/b{index}/it.yml"), yaml([each.clone()])));
    let one = |name: &str, text: String| vec![(name.to_owned(), text)];
    for (way, files) in [
        ("a List", one("all.yaml", yaml([list.clone()]))),
        ("JSON", one("all.json", pretty(&list))),
        ("JSON with tabs", one("all.JSON", pretty(&list).replace("  ", "\t"))),
        (
            "JSON objects in a row",
            one("all.json", objects.iter().map(|each| pretty(each) + "\n").collect()),
        ),
        (
            "JSON lines",
            one("all.json", objects.iter().map(|each| format!("{each}\n")).collect()),
        ),
        ("helm template", one("-", rendered + "\n---\n")),
        (
            "ends and directives",
            one("all.yaml", text.replace("---\n", "...\n%YAML 1.1\n--- # next\n")),
        ),
        (
            "whole numbers with a point",
            one("all.yaml", text.replace("number: 80", "number: 80.0")),
        ),
        ("other kinds", one("all.yaml", format!("{others}{text}"))),
        (
            "folders",
            apart
                .chain([("README.md".into(), "# [".into()), (".git/a.yaml".into(), "[".into())])
                .collect(),
        ),
    ] {
        let files: Vec<_> = files.iter().map(|(name, text)| (name.as_str(), text)).collect();
        assert_eq!(
            without_places(check(&files).parsed()),
            without_places(original.clone()),
            "{way}"
        );
    }
}

#[test]
fn anchors_are_followed_to_their_lines() {
    let report = check(&[("a.yaml", ANCHORED)]).parsed();
    assert_eq!(entry(&report, "second")["line"], 14);
    assert_eq!(
        finding(entry(&report, "second"), "warning", "proxy-read-timeout")["line"],
        10
    );
    assert_eq!(finding(entry(&report, "second"), "warning", "ssl-redirect")["line"], 19);
}

#[test]
fn what_kubernetes_would_refuse_is_named_at_its_line() {
    let good = fs::read_to_string("examples/hello.yaml").unwrap();
    for (from, to, words, line) in [
        ("\"30\"", "30", "in quotes", 6),
        ("\"30\"", "on", "boolean", 6),
        (
            "networking.k8s.io/v1",
            "extensions/v1beta1",
            "removed in Kubernetes 1.22",
            1,
        ),
        ("networking.k8s.io/v1", "networking.k8s.io/v1beta1", "v1beta1", 1),
        ("name: hello", "name: hello\n  namespace: Shop", "the name", 5),
        ("host: hello", "host: Hello", "lower case", 10),
        ("pathType: Prefix", "pathType: prefix", "Prefix, Exact", 14),
        ("ingressClassName", "ingressClass", "no such field", 8),
        ("        name: http", "        number: http", "port.number", 19),
    ] {
        let ran = check(&[("a.yaml", good.replacen(from, to, 1))]);
        let report = ran.parsed();
        assert_eq!(
            (ran.code, &entry(&report, "hello")["verdict"]),
            (1, &json!("refused")),
            "{to}"
        );
        assert_eq!(finding(entry(&report, "hello"), "refuses", words)["line"], line, "{to}");
    }
}

#[test]
fn a_bad_file_gets_its_line_and_the_rest_are_checked() {
    let good = |name: &str| yaml([Ingress::new(name).into()]);
    let ran = check(&[
        (
            "a.yaml",
            format!("kind: Ingress\nmetadata:\n  name: a\n  name: b\n{}", good("after")).into_bytes(),
        ),
        ("b.yaml", b"# caf\n# caf\xe9\n".into()),
        ("c.yaml", b"kind: Ingress\n{{- if .Values.on }}\nspec: {}\n".into()),
        ("d.yaml", good("twice").into()),
        ("e.yaml", yaml([Ingress::new("twice").to("other").into()]).into()),
        (
            "g.yaml",
            good("mistyped").replace("kind: Ingress", "kind: ingress").into(),
        ),
        (
            "f.yaml",
            b"apiVersion: v1\nkind: Secret\nmetadata: {name: s}\ndata:\n  password: hunter2!\n".into(),
        ),
    ]);
    let report = ran.parsed();
    assert_eq!((ran.code, &report["totals"]["served"]), (1, &json!(2)));
    let problems = report["problems"].as_array().unwrap();
    let expected = [
        ("a", 4, "name"),
        ("b", 2, "UTF-8"),
        ("c", 2, "helm template"),
        ("d", 5, "e.yaml:2"),
        ("f", 5, "base64"),
        ("g", 3, "no kind"),
    ];
    for (name, line, words) in expected {
        let problem = problems
            .iter()
            .find(|each| each["file"] == format!("./{name}.yaml"))
            .unwrap();
        assert!(
            problem["line"] == line && problem["cause"].as_str().unwrap().contains(words),
            "{problem}"
        );
    }
    assert!(
        problems.len() == expected.len() && !ran.stdout.contains("hunter2"),
        "{report:#}"
    );
}

#[test]
fn input_past_a_limit_is_refused() {
    let level = |depth: usize| format!("a{depth}: &a{depth} [{}]\n", format!("*a{}, ", depth - 1).repeat(9));
    let bomb = format!("a0: &a0 [x]\n{}", (1..12).map(level).collect::<String>());
    let long_text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(10_000));
    for (text, words) in [(bomb, "aliases"), (long_text, "aliases"), ("[".repeat(100_000), "nest")] {
        let ran = check(&[("a.yaml", text)]);
        assert_eq!(ran.code, 2);
        ran.says(&["a.yaml", words]);
    }

    let huge = tempfile::NamedTempFile::new().unwrap();
    huge.as_file().set_len(1 << 30).unwrap();
    run(&["check", huge.path().to_str().unwrap()], &[("unused", "")]).says(&["limit of 128 MiB"]);
}

#[test]
fn a_dump_of_many_documents_is_read_whole() {
    let text: String = (0..1100)
        .map(|n| format!("---\n{}\n", Value::from(Ingress::new(&format!("app-{n}")))))
        .collect();
    run(&["check", "a.yaml"], &[("a.yaml", text)]).says(&["1100 Ingresses", "1100 served"]);
}
