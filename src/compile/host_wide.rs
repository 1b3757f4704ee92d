//! The settings that hold for a whole host. The oldest Ingress that has one supplies it, and the others are told.

use std::ops::Deref;
use std::sync::Arc;

use super::host::{Claim, Notes, note};
use super::{Diagnostic, Severity};
use crate::ingress::Reading;
use crate::ingress::client_certificates::ClientCertificates;
use crate::ingress::routes::Inherited;
use crate::ingress::shared::Shared;
use crate::model::aliases::Alias;
use crate::model::route::Route;
use crate::model::script::Step;
use crate::model::snapshot::CATCH_ALL;
use crate::model::tls::TlsPolicy;
use crate::settings::Entry;
use crate::settings::table::routing::SERVER_ALIAS;
use crate::settings::table::snippets::SERVER_SNIPPET;
use crate::settings::table::tls::*;
use crate::snippet::Group;

pub struct HostWide<'a> {
    pub aliases: Vec<Alias>,
    pub tls: Arc<TlsPolicy>,
    pub base: Arc<Route>,
    pub inherited: Inherited<'a>,
}

/// The Ingresses of one host, oldest first.
pub struct Members<'a, 'n> {
    pub host: &'a str,
    pub all: &'a [&'a Reading],
    pub notes: &'n mut Notes,
}

impl<'a> Members<'a, '_> {
    /// The oldest Ingress for which `has` holds. Each other one that says something else is told so.
    fn oldest(&mut self, setting: &dyn Entry, has: impl Fn(&Reading) -> bool) -> Option<&'a Reading> {
        let mut wishing = self.all.iter().copied().filter(|member| has(member));
        let winner = wishing.next()?;
        for other in wishing.filter(|other| other.spelling(setting) != winner.spelling(setting)) {
            let cause = format!("on host {:?} that of the older Ingress {} counts", self.host, winner.key);
            note(self.notes, other, Diagnostic::warning(other.subject(setting), cause, "make the two agree"));
        }
        Some(winner)
    }

    fn close_host(&mut self, culprit: &Reading, setting: &dyn Entry) {
        for other in self.all.iter().filter(|other| other.key != culprit.key) {
            let cause =
                format!("host {:?} is closed, since that of Ingress {} cannot be enforced", self.host, culprit.key);
            note(
                self.notes,
                other,
                Diagnostic::new(Severity::Closes, other.subject(setting), cause, "correct that Ingress")
                    .about_reference(),
            );
        }
    }

    /// The guard in effect, or `Err` when that is broken. A broken one closes the host only if its namespace owns the
    /// host's oldest Ingress. Otherwise it closes its own paths, and is passed over here.
    fn guard<T: Deref + 'a, E: 'a>(
        &mut self,
        setting: &dyn Entry,
        wish: impl Fn(&Reading) -> &Option<Result<T, E>>,
    ) -> Option<Result<&'a T::Target, ()>> {
        let oldest_namespace = &self.all.first()?.key.namespace;
        let counts = |member: &Reading| {
            wish(member).as_ref().is_some_and(|each| each.is_ok() || member.key.namespace == *oldest_namespace)
        };
        let winner = self.oldest(setting, counts)?;
        Some(wish(winner).as_ref()?.as_deref().map_err(|_| self.close_host(winner, setting)))
    }

    pub fn decide(&mut self, claims: &[Claim<'a>], shared: &Shared) -> HostWide<'a> {
        let certificates = self.guard(&AUTH_TLS_SECRET, |member| &member.host.client_certificates);
        let usable = certificates.and_then(Result::ok);
        let mut script = Vec::from_iter(certificates.is_some_and(|found| found.is_err()).then(|| Step::status(403)));
        script.extend(usable.and_then(|each| each.match_subject.clone()));
        let global = &shared.profile.snippets;
        let own = self.guard(&SERVER_SNIPPET, |member| &member.host.server_snippet);
        script.extend(own.is_some_and(|found| found.is_err()).then(|| Step::status(503)));
        let own = own.and_then(Result::ok);
        let server = own.map_or_else(|| global.server.clone(), |own| own.followed_by(&global.server));
        script.extend(own.iter().flat_map(|own| own.script()).cloned());
        script.extend(claims.iter().find_map(|claim| claim.owner.host.app_root.clone()));
        script.extend_from_slice(global.server.script());
        let mut base = shared.host_base.clone();
        if !script.is_empty() {
            Arc::make_mut(&mut base).script.append(&mut script);
        }
        let page = usable.and_then(|each| each.error_page.clone());
        if let Some(page) = page.clone() {
            Arc::make_mut(&mut base).error_pages = vec![page];
        }
        if !server.is_empty() {
            server.apply(Arc::make_mut(&mut base), page.map(|_| Group::ErrorPages).as_slice());
        }
        let mut tls = self.tls_policy(usable, shared);
        global.http.edit_tls(&mut tls);
        server.edit_tls(&mut tls);
        let spreads = !shared.profile.settings().value(&PROXY_SSL_LOCATION_ONLY);
        let backend_tls = self
            .all
            .iter()
            .filter_map(|member| member.host.backend_tls.as_ref())
            .find(|tls| spreads && tls.trust.is_some());
        HostWide {
            aliases: self
                .oldest(&SERVER_ALIAS, |member| !member.host.aliases.is_empty())
                .map(|each| each.host.aliases.clone())
                .unwrap_or_default(),
            tls,
            base,
            inherited: Inherited { certificate_headers: usable.map_or(&[], |each| &each.headers), backend_tls, server },
        }
    }

    fn tls_policy(&mut self, certificates: Option<&ClientCertificates>, shared: &Shared) -> Arc<TlsPolicy> {
        let mut tls = shared.tls.clone();
        if let Some(member) =
            self.oldest(&SSL_CIPHERS, |member| member.settings().annotations.get(&SSL_CIPHERS).is_some())
        {
            Arc::make_mut(&mut tls).ciphers = member.settings().value(&SSL_CIPHERS);
        }
        let prefer = &SSL_PREFER_SERVER_CIPHERS;
        if let Some(member) = self.oldest(prefer, |member| member.settings().annotations.get(prefer).is_some()) {
            Arc::make_mut(&mut tls).prefer_server_ciphers = member.settings().value(prefer);
        }
        if let Some(auth) = certificates.and_then(|each| each.auth.clone()) {
            Arc::make_mut(&mut tls).client_auth = Some(auth);
        }
        if self.host == CATCH_ALL && shared.profile.settings().value(&SSL_REJECT_HANDSHAKE) {
            Arc::make_mut(&mut tls).reject_handshake = true;
        }
        tls
    }
}
