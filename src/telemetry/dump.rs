//! A snapshot as JSON. What is shown is listed here by hand, so that no key, password or header value can slip in.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::model::backend::{Backend, BackendKey, Endpoints};
use crate::model::host::{Host, HostCertificate};
use crate::model::proxying::{Destination, Proxying};
use crate::model::route::Route;
use crate::model::router::{Location, Matcher};
use crate::model::script::Step;
use crate::model::snapshot::{CATCH_ALL, Snapshot};
use crate::model::streams::{Passthrough, StreamService};

#[derive(Serialize)]
struct Dump<'a> {
    hosts: BTreeMap<&'a str, ShownHost<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    passthrough: BTreeMap<&'a str, Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    streams: Vec<Json>,
    backends: BTreeMap<&'a str, Json>,
}

/// Described only as it is written, so that a large dump takes little memory.
struct ShownHost<'a>(&'a Host);

impl Serialize for ShownHost<'_> {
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

/// With a host name, only the host that would take its requests, and that host's backends.
pub fn write(snapshot: &Snapshot, name: Option<&str>, out: &mut dyn io::Write) -> io::Result<()> {
    let hosts: BTreeMap<&str, ShownHost> = match name.map(|name| snapshot.host(name)) {
        Some(host) => [(&*host.name, ShownHost(host))].into(),
        None => {
            let named = snapshot.hosts.iter().map(|(name, host)| (&**name, ShownHost(host)));
            named.chain([(CATCH_ALL, ShownHost(&snapshot.catch_all))]).collect()
        }
    };
    let routes = hosts.values().flat_map(|host| host.0.router.locations()).map(|location| &location.route);
    let keys: Vec<&str> = match name {
        Some(_) => routes.filter_map(|route| route.proxying.as_ref()).flat_map(backend_names).collect(),
        None => snapshot.backends.iter().map(|(key, _)| &**key).collect(),
    };
    let described = |key| Some((key, backend(snapshot.backends.get(key)?)));
    let backends = keys.into_iter().filter_map(described).collect();
    let passed = snapshot.passthrough.iter().filter(|(each, _)| name.is_none_or(|name| name == *each));
    let passthrough = passed.map(|(name, host)| (name.as_str(), passthrough(host))).collect();
    let streams =
        snapshot.global.streams.services.values().filter(|_| name.is_none()).map(|each| stream(each)).collect();
    serde_json::to_writer_pretty(&mut *out, &Dump { hosts, passthrough, streams, backends })?;
    out.write_all(b"\n")
}

fn passthrough(host: &Passthrough) -> Json {
    without_nulls(json!({
        "ingress": host.ingress.to_string(),
        "backend": host.backend.as_ref().map(|key| &**key.id()),
        "closed": host.backend.is_none(),
        "addressRules": host.access.addresses.len(),
    }))
}

fn stream(service: &StreamService) -> Json {
    json!({
        "protocol": service.port.transport.as_str(),
        "port": service.port.number,
        "backend": &**service.backend.id(),
        "acceptProxyProtocol": service.accepts_proxy_header,
        "sendProxyProtocol": service.sends_proxy_header,
    })
}

fn location(Location { matcher, route, .. }: &Location) -> Json {
    let (origin, proxying) =
        (route.origin.as_ref().filter(|origin| !origin.ingress.is_empty()), route.proxying.as_ref());
    let time = |time: Duration| humantime::format_duration(time).to_string();
    without_nulls(json!({
        "match": match matcher {
            Matcher::Exact(path) => json!({"exact": path}),
            Matcher::Prefix(path) => json!({"prefix": path}),
            Matcher::Regex(pattern) => json!({"regex": format!("{pattern:?}")}),
        },
        "ingress": origin.map(|origin| format!("{}/{}", origin.namespace, origin.ingress)),
        "answers": answer(route),
        "backends": proxying.map(backend_names),
        // The URL itself may hold a token.
        "toURL": proxying.and_then(|each| matches!(each.destination, Destination::Url(_)).then_some(true)),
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
    }))
}

/// The status of a route that never reaches its backend, such as a closed one.
fn answer(route: &Route) -> Option<u16> {
    route.script.iter().find_map(|step| if let Step::Return { status, .. } = step { Some(*status) } else { None })
}

/// In the order that they are turned to.
fn backend_names(proxying: &Proxying) -> Vec<&str> {
    let keys: Vec<&BackendKey> = match &proxying.destination {
        Destination::Backend { key, standby } => {
            [key].into_iter().chain(standby.iter().map(|each| &each.key)).collect()
        }
        Destination::Url(_) => Vec::new(),
        Destination::DefaultBackend(keys) => keys.iter().collect(),
    };
    keys.into_iter().map(|key| &**key.id()).collect()
}

fn backend(backend: &Backend) -> Json {
    let mut shown = match &backend.endpoints {
        Endpoints::Pods { ready, draining } => json!({"ready": ready, "draining": draining}),
        Endpoints::External { host, port } => json!({"externalName": format!("{host}:{port}")}),
    };
    shown["canary"] = json!(backend.canary.as_ref().map(|canary| &**canary.backend.id()));
    without_nulls(shown)
}

fn without_nulls(mut object: Json) -> Json {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
