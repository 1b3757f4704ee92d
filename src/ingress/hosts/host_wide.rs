//! The settings that hold for a whole host. The oldest Ingress that has one supplies it, and the others are told.

use std::collections::HashMap;
use std::sync::Arc;

use super::notes::{Notes, note};
use super::paths::PathClaim;
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::base::key::Key;
use crate::config::controller::ControllerConfig;
use crate::families::hosts::Wishes;
use crate::ingress::inherited::Inherited;
use crate::ingress::parsed::ParsedIngress;
use crate::ingress::route_cache::Sources;
use crate::model::hosts::aliases::Alias;
use crate::model::hosts::host::WideSettings;
use crate::model::hosts::owners::Owners;

use crate::model::route::Route;

use crate::model::tls::{TlsPolicy, UpstreamTls};
use crate::settings::Entry;
use crate::settings::table::balancing::BACKEND_PROTOCOL;
use crate::settings::table::routing::SERVER_ALIAS;
use crate::settings::table::snippets::SERVER_SNIPPET;
use crate::settings::table::tls::*;

/// The settings that are in effect for a whole host.
pub struct HostWide<'a> {
    pub aliases: Vec<Alias>,
    pub alias_giver: Key,
    pub tls: Arc<TlsPolicy>,
    pub base: Arc<Route>,
    pub wide: WideSettings,
    pub inherited: Inherited<'a>,
}

/// The Ingresses of one host, oldest first.
pub struct Members<'a, 'n> {
    pub host: &'a str,
    pub all: &'a [&'a ParsedIngress],
    pub notes: &'n mut Notes,
}

impl<'a> Members<'a, '_> {
    /// Finds the oldest Ingress for which `has` holds. Each other one that gives `setting` another value is warned.
    fn oldest(&mut self, setting: &dyn Entry, has: impl Fn(&ParsedIngress) -> bool) -> Option<&'a ParsedIngress> {
        let mut having = self.all.iter().copied().filter(|member| has(member));
        let winner = having.next()?;
        for other in having.filter(|other| other.fingerprint(setting) != winner.fingerprint(setting)) {
            let cause = format!(
                "on host {:?} that of the older Ingress {} counts",
                self.host, winner.key
            );
            note(
                self.notes,
                other,
                Diagnostic::warning(Code::LostToOlder, other.field(setting), cause, "make the two agree")
                    .about(winner.object()),
            );
        }
        Some(winner)
    }

    /// Tells the host's other Ingresses that the broken guard of `culprit` closes them too.
    fn close_host(&mut self, culprit: &ParsedIngress, setting: &dyn Entry) {
        for other in self.all.iter().filter(|other| other.key != culprit.key) {
            let cause = format!(
                "host {:?} is closed, since that of Ingress {} cannot be enforced",
                self.host, culprit.key
            );
            note(
                self.notes,
                other,
                Diagnostic::new(
                    Severity::Closes,
                    Code::ClosedByNeighbour,
                    other.field(setting),
                    cause,
                    "correct that Ingress",
                )
                .about(culprit.object()),
            );
        }
    }

    /// Finds the guard in effect, which is `Err` when that is broken. A broken one closes the host only if its
    /// namespace owns the host's oldest Ingress. Otherwise it closes its own paths, and is passed over here.
    fn guard<T: 'a, E: 'a>(
        &mut self,
        setting: &dyn Entry,
        setting_of: impl Fn(&ParsedIngress) -> &Option<Result<T, E>>,
    ) -> Option<Result<&'a T, ()>> {
        let oldest_namespace = &self.all.first()?.key.namespace;
        let counts = |member: &ParsedIngress| {
            setting_of(member)
                .as_ref()
                .is_some_and(|each| each.is_ok() || member.key.namespace == *oldest_namespace)
        };
        let winner = self.oldest(setting, counts)?;
        match setting_of(winner).as_ref()? {
            Ok(guard) => Some(Ok(guard)),
            Err(_) => {
                self.close_host(winner, setting);
                Some(Err(()))
            }
        }
    }

    /// Merges the host-wide settings of the Ingresses, and notes for each what it loses.
    pub fn decide(&mut self, claims: &[PathClaim<'a>], owners: &Owners, controller: &ControllerConfig) -> HostWide<'a> {
        let certificates = self.guard(&AUTH_TLS_SECRET, |member| &member.host.client_certificates);
        let usable = certificates.and_then(Result::ok);
        let snippet = self.guard(&SERVER_SNIPPET, |member| &member.host.server_snippet);
        let with_ciphers = self.giver_of(&SSL_CIPHERS);
        let with_order = self.giver_of(&SSL_PREFER_SERVER_CIPHERS);
        let wishes = Wishes {
            certificates: certificates.map(|guard| guard.map(Arc::as_ref)),
            snippet,
            app_root: claims.iter().find_map(|claim| claim.owner.host.app_root.as_ref()),
            ciphers: with_ciphers.and_then(|member| member.settings().get(&SSL_CIPHERS)),
            prefers_own_ciphers: with_order.map(|member| member.settings().value(&SSL_PREFER_SERVER_CIPHERS)),
        };
        let server = wishes.server(controller);
        let (aliases, alias_giver) = self.aliases(owners).unwrap_or_default();
        let certificate_headers = usable.map_or(&[][..], |each| &each.headers);
        let inherited = Inherited {
            certificate_headers,
            backend_tls: self.backend_tls(controller),
            server,
            sources: Sources {
                profile: controller.profile.clone(),
                server_snippet: snippet.and_then(Result::ok).cloned(),
                client_certificates: usable.cloned(),
            },
        };
        HostWide {
            aliases,
            alias_giver,
            tls: wishes.tls(self.host, &controller.tls, &inherited.server, controller),
            base: wishes.base(&inherited.server, controller),
            wide: wishes.summary(self.all.first().and_then(|each| each.created)),
            inherited,
        }
    }

    /// The host's aliases, with the Ingress that gives them. A name that belongs to another namespace is left out.
    fn aliases(&mut self, owners: &Owners) -> Option<(Vec<Alias>, Key)> {
        let provider = self.oldest(&SERVER_ALIAS, |member| !member.host.aliases.is_empty())?;
        let namespace = provider.key.namespace.as_str();
        let is_foreign = |alias: &&Alias| matches!(alias, Alias::Name(name) if !owners.admits(name, namespace));
        Some((
            provider
                .host
                .aliases
                .iter()
                .filter(|alias| !is_foreign(alias))
                .cloned()
                .collect(),
            provider.key.clone(),
        ))
    }

    /// The `proxy-ssl-*` settings that the routes of each namespace inherit: those of the oldest Ingress with a CA.
    /// Its client certificate serves only its own namespace. Another one takes its own, or the rest without any.
    fn backend_tls(&mut self, controller: &ControllerConfig) -> HashMap<&'a str, Arc<UpstreamTls>> {
        if controller.profile.settings().value(&PROXY_SSL_LOCATION_ONLY) {
            return HashMap::new();
        }
        let offer = |member: &&'a ParsedIngress| {
            let tls = member.host.backend_tls.as_ref().filter(|tls| tls.trust.is_some())?;
            Some((*member, tls))
        };
        let offers: Vec<_> = self.all.iter().filter_map(offer).collect();
        let Some(&(oldest, tls)) = offers.first() else {
            return HashMap::new();
        };
        let anonymous = Arc::new(UpstreamTls {
            identity: None,
            ..(**tls).clone()
        });
        // The older of two offers comes later, and replaces the other.
        let first_offers: HashMap<_, _> = offers
            .iter()
            .rev()
            .map(|(provider, tls)| (&provider.key.namespace, *tls))
            .collect();
        let mut by_namespace = HashMap::new();
        for member in self.all {
            let own = first_offers.get(&member.key.namespace);
            let inherited = match own {
                _ if tls.identity.is_none() => tls,
                Some(own) => own,
                None => {
                    self.warn_of_withheld_certificate(member, oldest);
                    &anonymous
                }
            };
            by_namespace.insert(member.key.namespace.as_str(), inherited.clone());
        }
        by_namespace
    }

    fn warn_of_withheld_certificate(&mut self, member: &ParsedIngress, provider: &ParsedIngress) {
        let speaks_tls = matches!(
            member.settings().value(&BACKEND_PROTOCOL),
            "HTTPS" | "AUTO_HTTP" | "GRPCS"
        );
        if speaks_tls && member.host.backend_tls.is_none() {
            let cause = format!(
                "on host {:?} the client certificate of Ingress {} serves only its own namespace, so none is presented",
                self.host, provider.key
            );
            let fix = "name a Secret of this namespace";
            note(
                self.notes,
                member,
                Diagnostic::warning(Code::AffectedByNeighbour, member.field(&PROXY_SSL_SECRET), cause, fix)
                    .about(provider.object()),
            );
        }
    }

    /// The oldest Ingress with a valid annotation for the setting.
    fn giver_of(&mut self, setting: &dyn Entry) -> Option<&'a ParsedIngress> {
        self.oldest(setting, |member| {
            member.settings().annotations.has(setting.declaration().key)
        })
    }
}
