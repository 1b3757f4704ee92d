//! What the API server would refuse in an Ingress that is still in a file.

use std::net::IpAddr;

use k8s_openapi::api::networking::v1::IngressSpec;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::report::world::paths;
use crate::sources::manifest::{Document, Fault, entries, is_dns_name, items};

pub fn faults(ingress: &Document) -> Vec<Fault> {
    let spec = &ingress.json["spec"];
    if ingress.json["apiVersion"] != "networking.k8s.io/v1" {
        return Vec::new();
    }
    let typed = Option::<IngressSpec>::deserialize(spec).ok();
    // What cannot be read at all has been reported already.
    let Some(known) = typed.and_then(|typed| serde_json::to_value(typed).ok()) else {
        return Vec::new();
    };
    let mut faults = Vec::new();
    unknown_fields(spec, &known, &mut "spec".to_owned(), &mut faults);
    let key = ingress.key();
    for (field, name) in [("namespace", &key.namespace), ("name", &key.name)]
        .into_iter()
        .filter(|(_, name)| !is_dns_name(name))
    {
        let fix = "write lower-case letters, digits and hyphens";
        faults.push(Fault::new(
            format!("metadata.{field}"),
            format!("Kubernetes refuses the name {name:?}"),
            fix,
        ));
    }
    if items(&spec["rules"]).is_empty() && spec["defaultBackend"].is_null() {
        faults.push(Fault::new(
            "spec",
            "Kubernetes refuses an Ingress with neither rules nor a defaultBackend",
            "add one",
        ));
    }
    for (index, rule) in items(&spec["rules"]).iter().enumerate() {
        if let Some(host) = rule["host"].as_str().filter(|host| !host.is_empty() && !is_host(host)) {
            let fix = "write a DNS name in lower case, with no port, and with * only as its first label";
            faults.push(Fault::new(
                format!("spec.rules[{index}].host"),
                format!("Kubernetes refuses the host {host:?}"),
                fix,
            ));
        }
    }
    for each in paths(ingress) {
        if !matches!(
            each.json["pathType"].as_str(),
            Some("Prefix" | "Exact" | "ImplementationSpecific")
        ) {
            let fix = "write Prefix, Exact or ImplementationSpecific";
            faults.push(Fault::new(
                each.subject() + ".pathType",
                "Kubernetes refuses a path without a known type",
                fix,
            ));
        }
        if !each.path.starts_with('/') {
            let cause = format!("Kubernetes refuses the path {:?}", each.path);
            faults.push(Fault::new(each.subject() + ".path", cause, "start it with /"));
        }
    }
    faults
}

/// `known` is `given` once it has been through its type, which drops the fields that the type lacks.
fn unknown_fields(given: &Json, known: &Json, subject: &mut String, faults: &mut Vec<Fault>) {
    let length = subject.len();
    for (name, value) in entries(given).filter(|(_, value)| !value.is_null()) {
        subject.extend([".", name]);
        match known.get(name) {
            Some(known) => unknown_fields(value, known, subject, faults),
            None => {
                let is_old = matches!(name.as_str(), "serviceName" | "servicePort");
                let fix = if is_old {
                    "it is from v1beta1; write service.name and service.port"
                } else {
                    "correct or remove it"
                };
                faults.push(Fault::new(
                    &*subject,
                    "an Ingress has no such field, so kubectl refuses it",
                    fix,
                ));
            }
        }
        subject.truncate(length);
    }
    for (index, item) in items(given).iter().enumerate() {
        subject.push_str(&format!("[{index}]"));
        unknown_fields(item, &known[index], subject, faults);
        subject.truncate(length);
    }
}

fn is_host(host: &str) -> bool {
    host.parse::<IpAddr>().is_err() && is_dns_name(host.strip_prefix("*.").unwrap_or(host))
}
