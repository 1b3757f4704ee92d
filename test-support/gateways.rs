//! Objects of Gateway API in few words. A name is in the namespace `app` unless it is written `other/name`.

use serde_json::{Value, json};

use super::objects::{self, located};

pub const GROUP: &str = "gateway.networking.k8s.io";

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    objects::object(&format!("{GROUP}/v1"), kind, name, json!({"spec": spec}))
}

/// A class of ours, with the `ProxyConfig` of this name if one is given.
pub fn class(name: &str, config: Option<&str>) -> Value {
    let mut spec = json!({"controllerName": "tidegate.dev/gateway"});
    if let Some(config) = config {
        spec["parametersRef"] = json!({"group": "tidegate.dev", "kind": "ProxyConfig", "name": config});
    }
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": "GatewayClass", "metadata": {"name": name}, "spec": spec})
}

/// A Gateway of the class `tidegate`.
pub fn gateway(name: &str, listeners: impl IntoIterator<Item = Value>) -> Value {
    object(
        "Gateway",
        name,
        json!({"gatewayClassName": "tidegate", "listeners": Vec::from_iter(listeners)}),
    )
}

/// A listener that takes the routes of every namespace. It is named as in `http-80`.
pub fn listener(protocol: &str, port: u16) -> Value {
    let name = format!("{}-{port}", protocol.to_lowercase());
    json!({"name": name, "protocol": protocol, "port": port, "allowedRoutes": {"namespaces": {"from": "All"}}})
}

/// The same, which ends TLS with the certificate of a Secret.
pub fn with_certificate(protocol: &str, port: u16, secret: &str) -> Value {
    listener(protocol, port).and("tls", json!({"certificateRefs": [reference(secret)]}))
}

/// A route of any kind under the Gateway `app/edge`.
pub fn route(kind: &str, name: &str, hostnames: &[&str], rules: Value) -> Value {
    let mut spec = json!({"parentRefs": [reference("app/edge")], "rules": rules});
    if !hostnames.is_empty() {
        spec["hostnames"] = json!(hostnames);
    }
    object(kind, name, spec)
}

/// An HTTPRoute for `NAME.example.com` with one rule.
pub fn http_route(name: &str, rule: Value) -> Value {
    route(
        "HTTPRoute",
        name,
        &[&format!("{}.example.com", located(name).1)],
        json!([rule]),
    )
}

/// A rule that sends everything to port 80 of a Service.
pub fn to(service: &str) -> Value {
    json!({"backendRefs": [reference(service).and("port", 80)]})
}

/// It has a namespace only if the name does.
pub fn reference(name: &str) -> Value {
    match name.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": name}),
    }
}

/// Lets the objects of one kind in `app` refer to all of another kind in the grant's namespace.
pub fn grant(name: &str, from: &str, to: &str) -> Value {
    let spec = json!({"from": [{"group": GROUP, "kind": from, "namespace": "app"}], "to": [{"group": "", "kind": to}]});
    object("ReferenceGrant", name, spec)
}

/// A BackendTLSPolicy for a Service, with the CA in the ConfigMap `ca`.
pub fn backend_tls_policy(name: &str, service: &str, hostname: &str) -> Value {
    let validation =
        json!({"hostname": hostname, "caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": "ca"}]});
    object(
        "BackendTLSPolicy",
        name,
        json!({"targetRefs": [{"group": "", "kind": "Service", "name": service}], "validation": validation}),
    )
}

/// A RoutePolicy with these settings. A target is written `Kind/name`, or `Kind/name/section`.
pub fn route_policy(name: &str, targets: &[&str], mut spec: Value) -> Value {
    let target = |text: &&str| {
        let parts = Vec::from_iter(text.split('/'));
        let whole = json!({"group": GROUP, "kind": parts[0], "name": parts[1]});
        parts
            .get(2)
            .map_or(whole.clone(), |section| whole.and("sectionName", *section))
    };
    if !targets.is_empty() {
        spec["targetRefs"] = targets.iter().map(target).collect();
    }
    objects::object("tidegate.dev/v1", "RoutePolicy", name, json!({"spec": spec}))
}

/// The filters of a rule that names one RoutePolicy.
pub fn naming(policy: &str) -> Value {
    json!([{"type": "ExtensionRef", "extensionRef": {"group": "tidegate.dev", "kind": "RoutePolicy", "name": policy}}])
}

pub trait And {
    /// Sets a field. Its path has dots between its parts.
    fn and(self, path: &str, value: impl Into<Value>) -> Value;
}

impl And for Value {
    fn and(mut self, path: &str, value: impl Into<Value>) -> Value {
        *path.split('.').fold(&mut self, |inner, part| &mut inner[part]) = value.into();
        self
    }
}
