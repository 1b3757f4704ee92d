//! Files rarely hold Secrets, and a route that lacks one is closed in both forms, which proves nothing. So each Secret
//! and ConfigMap that was not seen gets a stand-in for the check.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use crate::base::diagnostic::Code;
use crate::base::object::{Kind, ObjectRef};
use crate::report::world::{World, paths};
use crate::sources::manifest::{Document, items};

/// A line that is valid for basic and for digest auth.
const USERS: &str = "user:realm:00000000000000000000000000000000";

/// What the Ingresses need of one object.
#[derive(Default)]
struct Need {
    /// The names that its certificate is for.
    names: BTreeSet<String>,
    has_users: bool,
    has_certificate: bool,
}

/// Returns the objects that have stand-ins.
pub fn add(world: &mut World) -> Result<BTreeSet<ObjectRef>, String> {
    let key = rcgen::KeyPair::generate().map_err(|error| error.to_string())?;
    let mut added = BTreeSet::new();
    // One missing object can hide the next.
    loop {
        let mut needs = needs(world);
        needs.retain(|object, _| added.insert(object.clone()));
        if needs.is_empty() {
            return Ok(added);
        }
        for (object, need) in needs {
            let mut json = json!({
                "apiVersion": "v1", "kind": <&str>::from(object.kind),
                "metadata": {"namespace": object.key.namespace, "name": object.key.name},
            });
            if object.kind == Kind::Secret {
                json["stringData"] = contents(need, &key).map_err(|error| format!("{object}: {error}"))?;
            }
            world.add(Document::without_lines("", json));
        }
        world.compiler.compile();
        world.publish();
    }
}

fn needs(world: &World) -> BTreeMap<ObjectRef, Need> {
    let mut needs = BTreeMap::<_, Need>::new();
    for ingress in world.documents(Kind::Ingress) {
        let diagnostics = world
            .compiler
            .ingress(&ingress.key())
            .into_iter()
            .flat_map(|report| report.diagnostics);
        for missing in diagnostics.filter(|each| each.code == Code::RefNotFound) {
            let Some(object) = missing
                .about
                .filter(|each| matches!(each.kind, Kind::Secret | Kind::ConfigMap))
            else {
                continue;
            };
            let names = names_for(ingress, &object.key.name);
            let need = needs.entry(object).or_default();
            need.names.extend(names);
            if missing.field.annotation_name() == Some("auth-secret") {
                need.has_users = true;
            } else {
                need.has_certificate = true;
            }
        }
    }
    needs
}

/// The hosts that an Ingress lists for a Secret, or else all its own.
fn names_for(ingress: &Document, secret: &str) -> Vec<String> {
    let mut names = Vec::new();
    for entry in items(&ingress.json["spec"]["tls"])
        .iter()
        .filter(|entry| entry["secretName"] == secret)
    {
        match items(&entry["hosts"]) {
            [] => names.extend(paths(ingress).map(|path| path.host)),
            listed => names.extend(listed.iter().filter_map(Json::as_str)),
        }
    }
    names
        .into_iter()
        .filter(|name| name.is_ascii() && !name.is_empty())
        .map(str::to_ascii_lowercase)
        .collect()
}

fn contents(need: Need, key: &rcgen::KeyPair) -> Result<Json, rcgen::Error> {
    let mut data = json!({});
    if need.has_users {
        data["auth"] = USERS.into();
    }
    if need.has_certificate {
        let certificate = rcgen::CertificateParams::new(Vec::from_iter(need.names))?
            .self_signed(key)?
            .pem();
        data["ca.crt"] = certificate.as_str().into();
        data["tls.crt"] = certificate.into();
        data["tls.key"] = key.serialize_pem().into();
    }
    Ok(data)
}
