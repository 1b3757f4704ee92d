//! The Gateway of a class, which is the same whatever is converted, and a ListenerSet for each host with TLS.

use serde_json::{Value as Json, json};

use super::objects::{Object, Writer};
use super::source::Source;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::gateway::listeners::DEFAULT_CERTIFICATE;
use crate::ingress::parsed::ParsedIngress;
use crate::model::hosts::host::HostCertificate;
use crate::model::hosts::table::CATCH_ALL;
use crate::model::listener::ListenerId;
use crate::report::world::LEGACY_CLASS;
use crate::settings::crd;
use crate::sources::manifest::items;

/// As in the CRD of HTTPRoute.
const MAX_HOSTNAMES: usize = 16;

/// What the routes of a host attach to.
pub struct Parents {
    pub references: Vec<Json>,
    pub hostnames: Vec<String>,
}

impl Writer<'_> {
    pub fn write_listeners(&self, source: &Source, objects: &mut Vec<Object>) -> Result<Parents, String> {
        let oldest = source.members().next().ok_or("it has no Ingress")?;
        let gateway = self.write_gateway(oldest, objects);
        let mut hostnames = source.names(self.snapshot.hosts(ListenerId::Https));
        hostnames.retain(|name| name != CATCH_ALL);
        if hostnames.len() > MAX_HOSTNAMES {
            return Err(format!(
                "with its aliases it has more than the {MAX_HOSTNAMES} names that a route may have"
            ));
        }
        let giver = source
            .members()
            .find(|member| member.certificates.iter().any(|(host, _)| **host == *source.name));
        let set = Key::new(&giver.unwrap_or(oldest).key.namespace, source.label());
        let is_shared = source.members().any(|member| member.key.namespace != set.namespace);

        let (mut listeners, mut without_tls) = (Vec::new(), Vec::new());
        for (index, name) in hostnames.iter().enumerate() {
            let suffix = if index == 0 {
                String::new()
            } else {
                format!("-{}", index + 1)
            };
            let Some(secrets) = self.secrets_for(name, source, giver)? else {
                let [mut plain, _] = both_listeners(&suffix, Vec::new(), is_shared);
                plain["hostname"] = name.as_str().into();
                without_tls.push(plain);
                continue;
            };
            let secret = |key: &Key| ObjectRef::new(Kind::Secret, key);
            objects.extend(
                secrets
                    .iter()
                    .filter_map(|key| Object::grant(Kind::ListenerSet, &set.namespace, &secret(key))),
            );
            let references = secrets.iter().map(|key| reference(key, &set.namespace)).collect();
            // With plain HTTP on the set too, nothing is served without the redirect while the set is missing.
            for mut listener in both_listeners(&suffix, references, is_shared) {
                listener["hostname"] = name.as_str().into();
                listeners.push(listener);
            }
        }
        let mut of_gateway = reference(&gateway, "");
        if listeners.is_empty() {
            return Ok(Parents {
                references: vec![of_gateway],
                hostnames,
            });
        }
        let mut of_set = reference(&set, if is_shared { "" } else { &set.namespace });
        of_set["kind"] = "ListenerSet".into();
        let mut references = vec![of_set];
        // A name without TLS has the default certificate.
        if !without_tls.is_empty() {
            of_gateway["sectionName"] = "https".into();
            references.push(of_gateway);
        }
        listeners.extend(without_tls);
        let spec = json!({"parentRef": reference(&gateway, ""), "listeners": listeners});
        objects.push(Object::new(Kind::ListenerSet, &set, spec));
        Ok(Parents { references, hostnames })
    }

    /// Writes the `ProxyConfig`, the GatewayClass and the Gateway that stand for the class of an Ingress.
    fn write_gateway(&self, ingress: &ParsedIngress, objects: &mut Vec<Object>) -> Key {
        let world = self.world;
        let named = world.document(Kind::Ingress, &ingress.key).and_then(|each| {
            let legacy = &each.json["metadata"]["annotations"][LEGACY_CLASS];
            each.json["spec"]["ingressClassName"].as_str().or(legacy.as_str())
        });
        let gateway = Key::new(
            self.gateway_namespace,
            named.unwrap_or(&world.options.selection.ingress_class),
        );
        let class = Key::cluster_scoped(format!("tidegate-{}", gateway.name));

        let of_class = world
            .compiler
            .class_config(&ingress.key)
            .filter(|name| *name != world.own_config());
        let of_class = of_class.and_then(|name| world.document(Kind::ProxyConfig, &Key::cluster_scoped(name)));
        let mut fields = of_class
            .and_then(|config| config.json["spec"].as_object().cloned())
            .unwrap_or_default();
        fields.insert("gatewayDialect".into(), "Ingress".into());
        let of_class = json!({
            "controllerName": world.compiler.gateway_controller(),
            "parametersRef": {"group": crd::GROUP, "kind": crd::KIND, "name": class.name},
        });
        let of_gateway = json!({
            "gatewayClassName": class.name,
            "allowedListeners": {"namespaces": {"from": "All"}},
            "listeners": both_listeners("", Vec::new(), true),
        });
        objects.extend([
            Object::new(Kind::ProxyConfig, &class, fields.into()),
            Object::new(Kind::GatewayClass, &class, of_class),
            Object::new(Kind::Gateway, &gateway, of_gateway),
        ]);
        gateway
    }

    /// The Secrets that a name may get its certificate from, or `None` if it has no TLS. Without any, it has the default
    /// certificate. `giver` is the Ingress whose `spec.tls` counts for the host.
    fn secrets_for(
        &self,
        name: &str,
        source: &Source,
        giver: Option<&ParsedIngress>,
    ) -> Result<Option<Vec<Key>>, String> {
        let named = giver.map(|giver| self.secrets_named_by(giver, &source.name));
        if name == source.name && named.is_some() {
            return Ok(named);
        }
        let is_unseen = |key: &&Key| self.stand_ins.contains(&ObjectRef::new(Kind::Secret, key));
        match self.snapshot.hosts(ListenerId::Https).certificate(name) {
            Some(HostCertificate::Own(certificate)) => Ok(Some(vec![certificate.secret.clone()])),
            _ if let Some(secret) = named.iter().flatten().find(is_unseen) => Err(format!(
                "Secret {secret} was not seen, so whether its certificate is for {name} too is unknown; add it to the input"
            )),
            Some(HostCertificate::Default) => Ok(Some(Vec::new())),
            None => Ok(None),
        }
    }

    /// The Secret of the entry that lists the host. Without such an entry, any of them may turn out to be for it.
    fn secrets_named_by(&self, ingress: &ParsedIngress, host: &str) -> Vec<Key> {
        let document = self.world.document(Kind::Ingress, &ingress.key);
        let entries = document.map_or(&[][..], |each| items(&each.json["spec"]["tls"]));
        let is_host = |name: &Json| name.as_str().is_some_and(|name| name.eq_ignore_ascii_case(host));
        let listing = entries.iter().find(|entry| items(&entry["hosts"]).iter().any(is_host));
        let names = listing
            .map_or(entries, std::slice::from_ref)
            .iter()
            .filter_map(|entry| entry["secretName"].as_str());
        names
            .filter(|name| !name.is_empty())
            .map(|name| Key::new(&ingress.key.namespace, name))
            .collect()
    }
}

/// Names an object as seen from a namespace.
pub fn reference(key: &Key, from: &str) -> Json {
    if key.namespace == from {
        json!({"name": key.name})
    } else {
        json!({"name": key.name, "namespace": key.namespace})
    }
}

fn both_listeners(suffix: &str, certificates: Vec<Json>, is_for_all_namespaces: bool) -> [Json; 2] {
    let (option, value) = DEFAULT_CERTIFICATE;
    let tls = if certificates.is_empty() {
        json!({"options": {option: value}})
    } else {
        json!({"certificateRefs": certificates})
    };
    let mut both = [
        json!({"name": format!("http{suffix}"), "protocol": "HTTP", "port": 80}),
        json!({"name": format!("https{suffix}"), "protocol": "HTTPS", "port": 443, "tls": tls}),
    ];
    if is_for_all_namespaces {
        for listener in &mut both {
            listener["allowedRoutes"] = json!({"namespaces": {"from": "All"}});
        }
    }
    both
}
