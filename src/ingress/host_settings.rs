//! The annotations that hold for a whole host. `hosts/` decides which Ingress's count.

use std::sync::{Arc, LazyLock};

use crate::base::diagnostic::{Code, Severity};
use crate::base::pattern::Pattern;
use crate::families::client_certificates::{Broken, ClientCertificates};
use crate::families::reader::Reader;
use crate::families::{backend_tls, client_certificates, redirects};
use crate::model::hosts::aliases::Alias;
use crate::model::route::steps::Step;
use crate::model::tls::UpstreamTls;
use crate::settings::table::routing::SERVER_ALIAS;
use crate::settings::table::streams::*;
use crate::snippet::Block;

/// What one Ingress asks of each of its hosts.
#[derive(Clone, Default)]
pub struct HostSettings {
    pub aliases: Vec<Alias>,
    pub app_root: Option<Step>,
    pub www_redirect: bool,
    pub passthrough: bool,
    /// Its server snippet, which is `Err` when it does not compile.
    pub server_snippet: Option<Result<Arc<Block>, ()>>,
    pub client_certificates: Option<Result<Arc<ClientCertificates>, Broken>>,
    pub backend_tls: Option<Arc<UpstreamTls>>,
}

impl HostSettings {
    /// Most Ingresses ask for nothing, and have that in common.
    pub fn share(self) -> Arc<Self> {
        static NOTHING: LazyLock<Arc<HostSettings>> = LazyLock::new(Arc::default);
        match &self {
            Self {
                aliases,
                app_root: None,
                www_redirect: false,
                passthrough: false,
                server_snippet: None,
                client_certificates: None,
                backend_tls: None,
            } if aliases.is_empty() => NOTHING.clone(),
            _ => Arc::new(self),
        }
    }
}

pub fn read(reader: &mut Reader<'_>) -> HostSettings {
    let names = reader
        .settings
        .get(&SERVER_ALIAS)
        .into_iter()
        .flatten()
        .filter(|name| !name.is_empty());
    let aliases = names
        .map(|name| alias(name))
        .collect::<Result<Vec<_>, _>>()
        .map(|lists| lists.concat());
    HostSettings {
        aliases: reader.or_refuse(&SERVER_ALIAS, aliases).unwrap_or_default(),
        app_root: redirects::app_root(reader),
        server_snippet: None,
        passthrough: wants_passthrough(reader),
        www_redirect: redirects::wants_www(reader.settings),
        client_certificates: client_certificates::read(reader).map(|read| read.map(Arc::new)),
        backend_tls: backend_tls::read(reader),
    }
}

/// Parses one alias, in any form of nginx's `server_name`. `.example.com` gives both the name and its wildcard.
fn alias(text: &str) -> Result<Vec<Alias>, String> {
    if let Some(source) = text.strip_prefix('~') {
        return Ok(vec![Alias::Regex(Pattern::new(source, true)?)]);
    }
    let name = text.to_ascii_lowercase();
    let bare = name.strip_prefix("*.").or(name.strip_suffix(".*")).unwrap_or(&name);
    if bare.is_empty() || bare.contains('*') {
        return Err(format!("{text:?} has a * that is not its whole first or last label"));
    }
    Ok(match name.strip_prefix('.') {
        Some(bare) => vec![Alias::Name(bare.into()), Alias::Name(format!("*{name}"))],
        None => vec![Alias::Name(name)],
    })
}

fn wants_passthrough(reader: &mut Reader<'_>) -> bool {
    let asks = reader.settings.value(&SSL_PASSTHROUGH);
    let is_enabled = reader.settings.value(&ENABLE_SSL_PASSTHROUGH);
    if asks && !is_enabled {
        let cause = "passthrough is not enabled, so TLS is terminated here";
        reader.report(
            Severity::Warning,
            Code::NotAllowed,
            &SSL_PASSTHROUGH,
            cause,
            "set enableSSLPassthrough in the ProxyConfig",
        );
    }
    asks && is_enabled
}
