//! The Deployment, or other workload, that runs a controller.

use serde_json::Value as Json;

use super::input::{parse_flags, strings};
use super::{Choice, nginx_flags};
use crate::base::key::Key;
use crate::sources::manifest::{Document, items};

pub struct Workload<'a> {
    pub document: &'a Document,
    /// The template of its pods, and the controller's container in that.
    pub pod: &'a Json,
    pub container: &'a Json,
    pub key: Key,
    pub is_nginx: bool,
    /// With `$(NAME)` filled in, and with Traefik's variables as flags.
    pub arguments: Vec<String>,
}

impl<'a> Workload<'a> {
    pub fn choose(documents: &'a [Document], choice: &Choice) -> Result<Option<Self>, String> {
        let mut all: Vec<_> = documents.iter().filter_map(Self::read).collect();
        if let Some(key) = &choice.workload {
            let named = all.into_iter().find(|workload| workload.key == *key);
            return named
                .map(Some)
                .ok_or_else(|| format!("no workload {key} runs ingress-nginx or Traefik's provider"));
        }
        if all.len() > 1 && choice.config_map.is_some() {
            all.retain(|workload| workload.config_map() == choice.config_map);
        }
        if all.len() > 1 {
            let names = all
                .iter()
                .map(|workload| workload.key.to_string())
                .collect::<Vec<_>>()
                .join(", ");
            return Err(format!(
                "there are several controllers; give one of them to --controller: {names}"
            ));
        }
        Ok(all.pop())
    }

    pub fn config_map(&self) -> Option<Key> {
        Key::parse(&self.flag("configmap")?).ok()
    }

    pub fn flag(&self, wanted: &str) -> Option<String> {
        let flags = parse_flags(&self.arguments, nginx_flags::is_switch);
        Some(flags.into_iter().rfind(|(name, _)| name == wanted)?.1)
    }

    fn read(document: &'a Document) -> Option<Self> {
        let pod = match document.kind() {
            "Deployment" | "DaemonSet" | "StatefulSet" => &document.json["spec"]["template"],
            "Pod" => &document.json,
            _ => return None,
        };
        items(&pod["spec"]["containers"])
            .iter()
            .find_map(|container| Self::of_container(document, pod, container))
    }

    fn of_container(document: &'a Document, pod: &'a Json, container: &'a Json) -> Option<Self> {
        let key = document.key();
        let mut arguments: Vec<_> = strings(items(&container["command"]))
            .chain(strings(items(&container["args"])))
            .collect();
        for variable in items(&container["env"]) {
            let is_namespace = variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.namespace";
            let value = variable["value"].as_str().or(is_namespace.then_some(&key.namespace));
            let (Some(name), Some(value)) = (variable["name"].as_str(), value) else {
                continue;
            };
            fill_in(&mut arguments, name, value);
            if let Some(option) = name.strip_prefix("TRAEFIK_") {
                arguments.push(format!("--{}={value}", option.replace('_', ".").to_lowercase()));
            }
        }
        fill_in(&mut arguments, "POD_NAMESPACE", &key.namespace);
        let image = container["image"].as_str().unwrap_or_default();
        let is_nginx = image.contains("ingress-nginx/controller")
            || arguments.iter().any(|word| word.ends_with("/nginx-ingress-controller"));
        let is_traefik = arguments
            .iter()
            .any(|word| word.to_lowercase().contains("providers.kubernetesingressnginx"));
        if !is_nginx && !is_traefik {
            return None;
        }
        Some(Self {
            document,
            pod,
            container,
            key,
            is_nginx,
            arguments,
        })
    }
}

/// A reference may not grow an argument past this, however the variables refer to each other.
const MAX_ARGUMENT_LENGTH: usize = 64 << 10;

fn fill_in(arguments: &mut [String], name: &str, value: &str) {
    let reference = format!("$({name})");
    for word in arguments {
        if (1..=MAX_ARGUMENT_LENGTH).contains(&(word.matches(&reference).count() * (word.len() + value.len()))) {
            *word = word.replace(&reference, value);
        }
    }
}
