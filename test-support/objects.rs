//! Kubernetes objects in few words. A name is in the namespace `app` unless it is written `other/name`.

use std::net::SocketAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::Backend;
use super::pki::Identity;

pub const NAMESPACE: &str = "app";
const ANNOTATION_PREFIX: &str = "nginx.ingress.kubernetes.io/";

pub fn located(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or((NAMESPACE, name))
}

/// A namespaced object with these top-level fields.
pub fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    let (namespace, name) = located(name);
    fields["apiVersion"] = json!(api_version);
    fields["kind"] = json!(kind);
    fields["metadata"]["namespace"] = json!(namespace);
    fields["metadata"]["name"] = json!(name);
    fields
}

pub fn namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

pub fn proxy_config(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "tidegate.dev/v1", "kind": "ProxyConfig", "metadata": {"name": name}, "spec": spec})
}

pub fn ingress_class(name: &str, controller: &str) -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "IngressClass",
        "metadata": {"name": name}, "spec": {"controller": controller},
    })
}

pub fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

pub fn secret(name: &str, data: &[(&str, &str)]) -> Value {
    let data: Map<_, _> = data
        .iter()
        .map(|&(key, text)| (key.into(), BASE64_STANDARD.encode(text).into()))
        .collect();
    let kind = if data.contains_key("tls.key") {
        "kubernetes.io/tls"
    } else {
        "Opaque"
    };
    object("v1", "Secret", name, json!({"type": kind, "data": data}))
}

pub fn tls_secret(name: &str, identity: &Identity) -> Value {
    secret(name, &[("tls.crt", &identity.certificate), ("tls.key", &identity.key)])
}

/// A Service with port 80, named `http`, followed by one EndpointSlice for each pod, since their ports differ.
pub fn service(name: &str, pods: &[&Backend]) -> Vec<Value> {
    let service = object(
        "v1",
        "Service",
        name,
        json!({"spec": {"ports": [{"name": "http", "port": 80}]}}),
    );
    let slices = pods
        .iter()
        .enumerate()
        .map(|(index, pod)| endpoint_slice(name, index, pod, json!({"ready": true})));
    [service].into_iter().chain(slices).collect()
}

/// The slice that [`service`] makes for the pod at `index`.
pub fn endpoint_slice(service: &str, index: usize, pod: &Backend, conditions: Value) -> Value {
    slice_at(service, index, pod.address, conditions)
}

pub fn slice_at(service: &str, index: usize, pod: SocketAddr, conditions: Value) -> Value {
    let fields = json!({
        "metadata": {"labels": {"kubernetes.io/service-name": located(service).1}},
        "addressType": if pod.is_ipv4() { "IPv4" } else { "IPv6" },
        "ports": [{"name": "http", "port": pod.port()}],
        "endpoints": [{"addresses": [pod.ip()], "conditions": conditions}],
    });
    object(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        &format!("{service}-{index}"),
        fields,
    )
}

/// An Ingress's backend, from `SERVICE` or `SERVICE:PORT`.
pub fn ingress_backend(text: &str) -> Value {
    let (name, port) = text.split_once(':').unwrap_or((text, "80"));
    let port = port
        .parse::<u16>()
        .map_or_else(|_| json!({"name": port}), |number| json!({"number": number}));
    json!({"service": {"name": name, "port": port}})
}

/// An Ingress of class `nginx` that sends `/` of `NAME.example.com` to the Service `web`, until told otherwise.
#[derive(Clone)]
pub struct Ingress(Value);

impl Ingress {
    pub fn new(name: &str) -> Self {
        let host = format!("{}.example.com", located(name).1);
        let fields = json!({"spec": {"ingressClassName": "nginx", "rules": [{"host": host}]}});
        Self(object("networking.k8s.io/v1", "Ingress", name, fields)).to("web")
    }

    pub fn host(mut self, host: &str) -> Self {
        self.0["spec"]["rules"][0]["host"] = json!(host);
        self
    }

    /// Sends every path to `SERVICE` or `SERVICE:PORT`.
    pub fn to(self, service: &str) -> Self {
        self.paths(&[("/", "Prefix", service)])
    }

    /// Replaces the paths, each a path, its type and its Service.
    pub fn paths(mut self, paths: &[(&str, &str, &str)]) -> Self {
        let path =
            |&(path, kind, service)| json!({"path": path, "pathType": kind, "backend": ingress_backend(service)});
        self.0["spec"]["rules"][0]["http"]["paths"] = paths.iter().map(path).collect();
        self
    }

    /// A key without a `/` gets ingress-nginx's prefix.
    pub fn annotation(mut self, key: &str, value: &str) -> Self {
        let prefix = if key.contains('/') { "" } else { ANNOTATION_PREFIX };
        self.0["metadata"]["annotations"][format!("{prefix}{key}")] = json!(value);
        self
    }

    /// Serves the host, as it is set so far, with the certificate in this Secret.
    pub fn tls(self, secret: &str) -> Self {
        let host = self.0["spec"]["rules"][0]["host"].clone();
        self.spec("tls", json!([{"hosts": [host], "secretName": secret}]))
    }

    pub fn class(self, name: &str) -> Self {
        self.spec("ingressClassName", json!(name))
    }

    /// Sets a field of the spec, or removes it when `value` is null.
    pub fn spec(mut self, field: &str, value: Value) -> Self {
        self.0["spec"][field] = value;
        self.0["spec"]
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        self
    }

    /// Sets the age, in file mode: the second of the year 2020 in which it was made, below 60.
    pub fn created(mut self, second: u8) -> Self {
        self.0["metadata"]["creationTimestamp"] = json!(format!("2020-01-01T00:00:{second:02}Z"));
        self
    }
}

impl From<Ingress> for Value {
    fn from(ingress: Ingress) -> Self {
        ingress.0
    }
}

/// A value of `hostOwners` that lets any namespace use any host.
pub fn every_host_shared() -> Value {
    json!([{"hosts": ["*"], "namespaces": ["*"]}])
}
