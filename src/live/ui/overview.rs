//! The first view: what needs attention, the conditions and the replicas.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::layout::{self, link};
use super::lists::SOON;
use super::routes::{self, FILTERS, percent};
use super::sample::Sample;
use crate::live::state::Status;

pub fn render(sample: &Sample) -> Markup {
    let statuses = sample
        .fleet
        .members
        .iter()
        .filter_map(|(_, status)| status.as_ref().ok());
    let config = statuses.max_by_key(|status| status.generation);
    html! {
        (tiles(sample))
        h2 { "ProxyConfig " (config.map_or("", |status| &status.config)) }
        (conditions(sample))
        @if let Some(status) = config { (layout::findings(&status.config_findings)) }
        h2 { "Replicas" }
        table {
            (layout::head(&["State", "Replica", "Version", "Generation", "Trouble"]))
            @for (replica, status) in &sample.fleet.members { tbody { (self::replica(&replica.name(), status)) } }
        }
    }
}

fn tiles(sample: &Sample) -> Markup {
    let rows = routes::rows(sample);
    let ingresses = |filter| {
        let routes = rows
            .iter()
            .filter(|row| row.passes(filter) && !row.route.ingress.is_empty());
        BTreeSet::from_iter(routes.map(|row| (&row.route.namespace, &row.route.ingress))).len()
    };
    let (requests, errors) = rows.iter().fold((0.0, 0.0), |sum, row| {
        (sum.0 + row.rate.requests, sum.1 + row.rate.errors)
    });
    let certificates = sample.fleet.certificates.keys();
    let expiring = certificates
        .filter(|each| each.days_left().is_none_or(|days| days < SOON))
        .count();
    let tile = |href: String, tone: &str, number: String, label: &str| html! { a href=(href) class=(tone) { b { (number) } " " (label) } };
    let tone = |count, tone| if count == 0 { "ignored" } else { tone };
    html! {
        h2 { "Ingresses and routes" }
        .tiles {
            @for (filter, label) in FILTERS {
                @let count = ingresses(filter);
                @let own_tone = if matches!(filter, "warned" | "served") { filter } else { "closed" };
                (tile(link("routes", "show", filter), tone(count, own_tone), count.to_string(), label))
            }
        }
        h2 { "Traffic and certificates" }
        .tiles {
            (tile("routes".into(), "note", if sample.has_rates { format!("{requests:.1}") } else { "–".into() }, "requests a second"))
            (tile(link("routes", "show", "errors"), tone(usize::from(errors > 0.0), "closed"), percent(errors, requests), "answered with 5xx"))
            (tile("certificates".into(), tone(expiring, "warned"), expiring.to_string(), "certificates missing or expiring"))
        }
    }
}

fn conditions(sample: &Sample) -> Markup {
    html! {
        @if sample.conditions.is_empty() {
            p .empty { "There are no conditions to show. They need a cluster, and the right to get the ProxyConfig." }
        } @else {
            table {
                (layout::head(&["Status", "Condition", "Reason", "Message"]))
                @for condition in &sample.conditions {
                    @let is_good = (condition.status == "True") != (condition.type_ == "Degraded");
                    tbody { tr {
                        td class=(if is_good { "served" } else { "closed" }) { b { (condition.status) } }
                        td .word { (condition.type_) }
                        td .word data-label="Reason" { (condition.reason) }
                        td { (condition.message) }
                    } }
                }
            }
        }
    }
}

fn replica(name: &str, status: &Result<Status, String>) -> Markup {
    let status = match status {
        Ok(status) => status,
        Err(cause) => return html! { tr { td .closed { b { "silent" } } td { (name) } td colspan="3" { (cause) } } },
    };
    let mut troubles = Vec::from_iter(status.unready.clone());
    for failing in &status.failing_watches {
        troubles.push(format!(
            "the watch of {} is {}",
            failing.watch,
            <&str>::from(failing.trouble)
        ));
    }
    if status.shed > 0 {
        troubles.push(format!("requests shed since its start: {}", status.shed));
    }
    html! {
        tr {
            @if status.unready.is_none() { td .served { b { "ready" } } } @else { td .closed { b { "unready" } } }
            td { (name) }
            td data-label="Version" { (status.version) }
            td data-label="Generation" { @match status.generation { Some(number) => (number), None => "–" } }
            td data-label="Trouble" { @if troubles.is_empty() { "none" } @else { (troubles.join("; ")) } }
        }
    }
}
