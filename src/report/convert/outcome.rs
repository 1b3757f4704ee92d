//! What a conversion prints: the objects, and what is left for its user to do.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::Candidate;
use super::objects::Object;
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::model::hosts::table::CATCH_ALL;
use crate::report::printable;
use crate::report::world::{LEGACY_CLASS, World};
use crate::settings::table::{self, Row};
use crate::sources::manifest::Document;

/// The kinds that all hosts of a class share.
const OF_CLASS: [Kind; 3] = [Kind::ProxyConfig, Kind::GatewayClass, Kind::Gateway];
/// The annotations of these only say who deploys an object.
const DEPLOYERS: [&str; 5] = [
    "kubectl.kubernetes.io/",
    "meta.helm.sh/",
    "argocd.argoproj.io/",
    "config.kubernetes.io/",
    LEGACY_CLASS,
];
const MAX_OBSTACLES: usize = 10;
const IS_ACCEPTED: &str = r#"{.status.parents[0].conditions[?(@.type=="Accepted")].status}"#;

/// What has to be said of each Ingress, from before any was taken away.
pub struct Ingresses(BTreeMap<Key, Ingress>);

struct Ingress {
    hosts: Vec<String>,
    /// The annotations that had no effect here, and that nothing in the output stands for.
    left_out: Vec<String>,
}

impl Ingresses {
    pub fn of(world: &World) -> Self {
        let ingress = |document: &Document| {
            let (key, prefix) = (document.key(), format!("{}/", world.options.ingress.annotations_prefix));
            let is_used = |name: &str| match name.strip_prefix(&prefix).and_then(table::annotation) {
                Some(Row::Honoured(entry)) => world.compiler.uses_annotation(&key, entry),
                _ => DEPLOYERS.iter().any(|start| name.starts_with(start)),
            };
            let left_out = document
                .annotations()
                .map(|(name, _)| name)
                .filter(|name| !is_used(name))
                .cloned()
                .collect();
            let hosts = world.compiler.hosts_named_by(&key);
            (key, Ingress { hosts, left_out })
        };
        Self(world.documents(Kind::Ingress).map(ingress).collect())
    }
}

#[derive(Default)]
pub struct Conversion {
    /// The objects of the classes, and then those of each host. Each is there once.
    groups: Vec<(String, Vec<Object>)>,
    pub converted: Vec<String>,
    /// The hosts that stay on their Ingresses, with the reasons.
    pub staying: Vec<(String, Vec<String>)>,
    /// The Ingresses that can be deleted.
    pub replaced: Vec<Key>,
    /// The Ingresses that have other hosts too, with the converted ones.
    pub partly_replaced: Vec<(Key, Vec<String>)>,
    left_out: Vec<(Key, Vec<String>)>,
    lost_paths: Vec<String>,
}

impl Conversion {
    pub(super) fn new(candidates: Vec<Candidate>, ingresses: &Ingresses) -> Self {
        let mut conversion = Self::default();
        let (mut of_classes, mut seen) = (Vec::new(), BTreeSet::new());
        let mut hosts = BTreeMap::<Key, Vec<String>>::new();
        for Candidate {
            source,
            mut objects,
            obstacles,
            ..
        } in candidates.into_iter().filter(|each| each.is_wanted)
        {
            if !obstacles.is_empty() {
                conversion.staying.push((source.name, obstacles));
                continue;
            }
            conversion.lost_paths.extend(source.lost_paths());
            objects.retain(|each| seen.insert(each.id.clone()));
            of_classes.extend(objects.extract_if(.., |each| OF_CLASS.contains(&each.id.kind)));
            for ingress in &source.ingresses {
                hosts.entry(ingress.key.clone()).or_default().push(source.name.clone());
            }
            conversion
                .groups
                .push((format!("For {}", host_in_words(&source.name)), objects));
            conversion.converted.push(source.name);
        }
        if !of_classes.is_empty() {
            conversion
                .groups
                .insert(0, ("For all hosts, on the address of the Ingresses".into(), of_classes));
        }
        for (key, converted) in hosts {
            let Some(ingress) = ingresses.0.get(&key) else { continue };
            if !ingress.left_out.is_empty() {
                conversion.left_out.push((key.clone(), ingress.left_out.clone()));
            }
            if ingress.hosts == converted {
                conversion.replaced.push(key);
            } else {
                conversion.partly_replaced.push((key, converted));
            }
        }
        conversion
    }

    #[cfg(test)]
    pub fn objects(&self) -> impl Iterator<Item = &serde_json::Value> {
        self.groups
            .iter()
            .flat_map(|(_, objects)| objects)
            .map(|each| &each.json)
    }

    pub fn to_yaml(&self) -> anyhow::Result<String> {
        let mut text = String::new();
        for (title, objects) in &self.groups {
            for (index, object) in objects.iter().enumerate() {
                text += "---\n";
                if index == 0 {
                    writeln!(text, "# {}", printable(title))?;
                }
                text += &serde_saphyr::to_string(&object.json)?;
            }
        }
        Ok(text)
    }

    /// A path whose route is missing would fall to a broader one, which may lack its guard. So each is waited for.
    fn waits(&self) -> impl Iterator<Item = String> {
        let mut names = BTreeMap::<&str, Vec<&str>>::new();
        let objects = self.groups.iter().flat_map(|(_, objects)| objects);
        for route in objects.filter(|each| each.id.kind == Kind::HTTPRoute) {
            names
                .entry(&route.id.key.namespace)
                .or_default()
                .push(&route.id.key.name);
        }
        names.into_iter().map(|(namespace, names)| {
            format!(
                "  kubectl -n {namespace} wait httproute {} --for=jsonpath='{IS_ACCEPTED}'=True",
                names.join(" ")
            )
        })
    }

    /// The lines for the user, with what needs most attention last.
    pub fn advice(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (key, names) in &self.left_out {
            lines.push(format!("note: Ingress {key} has annotations that are not carried over, since tidegate does not act on them: {}", names.join(", ")));
        }
        lines.extend(self.lost_paths.iter().map(|each| format!("note: {each}")));
        if !self.converted.is_empty() {
            lines.push("Apply the objects, wait until every route is accepted, and then hand the traffic over:".into());
        }
        lines.extend(self.waits());
        for key in &self.replaced {
            let (namespace, name) = (&key.namespace, &key.name);
            lines.push(format!(
                "  kubectl -n {namespace} delete ingress {name} --cascade=orphan"
            ));
        }
        for (key, hosts) in &self.partly_replaced {
            lines.push(format!(
                "  keep Ingress {key}, and remove its rules for {}",
                hosts.join(", ")
            ));
        }
        for (host, obstacles) in &self.staying {
            lines.push(format!("Not converted: {}", host_in_words(host)));
            lines.extend(obstacles.iter().take(MAX_OBSTACLES).map(|each| format!("  {each}")));
            if obstacles.len() > MAX_OBSTACLES {
                lines.push(format!("  and {} more", obstacles.len() - MAX_OBSTACLES));
            }
        }
        let count = self.converted.len();
        lines.push(format!("Converted {count} of {} hosts.", count + self.staying.len()));
        lines
    }
}

fn host_in_words(name: &str) -> String {
    if name == CATCH_ALL {
        "the rules without a host".into()
    } else {
        format!("host {name}")
    }
}
