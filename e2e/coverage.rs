//! Every supported setting has a test of its behaviour.

use std::collections::BTreeSet;
use std::fs;

use regex::Regex;
use serde_json::Value;
use walkdir::WalkDir;

use crate::parity::case;
use crate::support::{stdout_of, tidegate};

/// The text of the tests that run the proxy, without their comments.
fn sources() -> String {
    let files = ["e2e", "controller-tests"].into_iter().flat_map(WalkDir::new).map(|entry| entry.unwrap().into_path());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "rs"));
    let texts = files.map(|path| fs::read_to_string(path).unwrap());
    let sending = texts.filter(|text| ["Site::", "site.annotate", "launch"].iter().any(|start| text.contains(start)));
    Regex::new(r"(?m)^\s*//.*$").unwrap().replace_all(&sending.collect::<String>(), "").into_owned()
}

fn captured(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

fn keys(map: &Value) -> impl Iterator<Item = &String> {
    map.as_object().into_iter().flat_map(|map| map.keys())
}

#[test]
fn every_field_is_set_by_a_test() {
    // A field is its ConfigMap key in another spelling.
    let letters = |name: &str| name.replace('-', "").to_lowercase();
    let mut tested: BTreeSet<_> = captured(r#""(\w+)":"#, &sources()).iter().map(|name| letters(name)).collect();
    for case in case::load() {
        tested.extend(case.config.keys().chain(case.spec.keys()).map(|name| letters(name)));
    }
    let crd: Value = serde_saphyr::from_str(&stdout_of(tidegate().arg("crd"))).unwrap();
    let fields = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
    assert!(fields.get("proxyBodySize").is_some());
    let untested: Vec<_> = keys(fields).filter(|field| !tested.contains(&letters(field))).collect();
    assert!(untested.is_empty(), "no test or case sets these fields: {untested:?}");
}

#[test]
fn every_annotation_is_set_by_a_test() {
    let mut tested = captured(r#""([a-z0-9-]+)"[,\]]"#, &sources());
    for ingress in case::load().iter().flat_map(|case| &case.ingresses) {
        let names = keys(&ingress["annotations"]).chain(keys(&ingress["metadata"]["annotations"]));
        tested.extend(names.filter_map(|name| name.rsplit('/').next()).map(str::to_owned));
    }
    let page = stdout_of(tidegate().args(["reference", "annotations"]));
    let honoured = captured(r"(?m)^\| `([^`]+)`", page.split_once("## Not honoured").unwrap().0);
    assert!(honoured.contains("proxy-body-size"));
    let untested: Vec<_> = honoured.difference(&tested).collect();
    assert!(untested.is_empty(), "no test or case sets these annotations: {untested:?}");
}
