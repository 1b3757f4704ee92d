//! From Traefik's `kubernetesIngressNGINX` provider.

mod entry_points;
mod provider;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::input::{Input, parse_flags, strings};
use super::{Loss, Migration};
use crate::sources::manifest::items;

const PROVIDER: &str = "providers.kubernetesingressnginx";

/// Traefik's settings by dotted name, in lower case, with lists joined by commas. A file, flags and Helm values all
/// come down to that.
#[derive(Default)]
pub struct Settings(BTreeMap<String, Setting>);

struct Setting {
    /// As the user spelled it.
    name: String,
    value: String,
}

impl Settings {
    pub fn read(input: &Input) -> Self {
        let mut settings = Self::default();
        settings.flatten("", &input.values);
        let mut arguments = Vec::new();
        for key in ["globalArguments", "additionalArguments"] {
            settings.0.remove(&key.to_lowercase());
            arguments.extend(strings(items(&input.values[key])));
        }
        arguments.extend_from_slice(&input.arguments);
        for (name, value) in parse_flags(&arguments, |_| false) {
            settings.insert(&name, value);
        }
        settings
    }

    pub fn has_provider(&self) -> bool {
        let is_off = |key: &str| self.0.get(key).is_some_and(|setting| setting.value == "false");
        self.0.keys().any(|key| is_under(key, PROVIDER)) && !is_off(PROVIDER) && !is_off(&format!("{PROVIDER}.enabled"))
    }

    pub fn is_recognised(&self) -> bool {
        self.0
            .keys()
            .any(|key| is_under(key, "providers") || is_under(key, "entrypoints"))
    }

    pub fn migrate(mut self) -> Migration {
        let mut migration = Migration::default();
        let listeners = ["http", "https"].map(|scheme| self.take(&format!("{PROVIDER}.{scheme}entrypoint")));
        provider::carry(&mut migration, &mut self);
        entry_points::carry(&mut migration, &mut self, listeners);
        if let Some(file) = self.take("configfile") {
            migration.note(
                Loss::Guard,
                &file.name,
                format!("the settings are in {}; add that file", file.value),
            );
        }
        // These become values for the chart.
        for part in [
            "annotations",
            "annotationstcp",
            "labels",
            "loadbalancersourceranges",
            "spec",
            "type",
        ] {
            self.take_under(&format!("service.{part}"));
        }
        let section = |name: &str| {
            let has_parts = ["providers", "entrypoints", "ports"]
                .iter()
                .any(|each| is_under(&name.to_lowercase(), each));
            name.split('.')
                .take(1 + usize::from(has_parts))
                .collect::<Vec<_>>()
                .join(".")
        };
        let rest: BTreeSet<_> = self.0.values().map(|setting| section(&setting.name)).collect();
        if !rest.is_empty() {
            let reason = "only the provider and its two entry points are read";
            migration.leave(&Vec::from_iter(rest).join(", "), reason);
        }
        migration
    }

    fn flatten(&mut self, name: &str, value: &Json) {
        match value {
            Json::Object(entries) if !entries.is_empty() => {
                for (key, value) in entries {
                    self.flatten(format!("{name}.{key}").trim_start_matches('.'), value);
                }
            }
            // An empty section turns its feature on.
            Json::Object(_) | Json::Null if !name.is_empty() => self.insert(name, String::new()),
            Json::Object(_) | Json::Null => {}
            Json::Array(list) => self.insert(name, strings(list).collect::<Vec<_>>().join(",")),
            scalar => self.insert(name, strings(std::slice::from_ref(scalar)).collect()),
        }
    }

    fn insert(&mut self, name: &str, value: String) {
        self.0.insert(
            name.to_lowercase(),
            Setting {
                name: name.into(),
                value,
            },
        );
    }

    /// Takes a setting out. An empty value is the default, so it counts as none.
    fn take(&mut self, key: &str) -> Option<Setting> {
        self.0.remove(key).filter(|setting| !setting.value.is_empty())
    }

    /// The settings of a section that have a value, by the rest of their keys.
    fn take_under(&mut self, section: &str) -> BTreeMap<String, Setting> {
        let taken = self
            .0
            .extract_if(.., |key, _| is_under(key, section))
            .filter(|(_, setting)| !setting.value.is_empty());
        taken
            .map(|(key, setting)| (key[section.len()..].trim_start_matches('.').into(), setting))
            .collect()
    }
}

fn is_under(key: &str, section: &str) -> bool {
    key.strip_prefix(section)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}
