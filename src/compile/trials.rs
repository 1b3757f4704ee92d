//! The Ingresses and RoutePolicies whose ModSecurity rules are being tried and loaded on other threads.
//!
//! Meanwhile an edit leaves the version before in place, and the routes of a new one answer 503.

use tokio::sync::watch;

use super::state::Compiler;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::ingress::parsed::ParsedIngress;

impl Compiler {
    /// Keeps the rules of the version that is to be served, and notes whether it must be read again for them.
    pub(super) fn follow_trial(&mut self, key: &Key, next: Option<&ParsedIngress>) {
        if next.is_some_and(|parsed| parsed.is_on_trial) {
            self.on_trial.insert(key.clone());
        } else {
            self.on_trial.remove(key);
        }
        if let Some(entry) = self.ingresses.get_mut(key) {
            entry.firewall_rules = next.and_then(|parsed| parsed.firewall_rules.clone());
        }
    }

    pub(super) fn touch_ended_trials(&mut self) {
        let has_ended = |key: &&Key| {
            let rules = self.ingresses.get(key).and_then(|entry| entry.firewall_rules.as_ref());
            rules.is_none_or(|rules| !rules.is_pending())
        };
        let ended = self.on_trial.iter().filter(has_ended);
        self.dirty.objects.extend(ended.map(ObjectRef::ingress));
        let ended = self
            .gateway_api
            .policies_on_trial
            .iter()
            .filter(|(_, rules)| !rules.is_pending());
        self.dirty
            .gateway_api
            .route_policies
            .extend(ended.map(|(key, _)| key.clone()));
    }

    /// Changes whenever a trial has ended, which calls for [`Event::TrialEnded`](super::Event::TrialEnded).
    pub fn trials(&self) -> watch::Receiver<()> {
        self.options.environment.waf.progress()
    }

    /// An object whose trial the first snapshot waits for. It does not wait long for any one namespace.
    pub fn first_awaited_trial(&self) -> Option<ObjectRef> {
        let loader = &self.options.environment.waf;
        self.on_trial()
            .find(|object| loader.is_worth_waiting_for(&object.key.namespace))
    }

    /// The objects whose rules are on trial.
    pub fn on_trial(&self) -> impl Iterator<Item = ObjectRef> {
        let policies = self.gateway_api.policies_on_trial.keys();
        self.on_trial
            .iter()
            .map(ObjectRef::ingress)
            .chain(policies.map(|key| ObjectRef::new(Kind::RoutePolicy, key)))
    }
}
