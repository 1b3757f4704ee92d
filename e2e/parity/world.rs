//! Turns a case into objects in the cluster and the listeners behind them.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::Ipv4Addr;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};

use super::case::{Case, items};
use super::pods::{OUTSIDE, Pods};
use super::short_form;
use crate::support::Cluster;
use crate::support::objects::{self, located, object};

const POD_PORT: u16 = 8080;
static URL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(https?)://([A-Za-z0-9.-]+)(?::([0-9]+))?").unwrap());

pub struct World<'a> {
    cluster: &'a Cluster,
    pub pods: Pods,
    created: Vec<Value>,
    namespaces: BTreeSet<String>,
    subnets: u8,
}

impl<'a> World<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            pods: Pods::start(),
            created: Vec::new(),
            namespaces: BTreeSet::new(),
            subnets: 0,
        }
    }

    pub fn apply(&mut self, object: Value) -> Result<(), String> {
        if let Some(name) = object["metadata"]["namespace"].as_str()
            && self.namespaces.insert(name.to_owned())
        {
            self.cluster.try_apply(objects::namespace(name, json!({})))?;
        }
        self.created.push(object.clone());
        self.cluster.try_apply(object).map(drop)
    }

    /// Takes on objects that something else has made, to delete them with the rest.
    pub fn adopt(&mut self, objects: Vec<Value>) {
        self.created.extend(objects);
    }

    pub fn clear(&mut self) {
        for object in self.created.drain(..).rev() {
            self.cluster.delete(object);
        }
        self.pods.clear();
        self.subnets = 0;
    }

    pub fn build(&mut self, case: &Case) -> Result<(), String> {
        let ingresses = case
            .ingresses
            .iter()
            .enumerate()
            .map(|(index, short)| short_form::ingress(short, index));
        let ingresses: Vec<_> = ingresses.collect();
        case.objects.iter().try_for_each(|object| self.apply(object.clone()))?;
        case.config_maps
            .iter()
            .try_for_each(|(name, data)| self.apply(objects::config_map(name, data.clone())))?;
        self.secrets(case, &ingresses)?;
        self.services(case, &ingresses)?;
        for (index, ingress) in ingresses.into_iter().enumerate() {
            if index > 0 && case.aged {
                // creationTimestamp counts whole seconds.
                sleep(Duration::from_millis(1050));
            }
            self.apply(ingress)?;
        }
        Ok(())
    }

    fn secrets(&mut self, case: &Case, ingresses: &[Value]) -> Result<(), String> {
        let mut secrets = BTreeMap::new();
        for ingress in ingresses {
            for tls in items(&ingress["spec"]["tls"]) {
                secrets.extend(beside(ingress, &tls["secretName"]).map(|name| (name, json!({"hosts": tls["hosts"]}))));
            }
        }
        secrets.extend(
            case.secrets
                .iter()
                .map(|(name, short)| (qualified(name), short.clone())),
        );
        secrets.retain(|_, short| short != "missing");
        secrets
            .iter()
            .try_for_each(|(name, short)| self.apply(short_form::secret(name, short)))
    }

    fn services(&mut self, case: &Case, ingresses: &[Value]) -> Result<(), String> {
        let mut ports = BTreeMap::<String, Vec<Value>>::new();
        for ingress in ingresses {
            let paths = items(&ingress["spec"]["rules"])
                .iter()
                .flat_map(|rule| items(&rule["http"]["paths"]));
            for backend in paths
                .map(|path| &path["backend"])
                .chain([&ingress["spec"]["defaultBackend"]])
            {
                if let Some(name) = beside(ingress, &backend["service"]["name"]) {
                    ports
                        .entry(name)
                        .or_default()
                        .extend(backend["service"]["port"].as_object().unwrap().values().cloned());
                }
            }
        }
        let mut outside = BTreeSet::from([80, 443]);
        for url in URL.captures_iter(&json!([case.config, ingresses]).to_string()) {
            let usual = if &url[1] == "https" { 443 } else { 80 };
            let port = url.get(3).map_or(usual, |port| port.as_str().parse::<u16>().unwrap());
            match url[2].split('.').collect::<Vec<_>>()[..] {
                [name, namespace, "svc", ..] => ports
                    .entry(format!("{namespace}/{name}"))
                    .or_default()
                    .push(port.into()),
                _ => drop(outside.insert(port)),
            }
        }
        for port in outside {
            self.pods.listen(OUTSIDE, port, "outside", 0);
        }
        let overrides: BTreeMap<_, _> = case
            .services
            .iter()
            .map(|(name, short)| (qualified(name), short))
            .collect();
        for name in overrides.keys() {
            ports.entry(name.clone()).or_insert(vec![json!(80)]);
        }
        for (name, wanted) in ports {
            let short = overrides.get(&name).copied().unwrap_or(&Value::Null);
            if short != "missing" {
                self.service(&name, short, &wanted)?;
            }
        }
        Ok(())
    }

    pub fn service(&mut self, name: &str, short: &Value, wanted: &[Value]) -> Result<(), String> {
        let ports = named_ports(short.get("ports").map_or(wanted, items));
        let declared = |target: fn(u16) -> u16| -> Value {
            ports
                .iter()
                .map(|(name, port)| json!({"name": name, "port": port, "targetPort": target(*port)}))
                .collect()
        };
        if let Some(external) = short.get("externalName") {
            let spec = json!({"type": "ExternalName", "externalName": external, "ports": declared(|port| port)});
            return self.apply(object("v1", "Service", name, json!({"spec": spec})));
        }
        // A name keeps its address from case to case, so the proxy's DNS cache cannot go stale.
        let (namespace, service) = located(name);
        let slot = BuildHasherDefault::<DefaultHasher>::default().hash_one((namespace, service));
        let address = Ipv4Addr::new(198, 19, (slot % 250) as u8 + 1, (slot / 250 % 250) as u8 + 1);
        let spec = json!({"ports": declared(|_| POD_PORT), "clusterIP": address});
        self.apply(object("v1", "Service", name, json!({"spec": spec})))?;
        self.pods
            .name(format!("{service}.{namespace}.svc.cluster.local"), address);
        for (_, port) in &ports {
            self.pods.listen(address, *port, &format!("{service}@cluster-ip"), 0);
        }
        let slice = json!({
            "metadata": {"labels": {"kubernetes.io/service-name": service}},
            "addressType": "IPv4",
            "ports": ports.iter().map(|(name, _)| json!({"name": name, "port": POD_PORT})).collect::<Value>(),
            "endpoints": self.endpoints(service, short.get("pods").unwrap_or(&json!(["ready"]))),
        });
        self.apply(object(
            "discovery.k8s.io/v1",
            "EndpointSlice",
            &format!("{name}-x1y2z"),
            slice,
        ))
    }

    fn endpoints(&mut self, service: &str, states: &Value) -> Value {
        self.subnets += 1;
        let endpoint = |(pod, state): (usize, &Value)| {
            let address = Ipv4Addr::new(198, 18, self.subnets, pod as u8 + 1);
            if state != "dead" {
                self.pods.listen(address, POD_PORT, service, pod);
            }
            let (ready, serving) = (state == "ready" || state == "dead", state != "unready");
            let conditions = json!({"ready": ready, "serving": serving, "terminating": state == "terminating"});
            json!({"addresses": [address], "conditions": conditions})
        };
        items(states).iter().enumerate().map(endpoint).collect()
    }
}

/// The name and number of each distinct port, which a case gives by one or the other.
fn named_ports(wanted: &[Value]) -> Vec<(String, u16)> {
    let distinct = wanted
        .iter()
        .enumerate()
        .filter(|(index, port)| !wanted[..*index].contains(port));
    let named = |(index, (_, port)): (usize, (usize, &Value))| match port.as_str() {
        Some(name) => (name.to_owned(), 7000 + index as u16),
        None => (format!("p{port}"), port.as_u64().unwrap() as u16),
    };
    distinct.enumerate().map(named).collect()
}

fn qualified(name: &str) -> String {
    let (namespace, name) = located(name);
    format!("{namespace}/{name}")
}

/// The qualified name of something in the namespace of `ingress`.
fn beside(ingress: &Value, name: &Value) -> Option<String> {
    let name = name.as_str().filter(|name| !name.is_empty())?;
    Some(format!("{}/{name}", ingress["metadata"]["namespace"].as_str()?))
}
