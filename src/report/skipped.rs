//! Counts the Ingresses that a folder holds in forms that cannot be checked as they are.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use serde_json::Value as Json;
use walkdir::WalkDir;

use crate::sources::manifest::{self, entries, items};

const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const TEMPLATE_EXTENSIONS: [&str; 8] = ["gotmpl", "j2", "jinja", "jinja2", "template", "tftpl", "tmpl", "tpl"];
/// With one of these, a chart's `ingress` values ask for an Ingress even without `enabled`.
const HOST_KEYS: [&str; 5] = ["host", "hosts", "hostname", "hostName", "rules"];

/// The Ingresses of one file that were not checked.
#[derive(Clone, Serialize)]
pub struct Skipped {
    pub file: String,
    pub ingresses: usize,
    #[serde(rename = "in")]
    pub form: Form,
    pub fix: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Form {
    HelmValues,
    Template,
    Patch,
    Embedded,
    Encrypted,
    Hidden,
}

impl Form {
    pub fn describe(self) -> &'static str {
        match self {
            Self::HelmValues => "Helm values, such as a HelmRelease's",
            Self::Template => "templates",
            Self::Patch => "patches of kustomize",
            Self::Embedded => "other objects, such as a ConfigMap or a task of Ansible",
            Self::Encrypted => "files that SOPS has encrypted",
            Self::Hidden => "hidden files and folders",
        }
    }

    /// `None` for a file without any.
    pub fn skips(self, ingresses: usize, file: &str) -> Option<Skipped> {
        let fix = match self {
            Self::HelmValues => {
                "run `helm template CHART -f VALUES | tidegate check -`, or `tidegate check` on the cluster"
            }
            Self::Template => "render them first; for a chart, run `helm template CHART | tidegate check -`",
            Self::Patch => "run `kubectl kustomize OVERLAY | tidegate check -`",
            Self::Embedded => "run `tidegate check` on the cluster",
            Self::Encrypted => "run `sops --decrypt FILE | tidegate check -`",
            Self::Hidden => "give the hidden file or folder by its name",
        };
        (ingresses > 0).then(|| Skipped {
            file: file.into(),
            ingresses,
            form: self,
            fix,
        })
    }
}

/// Counts the Ingresses in a text that is not parsed. An indented kind with no metadata near it only refers to one.
pub fn in_text(text: &str) -> usize {
    #[expect(clippy::expect_used, reason = "the pattern is a constant")]
    static KIND: LazyLock<Regex> = LazyLock::new(|| {
        let kind = r#"kind: *["']?Ingress["']? *(?:#.*)?\r?$"#;
        let pattern = format!(r#"(?m)^{kind}|^[ -]+{kind}\n(?:.*\n){{0,2}}? *(?:metadata|spec):|"kind": *"Ingress""#);
        Regex::new(&pattern).expect("a constant")
    });
    KIND.find_iter(text).count()
}

/// Counts the Ingresses that values turn on, in a text that is not parsed.
pub fn in_text_of_values(text: &str) -> usize {
    #[expect(clippy::expect_used, reason = "the pattern is a constant")]
    static ENABLED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?mi)^ *\w*ingress:\s*(?:#.*\s*)*(?:\{ *|\w+:\s*)?enabled: *true").expect("a constant")
    });
    ENABLED.find_iter(text).count()
}

fn is_ingress(value: &Json) -> bool {
    value["kind"] == "Ingress" && (value.get("metadata").is_some() || value.get("spec").is_some())
}

/// Counts the Ingresses that stand inside another object, as they are or as values in a text.
pub fn embedded(value: &Json) -> usize {
    match value {
        Json::String(text) => in_text(text) + in_text_of_values(text),
        _ if is_ingress(value) => 1,
        _ => entries(value)
            .map(|(_, inner)| inner)
            .chain(items(value))
            .map(embedded)
            .sum(),
    }
}

/// Counts the Ingresses that a chart would make of these values, going by the layout that nearly all charts have.
pub fn in_values(values: &Json) -> usize {
    let under = |(key, value): (&String, &Json)| {
        let key = key.to_lowercase();
        if key.contains("networkpolic") {
            0
        } else if (key.ends_with("ingress") || key.ends_with("ingresses")) && !key.contains("nginx") {
            under_ingress_key(value)
        } else {
            in_values(value)
        }
    };
    match values {
        Json::String(text) => in_text(text),
        Json::Array(list) => list.iter().map(in_values).sum(),
        _ if is_ingress(values) => 1,
        _ if values["enabled"] == false => 0,
        _ => entries(values).map(under).sum(),
    }
}

/// The value describes one Ingress, or is a list or a map of several.
fn under_ingress_key(value: &Json) -> usize {
    if value["enabled"] == false {
        return 0;
    }
    if value["enabled"] == true || HOST_KEYS.iter().any(|key| value.get(key).is_some()) {
        return 1;
    }
    entries(value)
        .map(|(_, each)| each)
        .chain(items(value))
        .map(under_ingress_key)
        .sum()
}

/// Whether a file is a chart's template, or a role's.
pub fn is_template(file: &Path, text: &str) -> bool {
    let is_in_templates = || {
        let file = std::path::absolute(file).unwrap_or_default();
        file.ancestors()
            .skip(1)
            .take(3)
            .any(|folder| folder.ends_with("templates"))
    };
    (text.contains("{{") || text.contains("{%")) && (has_extension(file, &TEMPLATE_EXTENSIONS) || is_in_templates())
}

/// Looks through what the search of these folders has left out: hidden files, and templates by their extension.
pub fn in_other_files(folders: &[&PathBuf], read: &[PathBuf]) -> Vec<Skipped> {
    let read: HashSet<_> = read.iter().filter_map(|file| std::path::absolute(file).ok()).collect();
    // A mounted ConfigMap has every file a second time, in a folder whose name starts with two dots.
    let is_searched = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().as_encoded_bytes();
        entry.depth() == 0 || (name != b".git" && !name.starts_with(b".."))
    };
    let walk = |folder: &&PathBuf| {
        WalkDir::new(folder)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_searched)
            .flatten()
    };
    let files = folders
        .iter()
        .flat_map(walk)
        .filter(|entry| entry.file_type().is_file());
    let files = files
        .map(walkdir::DirEntry::into_path)
        .filter(|file| !std::path::absolute(file).is_ok_and(|file| read.contains(&file)));
    let count = |file: PathBuf| {
        // Such as `ingress.yaml.in`.
        let was_manifest = has_extension(Path::new(file.file_stem()?), &MANIFEST_EXTENSIONS);
        let form = if has_extension(&file, &MANIFEST_EXTENSIONS) {
            Form::Hidden
        } else if was_manifest || has_extension(&file, &TEMPLATE_EXTENSIONS) {
            Form::Template
        } else {
            return None;
        };
        let text = manifest::read_file(&file).ok()?;
        form.skips(in_text(&text) + in_text_of_values(&text), &manifest::name(&file))
    };
    files.filter_map(count).collect()
}

fn has_extension(file: &Path, known: &[&str]) -> bool {
    let extension = file.extension().unwrap_or_default();
    known.iter().any(|each| extension.eq_ignore_ascii_case(each))
}
