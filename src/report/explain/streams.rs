//! What becomes of a connection that is relayed unread.

use super::Request;
use super::entrance::Entrance;
use super::explanation::{Dependency, Explanation, Upstream, text};
use super::gateways::describe_split;
use super::upstream::{endpoints, name};
use crate::base::object::ObjectRef;
use crate::model::backend::BackendKey;
use crate::model::gateway::listener::Handling;
use crate::model::listener::{Listener, ListenerId};
use crate::model::relay::Relay;
use crate::model::snapshot::Snapshot;
use crate::model::streams::Port;

const REFUSED: &str = "the source ranges refuse this client, so the connection is closed";

/// Explains a relayed connection, and names the object that has it. `None` for a request that the proxy reads.
pub fn explain(
    snapshot: &Snapshot,
    entrance: &Entrance,
    request: &Request,
) -> Option<(Explanation, Option<ObjectRef>)> {
    let protocol = request.port().transport.as_str();
    match (request.url.scheme_str()?, snapshot.listeners.get(&entrance.listener)) {
        ("http", _) => None,
        ("https", _)
            if entrance.gateway.is_none()
                && let Some(passed) = passthrough(snapshot, request) =>
        {
            Some(passed)
        }
        ("https", _) => {
            let host = snapshot
                .host(entrance.listener, &request.host_name())
                .gateway
                .as_ref()?;
            let protocol = if host.listener.handling == Handling::Relay {
                "in the client's own TLS"
            } else {
                "what is inside the client's TLS"
            };
            of_gateway(snapshot, host.relay.as_ref()?, request, protocol)
        }
        (_, Some(Listener::Relay(relay))) if entrance.gateway.is_some() => {
            of_gateway(snapshot, relay, request, protocol)
        }
        _ => Some((service(snapshot, request.port()), None)),
    }
}

fn of_gateway(
    snapshot: &Snapshot,
    relay: &Relay,
    request: &Request,
    protocol: &str,
) -> Option<(Explanation, Option<ObjectRef>)> {
    let listener = relay.listener()?;
    let mut explanation = Explanation {
        gateway: Some(listener.gateway.clone()),
        ..Explanation::default()
    };
    explanation.step("port", format!("{listener} takes it, and relays it unread"));
    let Some(route) = relay.owner() else {
        explanation.step("route", "no route is attached for it");
        return Some((explanation, None));
    };
    explanation.step("route", route.to_string());
    describe_split(
        &relay.targets,
        |target| Some(name(&target.as_ref()?.backend)),
        &mut explanation,
    );
    match relay.targets.targets().next()? {
        _ if !relay.access.admits_stream(request.from, &snapshot.global.trust) => explanation.step("guard", REFUSED),
        None => explanation.step("backend", "it is not valid, so nothing is relayed"),
        Some(target) => {
            let protocol = format!("{protocol}{}", if target.tls.is_some() { ", over TLS" } else { "" });
            explanation.upstream = upstream(snapshot, &target.backend, protocol, &mut explanation);
        }
    }
    Some((explanation, Some(route.clone())))
}

fn service(snapshot: &Snapshot, port: Port) -> Explanation {
    let mut explanation = Explanation::default();
    let Some(service) = snapshot.relay(port).and_then(|relay| relay.service()) else {
        explanation.step(
            "port",
            format!("{}Services does not have {port}", port.transport.in_lower_case()),
        );
        return explanation;
    };
    explanation.step("port", format!("{port} is {} of the ProxyConfig", service.subject));
    if service.accepts_proxy_header {
        explanation.provided(Dependency::ProxyHeader, "the connection begins with a PROXY header");
    }
    let header = if service.sends_proxy_header {
        ", after a PROXY header"
    } else {
        ""
    };
    explanation.upstream = upstream(
        snapshot,
        &service.backend,
        format!("{}{header}", port.transport.as_str()),
        &mut explanation,
    );
    explanation
}

fn passthrough(snapshot: &Snapshot, request: &Request) -> Option<(Explanation, Option<ObjectRef>)> {
    let host_name = request.host_name();
    let host = snapshot.hosts(ListenerId::Https).passthrough.get(&host_name)?;
    let mut explanation = Explanation {
        path: Some("/".into()),
        ..Default::default()
    };
    explanation.step("client", format!("{} over https", request.from));
    explanation.step("host", host_name);
    explanation.step(
        "tls",
        format!(
            "it is passed through, unread, to the backend of / of Ingress {}",
            host.owner.key
        ),
    );
    match &host.backend {
        None => explanation.step("guard", "a guard cannot be enforced, so the connection is closed"),
        Some(_) if !host.access.admits_stream(request.from, &snapshot.global.trust) => {
            explanation.step("guard", REFUSED)
        }
        Some(backend) => {
            let upstream = upstream(snapshot, backend, "in the client's own TLS".into(), &mut explanation);
            explanation.upstream = upstream.map(|upstream| Upstream {
                method: request.method.to_string(),
                target: request
                    .url
                    .path_and_query()
                    .map_or("/", |target| target.as_str())
                    .into(),
                headers: request
                    .headers
                    .iter()
                    .map(|(name, value)| (name.to_string(), text(value.as_bytes())))
                    .collect(),
                ..upstream
            });
        }
    }
    Some((explanation, Some(host.owner.clone())))
}

fn upstream(
    snapshot: &Snapshot,
    key: &BackendKey,
    protocol: String,
    explanation: &mut Explanation,
) -> Option<Upstream> {
    let Some(backend) = snapshot
        .backends
        .get(key)
        .filter(|backend| !backend.endpoints.is_empty())
    else {
        explanation.step(
            "backend",
            format!(
                "Service {} is missing or has no endpoints, so nothing is relayed",
                name(key)
            ),
        );
        return None;
    };
    let (method, target, headers) = Default::default();
    Some(Upstream {
        backend: Some(name(key)),
        endpoints: endpoints(&backend.endpoints),
        protocol,
        method,
        target,
        headers,
    })
}
