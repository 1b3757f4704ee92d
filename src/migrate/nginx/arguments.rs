//! The arguments of ingress-nginx's container.

use super::streams;
use crate::migrate::Migration;
use crate::migrate::input::parse_flags;
use crate::migrate::nginx_flags::{self, Fate};
use crate::settings::table::{self, Row};

const OWN_WEBHOOK: &str = "tidegate's manifests set up its own webhook and certificate";

/// Flags that work, but whose values belong to the install of ingress-nginx.
const OF_THE_INSTALL: [(&str, &str); 5] = [
    (
        "election-id",
        "two controllers must not share a Lease, so tidegate has its own",
    ),
    (
        "publish-service",
        "it is ingress-nginx's Service; tidegate's manifests name their own",
    ),
    ("validating-webhook", OWN_WEBHOOK),
    ("validating-webhook-certificate", OWN_WEBHOOK),
    ("validating-webhook-key", OWN_WEBHOOK),
];

/// Carries the arguments over, and returns the value of `--configmap`.
pub fn carry(migration: &mut Migration, arguments: &[String]) -> Option<String> {
    let mut config_map = None;
    for (name, value) in parse_flags(arguments, nginx_flags::is_switch) {
        if name == "configmap" {
            config_map = Some(value).filter(|value| !value.is_empty());
        } else {
            carry_flag(migration, &format!("--{name}"), &name, &value);
        }
    }
    config_map
}

/// Carries one flag over. `setting` is what the user called it. Values are never quoted in notes, since one is a
/// licence key.
pub fn carry_flag(migration: &mut Migration, setting: &str, name: &str, value: &str) {
    let Some(flag) = nginx_flags::find(name) else {
        return migration.leave(setting, "ingress-nginx v1.15 has no such flag either");
    };
    let field = table::settings().find(|entry| entry.declaration().key == name && !entry.declaration().in_config_map);
    if streams::is_their_flag(name) {
        // The ConfigMap that it names is carried over in its place.
        return;
    }
    if let Fate::Ignored(reason) | Fate::Refused(reason) = flag.fate {
        return migration.leave(setting, reason);
    }
    if let Some(&(_, reason)) = OF_THE_INSTALL.iter().find(|(each, _)| *each == name) {
        return migration.leave(setting, reason);
    }
    if value.is_empty() {
        return;
    }
    match field {
        Some(entry) => migration.carry(setting, Row::Honoured(entry), &value.into()),
        None => migration.flag(name, value),
    }
}
