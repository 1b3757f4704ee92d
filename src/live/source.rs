//! A replica's side: it describes its snapshot, and explains a URL by it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::Uri;
use jiff::Timestamp;

use super::gateways;
use super::rows::{findings, guards, route_of};
use super::state::{self, Backend, Certificate, EXPLAIN_PATH, STATE_PATH, State};
use crate::base::key::Key;
use crate::compile::{Compiler, SharedCompiler};
use crate::model::backend::{self, Endpoints};
use crate::model::hosts::aliases::Alias;
use crate::model::hosts::host::{Host, HostCertificate};
use crate::model::hosts::table::{CATCH_ALL, HostTable};
use crate::model::listener::ListenerId;

use crate::model::snapshot::Snapshot;
use crate::pki::certificate;

use crate::report::explain::{self, Request, Row};
use crate::sources::cluster::health;
use crate::telemetry::admin::Readiness;
use crate::telemetry::{Telemetry, Traffic, budgets};

const MAX_ALIASES: usize = 10;
/// A watch that fails for less long has only a hiccup.
const HICCUP: Duration = Duration::from_secs(5);

pub struct Source {
    pub telemetry: Arc<Telemetry>,
    pub readiness: Readiness,
    /// It is set once the first objects have been read.
    pub compiler: Arc<OnceLock<SharedCompiler>>,
}

impl Source {
    /// Writes the JSON for a target of the admin server. It blocks.
    pub fn write(&self, target: &Uri, out: &mut dyn Write) -> io::Result<()> {
        match target.path() {
            STATE_PATH => Ok(serde_json::to_writer(out, &self.state())?),
            EXPLAIN_PATH => Ok(serde_json::to_writer(
                out,
                &self.explain(target.query().unwrap_or_default()),
            )?),
            _ => out.write_all(b"null"),
        }
    }

    fn explain(&self, query: &str) -> Result<Vec<Vec<Row>>, String> {
        let snapshot = self
            .telemetry
            .snapshot()
            .ok_or("the replica has no configuration yet")?;
        let given: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let value = |name| {
            given
                .get(name)
                .map(|value| value.trim())
                .filter(|value| !value.is_empty())
        };
        let mut request = Request::get(explain::parse_url(value("url").unwrap_or_default())?);
        if let Some(method) = value("method") {
            request.method = method.parse().map_err(|_| format!("{method:?} is not a method"))?;
        }
        if let Some(from) = value("from") {
            request.from = from.parse().map_err(|_| format!("{from:?} is not an IP address"))?;
        }
        request.gateway = value("gateway").map(String::from);
        Ok(explain::explain_live(snapshot, request)?.sections(false))
    }

    fn state(&self) -> State {
        let mut state = State {
            status: state::Status {
                version: env!("CARGO_PKG_VERSION").into(),
                unready: (self.readiness)().err(),
                failing_watches: health::failing_for(HICCUP),
                shed: budgets::shed(),
                counting: self.telemetry.counting(),
                ..Default::default()
            },
            answers: self.telemetry.recent_answers(),
            ..State::default()
        };
        // Until there is a snapshot, the compiler may hold its lock for long.
        let (Some(snapshot), Some(compiler)) = (self.telemetry.snapshot(), self.compiler.get()) else {
            return state;
        };
        let table = snapshot.hosts(ListenerId::Https);
        self.add_routes(table, &mut state);
        let of_gateways = gateways::rows(&snapshot, &self.telemetry);
        let compiler = compiler.blocking_read();
        add_verdicts(&compiler, &mut state);
        gateways::add_with_verdicts(of_gateways, &compiler, &mut state);
        drop(compiler);
        add_streams(&snapshot, &mut state);
        state.backends = snapshot
            .backends
            .iter()
            .map(|(_, backend)| describe_backend(backend))
            .collect();
        state.certificates = certificates(&snapshot, table);
        state
    }

    fn add_routes(&self, table: &HostTable, state: &mut State) {
        let counting = self.telemetry.counting();
        let mut counted = BTreeSet::new();
        for host in table.all() {
            // One path of an Ingress can make two locations.
            let mut seen = BTreeSet::new();
            for route in host.router.locations().map(|location| &location.route) {
                // Without a Service, `/` only stands for the paths that no Ingress has.
                if let Some(origin) = &route.origin
                    && (origin.path != "/" || origin.backend.is_some())
                    && let Some(owner) = &origin.owner
                    && seen.insert((&owner.key, &origin.path, origin.service()))
                {
                    let backend = route.backend_keys().first().copied();
                    let described = state::Route {
                        backend: backend.map(ToString::to_string),
                        aliases: aliases(host),
                        tls: tls_of(table, host),
                        guards: guards(host, route),
                        ..route_of(&owner.key, &host.name, &origin.path)
                    };
                    // A count that routes share goes to the first of them.
                    let is_counted_here = counted.insert(counting.counter_of(host, origin));
                    let traffic = is_counted_here.then(|| self.telemetry.traffic(host, origin));
                    state.routes.push((described, traffic.unwrap_or_default()));
                }
            }
        }
    }
}

fn aliases(host: &Host) -> Vec<String> {
    let name = |alias: &Alias| match alias {
        Alias::Name(name) => name.clone(),
        Alias::Regex(pattern) => format!("~{pattern}"),
    };
    host.aliases.iter().take(MAX_ALIASES).map(name).collect()
}

fn tls_of(table: &HostTable, host: &Host) -> Option<String> {
    if table.passthrough.contains_key(&*host.name) {
        return Some("passthrough".into());
    }
    Some(match table.certificate(&host.name)? {
        HostCertificate::Own(certificate) => certificate.secret.to_string(),
        HostCertificate::Default => "default".into(),
    })
}

/// Gives each route its Ingress's verdict. A path without a route, such as a canary's or one that another Ingress has
/// won, gets a row without a backend.
fn add_verdicts(compiler: &Compiler, state: &mut State) {
    state.status.config = compiler.own_config().into();
    if let Some(report) = compiler.config(compiler.own_config()) {
        state.status.generation = report.serving.map(|(generation, _)| generation);
        state.status.config_findings = findings(&[report.problems, report.unresolved, report.warnings].concat());
    }
    let mut rows = BTreeMap::<Key, Vec<usize>>::new();
    for (index, (route, _)) in state.routes.iter().enumerate() {
        rows.entry(Key::new(&route.namespace, &route.ingress))
            .or_default()
            .push(index);
    }
    for key in compiler.ingresses() {
        let Some(report) = compiler.ingress(key) else { continue };
        let mut indexes = rows.remove(key).unwrap_or_default();
        let place = |route: &state::Route| (route.host.clone(), route.path.clone());
        let mut places: BTreeSet<_> = indexes.iter().map(|index| place(&state.routes[*index].0)).collect();
        let mut unrouted = Vec::new();
        for rule in report.object.spec.iter().flat_map(|spec| spec.rules.iter().flatten()) {
            let host = rule.host.as_deref().filter(|host| !host.is_empty());
            for path in rule.http.iter().flat_map(|http| &http.paths) {
                let path = path.path.as_deref().filter(|path| !path.is_empty());
                unrouted.push(route_of(key, host.unwrap_or(CATCH_ALL), path.unwrap_or("/")));
            }
        }
        unrouted.retain(|route| places.insert(place(route)));
        if places.is_empty() {
            unrouted.push(route_of(key, "", ""));
        }
        for route in unrouted {
            indexes.push(state.routes.len());
            state.routes.push((route, Traffic::default()));
        }
        for index in indexes {
            state.routes[index].0.verdict = report.verdict.as_str().into();
        }
        if !report.diagnostics.is_empty() {
            state.findings.insert(key.to_string(), findings(&report.diagnostics));
        }
    }
}

fn add_streams(snapshot: &Snapshot, state: &mut State) {
    for service in snapshot.stream_services() {
        let route = state::Route {
            namespace: service.backend.service.namespace.clone(),
            host: service.port.to_string(),
            verdict: "served".into(),
            backend: Some(service.backend.to_string()),
            ..Default::default()
        };
        state.routes.push((route, Traffic::default()));
    }
}

fn describe_backend(backend: &backend::Backend) -> Backend {
    let texts = |addresses: &[_]| addresses.iter().map(std::net::SocketAddr::to_string).collect();
    let (ready, draining, external_name) = match &backend.endpoints {
        Endpoints::Pods { ready, draining } => (texts(ready), texts(draining), None),
        Endpoints::External { host, port } => (Vec::new(), Vec::new(), Some(format!("{host}:{port}"))),
    };
    Backend {
        namespace: backend.key.service.namespace.clone(),
        service: backend.key.service.name.clone(),
        port: backend.key.port_text(),
        name: backend.key.to_string(),
        ready,
        draining,
        external_name,
        canary: backend.canary.as_ref().map(|canary| canary.backend.to_string()),
    }
}

/// One for each Secret, and one for each host that asks for TLS and gets the proxy's placeholder.
fn certificates(snapshot: &Snapshot, table: &HostTable) -> Vec<Certificate> {
    let (mut by_secret, mut missing) = (BTreeMap::new(), Vec::new());
    let default = table.default_certificate.as_ref();
    let of_hosts = table
        .hosts
        .iter()
        .filter_map(|(_, host)| match host.certificate.as_ref()? {
            HostCertificate::Own(own) => Some((host, Some(own))),
            HostCertificate::Default => Some((host, default)),
        });
    for (host, served) in of_hosts.chain(default.map(|default| (&table.catch_all, Some(default)))) {
        match served {
            Some(served) => {
                let described = by_secret
                    .entry(&served.secret)
                    .or_insert_with(|| describe_certificate(served));
                described.hosts.push(host.name.to_string());
            }
            None => missing.push(Certificate {
                namespace: host.certificate_namespace.to_string(),
                hosts: vec![host.name.to_string()],
                ..Certificate::default()
            }),
        }
    }
    for ((host, secret), served) in snapshot.gateway_certificates() {
        by_secret
            .entry(secret)
            .or_insert_with(|| describe_certificate(served))
            .hosts
            .push(host.into());
    }
    for described in by_secret.values_mut() {
        described.hosts.sort();
        described.hosts.dedup();
    }
    by_secret.into_values().chain(missing).collect()
}

fn describe_certificate(certificate: &certificate::Certificate) -> Certificate {
    let leaf = certificate
        .key
        .cert
        .first()
        .and_then(|der| x509_parser::parse_x509_certificate(der).ok());
    let leaf = leaf.as_ref().map(|(_, leaf)| leaf);
    Certificate {
        expires: leaf
            .map(|leaf| Timestamp::from_second(leaf.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX)),
        namespace: certificate.secret.namespace.clone(),
        secret: Some(certificate.secret.name.clone()),
        hosts: Vec::new(),
        issuer: leaf
            .map(|leaf| format!("{:.256}", leaf.issuer().to_string()))
            .unwrap_or_default(),
        serial: leaf
            .map(|leaf| format!("{:.128}", leaf.raw_serial_as_string()))
            .unwrap_or_default(),
    }
}
