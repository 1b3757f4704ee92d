//! Whether a host's TLS is passed through. Any of its Ingresses can ask for that, and the backend is that of the path
//! `/`, whoever has it. Of the guards before that backend, only address lists can hold for bytes that are not read.

use std::sync::Arc;

use super::fences;
use super::notes::{Notes, note};
use super::paths::PathClaim;
use crate::base::attached::Attached;
use crate::base::diagnostic::{Code, Diagnostic, Severity, Verdict};
use crate::base::key::Key;
use crate::ingress::inherited::Inherited;
use crate::ingress::parsed::ParsedIngress;
use crate::model::backend::BackendKey;
use crate::model::hosts::table::CATCH_ALL;
use crate::model::route::Route;
use crate::model::route::access::AddressRule;
use crate::model::streams::Passthrough;
use crate::model::trust::Trust;
use crate::settings::Entry;
use crate::settings::table::clients::{BLOCK_REFERERS, BLOCK_USER_AGENTS};
use crate::settings::table::extensions::{ENABLE_MODSECURITY, MODSECURITY_SNIPPET};
use crate::settings::table::limits::LIMIT_RATE;
use crate::settings::table::snippets::{CONFIGURATION_SNIPPET, LOCATION_SNIPPET, SERVER_SNIPPET};
use crate::settings::table::streams::SSL_PASSTHROUGH;
use crate::settings::table::tls::AUTH_TLS_SECRET;
use crate::settings::table::upstream::PROXY_CONNECT_TIMEOUT;

/// The annotations that guard a whole host by reading requests or by ending TLS.
static GUARDS_OF_A_HOST: &[&dyn Entry] = &[&AUTH_TLS_SECRET, &SERVER_SNIPPET];
/// The annotations that guard a path by reading requests, besides those that show in a route's access and limits.
static GUARDS_OF_A_PATH: &[&dyn Entry] = &[
    &CONFIGURATION_SNIPPET,
    &ENABLE_MODSECURITY,
    &MODSECURITY_SNIPPET,
    &LIMIT_RATE,
];
/// The fields that guard by reading requests. Whoever sets them also decides on `enableSSLPassthrough`, so they only
/// warn.
static GLOBAL_GUARDS: &[&dyn Entry] = &[
    &BLOCK_USER_AGENTS,
    &BLOCK_REFERERS,
    &SERVER_SNIPPET,
    &LOCATION_SNIPPET,
    &ENABLE_MODSECURITY,
    &LIMIT_RATE,
];

/// A host whose TLS may be passed through, with all that the decision needs.
pub struct Candidate<'a> {
    pub host: &'a str,
    /// The host's Ingresses, oldest first, with canaries and refused ones.
    pub ingresses: &'a [Arc<ParsedIngress>],
    pub claims: &'a [PathClaim<'a>],
    pub inherited: &'a Inherited<'a>,
    pub trust: &'a Trust,
}

impl Candidate<'_> {
    /// Decides whether the host is passed through, and where to. `None` means that its TLS is terminated here. A result
    /// without a backend closes its connections, since passing them through would lose a guard.
    pub fn decide(&self, notes: &mut Notes) -> Option<Passthrough> {
        let asking = self.members().find(|member| member.host.passthrough)?;
        let host = self.host;
        if host == CATCH_ALL || host.starts_with('*') {
            let cause = format!("only a whole name is passed through, and not {host:?}");
            self.warn_of_termination(&cause, "name the host", notes);
            return None;
        }
        let roots = self.claims.iter().filter(|claim| claim.path == "/");
        let root = roots
            .filter_map(|claim| Some((claim, claim.backend?)))
            .min_by_key(|(claim, _)| (claim.is_implied, claim.exact));
        let Some((root, backend)) = root else {
            let cause = format!("host {host:?} has no path / to pass connections to");
            self.warn_of_termination(&cause, "add that path", notes);
            return None;
        };
        let route = self.route(root);
        let lost = self.lost_guard(root, backend, &route);
        // As with any broken host-wide setting, only the namespace of the oldest Ingress can close the host.
        let may_close = self
            .members()
            .any(|member| member.host.passthrough && self.is_of_oldest_namespace(member));
        match &lost {
            Some(lost) if !may_close => {
                self.warn_of_termination(lost, "remove one of the two", notes);
                return None;
            }
            Some(lost) => self.report_closing(lost, notes),
            None => self.warn_of_what_is_bypassed(asking, root, notes),
        }
        Some(Passthrough {
            owner: root.owner.object(),
            backend: if lost.is_none() { Some(backend.clone()) } else { None },
            connect_timeout: root.owner.settings().value(&PROXY_CONNECT_TIMEOUT),
            logged: !route.observation.unlogged,
            access: route.access.clone(),
            rotation: Attached::default(),
        })
    }

    fn members(&self) -> impl Iterator<Item = &ParsedIngress> {
        self.ingresses
            .iter()
            .map(Arc::as_ref)
            .filter(|parsed| parsed.makes_hosts())
    }

    fn is_of_oldest_namespace(&self, member: &ParsedIngress) -> bool {
        self.members()
            .next()
            .is_some_and(|oldest| oldest.key.namespace == member.key.namespace)
    }

    fn route(&self, claim: &PathClaim<'_>) -> Route {
        claim
            .owner
            .route(claim.path, claim.reach(), claim.backend, self.inherited)
            .0
    }

    /// Describes a guard that passing through would bypass, if there is one. A client that is passed through can ask
    /// for any path, so the guards of every path to the Service count.
    fn lost_guard(&self, root: &PathClaim<'_>, backend: &BackendKey, root_route: &Route) -> Option<String> {
        self.lost_guard_of_host(root)
            .or_else(|| self.lost_guard_of_paths(backend, root_route))
            .or_else(|| self.lost_guard_of_refused(backend))
    }

    /// Finds a host-wide guard, in the namespace of the path `/` or in that of the oldest Ingress.
    fn lost_guard_of_host(&self, root: &PathClaim<'_>) -> Option<String> {
        self.members()
            .filter(|member| member.key.namespace == root.owner.key.namespace || self.is_of_oldest_namespace(member))
            .find_map(|member| Some(cannot_hold(annotated(member, GUARDS_OF_A_HOST)?, member)))
    }

    /// Finds a path to the backend's Service that is closed or has a guard.
    fn lost_guard_of_paths(&self, backend: &BackendKey, root_route: &Route) -> Option<String> {
        for claim in self.claims {
            if claim.backend.is_none_or(|other| other.service != backend.service) {
                continue;
            }
            if claim.owner.verdict >= Verdict::Closed {
                return Some(format!("Ingress {} is closed", claim.owner.key));
            }
            if let Some(guard) = self.guard_of_path(claim, root_route) {
                return Some(cannot_hold(guard, claim.owner));
            }
        }
        None
    }

    /// Finds a refused Ingress that has a guard and a path to the backend's Service.
    fn lost_guard_of_refused(&self, backend: &BackendKey) -> Option<String> {
        // The version before a refused edit is open only if it has the same guards.
        let is_open = |key: &Key| {
            self.members()
                .any(|member| member.key == *key && member.verdict < Verdict::Closed)
        };
        let mut refused = self
            .ingresses
            .iter()
            .filter(|each| fences::needs_fences(each) && !is_open(&each.key));
        let guarding = refused.find(|each| {
            each.rules
                .paths_on(self.host)
                .iter()
                .any(|rule| rule.backend.service == backend.service)
        })?;
        Some(format!("Ingress {} has a guard and is refused", guarding.key))
    }

    /// Names a guard of this path that cannot hold for connections that are passed through.
    fn guard_of_path(&self, claim: &PathClaim<'_>, root_route: &Route) -> Option<&'static str> {
        let route = self.route(claim);
        let (access, limits) = (&route.access, &route.limits);
        let has_allow_list = access
            .addresses
            .iter()
            .any(|rule| matches!(rule, AddressRule::AllowListed(_)));
        let reads_header = self
            .trust
            .allow_list_strategy
            .as_ref()
            .is_some_and(|strategy| strategy.reads_header());
        let guards = [
            ("the password", access.password.is_some()),
            ("the external auth", access.external.is_some()),
            ("the limit on requests or connections", !limits.is_empty()),
            (
                "the allow list, which reads X-Forwarded-For,",
                has_allow_list && reads_header,
            ),
            (
                "the address list of one path",
                !access.addresses.is_empty() && access.addresses != root_route.access.addresses,
            ),
        ];
        guards
            .into_iter()
            .find_map(|(name, has)| has.then_some(name))
            .or_else(|| annotated(claim.owner, GUARDS_OF_A_PATH))
    }

    /// Tells each Ingress that asks for passthrough why it does not get it.
    fn warn_of_termination(&self, cause: &str, fix: &str, notes: &mut Notes) {
        for member in self.members().filter(|member| member.host.passthrough) {
            let cause = format!("{cause}, so TLS is terminated here");
            note(
                notes,
                member,
                Diagnostic::warning(Code::NoEffect, member.field(&SSL_PASSTHROUGH), cause, fix),
            );
        }
    }

    fn report_closing(&self, lost: &str, notes: &mut Notes) {
        for member in self.members() {
            let cause = format!("the TLS connections of host {:?} are closed, since {lost}", self.host);
            let fix = "see to that guard, or remove ssl-passthrough";
            note(
                notes,
                member,
                Diagnostic::new(
                    Severity::Closes,
                    Code::GuardNotEnforceable,
                    member.field(&SSL_PASSTHROUGH),
                    cause,
                    fix,
                ),
            );
        }
    }

    fn warn_of_what_is_bypassed(&self, asking: &ParsedIngress, root: &PathClaim<'_>, notes: &mut Notes) {
        let mut warn = |parsed: &ParsedIngress, what: String, fix: &str| {
            let cause = format!(
                "Ingress {} passes the TLS of host {:?} through, so {what}",
                asking.key, self.host
            );
            note(
                notes,
                parsed,
                Diagnostic::warning(Code::AffectedByNeighbour, parsed.field(&SSL_PASSTHROUGH), cause, fix)
                    .about(asking.object()),
            );
        };
        for parsed in self.ingresses.iter().filter(|parsed| !parsed.is_refused()) {
            let goes_elsewhere = parsed
                .rules
                .paths_on(self.host)
                .iter()
                .find(|rule| Some(&rule.backend) != root.backend);
            if let Some(rule) = goes_elsewhere {
                warn(
                    parsed,
                    format!("its path {:?} is only for plain HTTP", rule.path),
                    "give it a host of its own",
                );
            } else if !parsed.host.passthrough && !parsed.is_canary() {
                warn(
                    parsed,
                    "its annotations and certificate are only for plain HTTP".into(),
                    "make the two agree",
                );
            }
            if !parsed.host.aliases.is_empty() {
                warn(
                    parsed,
                    "it differs from its aliases, whose TLS is terminated".into(),
                    "give each a rule",
                );
            }
        }
        let in_force = GLOBAL_GUARDS
            .iter()
            .map(|setting| setting.declaration())
            .filter(|guard| root.owner.settings().fields.is_on(guard.key));
        for field in in_force.filter_map(|guard| guard.field) {
            warn(
                root.owner,
                format!("the ProxyConfig's {field} does not hold for it"),
                "guard the backend itself",
            );
        }
    }
}

fn cannot_hold(guard: &str, owner: &ParsedIngress) -> String {
    format!(
        "{guard} of Ingress {} cannot hold for connections that are passed through",
        owner.key
    )
}

/// The name of the first of `settings` that the Ingress turns on with an annotation.
fn annotated(parsed: &ParsedIngress, settings: &[&dyn Entry]) -> Option<&'static str> {
    settings
        .iter()
        .map(|setting| setting.declaration().key)
        .find(|key| parsed.settings().annotations.is_on(key))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::{GUARDS_OF_A_HOST, GUARDS_OF_A_PATH};
    use crate::settings::table::auth::*;
    use crate::settings::table::clients::*;
    use crate::settings::table::extensions::*;
    use crate::settings::table::limits::*;
    use crate::settings::table::snippets::*;
    use crate::settings::table::tls::*;
    use crate::settings::{Entry, table};

    /// `guard_of_path` finds these in the route's access and limits.
    static SEEN_IN_THE_ROUTE: &[&dyn Entry] = &[
        &ALLOWLIST_SOURCE_RANGE,
        &WHITELIST_SOURCE_RANGE,
        &DENYLIST_SOURCE_RANGE,
        &AUTH_TYPE,
        &AUTH_SECRET,
        &AUTH_URL,
        &LIMIT_RPS,
        &LIMIT_RPM,
        &LIMIT_CONNECTIONS,
        &GLOBAL_RATE_LIMIT,
    ];
    /// These only adjust another guard, which is the one that counts.
    static ADJUST_ANOTHER: &[&dyn Entry] = &[
        &SATISFY,
        &AUTH_SECRET_TYPE,
        &AUTH_REALM,
        &AUTH_METHOD,
        &AUTH_SIGNIN,
        &AUTH_SIGNIN_REDIRECT_PARAM,
        &AUTH_RESPONSE_HEADERS,
        &AUTH_PROXY_SET_HEADERS,
        &AUTH_REQUEST_REDIRECT,
        &AUTH_ALWAYS_SET_COOKIE,
        &AUTH_CACHE_KEY,
        &AUTH_CACHE_DURATION,
        &AUTH_KEEPALIVE,
        &AUTH_KEEPALIVE_REQUESTS,
        &AUTH_KEEPALIVE_TIMEOUT,
        &AUTH_SNIPPET,
        &LIMIT_BURST_MULTIPLIER,
        &LIMIT_ALLOWLIST,
        &LIMIT_WHITELIST,
        &GLOBAL_RATE_LIMIT_WINDOW,
        &GLOBAL_RATE_LIMIT_KEY,
        &GLOBAL_RATE_LIMIT_IGNORED_CIDRS,
        &LIMIT_RATE_AFTER,
        &ENABLE_OWASP_CORE_RULES,
        &AUTH_TLS_VERIFY_CLIENT,
        &AUTH_TLS_VERIFY_DEPTH,
        &AUTH_TLS_ERROR_PAGE,
        &AUTH_TLS_MATCH_CN,
        &AUTH_TLS_PASS_CERTIFICATE_TO_UPSTREAM,
    ];
    /// These secure the proxy's own TLS to the backend, and keep no client out.
    static OF_UPSTREAM_TLS: &[&dyn Entry] = &[
        &PROXY_SSL_SECRET,
        &PROXY_SSL_VERIFY,
        &PROXY_SSL_VERIFY_DEPTH,
        &PROXY_SSL_NAME,
        &PROXY_SSL_SERVER_NAME,
        &PROXY_SSL_PROTOCOLS,
        &PROXY_SSL_CIPHERS,
    ];

    /// An unsupported guard needs no class, since it closes its Ingress.
    #[test]
    fn every_guard_annotation_is_classed() {
        let classes = [
            GUARDS_OF_A_HOST,
            GUARDS_OF_A_PATH,
            SEEN_IN_THE_ROUTE,
            ADJUST_ANOTHER,
            OF_UPSTREAM_TLS,
        ];
        let classed: BTreeSet<_> = classes
            .into_iter()
            .flatten()
            .map(|setting| setting.declaration().key)
            .collect();
        let guards: BTreeSet<_> = table::settings()
            .map(|setting| setting.declaration())
            .filter(|each| each.guard && each.annotation.is_some())
            .map(|each| each.key)
            .collect();
        let differing: Vec<_> = guards.symmetric_difference(&classed).collect();
        assert!(differing.is_empty(), "decide what passthrough does about {differing:?}");
    }
}
