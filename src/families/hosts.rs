//! Makes what holds for a whole host, from what its Ingresses or the policies of its routes ask for.

use std::sync::Arc;

use jiff::Timestamp;
use rustls::SupportedCipherSuite;

use super::client_certificates::ClientCertificates;
use crate::config::controller::ControllerConfig;
use crate::model::hosts::host::WideSettings;
use crate::model::hosts::table::CATCH_ALL;
use crate::model::route::Route;
use crate::model::route::steps::Step;
use crate::model::tls::TlsPolicy;
use crate::settings::table::tls::SSL_REJECT_HANDSHAKE;
use crate::snippet::{Block, Group};

/// The settings of one host. A guard that is asked for and cannot be enforced is `Err`.
#[derive(Default)]
pub struct Wishes<'a> {
    pub certificates: Option<Result<&'a ClientCertificates, ()>>,
    pub snippet: Option<Result<&'a Arc<Block>, ()>>,
    pub app_root: Option<&'a Step>,
    pub ciphers: Option<&'a Vec<SupportedCipherSuite>>,
    pub prefers_own_ciphers: Option<bool>,
}

impl Wishes<'_> {
    /// `oldest` is when the host's oldest Ingress or route was made.
    pub fn summary(&self, oldest: Option<Timestamp>) -> WideSettings {
        let mut summary = WideSettings {
            client_certificates: self.certificates.map(|each| each.map_or(0, |each| each.digest)),
            snippet: self.snippet.map(|each| each.map_or(0, |each| each.digest)),
            is_guard_inherited: self
                .snippet
                .is_some_and(|each| each.is_ok_and(|each| each.hands_down_guard())),
            app_root: self.app_root.is_some(),
            ciphers: self.ciphers.is_some(),
            cipher_order: self.prefers_own_ciphers.is_some(),
            since: None,
        };
        summary.since = oldest.filter(|_| summary.has_guard()).map(Timestamp::as_second);
        summary
    }

    /// The host's own server snippet, followed by the global one.
    pub fn server(&self, controller: &ControllerConfig) -> Block {
        let global = &controller.profile.snippets.server;
        match self.snippet {
            Some(Ok(own)) => own.followed_by(global),
            _ => global.clone(),
        }
    }

    /// Makes the host's base route. A host that adds nothing shares the controller's.
    pub fn base(&self, server: &Block, controller: &ControllerConfig) -> Arc<Route> {
        let (mut base, mut script) = (controller.host_base.clone(), self.script(controller));
        if !script.is_empty() {
            Arc::make_mut(&mut base).script.append(&mut script);
        }
        let mut own_groups = Vec::new();
        if let Some(page) = self.certificates.and_then(|each| each.ok()?.error_page.clone()) {
            Arc::make_mut(&mut base).error_pages = vec![page];
            own_groups.push(Group::ErrorPages);
        }
        if !server.is_empty() {
            server.apply(Arc::make_mut(&mut base), &own_groups);
        }
        base
    }

    /// The steps that run before a route is chosen. A broken guard becomes a step that closes the host.
    fn script(&self, controller: &ControllerConfig) -> Vec<Step> {
        let mut script = Vec::new();
        match self.certificates {
            Some(Ok(certificates)) => script.extend(certificates.match_subject.clone()),
            Some(Err(())) => script.push(Step::close(403)),
            None => {}
        }
        match self.snippet {
            Some(Ok(snippet)) => script.extend_from_slice(snippet.script()),
            Some(Err(())) => script.push(Step::close(503)),
            None => {}
        }
        script.extend(self.app_root.cloned());
        script.extend_from_slice(controller.profile.snippets.server.script());
        script
    }

    /// The policy `usual`, with the host's own ciphers and client authentication, and what snippets make of those.
    pub fn tls(
        &self,
        host: &str,
        usual: &Arc<TlsPolicy>,
        server: &Block,
        controller: &ControllerConfig,
    ) -> Arc<TlsPolicy> {
        let mut tls = usual.clone();
        if let Some(ciphers) = self.ciphers {
            Arc::make_mut(&mut tls).ciphers.clone_from(ciphers);
        }
        if let Some(prefers) = self.prefers_own_ciphers {
            Arc::make_mut(&mut tls).prefer_server_ciphers = prefers;
        }
        if let Some(auth) = self.certificates.and_then(|each| each.ok()?.auth.clone()) {
            Arc::make_mut(&mut tls).client_auth = Some(auth);
        }
        if host == CATCH_ALL && controller.profile.settings().value(&SSL_REJECT_HANDSHAKE) {
            Arc::make_mut(&mut tls).reject_handshake = true;
        }
        controller.profile.snippets.http.edit_tls(&mut tls);
        server.edit_tls(&mut tls);
        tls
    }
}
