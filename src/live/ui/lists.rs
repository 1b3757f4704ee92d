//! The views of certificates, and of the proxy's own answers.

use maud::{Markup, html};

use super::layout::{self, Query, link};
use crate::live::Fleet;

/// A certificate with fewer days left is marked, as the alert has it.
pub const SOON: i64 = 14;
const MAX_HOSTS: usize = 3;

pub fn certificates(fleet: &Fleet, query: &Query) -> Markup {
    let matches = query.matcher();
    let mut rows: Vec<_> = fleet.certificates.iter().collect();
    rows.retain(|(each, _)| {
        let secret = format!("{}/{}", each.namespace, each.secret.as_deref().unwrap_or_default());
        matches(&[&secret, &each.hosts.join(" "), &each.issuer])
    });
    let headings = ["Left", "Hosts", "Secret", "Expires", "Issuer"];
    layout::table(
        query,
        &headings,
        &rows,
        "No Ingress or Gateway asks for TLS, and there is no default certificate.",
        |(certificate, seen)| {
            let tone = match certificate.days_left() {
                None | Some(..0) => "closed",
                Some(0..SOON) => "warned",
                Some(_) => "served",
            };
            let (hosts, more) = certificate.hosts.split_at(certificate.hosts.len().min(MAX_HOSTS));
            html! {
                tr {
                    td class=(tone) { b { (certificate.time_left()) } }
                    td {
                        (hosts.join(", "))
                        @if !more.is_empty() { " and " (more.len()) " more" }
                        @if seen.len() < fleet.answering() { br; b .warned { "only on " (fleet.names(seen).join(", ")) } }
                    }
                    @match (&certificate.secret, certificate.expires) {
                        (Some(secret), Some(expires)) => {
                            td data-label="Secret" { (certificate.namespace) "/" (secret) }
                            td .word data-label="Expires" { (expires.strftime("%F").to_string()) }
                            td data-label="Issuer" { (certificate.issuer) }
                        }
                        _ => td colspan="3" { "Its Secret is missing or unusable, so clients get a placeholder." },
                    }
                }
            }
        },
    )
}

pub fn answers(fleet: &Fleet, query: &Query) -> Markup {
    let matches = query.matcher();
    let mut rows: Vec<_> = fleet.answers.iter().collect();
    rows.retain(|each| {
        let (status, url) = (each.status.to_string(), format!("{}{}", each.host, each.path));
        matches(&[
            each.reason.into(),
            &status,
            &url,
            &each.ingress,
            &each.client,
            &each.request_id,
        ])
    });
    let headings = ["Status", "Reason", "Request", "Object", "Client", "Time (UTC)"];
    let table = layout::table(
        query,
        &headings,
        &rows,
        "Backends have answered every request so far.",
        |answer| {
            let tone = match answer.status {
                ..400 => "note",
                400..500 => "warned",
                500.. => "closed",
            };
            html! {
                tr {
                    td class=(tone) { b { (answer.status) } }
                    td title=(answer.reason.advice()) { samp { (<&str>::from(answer.reason)) } br; small { (answer.reason.describe()) } }
                    td { (answer.method) " " (answer.host) (answer.path) br; code { (answer.request_id) } }
                    td data-label="Object" {
                        @if answer.ingress.is_empty() { "–" } @else { a href=(link("routes", "q", &answer.ingress)) { (answer.ingress) } }
                    }
                    td .word data-label="Client" { (answer.client) }
                    td .word data-label="Time" { (answer.time.strftime("%m-%d %T").to_string()) }
                }
            }
        },
    );
    html! {
        p { small { "These are the latest requests that no backend answered. Of many alike, only a sample is kept." } }
        (table)
    }
}
