//! Whether a host's TLS is passed through. Any of its Ingresses can ask for that, and the backend is that of the path
//! `/`, whoever has it. Of the guards before that backend, only address lists can hold for bytes that are not read.

use std::sync::Arc;

use super::host::{Claim, Notes, note};
use super::{Diagnostic, Severity, Verdict, fences};
use crate::ingress::Reading;
use crate::ingress::routes::Inherited;
use crate::model::access::AddressRule;
use crate::model::attached::Attached;
use crate::model::backend::BackendKey;
use crate::model::client::Trust;
use crate::model::route::Route;
use crate::model::snapshot::CATCH_ALL;
use crate::model::streams::Passthrough;
use crate::settings::table::streams::SSL_PASSTHROUGH;
use crate::settings::table::upstream::PROXY_CONNECT_TIMEOUT;
use crate::settings::table::{self, Row};

/// Annotations that guard by reading requests or by ending TLS, besides those that show in a route's access and limits.
const GUARDS_OF_A_HOST: [&str; 2] = ["auth-tls-secret", "server-snippet"];
const GUARDS_OF_A_PATH: [&str; 4] =
    ["configuration-snippet", "enable-modsecurity", "modsecurity-snippet", "limit-rate"];
/// Fields that do. Whoever sets them also decides on `enableSSLPassthrough`, so they only warn.
const GLOBAL_GUARDS: [&str; 6] =
    ["block-user-agents", "block-referers", "server-snippet", "location-snippet", "enable-modsecurity", "limit-rate"];

pub struct Candidate<'a> {
    pub host: &'a str,
    /// Oldest first, with canaries and refused ones.
    pub readings: &'a [Arc<Reading>],
    pub claims: &'a [Claim<'a>],
    pub inherited: &'a Inherited<'a>,
    pub trust: &'a Trust,
}

impl Candidate<'_> {
    pub fn decide(&self, notes: &mut Notes) -> Option<Passthrough> {
        let asking = self.members().find(|member| member.host.passthrough)?;
        let host = self.host;
        let mut pass_over = |cause: String, fix: &str| {
            for member in self.members().filter(|member| member.host.passthrough) {
                let cause = format!("{cause}, so TLS is terminated here");
                note(notes, member, Diagnostic::warning(member.subject(&SSL_PASSTHROUGH), cause, fix));
            }
            None
        };
        if host == CATCH_ALL || host.starts_with('*') {
            return pass_over(format!("only a whole name is passed through, and not {host:?}"), "name the host");
        }
        let roots = self.claims.iter().filter(|claim| claim.path == "/");
        let root = roots
            .filter_map(|claim| Some((claim, claim.backend?)))
            .min_by_key(|(claim, _)| (claim.is_implied, claim.exact));
        let Some((root, backend)) = root else {
            return pass_over(format!("host {host:?} has no path / to pass connections to"), "add that path");
        };
        let route = self.route(root);
        let lost = self.lost_guard(root, backend, &route);
        // As with any broken host-wide setting, only the namespace of the oldest Ingress can close the host.
        let may_close = self.members().any(|member| member.host.passthrough && self.is_of_oldest_namespace(member));
        match &lost {
            Some(lost) if !may_close => return pass_over(lost.clone(), "remove one of the two"),
            Some(lost) => self.tell_of_closing(lost, notes),
            None => self.tell_what_is_bypassed(asking, root, notes),
        }
        Some(Passthrough {
            ingress: root.owner.key.clone(),
            backend: lost.is_none().then(|| backend.clone()),
            connect_timeout: root.owner.settings().value(&PROXY_CONNECT_TIMEOUT),
            logged: !route.observation.unlogged,
            access: route.access,
            rotation: Attached::default(),
        })
    }

    fn members(&self) -> impl Iterator<Item = &Reading> {
        self.readings.iter().map(Arc::as_ref).filter(|reading| reading.makes_hosts())
    }

    fn is_of_oldest_namespace(&self, member: &Reading) -> bool {
        self.members().next().is_some_and(|oldest| oldest.key.namespace == member.key.namespace)
    }

    fn route(&self, claim: &Claim<'_>) -> Route {
        claim.owner.route(claim.path, claim.backend, self.inherited).0
    }

    /// A client that is passed through can ask for any path, so the guards of every path to the Service count.
    fn lost_guard(&self, root: &Claim<'_>, backend: &BackendKey, root_route: &Route) -> Option<String> {
        let is_reached = |other: &BackendKey| other.service() == backend.service();
        let lost = |guard: &str, owner: &Reading| {
            format!("{guard} of Ingress {} cannot hold for connections that are passed through", owner.key)
        };
        let of_paths = self.claims.iter().filter(|claim| claim.backend.is_some_and(is_reached)).find_map(|claim| {
            if claim.owner.verdict >= Verdict::Closed {
                return Some(format!("Ingress {} is closed", claim.owner.key));
            }
            Some(lost(self.guard_of_path(claim, root_route)?, claim.owner))
        });
        let of_host = || {
            let counts = |member: &&Reading| {
                member.key.namespace == root.owner.key.namespace || self.is_of_oldest_namespace(member)
            };
            self.members().filter(counts).find_map(|member| Some(lost(annotated(member, &GUARDS_OF_A_HOST)?, member)))
        };
        let of_refused = || {
            let mut refused = self.readings.iter().filter(|reading| fences::needs_fences(reading));
            let guarding =
                refused.find(|each| each.rules.paths_on(self.host).iter().any(|rule| is_reached(&rule.backend)));
            Some(format!("Ingress {} has a guard and is refused", guarding?.key))
        };
        of_host().or(of_paths).or_else(of_refused)
    }

    fn guard_of_path(&self, claim: &Claim<'_>, root_route: &Route) -> Option<&'static str> {
        let Route { access, limits, .. } = self.route(claim);
        let has_allow_list = access.addresses.iter().any(|rule| matches!(rule, AddressRule::AllowListed(_)));
        let reads_header = self.trust.allow_list_strategy.as_ref().is_some_and(|strategy| strategy.reads_header());
        let guards = [
            ("the password", access.password.is_some()),
            ("the external auth", access.external.is_some()),
            ("the limit on requests or connections", !limits.is_empty()),
            ("the allow list, which reads X-Forwarded-For,", has_allow_list && reads_header),
            (
                "the address list of one path",
                !access.addresses.is_empty() && access.addresses != root_route.access.addresses,
            ),
        ];
        guards
            .into_iter()
            .find_map(|(name, has)| has.then_some(name))
            .or_else(|| annotated(claim.owner, &GUARDS_OF_A_PATH))
    }

    fn tell_of_closing(&self, lost: &str, notes: &mut Notes) {
        for member in self.members() {
            let cause = format!("the TLS connections of host {:?} are closed, since {lost}", self.host);
            let fix = "see to that guard, or remove ssl-passthrough";
            note(notes, member, Diagnostic::new(Severity::Closes, member.subject(&SSL_PASSTHROUGH), cause, fix));
        }
    }

    fn tell_what_is_bypassed(&self, asking: &Reading, root: &Claim<'_>, notes: &mut Notes) {
        let mut warn = |reading: &Reading, what: String, fix: &str| {
            let cause = format!("Ingress {} passes the TLS of host {:?} through, so {what}", asking.key, self.host);
            note(notes, reading, Diagnostic::warning(reading.subject(&SSL_PASSTHROUGH), cause, fix));
        };
        for reading in self.readings.iter().filter(|reading| !reading.is_refused()) {
            let goes_elsewhere =
                reading.rules.paths_on(self.host).iter().find(|rule| Some(&rule.backend) != root.backend);
            if let Some(rule) = goes_elsewhere {
                warn(reading, format!("its path {:?} is only for plain HTTP", rule.path), "give it a host of its own");
            } else if !reading.host.passthrough && !reading.is_canary() {
                warn(reading, "its annotations and certificate are only for plain HTTP".into(), "make the two agree");
            }
            if !reading.host.aliases.is_empty() {
                warn(reading, "it differs from its aliases, whose TLS is terminated".into(), "give each a rule");
            }
        }
        let in_force = GLOBAL_GUARDS.iter().filter(|key| root.owner.settings().fields.is_on(key));
        for field in in_force.filter_map(|key| table::config_map_key(key).map(Row::declaration)?.field) {
            warn(root.owner, format!("the ProxyConfig's {field} does not hold for it"), "guard the backend itself");
        }
    }
}

fn annotated(reading: &Reading, keys: &[&'static str]) -> Option<&'static str> {
    keys.iter().copied().find(|key| reading.settings().annotations.is_on(key))
}
