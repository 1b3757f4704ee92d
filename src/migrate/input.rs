//! Sorts the documents into ConfigMaps, arguments, and settings that are no Kubernetes object.

use serde_json::Value as Json;

use super::Choice;
use super::workload::Workload;
use crate::sources::manifest::{Contents, Document};

/// Where Flux, Argo CD and k3s keep a chart's values.
const EMBEDDED_VALUES: [(&str, &str); 5] = [
    ("HelmRelease", "/spec/values"),
    ("Application", "/spec/source/helm/values"),
    ("Application", "/spec/source/helm/valuesObject"),
    ("HelmChart", "/spec/valuesContent"),
    ("HelmChartConfig", "/spec/valuesContent"),
];
/// The keys under which a parent chart passes values on.
const SUBCHARTS: [&str; 2] = ["ingress-nginx", "traefik"];

pub struct Input<'a> {
    pub config_maps: Vec<&'a Document>,
    pub workload: Option<Workload>,
    /// Those of the workload, then those of files, then those of the command line.
    pub arguments: Vec<String>,
    /// Helm values or Traefik's file, merged in order as Helm merges them. Null if there are none.
    pub values: Json,
}

impl<'a> Input<'a> {
    pub fn gather(documents: &'a [Document], arguments: &[String], choice: &Choice) -> Result<Self, String> {
        let workload = Workload::choose(documents, choice)?;
        let mut input = Self {
            config_maps: documents
                .iter()
                .filter(|document| document.kind() == "ConfigMap")
                .collect(),
            arguments: workload
                .iter()
                .flat_map(|workload| workload.arguments.clone())
                .collect(),
            workload,
            values: Json::Null,
        };
        for document in documents {
            match &document.json {
                Json::String(text) => input.arguments.extend(split_flags(text)),
                Json::Array(items) => input.arguments.extend(strings(items)),
                json if document.kind().is_empty() => input.add_values(json),
                _ => input.add_embedded_values(document)?,
            }
        }
        input.arguments.extend_from_slice(arguments);
        Ok(input)
    }

    fn add_embedded_values(&mut self, document: &Document) -> Result<(), String> {
        let places = EMBEDDED_VALUES.iter().filter(|(kind, _)| *kind == document.kind());
        for values in places.filter_map(|(_, pointer)| document.json.pointer(pointer)) {
            let Some(text) = values.as_str() else {
                self.add_values(values);
                continue;
            };
            let contents = Contents::parse(&format!("the values in {}", document.file), text);
            if let Some(problem) = contents.problems.first() {
                return Err(problem.to_string());
            }
            for values in &contents.documents {
                self.add_values(&values.json);
            }
        }
        Ok(())
    }

    fn add_values(&mut self, values: &Json) {
        let subchart = SUBCHARTS
            .iter()
            .find_map(|name| values.get(name).filter(|inner| inner.is_object()));
        merge(&mut self.values, subchart.unwrap_or(values));
    }
}

pub fn strings(items: &[Json]) -> impl Iterator<Item = String> {
    items
        .iter()
        .map(|item| item.as_str().map_or_else(|| item.to_string(), Into::into))
}

/// Merges `over` into `base`. As in Helm, null removes a key.
fn merge(base: &mut Json, over: &Json) {
    let (Json::Object(entries), Json::Object(others)) = (&mut *base, over) else {
        return base.clone_from(over);
    };
    for (key, value) in others {
        if value.is_null() && entries.contains_key(key) {
            entries.remove(key);
        } else {
            merge(entries.entry(key).or_insert(Json::Null), value);
        }
    }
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
