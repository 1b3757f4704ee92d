//! A snapshot as JSON. What is shown is listed here by hand, so that no key, password or header value can slip in.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::model::backend::{Backend, BackendKey, Endpoints};
use crate::model::gateway::listener::GatewayListener;
use crate::model::gateway::rules::{Match, Rules};
use crate::model::hosts::fences::Fence;
use crate::model::hosts::host::{Host, HostCertificate};
use crate::model::hosts::router::{Location, Matcher};
use crate::model::listener::ListenerId;
use crate::model::relay::{Relay, RelayTarget};
use crate::model::route::Route;
use crate::model::route::proxying::{Destination, Proxying};
use crate::model::route::steps::Step;
use crate::model::snapshot::Snapshot;
use crate::model::streams::{Passthrough, StreamService};

#[derive(Serialize)]
struct Dump<'a> {
    hosts: BTreeMap<&'a str, HostDump<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    passthrough: BTreeMap<&'a str, Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    streams: Vec<Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gateways: Vec<GatewayDump<'a>>,
    backends: BTreeMap<String, Json>,
}

/// Described only as it is written, so that a large dump takes little memory.
struct HostDump<'a>(&'a Host);

impl Serialize for HostDump<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let certificate = self.0.certificate.as_ref().map(|certificate| match certificate {
            HostCertificate::Own(certificate) => certificate.secret.to_string(),
            HostCertificate::Default => "default".into(),
        });
        let routes: Vec<Json> = self.0.router.locations().map(location).collect();
        without_nulls(json!({"certificate": certificate, "answers": answer(&self.0.base), "routes": routes}))
            .serialize(serializer)
    }
}

/// One hostname of a listener of a Gateway, or a whole port that is relayed.
struct GatewayDump<'a> {
    listener: &'a GatewayListener,
    host: &'a str,
    rules: Option<&'a Rules>,
    relay: Option<&'a Relay>,
}

impl Serialize for GatewayDump<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let rule = |each: &Arc<Match>| {
            let targets = each
                .rule
                .targets
                .weighted()
                .iter()
                .map(|(weight, target)| settings(&target.route, json!({"weight": weight})));
            json!({"match": each.to_string(), "route": each.rule.owner.to_string(), "rule": each.rule.index, "targets": Vec::from_iter(targets)})
        };
        let relayed = |(weight, target): &(u32, Option<RelayTarget>)| json!({"weight": weight, "backend": target.as_ref().map(|each| each.backend.to_string())});
        let described = json!({
            "gateway": self.listener.gateway.to_string(),
            "listener": self.listener.name,
            "port": self.listener.port,
            "host": self.host,
            "rules": self.rules.map(|rules| Vec::from_iter(rules.matches().map(rule))),
            "route": self.relay.and_then(Relay::owner).map(ToString::to_string),
            "targets": self.relay.map(|relay| Vec::from_iter(relay.targets.weighted().iter().map(relayed))),
        });
        without_nulls(described).serialize(serializer)
    }
}

fn gateways<'a>(snapshot: &'a Snapshot, name: Option<&str>) -> Vec<GatewayDump<'a>> {
    let takes_name =
        |(id, host): &(ListenerId, &Arc<Host>)| name.is_none_or(|name| Arc::ptr_eq(snapshot.host(*id, name), host));
    let of_hosts = snapshot.gateway_hosts().filter(takes_name).filter_map(|(_, host)| {
        let served = host.gateway.as_ref()?;
        Some(GatewayDump {
            listener: &served.listener,
            host: &host.name,
            rules: served.relay.is_none().then_some(&served.rules),
            relay: served.relay.as_deref(),
        })
    });
    let of_ports = snapshot.relays().filter(|_| name.is_none()).filter_map(|(_, relay)| {
        Some(GatewayDump {
            listener: relay.listener()?,
            host: "",
            rules: None,
            relay: Some(relay),
        })
    });
    let mut all = Vec::from_iter(of_hosts.chain(of_ports));
    all.sort_by_key(|each| (&each.listener.gateway, each.listener.port, each.host));
    all
}

/// With a host name, only the host that would take its requests, and that host's backends.
pub fn write(snapshot: &Snapshot, name: Option<&str>, out: &mut dyn io::Write) -> io::Result<()> {
    let table = snapshot.hosts(ListenerId::Https);
    let hosts: BTreeMap<&str, HostDump> = match name.map(|name| table.host(name)) {
        Some(host) => [(&*host.name, HostDump(host))].into(),
        None => table.all().map(|host| (&*host.name, HostDump(host))).collect(),
    };
    let routes = hosts
        .values()
        .flat_map(|host| host.0.router.locations())
        .map(|location| &location.route);
    let gateways = gateways(snapshot, name);
    let matches = gateways.iter().flat_map(|each| each.rules).flat_map(Rules::matches);
    let routes = routes.chain(
        matches
            .flat_map(|each| each.rule.targets.targets())
            .map(|target| &target.route),
    );
    let keys: Vec<&BackendKey> = match name {
        Some(_) => routes
            .flat_map(|route| route.backend_keys())
            .chain(gateways.iter().flat_map(|each| each.relay).flat_map(Relay::backends))
            .collect(),
        None => snapshot.backends.iter().map(|(key, _)| key).collect(),
    };
    let described = |key: &BackendKey| Some((key.to_string(), backend(snapshot.backends.get(key)?)));
    let backends = keys.into_iter().filter_map(described).collect();
    let passed = table
        .passthrough
        .iter()
        .filter(|(each, _)| name.is_none_or(|name| name == *each));
    let passthrough = passed.map(|(name, host)| (name.as_str(), passthrough(host))).collect();
    let streams = if name.is_none() {
        snapshot.stream_services().map(|each| stream(each)).collect()
    } else {
        Vec::new()
    };
    serde_json::to_writer_pretty(
        &mut *out,
        &Dump {
            hosts,
            passthrough,
            streams,
            gateways,
            backends,
        },
    )?;
    out.write_all(b"\n")
}

fn passthrough(host: &Passthrough) -> Json {
    without_nulls(json!({
        "ingress": host.owner.key.to_string(),
        "backend": host.backend.as_ref().map(ToString::to_string),
        "closed": host.backend.is_none(),
        "addressRules": host.access.addresses.len(),
    }))
}

fn stream(service: &StreamService) -> Json {
    json!({
        "protocol": service.port.transport.as_str(),
        "port": service.port.number,
        "backend": service.backend.to_string(),
        "acceptProxyProtocol": service.accepts_proxy_header,
        "sendProxyProtocol": service.sends_proxy_header,
    })
}

fn matched(matcher: &Matcher) -> Json {
    match matcher {
        Matcher::Exact(path) => json!({"exact": path}),
        Matcher::Prefix(path) => json!({"prefix": path}),
        Matcher::Regex(pattern) => json!({"regex": pattern.to_string()}),
    }
}

fn fence(fence: &Fence) -> Json {
    json!({"match": matched(&fence.matcher), "ingress": fence.owner.key.to_string()})
}

fn location(
    Location {
        matcher, route, fences, ..
    }: &Location,
) -> Json {
    let owner = route.origin.as_ref().and_then(|origin| origin.owner.as_ref());
    let closed_for: Option<Vec<_>> = if fences.is_empty() {
        None
    } else {
        Some(fences.iter().map(fence).collect())
    };
    let ingress = owner.map(|owner| owner.key.to_string());
    settings(
        route,
        json!({"match": matched(matcher), "closedFor": closed_for, "ingress": ingress}),
    )
}

/// Adds what a route does to the fields that say which it is.
fn settings(route: &Route, mut described: Json) -> Json {
    let proxying = route.proxying.as_ref();
    let time = |time: Duration| humantime::format_duration(time).to_string();
    let settings = json!({
        "answers": answer(route),
        "backends": route.proxies_to().map(|each| each.backend_keys().iter().map(ToString::to_string).collect::<Vec<_>>()),
        // The URL itself may hold a token.
        "toURL": matches!(route.proxies_to(), Some(Destination::Url(_))).then_some(true),
        "timeouts": proxying.map(|Proxying { timeouts, .. }| {
            json!({"connect": time(timeouts.connect), "read": time(timeouts.read), "send": time(timeouts.send)})
        }),
        "tries": proxying.map(|proxying| proxying.retries.tries),
        "buffering": proxying.map(|each| json!({"request": each.buffer_request, "response": each.response_buffering.enabled})),
        "maxBodyBytes": route.body.max_size,
        "httpsRedirect": route.https_redirect.map(|redirect| json!({"status": redirect.status, "forced": redirect.forced})),
        "passwordAuth": route.access.password.is_some(),
        "externalAuth": route.access.external.is_some(),
        "addressRules": route.access.addresses.len(),
        "customErrors": route.error_pages.iter().flat_map(|page| &page.statuses).collect::<Vec<_>>(),
        "logged": !route.observation.unlogged,
        "traced": route.observation.tracing.is_some(),
    });
    if let (Json::Object(all), Json::Object(more)) = (&mut described, settings) {
        all.extend(more);
    }
    without_nulls(described)
}

/// The status of a route that never reaches its backend, such as a closed one.
fn answer(route: &Route) -> Option<u16> {
    route.script.iter().find_map(|step| {
        if let Step::Return { status, .. } = step {
            Some(*status)
        } else {
            None
        }
    })
}

fn backend(backend: &Backend) -> Json {
    let mut shown = match &backend.endpoints {
        Endpoints::Pods { ready, draining } => json!({"ready": ready, "draining": draining}),
        Endpoints::External { host, port } => json!({"externalName": format!("{host}:{port}")}),
    };
    shown["canary"] = json!(backend.canary.as_ref().map(|canary| canary.backend.to_string()));
    without_nulls(shown)
}

fn without_nulls(mut object: Json) -> Json {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
