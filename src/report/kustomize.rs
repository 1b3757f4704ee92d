//! What the kustomizations in a repository say of the other files.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::skipped::{self, Form, Skipped};
use crate::sources::manifest::{Document, items};

pub fn is_kustomization(document: &Document) -> bool {
    Path::new(&*document.file)
        .file_stem()
        .is_some_and(|stem| stem == "kustomization")
}

/// Takes the files of patches out, and gives each resource its kustomization's namespace. Returns the patches for
/// Ingresses, which are not applied.
pub fn apply(documents: &mut Vec<Document>) -> Vec<Skipped> {
    let of_kustomize = documents.iter().filter(|each| is_kustomization(each));
    let kustomizations: Vec<_> = of_kustomize
        .map(|each| (each.file.clone(), each.json.clone()))
        .collect();
    if kustomizations.is_empty() {
        return Vec::new();
    }
    let mut counts = BTreeMap::<_, usize>::new();
    // Of each file that is a patch, whether a kustomization aims it at Ingresses.
    let mut patch_files = HashMap::new();
    let mut namespaces = HashMap::new();
    for (file, json) in &kustomizations {
        let path_of = |name: &Json| Path::new(&**file).with_file_name(name.as_str()?).canonicalize().ok();
        for patch in ["patches", "patchesJson6902", "patchesStrategicMerge"]
            .iter()
            .flat_map(|key| items(&json[key]))
        {
            let is_aimed = patch["target"]["kind"] == "Ingress";
            patch_files.extend(path_of(patch.get("path").unwrap_or(patch)).map(|path| (path, is_aimed)));
            *counts.entry(file.clone()).or_default() += usize::from(is_aimed || skipped::embedded(patch) > 0);
        }
        let targets = items(&json["replacements"])
            .iter()
            .flat_map(|each| items(&each["targets"]));
        *counts.entry(file.clone()).or_default() +=
            targets.filter(|target| target["select"]["kind"] == "Ingress").count();
        if let Some(namespace) = json["namespace"].as_str() {
            namespaces.extend(
                items(&json["resources"])
                    .iter()
                    .filter_map(path_of)
                    .map(|path| (path, namespace)),
            );
        }
    }

    documents.retain_mut(|document| {
        let path: PathBuf = Path::new(&*document.file).canonicalize().unwrap_or_default();
        if let Some(is_counted) = patch_files.get(&path) {
            *counts.entry(document.file.clone()).or_default() +=
                usize::from(!is_counted && document.kind() == "Ingress");
            return false;
        }
        if let (Some(namespace), Some(Json::Object(metadata))) =
            (namespaces.get(&path), document.json.get_mut("metadata"))
        {
            metadata.entry("namespace").or_insert_with(|| (*namespace).into());
        }
        true
    });
    counts
        .iter()
        .filter_map(|(file, count)| Form::Patch.skips(*count, file))
        .collect()
}
