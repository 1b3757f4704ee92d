//! The objects that a conversion prints, and what the writers of each kind share.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::earlier::Earlier;
use super::source::Source;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::gateway::api::{self, GROUP};
use crate::model::listener::ListenerId;
use crate::model::snapshot::Snapshot;
use crate::report::world::World;
use crate::settings::crd;

/// Every object has this label, so that a later run may replace it, and so that it can be found.
pub const LABEL: &str = "tidegate.dev/converted";
const MAX_NAME_LENGTH: usize = 253;

#[derive(Clone)]
pub struct Object {
    pub id: ObjectRef,
    pub json: Json,
}

impl Object {
    pub fn new(kind: Kind, key: &Key, spec: Json) -> Self {
        let version =
            api::resource(kind).map_or_else(|| format!("{}/{}", crd::GROUP, crd::VERSION), |each| each.api_version);
        let mut metadata = json!({"name": key.name, "labels": {LABEL: "true"}});
        if !key.namespace.is_empty() {
            metadata["namespace"] = key.namespace.as_str().into();
        }
        let json = json!({"apiVersion": version, "kind": <&str>::from(kind), "metadata": metadata, "spec": spec});
        Self {
            id: ObjectRef::new(kind, key),
            json,
        }
    }

    /// Lets the objects of one kind in `namespace` use `target`, if that is in another.
    pub fn grant(kind: Kind, namespace: &str, target: &ObjectRef) -> Option<Self> {
        let group = if kind == Kind::RoutePolicy { crd::GROUP } else { GROUP };
        let (from, to) = (<&str>::from(kind), <&str>::from(target.kind));
        let spec = json!({
            "from": [{"group": group, "kind": from, "namespace": namespace}],
            "to": [{"group": "", "kind": to, "name": target.key.name}],
        });
        let name = format!("{namespace}.{from}.{to}.{}", target.key.name).to_ascii_lowercase();
        (target.key.namespace != namespace)
            .then(|| Self::new(Kind::ReferenceGrant, &Key::new(&target.key.namespace, name), spec))
    }
}

/// Writes the objects of hosts.
pub struct Writer<'a> {
    pub world: &'a World,
    /// What the Ingresses have come to.
    pub snapshot: &'a Snapshot,
    /// The Secrets and ConfigMaps that were not seen.
    pub stand_ins: &'a BTreeSet<ObjectRef>,
    pub earlier: &'a Earlier,
    pub gateway_namespace: &'a str,
}

impl Writer<'_> {
    /// All that a host needs, each after what it depends on. Other hosts may need some of them too.
    pub fn objects_of(&self, source: &Source) -> Result<Vec<Object>, String> {
        source.check(self.world, &self.snapshot.hosts(ListenerId::Https).owners)?;
        let mut objects = Vec::new();
        let parents = self.write_listeners(source, &mut objects)?;
        let claims = source.claims();
        for member in source
            .members()
            .filter(|member| claims.iter().any(|claim| claim.owner.key == member.key))
        {
            let treatment = self.write_policy(source, member, &mut objects)?;
            self.write_routes(source, member, &claims, &parents, &treatment, &mut objects)?;
        }
        self.earlier.check(source, &objects)?;
        match objects.iter().find(|each| each.id.key.name.len() > MAX_NAME_LENGTH) {
            Some(long) => Err(format!(
                "the name of {} is longer than {MAX_NAME_LENGTH} characters",
                long.id
            )),
            None => Ok(objects),
        }
    }
}
