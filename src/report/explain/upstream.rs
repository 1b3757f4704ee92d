//! The request that an upstream would get.

use super::assume::ASSUMED_POD;
use super::explanation::{Upstream, text};
use crate::engine::exchange::Exchange;
use crate::model::backend::{BackendKey, Endpoints};
use crate::model::reason::Reason;
use crate::model::route::fastcgi::FastCgi;
use crate::model::route::proxying::{Protocol, Proxying};
use crate::model::route::request_headers::RequestHeaders;

pub fn describe(exchange: &Exchange, proxying: &Proxying, headers: &RequestHeaders) -> Result<Upstream, Reason> {
    let backend = exchange.target_backend();
    let endpoints = match &exchange.url {
        Some(url) => Some(vec![url.authority.to_string()]),
        None => backend.and_then(|backend| endpoints(&backend.endpoints)),
    };
    let protocol = match proxying.protocol {
        Protocol::Http10 => "HTTP/1.0",
        Protocol::Http11 => "HTTP/1.1",
        Protocol::Grpc => "HTTP/2",
        Protocol::FastCgi => "FastCGI",
    };
    let headers = if proxying.protocol == Protocol::FastCgi {
        let parameters = FastCgi::of(exchange).parameters(exchange, None);
        parameters
            .into_iter()
            .map(|(name, value)| (name, text(&value)))
            .collect()
    } else {
        headers
            .build(exchange)
            .iter()
            .map(|(name, value)| (name.to_string(), text(value.as_bytes())))
            .collect()
    };
    Ok(Upstream {
        backend: backend.map(|backend| name(&backend.key)),
        endpoints,
        protocol: format!(
            "{protocol}{}",
            if exchange.upstream_is_tls(proxying) {
                " over TLS"
            } else {
                ""
            }
        ),
        method: proxying.method.as_ref().unwrap_or(&exchange.method).to_string(),
        target: exchange.target_to_send()?.to_string(),
        headers,
    })
}

pub fn name(key: &BackendKey) -> String {
    key.port
        .as_ref()
        .map_or_else(|| key.service.to_string(), |port| format!("{}:{port}", key.service))
}

pub(super) fn endpoints(endpoints: &Endpoints) -> Option<Vec<String>> {
    match endpoints {
        Endpoints::External { host, port } => Some(vec![format!("{host}:{port}")]),
        Endpoints::Pods { ready, .. } if ready.first().is_some_and(|pod| pod.ip() == ASSUMED_POD) => None,
        Endpoints::Pods { ready, draining } => Some(
            if ready.is_empty() { draining } else { ready }
                .iter()
                .map(ToString::to_string)
                .collect(),
        ),
    }
}
