//! Holds the direction of imports that `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

/// Each module, and the others that it may name besides `base` and `panics`. A row names only rows above it.
const MAY_IMPORT: &[(&str, &[&str])] = &[
    ("base", &[]),
    ("panics", &[]),
    ("waf", &[]),
    ("geoip", &[]),
    ("passwords", &[]),
    ("pki", &[]),
    ("script", &[]),
    ("model", &["geoip", "passwords", "pki", "script", "waf"]),
    ("engine", &["model", "passwords", "pki", "script"]),
    ("telemetry", &["engine", "model", "pki", "script", "waf"]),
    (
        "proxy",
        &["engine", "model", "passwords", "pki", "script", "telemetry", "waf"],
    ),
    ("settings", &["model", "pki", "script"]),
    ("snippet", &["engine", "model", "pki", "script", "settings"]),
    ("references", &["pki"]),
    ("config", &["geoip", "model", "script", "settings", "snippet", "waf"]),
    (
        "families",
        &[
            "config",
            "model",
            "passwords",
            "references",
            "script",
            "settings",
            "snippet",
            "waf",
        ],
    ),
    (
        "ingress",
        &[
            "config",
            "families",
            "model",
            "passwords",
            "references",
            "script",
            "settings",
            "snippet",
            "waf",
        ],
    ),
    (
        "gateway",
        &[
            "config",
            "families",
            "model",
            "pki",
            "references",
            "script",
            "settings",
            "snippet",
            "waf",
        ],
    ),
    (
        "compile",
        &[
            "config",
            "engine",
            "families",
            "gateway",
            "ingress",
            "model",
            "references",
            "settings",
            "waf",
        ],
    ),
    ("sources", &["compile", "gateway", "geoip", "pki", "references"]),
    (
        "operator",
        &[
            "compile",
            "gateway",
            "model",
            "pki",
            "references",
            "settings",
            "sources",
        ],
    ),
    (
        "migrate",
        &[
            "compile", "config", "geoip", "model", "pki", "settings", "snippet", "sources",
        ],
    ),
    (
        "report",
        &[
            "compile",
            "engine",
            "gateway",
            "geoip",
            "ingress",
            "model",
            "passwords",
            "references",
            "script",
            "settings",
            "sources",
        ],
    ),
    (
        "live",
        &[
            "compile",
            "gateway",
            "model",
            "pki",
            "report",
            "settings",
            "sources",
            "telemetry",
        ],
    ),
    ("compare", &["report"]),
    (
        "cli",
        &[
            "compare",
            "compile",
            "config",
            "engine",
            "families",
            "gateway",
            "geoip",
            "ingress",
            "live",
            "migrate",
            "model",
            "operator",
            "proxy",
            "report",
            "settings",
            "snippet",
            "sources",
            "telemetry",
            "waf",
        ],
    ),
];
const MAY_NAME_KUBERNETES: [&str; 11] = [
    "settings",
    "gateway",
    "references",
    "ingress",
    "compile",
    "sources",
    "operator",
    "migrate",
    "report",
    "live",
    "cli",
];
/// In these, no file imports another that leads back to it.
const WITHOUT_CIRCLES: [&str; 5] = ["config", "families", "ingress", "gateway", "compile"];

/// The text of each source file, by its module path, such as `compile::state::draft`.
fn sources() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = BTreeMap::new();
    for file in walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let name = file.path().strip_prefix(&root).unwrap().to_str().unwrap();
        if let Some(module) = name
            .strip_suffix(".rs")
            .filter(|name| !["lib", "main", "layers"].contains(name))
        {
            let path = module.trim_end_matches("/mod").replace('/', "::");
            sources.insert(path, std::fs::read_to_string(file.path()).unwrap());
        }
    }
    sources
}

fn top(module: &str) -> &str {
    module.split("::").next().unwrap()
}

/// The modules of this crate that a file names, each as the longest path that is a file.
fn imports(module: &str, sources: &BTreeMap<String, String>) -> BTreeSet<String> {
    let path = Regex::new(r"\b(crate|super|self)((?:::\w+)*)(?:::\{([^}]*)\})?").unwrap();
    // A unit test at a file's end may import anything of its parent.
    let text = sources[module].split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut found = BTreeSet::new();
    for named in path.captures_iter(text) {
        let base = match &named[1] {
            "crate" => "",
            "super" => module.rsplit_once("::").map_or("", |(parent, _)| parent),
            _ => module,
        };
        for item in named.get(3).map_or("", |list| list.as_str()).split(',') {
            let whole = format!("{base}{}::{}", &named[2], item.trim());
            let mut name = whole.trim_matches(':');
            while !name.is_empty() && !sources.contains_key(name) {
                name = name.rsplit_once("::").map_or("", |(parent, _)| parent);
            }
            if !name.is_empty() && name != module && !(named.get(3).is_some() && item.trim().is_empty()) {
                found.insert(name.to_owned());
            }
        }
    }
    found
}

#[test]
fn the_table_has_every_module_and_runs_one_way() {
    let modules: BTreeSet<_> = sources().keys().map(|module| top(module).to_owned()).collect();
    assert_eq!(modules, MAY_IMPORT.iter().map(|(name, _)| (*name).to_owned()).collect());
    let architecture = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/architecture.md")).unwrap();
    for (place, (module, allowed)) in MAY_IMPORT.iter().enumerate() {
        let is_above = |name: &&str| MAY_IMPORT[..place].iter().any(|(above, _)| above == name);
        assert!(allowed.iter().all(is_above), "{module} names a row below it");
        assert!(
            architecture.contains(&format!("| `{module}` |")),
            "docs/architecture.md lacks {module}"
        );
    }
}

#[test]
fn each_module_imports_only_what_its_row_allows() {
    let (sources, kubernetes) = (
        sources(),
        Regex::new(r#"[^"\w](kube|kube_runtime|k8s_openapi)::"#).unwrap(),
    );
    for (module, text) in &sources {
        let (own, allowed) = MAY_IMPORT.iter().find(|(name, _)| *name == top(module)).unwrap();
        for import in imports(module, &sources) {
            let is_allowed = [*own, "base", "panics"].contains(&top(&import)) || allowed.contains(&top(&import));
            assert!(is_allowed, "{module} imports {import}");
        }
        assert!(
            MAY_NAME_KUBERNETES.contains(own) || !kubernetes.is_match(text),
            "{module} names Kubernetes"
        );
    }
}

#[test]
fn the_files_of_the_control_plane_import_each_other_in_no_circle() {
    let sources = sources();
    let checked = sources
        .keys()
        .filter(|module| WITHOUT_CIRCLES.contains(&top(module)) && !module.contains("::tests"));
    let mut left: BTreeMap<_, _> = checked
        .map(|module| (module.clone(), imports(module, &sources)))
        .collect();
    // What imports nothing that is left is in no circle.
    while let Some(free) = left
        .iter()
        .find(|(_, imports)| imports.iter().all(|each| !left.contains_key(each)))
    {
        left.remove(&free.0.clone());
    }
    assert!(
        left.is_empty(),
        "these are in a circle, or import one: {:?}",
        left.keys()
    );
}
