//! What an earlier conversion has left. A later one must neither take it from a host that depends on it, nor leave it to
//! win over what it writes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::objects::{LABEL, Object};
use super::source::Source;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::gateway::api::CONVERTED_FROM;
use crate::ingress::parsed::ParsedIngress;
use crate::model::hosts::table::CATCH_ALL;
use crate::report::world::World;
use crate::sources::manifest::{Document, items};

#[derive(Default)]
pub struct Earlier {
    /// The hosts that each route or policy serves.
    hosts: BTreeMap<ObjectRef, BTreeSet<String>>,
    /// The routes of each host, with the name of the Ingress that each was made from.
    routes: BTreeMap<String, Vec<(ObjectRef, String)>>,
    /// The ListenerSets, by name.
    sets: BTreeMap<String, Vec<ObjectRef>>,
}

pub fn is_converted(document: &Document) -> bool {
    document.json["metadata"]["labels"].get(LABEL).is_some()
}

impl Earlier {
    pub fn of(world: &World) -> Self {
        let mut earlier = Self::default();
        for document in world.documents(Kind::HTTPRoute).filter(|each| is_converted(each)) {
            let (route, spec) = (ObjectRef::new(Kind::HTTPRoute, &document.key()), &document.json["spec"]);
            let host = spec["hostnames"][0].as_str().unwrap_or(CATCH_ALL);
            let filters = items(&spec["rules"]).iter().flat_map(|rule| items(&rule["filters"]));
            let policies = filters.filter_map(|filter| filter["extensionRef"]["name"].as_str());
            let policies =
                policies.map(|name| ObjectRef::new(Kind::RoutePolicy, &Key::new(&route.key.namespace, name)));
            for object in policies.chain([route.clone()]) {
                earlier.hosts.entry(object).or_default().insert(host.into());
            }
            let ingress = document.json["metadata"]["annotations"]
                .get(CONVERTED_FROM)
                .and_then(Json::as_str);
            earlier
                .routes
                .entry(host.into())
                .or_default()
                .push((route, ingress.unwrap_or_default().into()));
        }
        for set in world
            .documents(Kind::ListenerSet)
            .filter(|each| is_converted(each))
            .map(Document::key)
        {
            earlier
                .sets
                .entry(set.name.clone())
                .or_default()
                .push(ObjectRef::new(Kind::ListenerSet, &set));
        }
        earlier
    }

    /// Whether the object with the name of an Ingress serves a host that this Ingress does not have.
    pub fn is_of_another_host(&self, kind: Kind, ingress: &ParsedIngress, source: &Source) -> bool {
        let mut hosts = self
            .hosts
            .get(&ObjectRef::new(kind, &ingress.key))
            .into_iter()
            .flatten();
        hosts.any(|host| *host != source.name && ingress.rules.paths_on(host).is_empty())
    }

    /// Fails if something would go on serving the host beside the `objects` that are to stand for its Ingresses.
    pub fn check(&self, source: &Source, objects: &[Object]) -> Result<(), String> {
        let is_left = |id: &ObjectRef| objects.iter().all(|each| each.id != *id);
        let is_member =
            |namespace: &str, name: &str| source.members().any(|each| each.key == Key::new(namespace, name));
        for (route, ingress) in self.routes.get(&source.name).into_iter().flatten() {
            let (namespace, name) = (&route.key.namespace, &route.key.name);
            if is_left(route) && is_member(namespace, ingress) {
                return Err(format!(
                    "{route} is left from an earlier conversion, and would take its requests; first run: kubectl -n {namespace} delete httproute {name}"
                ));
            }
        }
        let mut sets = self.sets.get(&source.label()).into_iter().flatten();
        match sets.find(|set| is_left(set) && source.members().any(|each| each.key.namespace == set.key.namespace)) {
            Some(set) => Err(format!(
                "{set} of an earlier conversion gives it TLS, and none of its Ingresses does; give one of them spec.tls"
            )),
            None => Ok(()),
        }
    }
}
