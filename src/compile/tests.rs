mod backends;
mod budgets;
mod edits;
mod fences;
mod gateways;
mod order;
mod owners;
mod paths;
mod sharing;
mod verdicts;

use std::rc::Rc;
use std::sync::Arc;

use http::{HeaderMap, Method, Version, header};
use serde_json::{Value as Json, json};

use super::event::Event;
use super::kinds::Object;
use super::options::Options;
use super::state::Compiler;
use super::state::records::{RecordChange, RecordId, Registry};
use crate::base::key::Key;
use crate::engine::connection::Connection;
use crate::engine::exchange::Exchange;
use crate::engine::local_reply::LocalReply;
use crate::model::hosts::table::wildcard_above;
use crate::model::listener::ListenerId;
use crate::model::route::proxying::Destination;
use crate::model::snapshot::Snapshot;

fn typed<T: serde::de::DeserializeOwned>(json: Json) -> Box<T> {
    serde_json::from_value(json).unwrap()
}

/// `paths` are a host, a path, its type and a Service. A lower `age` is older.
fn ingress(key: &str, age: u32, paths: &[[&str; 4]], annotations: &[(&str, &str)]) -> Json {
    let key = Key::parse(key).unwrap();
    let rule = |[host, path, kind, service]: &[&str; 4]| {
        let backend = json!({"service": {"name": service, "port": {"number": 80}}});
        json!({"host": host, "http": {"paths": [{"path": path, "pathType": kind, "backend": backend}]}})
    };
    let annotations = annotations
        .iter()
        .map(|(name, value)| (format!("nginx.ingress.kubernetes.io/{name}"), json!(value)));
    json!({
        "metadata": {
            "namespace": key.namespace, "name": key.name, "annotations": annotations.collect::<serde_json::Map<_, _>>(),
            "creationTimestamp": format!("2026-01-01T00:00:{age:02}Z"),
        },
        "spec": {"ingressClassName": "nginx", "rules": paths.iter().map(rule).collect::<Vec<_>>()},
    })
}

fn service(namespace: &str, name: &str, pods: &[u8]) -> [Object; 2] {
    let metadata = json!({"namespace": namespace, "name": name, "labels": {"kubernetes.io/service-name": name}});
    let endpoints: Vec<_> = pods
        .iter()
        .map(|pod| json!({"addresses": [format!("192.0.2.{pod}")]}))
        .collect();
    [
        Object::Service(typed(json!({"metadata": metadata, "spec": {"ports": [{"port": 80}]}}))),
        Object::EndpointSlice(typed(
            json!({"metadata": metadata, "addressType": "IPv4", "ports": [{"port": 8080}], "endpoints": endpoints}),
        )),
    ]
}

fn namespace(name: &str, is_terminating: bool) -> Object {
    let deleted = is_terminating.then_some("2026-01-01T00:00:00Z");
    Object::Namespace(typed(json!({"metadata": {"name": name, "deletionTimestamp": deleted}})))
}

fn config(spec: Json) -> Object {
    Object::ProxyConfig(typed(json!({"metadata": {"name": "default"}, "spec": spec})))
}

/// A compiler that is given every object, with the Services `web` and `admin` in the namespaces `a` and `b`.
fn compiled(ingresses: &[Json], spec: Json) -> Compiler {
    let mut compiler = Compiler::new(Options {
        from_files: true,
        ..Options::default()
    });
    let services = ["a", "b"]
        .into_iter()
        .flat_map(|namespace| ["web", "admin"].map(|name| service(namespace, name, &[1])));
    let ingresses = ingresses.iter().map(|each| Object::Ingress(typed(each.clone())));
    for object in services.flatten().chain(ingresses).chain([config(spec)]) {
        compiler.apply(Event::Applied(object));
    }
    compiler.compile();
    compiler
}

/// The spec under which any namespace may use any host.
fn shared_by_all() -> Json {
    json!({"hostOwners": [{"hosts": ["*"], "namespaces": ["*"]}]})
}

fn apply(compiler: &mut Compiler, events: impl IntoIterator<Item = Event>) {
    for event in events {
        compiler.apply(event);
    }
    compiler.compile();
    compiler.publish();
}

fn registry() -> Registry {
    Registry {
        namespace: "tidegate".into(),
        install: "test".into(),
    }
}

/// The record that the replica would write, as others would then read it.
fn record(compiler: &Compiler, id: &RecordId) -> Option<Event> {
    match compiler.record_change(id, &registry())? {
        RecordChange::Write(map) => Some(Event::Record(map.metadata.name.clone()?, Some(map))),
        RecordChange::Delete(_) => None,
    }
}

fn pick<T: Copy>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// A request from 203.0.113.1 with no credentials.
fn exchange(snapshot: &Arc<Snapshot>, host: &str, target: &str) -> Result<Exchange, u16> {
    let connection = Rc::new(Connection::new(
        1,
        ListenerId::Http,
        "203.0.113.1:4711".parse().unwrap(),
        "192.0.2.200:80".parse().unwrap(),
    ));
    let headers = HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]);
    let target = target.parse().map_err(|_| 400_u16)?;
    Ok(Exchange::new(
        snapshot.clone().into(),
        connection,
        Method::GET,
        Version::HTTP_11,
        target,
        headers,
    ))
}

/// The backend that such a request reaches, or the status that it gets instead.
fn outcome(snapshot: &Arc<Snapshot>, host: &str, target: &str) -> Result<String, u16> {
    let mut exchange = exchange(snapshot, host, target)?;
    exchange.route_request(None).map_err(|reply| reply.status)?;
    let route = exchange.route.clone();
    route.proxies_to().ok_or(404_u16)?;
    exchange.choose_backend(&route, |_| 0).map_err(|reply| reply.status)?;
    if route.access.admits_address(&exchange) == Some(false) {
        return Err(403);
    }
    Ok(exchange.target_backend().ok_or(404_u16)?.upstream_name.clone())
}

fn snapshot(compiler: &Compiler) -> Arc<Snapshot> {
    Arc::new(compiler.draft.snapshot())
}
