//! The routes, backends and certificates as tables, in the manner of `kubectl get`.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value as Json;
use tabwriter::TabWriter;

use super::fleet::{Fleet, Seen, total};
use crate::report::printable;

/// How many items of a list a cell shows, unless the table is wide.
const FEW: usize = 3;

pub struct Table {
    /// With spaces between. Those after the bar are shown only in a wide table.
    headings: &'static str,
    rows: Vec<Row>,
}

struct Row {
    namespace: String,
    /// Each is a list, which most often has one item.
    cells: Vec<Vec<String>>,
    json: Json,
}

impl Row {
    fn new(fleet: &Fleet, item: impl Serialize, seen: &Seen, cells: Vec<Vec<String>>) -> Self {
        let mut json = serde_json::to_value(item).unwrap_or_default();
        json["replicas"] = fleet.names(seen).into();
        let namespace = json["namespace"].as_str().unwrap_or_default().into();
        Self { namespace, cells, json }
    }
}

fn one(text: impl ToString) -> Vec<String> {
    vec![text.to_string()]
}

fn maybe(text: &Option<impl ToString>) -> Vec<String> {
    text.iter().map(ToString::to_string).collect()
}

pub fn routes(fleet: &Fleet) -> Table {
    let backends = fleet.backends_by_name();
    let has_gateways = fleet.routes.keys().any(|route| route.gateway.is_some());
    let rows = fleet.routes.iter().map(|(route, seen)| {
        let backend = route.backend.as_deref().and_then(|name| backends.get(name));
        let findings = fleet.findings.get(&route.owner()).map_or(&[][..], Vec::as_slice);
        let traffic = total(seen);
        let [requests, errors] = [traffic.requests, traffic.errors].map(|count| fleet.has_traffic().then_some(count));
        let mut cells = vec![
            one(&route.namespace),
            one(&route.ingress),
            [one(&route.host), route.aliases.clone()].concat(),
            one(&route.path),
            one(&route.verdict),
            maybe(&route.backend),
            maybe(&backend.map(|backend| backend.pods())),
            one(fleet.share(seen)),
            maybe(&route.tls),
            route.guards.clone(),
            maybe(&requests),
            maybe(&errors),
            maybe(
                &findings
                    .first()
                    .map(|first| format!("{}: {}", first.subject, first.cause)),
            ),
        ];
        if has_gateways {
            cells.insert(2, maybe(&route.gateway));
        }
        let mut row = Row::new(fleet, route, seen, cells);
        row.json["pods"] = backend.map(|backend| backend.ready.len()).into();
        row.json["requests"] = requests.into();
        row.json["errors"] = errors.into();
        row.json["findings"] = serde_json::to_value(findings).unwrap_or_default();
        row
    });
    Table {
        headings: if has_gateways {
            "NAMESPACE OBJECT GATEWAY HOST PATH VERDICT BACKEND PODS REPLICAS | TLS GUARDS REQUESTS 5XX FINDING"
        } else {
            "NAMESPACE INGRESS HOST PATH VERDICT BACKEND PODS REPLICAS | TLS GUARDS REQUESTS 5XX FINDING"
        },
        rows: rows.collect(),
    }
}

pub fn backends(fleet: &Fleet) -> Table {
    let rows = fleet.backends.iter().map(|(backend, seen)| {
        let cells = vec![
            one(&backend.namespace),
            one(&backend.service),
            one(backend.name.split_once(':').map_or("", |(_, port)| port)),
            one(backend.pods()),
            [backend.ready.clone(), maybe(&backend.external_name)].concat(),
            one(fleet.share(seen)),
            backend.draining.clone(),
            maybe(&backend.canary),
        ];
        Row::new(fleet, backend, seen, cells)
    });
    Table {
        headings: "NAMESPACE SERVICE PORT PODS ENDPOINTS REPLICAS | DRAINING CANARY",
        rows: rows.collect(),
    }
}

pub fn certificates(fleet: &Fleet) -> Table {
    let rows = fleet.certificates.iter().map(|(certificate, seen)| {
        let cells = vec![
            one(&certificate.namespace),
            maybe(&certificate.secret),
            certificate.hosts.clone(),
            maybe(&certificate.expires.map(|time| time.strftime("%F").to_string())),
            one(certificate.time_left()),
            one(fleet.share(seen)),
            one(&certificate.issuer),
            one(&certificate.serial),
        ];
        Row::new(fleet, certificate, seen, cells)
    });
    Table {
        headings: "NAMESPACE SECRET HOSTS EXPIRES LEFT REPLICAS | ISSUER SERIAL",
        rows: rows.collect(),
    }
}

impl Table {
    pub fn keep_namespace(&mut self, namespace: &str) {
        self.rows.retain(|row| row.namespace == namespace);
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn into_json(self) -> Json {
        self.rows.into_iter().map(|row| row.json).collect()
    }

    pub fn as_text(&self, is_wide: bool) -> io::Result<String> {
        let words = self.headings.split(' ').take_while(|word| is_wide || *word != "|");
        let headings: Vec<_> = words.filter(|word| *word != "|").collect();
        let mut table = TabWriter::new(Vec::new()).padding(3);
        writeln!(table, "{}", headings.join("\t"))?;
        for row in &self.rows {
            let cells = row.cells.iter().take(headings.len()).map(|items| cell(items, is_wide));
            writeln!(table, "{}", Vec::from_iter(cells).join("\t"))?;
        }
        let bytes = table
            .into_inner()
            .map_err(|error| io::Error::other(error.to_string()))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn cell(items: &[String], is_wide: bool) -> String {
    let (shown, more) = items.split_at(if is_wide { items.len() } else { items.len().min(FEW) });
    match (printable(&shown.join(",")), more.len()) {
        (text, _) if text.is_empty() => "-".into(),
        (text, 0) => text.into(),
        (text, more) => format!("{text} +{more}"),
    }
}
