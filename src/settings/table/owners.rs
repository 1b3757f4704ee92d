//! The field that gives hosts to namespaces.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use schemars::{Schema, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::model::hosts::owners::{ANY, Grants};
use crate::model::hosts::table::CATCH_ALL;
use crate::settings::declaration::{Kind, key, settings};
use crate::settings::kinds::MAX_LIST_LENGTH;

const MAX_HOST_LENGTH: usize = 253;
const MAX_NAMESPACE_LENGTH: usize = 63;

settings! {
    /// Gives hosts to exactly these namespaces. A host that no entry covers belongs to the namespace that claimed it first.
    HOST_OWNERS: HostOwners = HostOwners, key("host-owners").field("hostOwners").not_in_config_map().guard();
}

/// The kind of the field `hostOwners`.
pub struct HostOwners;

/// One entry of `hostOwners`: some hosts, and the namespaces that may use them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostOwnersEntry {
    pub hosts: Vec<String>,
    pub namespaces: BTreeSet<String>,
}

/// Writes the entry as YAML on one line. Every name is quoted, since a bare `*`, `no` or `123` is not text there.
impl fmt::Display for HostOwnersEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |name: &String| Json::from(name.as_str()).to_string();
        let hosts: Vec<_> = self.hosts.iter().map(quoted).collect();
        let namespaces: Vec<_> = self.namespaces.iter().map(quoted).collect();
        write!(
            f,
            "{{hosts: [{}], namespaces: [{}]}}",
            hosts.join(", "),
            namespaces.join(", ")
        )
    }
}

/// Whether `hostOwners` can list this host. An alias can have forms that it cannot list.
pub fn is_listable(host: &str) -> bool {
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    let name = host.strip_prefix("*.").unwrap_or(host);
    host == ANY || host == CATCH_ALL || (host.len() <= MAX_HOST_LENGTH && name.split('.').all(is_label))
}

fn is_namespace(name: &str) -> bool {
    let is_plain = name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    name == ANY || (is_plain && (1..=MAX_NAMESPACE_LENGTH).contains(&name.len()))
}

fn read_entry(json: &Json) -> Result<HostOwnersEntry, String> {
    let mut entry: HostOwnersEntry = serde_path_to_error::deserialize(json).map_err(|error| error.to_string())?;
    for host in &mut entry.hosts {
        *host = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
        if !is_listable(host) {
            return Err(format!("{host:?} is not a host name, one that starts with *., _ or *"));
        }
    }
    match entry.namespaces.iter().find(|name| !is_namespace(name)) {
        Some(name) => Err(format!("{name:?} is neither the name of a namespace nor *")),
        None => Ok(entry),
    }
}

impl Kind for HostOwners {
    type Value = Arc<Grants>;

    fn expects(&self) -> String {
        "a list, in which each entry has a list of hosts and a list of namespaces".into()
    }

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        Err(format!("{text:?} is not a list"))
    }

    fn schema(&self) -> Schema {
        let list = |description: &str, pattern: &str, longest: usize| {
            json_schema!({
                "type": "array", "maxItems": MAX_LIST_LENGTH, "x-kubernetes-list-type": "atomic", "description": description,
                "items": {"type": "string", "pattern": pattern, "maxLength": longest},
            })
        };
        let hosts = list(
            "Names; *.example.com for every name under it, at any depth; _ for the rules without a host; or * for all. \
             The most specific entry decides.",
            r"^(\*|(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?)$",
            MAX_HOST_LENGTH,
        );
        let namespaces = list(
            "The namespaces that may use them, or * for any.",
            r"^(\*|[a-z0-9-]+)$",
            MAX_NAMESPACE_LENGTH,
        );
        json_schema!({
            "type": "array", "maxItems": MAX_LIST_LENGTH, "x-kubernetes-list-type": "atomic",
            "items": {
                "type": "object", "required": ["hosts", "namespaces"],
                "properties": {"hosts": hosts, "namespaces": namespaces},
            },
        })
    }

    fn parse_field(&self, json: &Json) -> Result<Self::Value, String> {
        let entries = json.as_array().ok_or_else(|| format!("{json} is not a list"))?;
        let mut grants = Grants::default();
        let mut host_count = 0;
        for (index, entry) in entries.iter().enumerate() {
            let entry = read_entry(entry).map_err(|cause| format!("entry {index}: {cause}"))?;
            host_count += entry.hosts.len();
            if host_count > MAX_LIST_LENGTH {
                return Err(format!("it lists more than {MAX_LIST_LENGTH} hosts"));
            }
            let namespaces = Arc::new(entry.namespaces);
            for host in &entry.hosts {
                grants.add(host, namespaces.clone());
            }
        }
        Ok(Arc::new(grants))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_most_specific_entry_decides_at_any_depth() {
        let entries = json!([
            {"hosts": ["*"], "namespaces": ["anywhere"]},
            {"hosts": ["*.example.com"], "namespaces": ["company"]},
            {"hosts": ["*.Shop.example.com."], "namespaces": ["shop"]},
            {"hosts": ["*.shop.example.com"], "namespaces": ["sso"]},
            {"hosts": ["pay.shop.example.com"], "namespaces": []},
        ]);
        let grants = HostOwners.parse_field(&entries).unwrap();
        for (host, expected) in [
            ("a.b.c.shop.example.com", &["shop", "sso"][..]),
            ("*.shop.example.com", &["shop", "sso"]),
            ("*.eu.shop.example.com", &["shop", "sso"]),
            ("pay.shop.example.com", &[]),
            ("shop.example.com", &["company"]),
            ("myshop.example.com", &["company"]),
            ("example.com", &["anywhere"]),
            (CATCH_ALL, &["anywhere"]),
        ] {
            assert_eq!(
                Vec::from_iter(grants.of(host).unwrap().namespaces()),
                expected,
                "{host}"
            );
        }
    }

    #[test]
    fn a_bad_entry_is_named_with_its_cause() {
        for (entry, words) in [
            (
                json!({"hosts": ["a.*.com"], "namespaces": ["a"]}),
                "\"a.*.com\" is not a host name",
            ),
            (json!({"hosts": [""], "namespaces": ["a"]}), "\"\" is not a host name"),
            (
                json!({"hosts": ["a.com"], "namespaces": ["team-*"]}),
                "\"team-*\" is neither",
            ),
            (json!({"hosts": ["a.com"]}), "missing field `namespaces`"),
            (json!({"hosts": "a.com", "namespaces": []}), "hosts: invalid type"),
            (json!({"host": ["a.com"], "namespaces": []}), "unknown field `host`"),
        ] {
            let cause = HostOwners.parse_field(&json!([entry])).unwrap_err();
            assert!(cause.starts_with("entry 0: ") && cause.contains(words), "{cause}");
        }
        let half = json!({"hosts": vec!["a.com"; MAX_LIST_LENGTH / 2 + 1], "namespaces": ["a"]});
        assert!(
            HostOwners
                .parse_field(&json!([half, half]))
                .unwrap_err()
                .contains("more than 20000 hosts")
        );
    }
}
