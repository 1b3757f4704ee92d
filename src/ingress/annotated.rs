//! What the annotations of an Ingress come to. Ingresses with the same few plain ones share that.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::budget::Registry;
use crate::config::profile::Profile;
use crate::families::balancing::BackendSettings;
use crate::families::parts::Parts;
use crate::families::reader::Fingerprint;
use crate::settings::Values;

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

pub struct Annotated {
    pub(super) values: Values,
    /// Every known annotation that it has, valid or not.
    pub(super) present: Box<[Fingerprint]>,
    /// The prefix of the annotations, for naming them in diagnostics.
    pub(super) prefix: String,
    pub profile: Arc<Profile>,
    pub backend: BackendSettings,
    pub(super) parts: Parts,
}

impl Annotated {
    /// Returns this, or an equal one that another Ingress has. `written` are the annotations that it was read from.
    pub(super) fn share(self, written: &BTreeMap<String, String>) -> Arc<Self> {
        let is_plain = |(key, _): &Fingerprint| PLAIN.iter().any(|start| key.starts_with(start));
        // The `ProxyConfig` can ask for these two, which are kept apart for each Ingress.
        let has_own_state = self.parts.auth.is_some() || self.parts.common.firewall.is_some();
        let profile = self.profile.clone();
        match profile.shared_annotations.get_or_init(Registry::default) {
            Some(known) if self.present.iter().all(is_plain) && !has_own_state => {
                let own = written.iter().filter(|(name, _)| name.starts_with(&self.prefix));
                let own = Vec::from_iter(own.map(|(name, text)| (name.clone(), text.clone())));
                known.get(&own, || self)
            }
            _ => Arc::new(self),
        }
    }
}
