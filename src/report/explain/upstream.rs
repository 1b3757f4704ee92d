//! The choice of a backend, and the request that it would get.

use super::assume::ASSUMED_POD;
use super::explanation::Upstream;
use super::walk::{Walk, text};
use crate::model::backend::{BackendKey, Endpoints};
use crate::model::fastcgi::FastCgi;
use crate::model::proxying::{Protocol, Proxying, Security};
use crate::model::request_headers::RequestHeaders;
use crate::model::route::Route;
use crate::model::script::Halt;

impl Walk<'_> {
    pub(super) fn choose_backend<'a>(&mut self, proxying: &'a Proxying) -> Result<&'a RequestHeaders, Halt> {
        // The generator moves only when no header or cookie decides, and the canary's weight does.
        let seed = fastrand::get_seed();
        let chosen = self.exchange.choose_backend(proxying);
        let is_by_weight = fastrand::get_seed() != seed;
        let headers =
            chosen.inspect_err(|_| self.said.step("backend", "its Service is missing or has no endpoints"))?;
        let Some((main, canary)) = self.exchange.backend.as_ref().and_then(|main| Some((main, main.canary.as_ref()?)))
        else {
            return Ok(headers);
        };
        let (service, rule) = (name(&canary.backend), &canary.rule);
        if is_by_weight && (1..rule.total).contains(&rule.weight) {
            let share = format!("{} of {} such requests go to the canary, Service {service}", rule.weight, rule.total);
            self.said.conditions.push(format!("chance picks this backend: {share}"));
            self.exchange.canary.take_if(|_| !main.endpoints.is_empty());
        } else {
            let verb = if self.exchange.canary.is_some() { "takes" } else { "does not take" };
            let why = if is_by_weight { ", by its weight" } else { "" };
            self.said.step("canary", format!("Service {service} {verb} this request{why}"));
        }
        Ok(headers)
    }

    pub(super) fn describe_upstream(
        &mut self,
        route: &Route,
        proxying: &Proxying,
        headers: &RequestHeaders,
    ) -> Result<(), Halt> {
        let exchange = &self.exchange;
        let is_secure = proxying.security == Security::Tls
            || (proxying.security == Security::AsTheClient && exchange.connection.tls.is_some());
        let (backend, endpoints, target, is_secure) = match (&exchange.url, exchange.target_backend()) {
            (Some(url), _) => (None, Some(vec![url.authority.to_string()]), Some(url.target.clone()), url.secure),
            (None, Some(backend)) => {
                (Some(name(&backend.key)), endpoints(&backend.endpoints), exchange.upstream_target(), is_secure)
            }
            (None, None) => {
                self.said.step("backend", "there is no default backend with endpoints");
                return Err(Halt::Status(404));
            }
        };
        let protocol = match proxying.protocol {
            Protocol::Http10 => "HTTP/1.0",
            Protocol::Http11 => "HTTP/1.1",
            Protocol::Grpc => "HTTP/2",
            Protocol::FastCgi => "FastCGI",
        };
        let headers = match proxying.protocol {
            Protocol::FastCgi => FastCgi::of(exchange).parameters(exchange, None),
            _ => headers
                .build(exchange)
                .iter()
                .map(|(name, value)| (name.to_string(), value.as_bytes().into()))
                .collect(),
        };
        self.said.upstream = Some(Upstream {
            backend,
            endpoints,
            protocol: format!("{protocol}{}", if is_secure { " over TLS" } else { "" }),
            method: proxying.method.as_ref().unwrap_or(&exchange.method).to_string(),
            target: target.ok_or(Halt::Status(500))?.to_string(),
            headers: headers.into_iter().map(|(name, value)| (name, text(&value))).collect(),
        });
        for mirror in &route.mirrors {
            self.said.step("mirror", format!("a copy goes to {}", self.destination_of(mirror)));
        }
        Ok(())
    }
}

pub(super) fn name(key: &BackendKey) -> String {
    key.port().map_or_else(|| key.service().to_string(), |port| format!("{}:{port}", key.service()))
}

pub(super) fn endpoints(endpoints: &Endpoints) -> Option<Vec<String>> {
    match endpoints {
        Endpoints::External { host, port } => Some(vec![format!("{host}:{port}")]),
        Endpoints::Pods { ready, .. } if ready.first().is_some_and(|pod| pod.ip() == ASSUMED_POD) => None,
        Endpoints::Pods { ready, draining } => {
            Some(if ready.is_empty() { draining } else { ready }.iter().map(ToString::to_string).collect())
        }
    }
}
