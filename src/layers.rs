//! Holds the direction of imports that `docs/architecture.md` describes.

use std::path::Path;

/// Each module, and the others that it may name besides `panics`.
const MAY_IMPORT: [(&str, &[&str]); 10] = [
    ("waf", &[]),
    ("geoip", &[]),
    ("model", &["waf", "geoip"]),
    ("settings", &["model"]),
    ("snippet", &["model", "settings"]),
    ("ingress", &["model", "settings", "snippet", "waf", "geoip"]),
    ("compile", &["model", "settings", "snippet", "ingress"]),
    ("operator", &["model", "settings", "compile"]),
    ("telemetry", &["model", "waf"]),
    ("proxy", &["model", "telemetry", "waf"]),
];
const WITHOUT_KUBERNETES: [&str; 6] = ["waf", "geoip", "model", "snippet", "telemetry", "proxy"];

#[test]
fn imports_run_one_way() {
    let import = regex::Regex::new(r"\bcrate::(\w+|\{)|\b(kube|kube_runtime|k8s_openapi)::").unwrap();
    for (module, allowed) in MAY_IMPORT {
        let files = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module));
        for file in files
            .into_iter()
            .map(Result::unwrap)
            .filter(|file| file.path().extension().is_some_and(|each| each == "rs"))
        {
            for found in import.captures_iter(&std::fs::read_to_string(file.path()).unwrap()) {
                let is_allowed = match found.get(1).map(|name| name.as_str()) {
                    Some(name) => name == module || name == "panics" || allowed.contains(&name),
                    None => !WITHOUT_KUBERNETES.contains(&module),
                };
                assert!(is_allowed, "{} names {}", file.path().display(), &found[0]);
            }
        }
    }
}
