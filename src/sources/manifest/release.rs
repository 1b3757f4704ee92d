//! The objects in which Flux, Argo CD and k3s keep a Helm release.

use serde_json::Value as Json;

use super::{Contents, Document, Problem, entries, items};
use crate::base::key::Key;

/// A chart, and the values that it is installed with.
#[derive(Default)]
pub struct Release {
    /// Helm's name for the release.
    pub name: String,
    /// Where it is installed. Empty if the object does not say.
    pub namespace: String,
    /// The chart's name, or a path or URL that ends in it. Empty in a patch that leaves it out.
    pub chart: String,
    pub version: String,
    pub values: Json,
    /// The values that the object only names. Its own override them.
    pub elsewhere: Vec<Elsewhere>,
    /// Whether patches change what the chart makes.
    pub is_patched: bool,
    /// The values that are text and cannot be read.
    pub problems: Vec<Problem>,
}

pub enum Elsewhere {
    /// A ConfigMap or a Secret, and the key of its data that holds the values, or else the one value at `target`.
    Object {
        kind: String,
        key: Key,
        entry: String,
        target: Option<String>,
    },
    File(String),
}

impl Document {
    /// The releases that the document describes, if it is of such a kind.
    pub fn releases(&self) -> Vec<Release> {
        let spec = &self.json["spec"];
        match self.kind() {
            "HelmRelease" => vec![self.flux_release(spec)],
            "HelmChart" | "HelmChartConfig" => vec![self.k3s_release(spec)],
            "Application" => self.argo_releases(spec),
            "ApplicationSet" => self.argo_releases(&spec["template"]["spec"]),
            _ => Vec::new(),
        }
    }

    fn flux_release(&self, spec: &Json) -> Release {
        let (key, chart) = (self.key(), &spec["chart"]["spec"]);
        let usual_name = match spec["targetNamespace"].as_str() {
            Some(namespace) => format!("{namespace}-{}", key.name),
            None => key.name.clone(),
        };
        let source = |source: &Json| Elsewhere::Object {
            kind: first_text(&[&source["kind"]]),
            key: Key::new(&key.namespace, first_text(&[&source["name"]])),
            entry: first_text(&[&source["valuesKey"], &"values.yaml".into()]),
            target: source["targetPath"].as_str().map(Into::into),
        };
        let mut release = Release {
            name: first_text(&[&spec["releaseName"], &usual_name.into()]),
            namespace: first_text(&[&spec["targetNamespace"], &self.json["metadata"]["namespace"]]),
            chart: first_text(&[&chart["chart"], &spec["chartRef"]["name"]]),
            version: first_text(&[&chart["version"]]),
            elsewhere: items(&spec["valuesFrom"]).iter().map(source).collect(),
            is_patched: !items(&spec["postRenderers"]).is_empty(),
            ..Release::default()
        };
        release.add_values(&spec["values"], &self.file);
        release
    }

    fn k3s_release(&self, spec: &Json) -> Release {
        let mut release = Release {
            name: self.key().name.clone(),
            namespace: first_text(&[&spec["targetNamespace"]]),
            chart: first_text(&[&spec["chart"]]),
            version: first_text(&[&spec["version"]]),
            ..Release::default()
        };
        release.add_values(&spec["valuesContent"], &self.file);
        for (path, value) in entries(&spec["set"]) {
            release.set(path, value);
        }
        release
    }

    fn argo_releases(&self, spec: &Json) -> Vec<Release> {
        let release = |source: &Json| {
            let helm = &source["helm"];
            let files = items(&helm["valueFiles"]).iter().filter_map(Json::as_str);
            let mut release = Release {
                name: first_text(&[&helm["releaseName"], &self.json["metadata"]["name"]]),
                namespace: first_text(&[&spec["destination"]["namespace"]]),
                chart: first_text(&[&source["chart"], &source["path"]]),
                // Beside a path, the revision is Git's.
                version: source
                    .get("chart")
                    .map(|_| first_text(&[&source["targetRevision"]]))
                    .unwrap_or_default(),
                elsewhere: files.map(|file| Elsewhere::File(file.into())).collect(),
                ..Release::default()
            };
            // Argo CD does not merge the two.
            release.add_values(helm.get("valuesObject").unwrap_or(&helm["values"]), &self.file);
            for parameter in items(&helm["parameters"]) {
                release.set(parameter["name"].as_str().unwrap_or_default(), &parameter["value"]);
            }
            release
        };
        let sources = std::iter::once(&spec["source"]).chain(items(&spec["sources"]));
        let of_helm = sources.filter(|source| source.get("chart").is_some() || source.get("helm").is_some());
        of_helm.map(release).collect()
    }
}

impl Release {
    /// Merges in values that are a map, or YAML in a text.
    pub fn add_values(&mut self, values: &Json, file: &str) {
        let Some(text) = values.as_str() else {
            return merge_values(&mut self.values, values);
        };
        let contents = Contents::parse(&format!("the values in {file}"), text);
        self.problems.extend(contents.problems);
        for document in contents.documents {
            merge_values(&mut self.values, &document.json);
        }
    }

    /// Does what `helm --set` does with a path such as `a.b\.c` or `a.list[0]`.
    pub fn set(&mut self, path: &str, value: &Json) {
        let keys: Vec<_> = path
            .replace("\\.", "\0")
            .split('.')
            .map(|key| key.replace('\0', "."))
            .collect();
        let mut place = &mut self.values;
        for key in keys.iter().take(MAX_PATH_LENGTH) {
            let indexed = key.strip_suffix(']').and_then(|key| key.split_once('['));
            if !place.is_object() {
                *place = Json::Null;
            }
            place = &mut place[indexed.map_or(key.as_str(), |(list, _)| list)];
            if let Some(index) = indexed.and_then(|(_, index)| index.parse::<u8>().ok()).map(usize::from) {
                let mut list = items(place).to_vec();
                list.resize(list.len().max(index + 1), Json::Null);
                *place = list.into();
                place = &mut place[index];
            }
        }
        *place = value.as_str().map_or_else(|| value.clone(), typed);
    }
}

/// As deep as a document may be nested.
const MAX_PATH_LENGTH: usize = 64;

/// `--set` reads booleans, whole numbers and `{a,b}` as such.
fn typed(text: &str) -> Json {
    if let Some(list) = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')) {
        return list.split(',').map(str::trim).collect();
    }
    let scalar = serde_json::from_str::<Json>(text).ok();
    scalar
        .filter(|value| value.is_boolean() || value.is_i64())
        .unwrap_or_else(|| text.into())
}

/// The first of the values that is a text or a number, and is not empty.
fn first_text(values: &[&Json]) -> String {
    let text = |value: &&Json| match value {
        Json::String(text) if !text.is_empty() => Some(text.clone()),
        Json::Number(number) => Some(number.to_string()),
        _ => None,
    };
    values.iter().find_map(text).unwrap_or_default()
}

/// Merges `over` into `base`. As in Helm, null removes a key.
pub fn merge_values(base: &mut Json, over: &Json) {
    let (Json::Object(entries), Json::Object(others)) = (&mut *base, over) else {
        if !over.is_null() {
            base.clone_from(over);
        }
        return;
    };
    for (key, value) in others {
        if value.is_null() && entries.contains_key(key) {
            entries.remove(key);
        } else {
            merge_values(entries.entry(key).or_insert(Json::Null), value);
        }
    }
}
