//! The provider's own options. Its defaults are tidegate's, so only what is set is written.

use std::time::Duration;

use serde_json::{Map, Value as Json};

use super::{PROVIDER, Setting, Settings, list};
use crate::migrate::{Loss, Migration};
use crate::settings::table::{self, clients};

/// The options that become flags. The chart spells the selector in its own way.
const FLAGS: [(&str, &str); 10] = [
    ("endpoint", "apiserver-host"),
    ("certauthfilepath", "certificate-authority"),
    ("watchnamespace", "watch-namespace"),
    ("watchnamespaceselector", "watch-namespace-selector"),
    ("namespaceselector", "watch-namespace-selector"),
    ("ingressclass", "ingress-class"),
    ("controllerclass", "controller-class"),
    ("watchingresswithoutclass", "watch-ingress-without-class"),
    ("ingressclassbyname", "ingress-class-by-name"),
    ("publishstatusaddress", "publish-status-address"),
];

pub fn carry(migration: &mut Migration, settings: &mut Settings) {
    carry_throttle(migration, settings);
    carry_strategy(migration, settings);
    let options = settings.take_under(PROVIDER);
    for (option, Setting { name, value }) in &options {
        match (option.as_str(), FLAGS.iter().find(|(each, _)| each == option)) {
            (_, Some((_, flag))) => migration.flag(flag, value),
            ("" | "enabled", _) => {}
            ("publishservice.enabled", _) if value == "false" => {}
            ("namespaces", _) => carry_namespaces(migration, value),
            ("token", _) => migration.leave(name, "it is a secret; give it to --token, or in TIDEGATE_TOKEN"),
            ("publishservice", _) if !options.contains_key("publishstatusaddress") => {
                migration.flag("publish-service", value);
                migration.note(
                    Loss::Nuance,
                    name,
                    "if this is Traefik's Service, name tidegate's instead",
                );
            }
            ("publishservice", _) => migration.leave(name, "publishStatusAddress is used instead, as in Traefik"),
            ("publishservice.enabled" | "publishservice.pathoverride", _) => {
                migration.leave(name, "tidegate's manifests publish the address of their own Service");
            }
            // Traefik's guide has this slip in its example.
            ("upstreamkeepalimetimeout", _) => carry_field(migration, name, "upstreamkeepalivetimeout", value),
            _ => carry_field(migration, name, option, value),
        }
    }
    let buffers = ["proxyBuffering", "proxyRequestBuffering"]
        .iter()
        .any(|field| migration.spec.get(*field) == Some(&true.into()));
    if !buffers && migration.spec.get("proxyBodySize") != Some(&0.into()) {
        let reason = "Traefik limits a body only with buffering on, and tidegate always does; 0 is no limit";
        migration.note(Loss::Nuance, "proxyBodySize", reason);
    }
}

/// Carries an option over to the field of its setting, whose key it spells without the hyphens.
fn carry_field(migration: &mut Migration, name: &str, option: &str, value: &str) {
    let mut rows = table::rows().filter(|row| row.declaration().in_config_map || row.declaration().field.is_some());
    match rows.find(|row| row.declaration().key.replace('-', "") == option) {
        Some(row) => migration.carry(
            name,
            row,
            &value.parse::<bool>().map_or_else(|_| value.into(), Json::from),
        ),
        None => {
            let near = table::nearest(option, table::settings().filter_map(|entry| entry.declaration().field));
            let hint = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
            migration.leave(name, format!("tidegate does not know this option{hint}"));
        }
    }
}

fn carry_namespaces(migration: &mut Migration, namespaces: &str) {
    match list(namespaces).collect::<Vec<_>>()[..] {
        [] => {}
        [only] => migration.flag("watch-namespace", only),
        ref all => migration.flag(
            "watch-namespace-selector",
            &format!("kubernetes.io/metadata.name in ({})", all.join(",")),
        ),
    }
}

/// Traefik applies two limits, one after the other. The longer stands for both.
fn carry_throttle(migration: &mut Migration, settings: &mut Settings) {
    let mut longest = Duration::ZERO;
    for key in [
        &format!("{PROVIDER}.throttleduration"),
        "providers.throttleduration",
        "providers.providersthrottleduration",
    ] {
        let Some(Setting { name, value }) = settings.take(key) else {
            continue;
        };
        match value
            .parse()
            .map(Duration::from_secs)
            .or_else(|_| humantime::parse_duration(&value))
        {
            Ok(duration) => longest = longest.max(duration),
            Err(_) => migration.leave(&name, format!("{value:?} is not a duration")),
        }
    }
    if !longest.is_zero() {
        migration.flag(
            "throttle-duration",
            &humantime::format_duration(longest).to_string().replace(' ', ""),
        );
    }
}

fn carry_strategy(migration: &mut Migration, settings: &mut Settings) {
    let mut strategy = Map::new();
    for (option, Setting { value, .. }) in settings.take_under(&format!("{PROVIDER}.ipallowliststrategy")) {
        let number = value.parse::<u64>().map_or_else(|_| value.as_str().into(), Json::from);
        match option.as_str() {
            "" => None,
            "excludedips" => strategy.insert("excludedIPs".into(), list(&value).collect()),
            "ipv6subnet" => strategy.insert("ipv6Subnet".into(), number),
            _ => strategy.insert(option, number),
        };
    }
    if !strategy.is_empty() {
        migration.set(
            "ipAllowListStrategy",
            &clients::IP_ALLOW_LIST_STRATEGY,
            Ok(strategy.into()),
        );
    }
}
