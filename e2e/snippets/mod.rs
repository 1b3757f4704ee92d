//! nginx's directives in snippets. `differential/` covers how they combine.

mod acceleration;
mod access;
mod bodies;
mod control;
mod differential;
mod headers;
mod locations;
mod proxying;
mod referers;
mod scopes;
mod session_cookies;
mod variables;
mod verdicts;

use serde_json::{Value, json};

use crate::support::{APP, Backend, Site};

const LOCATION: &str = "configuration-snippet";
const SERVER: &str = "server-snippet";

/// These fields, with snippets allowed.
fn allowing(mut spec: Value) -> Value {
    spec["allowSnippetAnnotations"] = json!(true);
    spec
}

fn site_with(pod: &Backend, annotations: &[(&str, &str)]) -> Site {
    let mut site = Site::serving(&[pod]).spec(allowing(json!({}))).start();
    site.annotate(annotations);
    site
}

fn at(target: &str) -> String {
    format!("{}{target}", APP.trim_end_matches('/'))
}

/// The status, then the `Location` or any body but a built-in page.
fn answer(site: &Site, target: &str) -> String {
    let response = site.get(&at(target));
    let text = response.text();
    let detail = response
        .header("location")
        .unwrap_or(if text.starts_with("<html>") { "" } else { &text });
    format!("{} {detail}", response.status()).trim_end().to_owned()
}

#[track_caller]
fn assert_answers(site: &Site, expected: &[(&str, &str)]) {
    for (target, expected) in expected {
        assert_eq!(answer(site, target), *expected, "{target}");
    }
}

/// Answers with the target that it was asked for.
fn echoing() -> Backend {
    Backend::replying(|request| crate::support::Reply::ok(request.target()))
}
