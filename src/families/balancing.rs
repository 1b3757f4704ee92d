//! Balancing, affinity and canaries. ingress-nginx holds these for a Service port and not for a path.

use std::sync::Arc;

use super::reader::Reader;
use crate::base::diagnostic::{Code, Severity};
use crate::model::balancing::{Affinity, Balancing, CanaryRule, HeaderTest};
use crate::script::variable::Variable;
use crate::settings::Settings;
use crate::settings::table::balancing::*;

/// What an Ingress asks of its backends.
#[derive(Default)]
pub struct BackendSettings {
    pub balancing: Balancing,
    pub affinity: Option<Arc<Affinity>>,
    /// Whether requests go to the Service's own address instead of its pods.
    pub cluster_ip: bool,
    pub canary: Option<Arc<CanaryRule>>,
}

/// Whether a canary's own value of this annotation counts. It takes all others from its main Ingress.
pub fn counts_on_a_canary(key: &str) -> bool {
    [
        "canary",
        "affinity-canary-behavior",
        "load-balance",
        "upstream-hash-by",
        "service-upstream",
    ]
    .iter()
    .any(|start| key.starts_with(start))
}

pub fn read(reader: &mut Reader<'_>) -> BackendSettings {
    let settings = reader.settings;
    let affinity = affinity(settings);
    let canary = canary(settings);
    if affinity.is_none() && canary.is_none() {
        reader.warn_unread("affinity is cookie", "session-cookie-");
    }
    if canary.is_none() {
        reader.warn_unread("canary is true", "canary-");
    }
    // ingress-nginx reads an invalid value as false, and not as the global one.
    let is_invalid =
        reader.has_annotation(&SERVICE_UPSTREAM) && !settings.annotations.has(SERVICE_UPSTREAM.declaration.key);
    let cluster_ip = settings.value(&SERVICE_UPSTREAM) && !is_invalid;
    BackendSettings {
        balancing: balancing(reader),
        affinity,
        cluster_ip,
        canary,
    }
}

fn balancing(reader: &mut Reader<'_>) -> Balancing {
    let settings = reader.settings;
    match settings.get(&UPSTREAM_HASH_BY).map(|text| reader.parse_template(text)) {
        Some(Ok(key)) => {
            let size = match settings.value(&UPSTREAM_HASH_BY_SUBSET_SIZE) as usize {
                0 => 3,
                size => size,
            };
            return Balancing::Hash {
                key,
                subset: settings.value(&UPSTREAM_HASH_BY_SUBSET).then_some(size),
            };
        }
        Some(Err(cause)) => reader.report(
            Severity::Warning,
            Code::InvalidValue,
            &UPSTREAM_HASH_BY,
            format!("{cause}, so it is ignored"),
            "correct the name",
        ),
        None => reader.warn_unread("upstream-hash-by is set", "upstream-hash-by-subset"),
    }
    match settings.value(&LOAD_BALANCE) {
        "ewma" => return Balancing::Ewma,
        "round_robin" => {}
        _ if settings.get(&AFFINITY).is_some() => {}
        other => {
            let cause = format!("{other} does not work alone, so it is round_robin");
            reader.report(
                Severity::Warning,
                Code::Incomplete,
                &LOAD_BALANCE,
                cause,
                "use upstream-hash-by or affinity",
            );
        }
    }
    Balancing::RoundRobin
}

fn affinity(settings: Settings<'_>) -> Option<Arc<Affinity>> {
    settings.get(&AFFINITY)?;
    Some(Arc::new(Affinity {
        persistent: settings.value(&AFFINITY_MODE) == "persistent",
        change_on_failure: settings.value(&SESSION_COOKIE_CHANGE_ON_FAILURE),
        name: settings.value(&SESSION_COOKIE_NAME).replace([';', '=', ' '], ""),
        path: settings.get(&SESSION_COOKIE_PATH).cloned(),
        domain: settings.get(&SESSION_COOKIE_DOMAIN).cloned(),
        expires: settings.get(&SESSION_COOKIE_EXPIRES).copied(),
        max_age: settings.get(&SESSION_COOKIE_MAX_AGE).copied(),
        secure: settings.value(&SESSION_COOKIE_SECURE),
        same_site: settings.get(&SESSION_COOKIE_SAMESITE).copied(),
        spare_old_browsers: settings.value(&SESSION_COOKIE_CONDITIONAL_SAMESITE_NONE),
    }))
}

fn canary(settings: Settings<'_>) -> Option<Arc<CanaryRule>> {
    if !settings.value(&CANARY) {
        return None;
    }
    let test = match (
        settings.get(&CANARY_BY_HEADER_VALUE),
        settings.get(&CANARY_BY_HEADER_PATTERN),
    ) {
        (Some(value), _) => HeaderTest::Equals(value.clone()),
        (None, Some(pattern)) => HeaderTest::Matches(pattern.clone()),
        (None, None) => HeaderTest::AlwaysOrNever,
    };
    Some(Arc::new(CanaryRule {
        header: settings
            .get(&CANARY_BY_HEADER)
            .map(|name| (Variable::named(&format!("http_{name}")), test)),
        cookie: settings.get(&CANARY_BY_COOKIE).cloned(),
        weight: settings.value(&CANARY_WEIGHT),
        total: settings.value(&CANARY_WEIGHT_TOTAL).max(100),
        sticky: settings.value(&AFFINITY_CANARY_BEHAVIOR) == "sticky",
    }))
}
