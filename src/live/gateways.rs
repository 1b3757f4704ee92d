//! A replica's rows for the routes of Gateways.

use std::collections::{BTreeMap, BTreeSet};

use super::rows::{findings, guards, route_of};
use super::state::{Route, State};
use crate::base::diagnostic::Verdict;
use crate::compile::Compiler;
use crate::gateway::api::ROUTE_KINDS;
use crate::model::gateway::listener::Handling;
use crate::model::snapshot::Snapshot;
use crate::telemetry::{Telemetry, Traffic};

/// One row for each host, path and backend of a route under one Gateway, however many listeners have it.
pub fn rows(snapshot: &Snapshot, telemetry: &Telemetry) -> Vec<(Route, Traffic)> {
    let mut rows = BTreeMap::<Route, (Option<String>, Traffic)>::new();
    let (mut counted, counting) = (BTreeSet::new(), telemetry.counting());
    for (host, served) in snapshot
        .gateway_hosts()
        .filter_map(|(_, host)| Some((host, host.gateway.as_ref()?)))
    {
        let secret = served
            .listener
            .certificate(&host.name, |_| true)
            .map(|each| each.secret.to_string());
        for (found, target) in served
            .rules
            .matches()
            .flat_map(|found| found.rule.targets.targets().map(move |target| (found, target)))
        {
            let backend = target.route.backend_keys().first().copied();
            let row = Route {
                backend: backend.map(ToString::to_string),
                guards: guards(host, &target.route),
                gateway: Some(served.listener.gateway.to_string()),
                ..route_of(&found.rule.owner.label(), &host.name, &found.path.to_string())
            };
            let (tls, traffic) = rows.entry(row).or_default();
            *tls = tls.take().or_else(|| secret.clone());
            // A count that rows share goes to the first of them.
            if let Some(origin) = &target.route.origin
                && counted.insert(counting.counter_of(host, origin))
            {
                *traffic = telemetry.traffic(host, origin);
            }
        }
    }
    let mut rows = Vec::from_iter(
        rows.into_iter()
            .map(|(row, (tls, traffic))| (Route { tls, ..row }, traffic)),
    );
    rows.extend(relayed(snapshot).into_iter().map(|row| (row, Traffic::default())));
    rows
}

fn relayed(snapshot: &Snapshot) -> Vec<Route> {
    let mut rows = Vec::new();
    for (name, relay) in snapshot.gateway_relays() {
        let Some((listener, route)) = relay.listener().zip(relay.owner()) else {
            continue;
        };
        let host = if name.is_empty() {
            format!("port {}", listener.port)
        } else {
            name.into()
        };
        let tls = match listener.certificate(name, |_| true) {
            Some(certificate) => Some(certificate.secret.to_string()),
            None => (!name.is_empty() && listener.handling == Handling::Relay).then(|| "passthrough".into()),
        };
        rows.extend(relay.targets.targets().map(|target| Route {
            backend: target.as_ref().map(|each| each.backend.to_string()),
            tls: tls.clone(),
            gateway: Some(listener.gateway.to_string()),
            ..route_of(&route.label(), &host, "")
        }));
    }
    rows
}

/// Gives each row its route's verdict. A route without a row gets one, and so does any other object with a finding.
pub fn add_with_verdicts(rows: Vec<(Route, Traffic)>, compiler: &Compiler, state: &mut State) {
    let mut by_owner = BTreeMap::<_, Vec<_>>::new();
    for row in rows {
        by_owner.entry(row.0.owner()).or_default().push(row);
    }
    for (object, verdict) in compiler.gateway_verdicts() {
        let bare = route_of(&object.label(), "", "");
        let mut rows = by_owner.remove(&bare.owner()).unwrap_or_default();
        if verdict != Verdict::Served {
            state
                .findings
                .insert(bare.owner(), findings(&compiler.gateway_diagnostics(object)));
        }
        if rows.is_empty() && (verdict != Verdict::Served || ROUTE_KINDS.contains(&object.kind)) {
            rows.push((bare, Traffic::default()));
        }
        state.routes.extend(rows.into_iter().map(|(row, traffic)| {
            (
                Route {
                    verdict: verdict.as_str().into(),
                    ..row
                },
                traffic,
            )
        }));
    }
}
