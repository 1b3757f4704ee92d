//! What becomes of a connection that is relayed unread.

use super::Request;
use super::explanation::{Dependency, Explanation, Upstream, text};
use super::upstream::{endpoints, name};
use crate::base::key::Key;
use crate::model::backend::BackendKey;
use crate::model::listener::ListenerId;
use crate::model::snapshot::Snapshot;
use crate::model::streams::{Port, Transport};

/// Explains a relayed connection, and names its Ingress. `None` for a request that the proxy reads.
pub fn explain(snapshot: &Snapshot, request: &Request) -> Option<(Explanation, Option<Key>)> {
    let scheme = request.url.scheme_str()?;
    match Transport::ALL
        .into_iter()
        .find(|transport| transport.in_lower_case() == scheme)
    {
        Some(transport) => Some((
            service(
                snapshot,
                Port {
                    transport,
                    number: request.url.port_u16()?,
                },
            ),
            None,
        )),
        None if scheme == "https" => passthrough(snapshot, request),
        None => None,
    }
}

fn service(snapshot: &Snapshot, port: Port) -> Explanation {
    let mut explanation = Explanation::default();
    let Some(service) = snapshot.stream_service(port) else {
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

fn passthrough(snapshot: &Snapshot, request: &Request) -> Option<(Explanation, Option<Key>)> {
    let host_name = request.url.host()?.trim_end_matches('.').to_ascii_lowercase();
    let host = snapshot.hosts(ListenerId::Https).passthrough.get(&host_name)?;
    let mut explanation = Explanation {
        ingress: Some(host.owner.key.to_string()),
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
        Some(_) if !host.admits(request.from, &snapshot.global.trust) => {
            explanation.step(
                "guard",
                "the source ranges refuse this client, so the connection is closed",
            );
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
    Some((explanation, Some(host.owner.key.clone())))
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
