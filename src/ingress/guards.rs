//! Whether an edit of an Ingress touches its guards.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::Ingress;

use crate::families::options::Options;
use crate::settings::{Values, table};

/// The annotations that can waive a guard, so that to remove one tightens it.
const WAIVERS: [&str; 8] = [
    "satisfy",
    "enable-global-auth",
    "enable-modsecurity",
    "auth-tls-verify-client",
    "auth-cache-key",
    "limit-allowlist",
    "limit-whitelist",
    "global-rate-limit-ignored-cidrs",
];

/// The annotations that are each a way in under `satisfy: any`, so that to remove one tightens the rest.
const WAYS_IN: [&str; 4] = [
    "allowlist-source-range",
    "whitelist-source-range",
    "auth-type",
    "auth-url",
];

/// Finds an annotation with which `edited` adds or changes a guard. It goes by the text, since `edited` may not be
/// readable. `fields` are those of the `ProxyConfig` that applies.
pub fn changed<'a>(before: &'a Ingress, edited: &'a Ingress, options: &Options, fields: &Values) -> Option<&'a str> {
    static NONE: BTreeMap<String, String> = BTreeMap::new();
    let [before, edited] = [before, edited].map(|ingress| ingress.metadata.annotations.as_ref().unwrap_or(&NONE));
    let annotation = |name: &str| edited.get(&format!("{}/{name}", options.annotations_prefix));
    let removal_tightens = |name: &str| {
        let successor = overridden_by(name);
        let is_one_way_in = WAYS_IN.contains(&name) && annotation("satisfy").is_some_and(|value| value == "any");
        fields.is_on(successor) || annotation(successor).is_some() || is_one_way_in
    };
    let counts = |full_name: &str| {
        let Some((_, name)) = full_name
            .split_once('/')
            .filter(|(prefix, _)| *prefix == options.annotations_prefix)
        else {
            return false;
        };
        let is_guard = table::annotation(name).is_some_and(|row| row.declaration().guard);
        WAIVERS.contains(&name) || (is_guard && (edited.contains_key(full_name) || removal_tightens(name)))
    };
    let mut differing = edited
        .keys()
        .chain(before.keys())
        .filter(|full_name| before.get(*full_name) != edited.get(*full_name));
    differing.find(|full_name| counts(full_name)).map(String::as_str)
}

/// The key whose field, or annotation, holds once this annotation is gone.
fn overridden_by(name: &str) -> &str {
    match name {
        "allowlist-source-range" => "whitelist-source-range",
        "auth-url" => "global-auth-url",
        _ => name,
    }
}
