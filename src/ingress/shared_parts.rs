//! Ingresses with the same few plain annotations share one set of parts.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::budget::Registry;
use crate::families::parts::Parts;
use crate::families::reader::Reader;

/// What the annotations start with whose parts depend on nothing else of an Ingress: not on its name, its namespace or its
/// paths.
const PLAIN: [&str; 19] = [
    "affinity",
    "allowlist-source-range",
    "backend-protocol",
    "client-body-buffer-size",
    "cors-",
    "denylist-source-range",
    "enable-cors",
    "force-ssl-redirect",
    "load-balance",
    "proxy-body-size",
    "proxy-buffer",
    "proxy-connect-timeout",
    "proxy-next-upstream",
    "proxy-read-timeout",
    "proxy-request-buffering",
    "proxy-send-timeout",
    "session-cookie-",
    "ssl-redirect",
    "whitelist-source-range",
];

/// Returns these parts, or equal ones that another Ingress has. `written` are the annotations that they were read from.
pub fn share(parts: Parts, written: &BTreeMap<String, String>, reader: &Reader<'_>) -> Arc<Parts> {
    let is_plain = |(key, _): &(&str, _)| PLAIN.iter().any(|start| key.starts_with(start));
    // The `ProxyConfig` can ask for these two, which are kept apart for each Ingress.
    let has_own_state = parts.auth.is_some() || parts.common.firewall.is_some();
    match reader.profile.shared_parts.get_or_init(Registry::default) {
        Some(known) if reader.present.iter().all(is_plain) && !has_own_state => {
            let prefix = &reader.options.annotations_prefix;
            let own = written.iter().filter(|(name, _)| name.starts_with(prefix));
            known.get(
                &Vec::from_iter(own.map(|(name, text)| (name.clone(), text.clone()))),
                || parts,
            )
        }
        _ => Arc::new(parts),
    }
}
