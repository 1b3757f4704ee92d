//! What a policy asks of the whole host of its routes, as `server-snippet` and `auth-tls-*` do for an Ingress.

use std::sync::Arc;

use rustls::SupportedCipherSuite;

use super::groups;
use super::layers::Layers;
use crate::families::client_certificates::{self, ClientCertificates};
use crate::families::hosts::Wishes;
use crate::families::reader::Reader;
use crate::families::redirects;
use crate::model::route::steps::Step;
use crate::settings::table::snippets::SERVER_SNIPPET;
use crate::settings::table::tls::{AUTH_TLS_SECRET, SSL_CIPHERS, SSL_PREFER_SERVER_CIPHERS};
use crate::snippet::Block;

/// A guard that is asked for and cannot be enforced is `Err`.
#[derive(Default)]
pub struct HostWide {
    certificates: Option<Result<ClientCertificates, ()>>,
    snippet: Option<Result<Arc<Block>, ()>>,
    app_root: Option<Step>,
    ciphers: Option<Vec<SupportedCipherSuite>>,
    prefers_own_ciphers: Option<bool>,
    pub wants_www: bool,
    /// The fields as they were written, to tell whether two routes ask for the same.
    pub written: Vec<(&'static str, String)>,
}

impl HostWide {
    pub(super) fn read(snippet: Option<Result<Arc<Block>, ()>>, reader: &mut Reader<'_>) -> Self {
        let own = reader.settings.annotations;
        Self {
            certificates: client_certificates::read(reader).map(|read| read.map_err(drop)),
            snippet,
            app_root: redirects::app_root(reader),
            ciphers: own.get(&SSL_CIPHERS).cloned(),
            prefers_own_ciphers: own.get(&SSL_PREFER_SERVER_CIPHERS).copied(),
            wants_www: redirects::wants_www(reader.settings),
            written: Vec::new(),
        }
    }

    /// What is left of it for a rule that its policies close. `None` if those ask nothing of the host.
    pub(super) fn under(mut self, layers: &Layers, is_closed: bool) -> Option<Arc<Self>> {
        let written = layers.policies().flat_map(|policy| &policy.host_wide);
        let written = Vec::from_iter(written.cloned());
        if is_closed {
            let is_asked = |key| written.iter().any(|(each, _)| *each == key);
            self = Self {
                certificates: is_asked(AUTH_TLS_SECRET.declaration.key).then_some(Err(())),
                snippet: is_asked(SERVER_SNIPPET.declaration.key).then_some(Err(())),
                ..Self::default()
            };
        }
        (!written.is_empty()).then(|| Arc::new(Self { written, ..self }))
    }

    /// Each setting from the first that has it.
    pub fn merge<'a>(all: impl Iterator<Item = &'a Self>) -> Wishes<'a> {
        all.fold(Wishes::default(), |first, next| Wishes {
            certificates: first.certificates.or(next.certificates.as_ref().map(borrowed)),
            snippet: first.snippet.or(next.snippet.as_ref().map(borrowed)),
            app_root: first.app_root.or(next.app_root.as_ref()),
            ciphers: first.ciphers.or(next.ciphers.as_ref()),
            prefers_own_ciphers: first.prefers_own_ciphers.or(next.prefers_own_ciphers),
        })
    }

    /// A setting that both have, with different values.
    pub fn disagreement(&self, other: &Self) -> Option<&'static str> {
        let mut keys = self.written.iter().map(|(key, _)| *key);
        keys.find(|key| {
            let [own, others] = [self, other]
                .map(|each| Vec::from_iter(each.written.iter().filter(|(rival, _)| groups::are_rivals(rival, key))));
            !others.is_empty() && own != others
        })
    }
}

fn borrowed<T>(guard: &Result<T, ()>) -> Result<&T, ()> {
    guard.as_ref().or(Err(()))
}
