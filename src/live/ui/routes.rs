//! The view of routes. Those in trouble come first, and then the busiest.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::layout::{self, Query, link};
use super::sample::{Rate, Sample};
use crate::live::fleet::{Seen, total};
use crate::live::state::{Backend, Finding, Route};
use crate::report::sample_path;

/// The value in the query, and the label, of each choice of routes.
pub const FILTERS: [(&str, &str); 6] = [
    ("refused", "refused"),
    ("closed", "closed"),
    ("no-pods", "without pods"),
    ("errors", "with 5xx now"),
    ("warned", "warned"),
    ("served", "served"),
];

pub struct Row<'a> {
    pub route: &'a Route,
    seen: &'a Seen,
    backend: Option<&'a Backend>,
    findings: &'a [Finding],
    pub rate: Rate,
}

impl Row<'_> {
    pub fn passes(&self, filter: &str) -> bool {
        match filter {
            "" => true,
            "no-pods" => self.backend.is_some_and(Backend::is_empty),
            "errors" => self.rate.errors > 0.0,
            verdict => self.route.verdict == verdict,
        }
    }
}

pub fn rows(sample: &Sample) -> Vec<Row<'_>> {
    let (fleet, backends) = (&sample.fleet, sample.fleet.backends_by_name());
    let rows = fleet.routes.iter().map(|(route, seen)| Row {
        route,
        seen,
        backend: route.backend.as_deref().and_then(|name| backends.get(name).copied()),
        findings: fleet.findings.get(&route.owner()).map_or(&[], Vec::as_slice),
        rate: sample.rates.get(route).copied().unwrap_or_default(),
    });
    rows.collect()
}

pub fn form(query: &Query) -> Markup {
    let choice = html! {
        label { "Show "
            select name="show" {
                option value="" { "all" }
                @for (value, label) in FILTERS { option value=(value) selected[query.get("show") == value] { (label) } }
            }
        }
    };
    layout::search(query, Some(choice))
}

pub fn render(sample: &Sample, query: &Query) -> Markup {
    let (mut rows, matches) = (rows(sample), query.matcher());
    rows.retain(|row| {
        let Route {
            host,
            aliases,
            path,
            verdict,
            backend,
            gateway,
            ..
        } = row.route;
        let (owner, url) = (row.route.owner(), format!("{host}{path} {}", aliases.join(" ")));
        row.passes(query.get("show"))
            && matches(&[
                &owner,
                &url,
                verdict,
                backend.as_deref().unwrap_or_default(),
                gateway.as_deref().unwrap_or_default(),
            ])
    });
    rows.sort_by_cached_key(|row| {
        (
            FILTERS.iter().position(|(filter, _)| row.passes(filter)),
            Reverse(total(row.seen).requests.checked_ilog10()),
        )
    });
    let headings = ["Verdict", "Route", "Object", "Backend", "Pods", "Requests", "5xx"];
    layout::table(
        query,
        &headings,
        &rows,
        "No Ingress or route of this install's classes exists yet.",
        |row| render_row(sample, row),
    )
}

fn render_row(sample: &Sample, row: &Row) -> Markup {
    let (route, traffic) = (row.route, total(row.seen));
    let scheme = if route.tls.is_some() { "https" } else { "http" };
    let url = format!(
        "{scheme}://{}{}",
        route.host.replace('*', "any"),
        sample_path(&route.path)
    );
    let mut explain = link("explain", "url", &url);
    if let Some(gateway) = &route.gateway {
        explain = format!(
            "{explain}&{}",
            form_urlencoded::Serializer::new(String::new())
                .append_pair("gateway", gateway)
                .finish()
        );
    }
    html! {
        tr {
            td class=(route.verdict) { b { (route.verdict) } }
            td {
                @if route.path.is_empty() { (route.host) } @else { a href=(explain) { (route.host) (route.path) } }
                @if !route.aliases.is_empty() { br; small { "also " (route.aliases.join(", ")) } }
                @if !route.guards.is_empty() { br; small { (route.guards.join(", ")) } }
                @if row.seen.len() < sample.fleet.answering() {
                    br; b .warned { "only on " (sample.fleet.names(row.seen).join(", ")) }
                }
            }
            td data-label="Object" {
                @if route.ingress.is_empty() { "–" } @else { (route.owner().trim_start_matches('/')) }
                @if let Some(gateway) = &route.gateway { br; small { "on Gateway " (gateway) } }
            }
            td data-label="Backend" { (route.backend.as_deref().unwrap_or("–")) }
            td .number data-label="Pods" {
                @match row.backend {
                    Some(backend) if backend.is_empty() => b .closed { "none" },
                    Some(backend) => (backend.pods()),
                    None => "–",
                }
            }
            td .number data-label="Requests" {
                @if sample.has_rates { (format!("{:.1}/s", row.rate.requests)) } @else { "–" }
                (in_all(traffic.requests))
            }
            td .number data-label="5xx" {
                @if row.rate.errors > 0.0 { b .closed { (percent(row.rate.errors, row.rate.requests)) } } @else { (percent(0.0, row.rate.requests)) }
                (in_all(traffic.errors))
            }
        }
        @if !row.findings.is_empty() { tr { td colspan="7" { (layout::findings(row.findings)) } } }
    }
}

/// Since the replicas started.
fn in_all(count: u64) -> Markup {
    html! { @if count > 0 { " " small { "(" (count) " in all)" } } }
}

pub fn percent(part: f64, whole: f64) -> String {
    if whole > 0.0 {
        format!("{:.1}%", 100.0 * part / whole)
    } else {
        "–".into()
    }
}
