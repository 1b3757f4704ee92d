//! Sorts the documents into ConfigMaps, arguments, and settings that are no Kubernetes object.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::Choice;
use super::workload::Workload;
use crate::base::key::Key;
use crate::sources::manifest::{Document, Elsewhere, Release, items, merge_values};

/// The charts that are read, and the keys under which a parent chart passes values on to them.
const CHARTS: [&str; 2] = ["ingress-nginx", "traefik"];

pub struct Input<'a> {
    pub documents: &'a [Document],
    pub config_maps: Vec<&'a Document>,
    pub workload: Option<Workload<'a>>,
    /// Those of the workload, then those of files, then those of the command line.
    pub arguments: Vec<String>,
    /// Helm values or Traefik's file, merged in order as Helm merges them. Null if there are none.
    pub values: Json,
    /// The old controller's namespace and Helm release, and its chart's version, as far as they are known.
    pub namespace: Option<String>,
    pub release: Option<String>,
    pub chart_version: Option<String>,
    /// The values that a release names, and the input lacks.
    pub missing_values: Vec<String>,
    /// Whether a release patches its chart's objects, and the input has only the values.
    pub lacks_patches: bool,
}

impl<'a> Input<'a> {
    pub fn gather(documents: &'a [Document], arguments: &[String], choice: &Choice) -> Result<Self, String> {
        let releases = releases(documents, choice)?;
        let workload = match Workload::choose(documents, choice) {
            // `--controller` has named a release.
            Err(_) if choice.workload.is_some() && !releases.is_empty() => None,
            chosen => chosen?,
        };
        let metadata = workload
            .as_ref()
            .map_or(&Json::Null, |workload| &workload.document.json["metadata"]);
        let text = |value: &Json| value.as_str().map(str::to_owned);
        let mut input = Self {
            documents,
            config_maps: documents
                .iter()
                .filter(|document| document.kind() == "ConfigMap")
                .collect(),
            arguments: workload
                .iter()
                .flat_map(|workload| workload.arguments.clone())
                .collect(),
            values: Json::Null,
            namespace: text(&metadata["namespace"]),
            release: text(&metadata["annotations"]["meta.helm.sh/release-name"]),
            chart_version: None,
            missing_values: Vec::new(),
            lacks_patches: false,
            workload,
        };
        let mut value_files = Vec::new();
        for document in documents {
            match &document.json {
                Json::String(text) => input.arguments.extend(split_flags(text)),
                Json::Array(items) => input.arguments.extend(strings(items)),
                _ if !document.kind().is_empty() => {}
                json if json["apiVersion"].is_string() && json["name"].is_string() => input.add_chart(json),
                json => {
                    input.add_values(json);
                    value_files.push(&*document.file);
                }
            }
        }
        for release in releases {
            input.add_release(release, &value_files)?;
        }
        input.namespace = choice.namespace.clone().or(input.namespace);
        input.arguments.extend_from_slice(arguments);
        Ok(input)
    }

    /// Reads a `Chart.yaml`: that of ingress-nginx, or of a chart that depends on it.
    fn add_chart(&mut self, chart: &Json) {
        let mut charts = std::iter::once(chart).chain(items(&chart["dependencies"]));
        if let Some(found) = charts.find(|each| each["name"] == CHARTS[0] && each.get("dependencies").is_none()) {
            self.chart_version = found["version"].as_str().map(Into::into);
        }
    }

    fn add_release(&mut self, release: Release, value_files: &[&str]) -> Result<(), String> {
        let (mut named, mut targeted) = (Release::default(), Release::default());
        // kustomize makes such objects of files, so each file may stand for one that is missing.
        let mut stand_ins = value_files.iter();
        for source in &release.elsewhere {
            match source {
                Elsewhere::File(path) => {
                    let name = path.rsplit('/').next().unwrap_or(path);
                    if !value_files.iter().any(|file| file.ends_with(name)) {
                        self.missing_values.push(format!("the file {path}"));
                    }
                }
                Elsewhere::Object {
                    kind,
                    key,
                    entry,
                    target,
                } => {
                    let is_it = |map: &&&Document| kind == "ConfigMap" && map.key().name == key.name;
                    match (self.config_maps.iter().find(is_it), target) {
                        (Some(map), Some(path)) => targeted.set(path, &map.json["data"][entry]),
                        (Some(map), None) => named.add_values(&map.json["data"][entry], &map.file),
                        (None, None) if stand_ins.next().is_some() => {}
                        (None, _) => self.missing_values.push(format!("the {kind} {key}")),
                    }
                }
            }
        }
        self.lacks_patches |= release.is_patched && self.workload.is_none();
        if let Some(problem) = named.problems.iter().chain(&release.problems).next() {
            return Err(problem.to_string());
        }
        self.add_values(&named.values);
        self.add_values(&release.values);
        self.add_values(&targeted.values);
        let repository = self
            .documents
            .iter()
            .find(|each| each.kind() == "OCIRepository" && each.key().name == release.chart);
        let tag = repository.and_then(|repository| repository.json["spec"]["ref"]["tag"].as_str());
        let version = tag.map_or(release.version, Into::into);
        for (known, stated) in [
            (&mut self.namespace, release.namespace),
            (&mut self.release, release.name),
            (&mut self.chart_version, version),
        ] {
            if !stated.is_empty() {
                *known = Some(stated);
            }
        }
        Ok(())
    }

    fn add_values(&mut self, values: &Json) {
        let subchart = CHARTS
            .iter()
            .find_map(|name| values.get(name).filter(|inner| inner.is_object()));
        merge_values(&mut self.values, subchart.unwrap_or(values));
    }
}

/// The controller's release, and the patches for it. The releases of other charts are passed over.
fn releases(documents: &[Document], choice: &Choice) -> Result<Vec<Release>, String> {
    let is_controller = |release: &Release| {
        let name = if release.chart.is_empty() {
            &release.name
        } else {
            &release.chart
        };
        let has_its_values = release.chart.is_empty()
            && ["controller", "providers"]
                .iter()
                .any(|key| release.values.get(key).is_some());
        has_its_values
            || CHARTS
                .iter()
                .any(|chart| name.contains(chart) || release.values.get(chart).is_some())
    };
    let mut all: Vec<(Key, Release)> = Vec::new();
    for document in documents {
        let releases = document.releases().into_iter().filter(is_controller);
        all.extend(releases.map(|release| (document.key(), release)));
    }
    if let Some(chosen) = &choice.workload {
        all.retain(|(key, _)| {
            key.name == chosen.name && [&chosen.namespace, "default"].contains(&key.namespace.as_str())
        });
    }
    // A patch has the name of its release, and often no namespace.
    let names: BTreeSet<_> = all.iter().map(|(key, _)| &key.name).collect();
    let namespaces: BTreeSet<_> = all
        .iter()
        .map(|(key, _)| &key.namespace)
        .filter(|name| *name != "default")
        .collect();
    if names.len() > 1 || namespaces.len() > 1 {
        let keys = BTreeSet::from_iter(all.iter().map(|(key, _)| key.to_string()));
        return Err(format!(
            "there are several releases; give one of them to --controller: {}",
            Vec::from_iter(keys).join(", ")
        ));
    }
    // Patches come last, whatever the order of the files.
    all.sort_by_key(|(_, release)| release.chart.is_empty());
    Ok(all.into_iter().map(|(_, release)| release).collect())
}

pub fn strings(items: &[Json]) -> impl Iterator<Item = String> {
    items
        .iter()
        .map(|item| item.as_str().map_or_else(|| item.to_string(), Into::into))
}

/// Splits text into flags: on lines of their own, or as a command is typed in a shell. A value may have spaces.
fn split_flags(text: &str) -> Vec<String> {
    let mut flags: Vec<String> = Vec::new();
    for word in text
        .replace(['"', '\''], "")
        .split_whitespace()
        .filter(|word| *word != "\\")
    {
        if word.starts_with('-') {
            flags.push(word.into());
        } else if let Some(flag) = flags.last_mut() {
            flag.push(if flag.contains('=') { ' ' } else { '=' });
            flag.push_str(word);
        }
    }
    flags
}

/// Each flag's name and value, as Go reads them. `is_switch` names those whose value cannot be the next word.
pub fn parse_flags(arguments: &[String], is_switch: impl Fn(&str) -> bool) -> Vec<(String, String)> {
    let (mut words, mut flags) = (arguments.iter().peekable(), Vec::new());
    while let Some(word) = words.next() {
        let flag = word.trim_start_matches('-');
        if flag.len() == word.len() || flag.is_empty() {
            continue;
        }
        let (name, value) = match flag.split_once('=') {
            Some(pair) => pair,
            None if is_switch(flag) => (flag, "true"),
            None => (
                flag,
                words
                    .next_if(|next| !next.starts_with('-'))
                    .map_or("true", String::as_str),
            ),
        };
        flags.push((name.into(), value.into()));
    }
    flags
}
