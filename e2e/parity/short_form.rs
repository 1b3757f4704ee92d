//! Expands the short forms in which cases write Ingresses and Secrets.

use serde_json::{Value, json};

use super::case::items;
use crate::support::objects::{self, NAMESPACE, ingress_backend};
use crate::support::{Ingress, pki};

/// An object with a `kind` is taken as it is.
pub fn ingress(short: &Value, index: usize) -> Value {
    if short.get("kind").is_some() {
        let mut whole = short.clone();
        whole["metadata"]
            .as_object_mut()
            .unwrap()
            .entry("namespace")
            .or_insert(json!(NAMESPACE));
        return whole;
    }
    let field = |key, default: Value| short.get(key).cloned().unwrap_or(default);
    let nonempty = |value: Value| {
        if value == "" || value == json!([]) {
            Value::Null
        } else {
            value
        }
    };

    let (host, paths) = (
        field("host", json!("app.example.com")),
        field("paths", json!([["/", "Prefix", "web"]])),
    );
    let rules = field("rules", json!([{"host": host, "paths": paths}]));
    let hosts: Vec<_> = items(&rules).iter().map(|rule| &rule["host"]).collect();
    let tls = match &short["tls"] {
        Value::Bool(true) => json!([{"hosts": hosts, "secretName": format!("tls-{index}")}]),
        Value::Bool(false) => Value::Null,
        other => nonempty(other.clone()),
    };
    let name = short["name"]
        .as_str()
        .map_or_else(|| format!("ingress-{index}"), str::to_owned);
    let mut ingress = Ingress::new(&format!("{}/{name}", short["namespace"].as_str().unwrap_or(NAMESPACE)))
        .spec("rules", nonempty(items(&rules).iter().map(rule).collect()))
        .spec("ingressClassName", nonempty(field("class", json!("nginx"))))
        .spec("tls", tls)
        .spec(
            "defaultBackend",
            short["defaultBackend"].as_str().map(ingress_backend).into(),
        );
    for (key, value) in short["annotations"].as_object().into_iter().flatten() {
        ingress = ingress.annotation(key, value.as_str().unwrap());
    }
    ingress.into()
}

fn rule(short: &Value) -> Value {
    let with = |mut object: Value, key: &str, value: &Value| {
        if value.as_str().is_some_and(|text| !text.is_empty()) {
            object[key] = value.clone();
        }
        object
    };
    let path = |path: &Value| {
        with(
            json!({"pathType": path[1], "backend": ingress_backend(path[2].as_str().unwrap())}),
            "path",
            &path[0],
        )
    };
    let paths: Value = items(&short["paths"]).iter().map(path).collect();
    with(json!({"http": {"paths": paths}}), "host", &short["host"])
}

pub fn secret(name: &str, short: &Value) -> Value {
    let given = short["data"].as_object().into_iter().flatten();
    let mut data: Vec<_> = given
        .map(|(key, text)| (key.as_str(), text.as_str().unwrap().to_owned()))
        .collect();
    if let Some(hosts) = short.get("hosts") {
        let order = pki::Order {
            name: short["name"].as_str().unwrap_or(objects::located(name).1),
            hosts: &items(hosts).iter().filter_map(Value::as_str).collect::<Vec<_>>(),
            expired: short["expired"] == true,
            rsa: true,
            ..pki::Order::default()
        };
        let identity = order.issue();
        data.extend([("tls.crt", identity.certificate), ("tls.key", identity.key)]);
    }
    data.extend(
        short["ca"]
            .as_str()
            .map(|authority| ("ca.crt", pki::authority_pem(authority))),
    );
    let mut secret = objects::secret(
        name,
        &data.iter().map(|(key, text)| (*key, &**text)).collect::<Vec<_>>(),
    );
    secret["type"] = json!(if short.get("hosts").is_some() {
        "kubernetes.io/tls"
    } else {
        "Opaque"
    });
    secret
}
