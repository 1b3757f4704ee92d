//! What an Ingress asks of its whole hosts. The compiler decides whose wish counts.

use std::sync::Arc;

use super::client_certificates::{self, Broken, ClientCertificates};
use super::reader::Reader;
use super::{backend_tls, redirects, streams};
use crate::model::aliases::Alias;
use crate::model::pattern::Pattern;
use crate::model::script::Step;
use crate::model::tls::UpstreamTls;
use crate::settings::table::routing::SERVER_ALIAS;
use crate::snippet::Block;

#[derive(Default)]
pub struct HostWishes {
    pub aliases: Vec<Alias>,
    pub app_root: Option<Step>,
    pub www_redirect: bool,
    pub passthrough: bool,
    /// `Err` when it does not compile.
    pub server_snippet: Option<Result<Arc<Block>, ()>>,
    pub client_certificates: Option<Result<Box<ClientCertificates>, Broken>>,
    pub backend_tls: Option<Arc<UpstreamTls>>,
}

pub fn read(reader: &mut Reader<'_>) -> HostWishes {
    let names = reader.settings.get(&SERVER_ALIAS).into_iter().flatten().filter(|name| !name.is_empty());
    let aliases = names.map(|name| alias(name)).collect::<Result<Vec<_>, _>>().map(|lists| lists.concat());
    HostWishes {
        aliases: reader.or_refuse(&SERVER_ALIAS, aliases).unwrap_or_default(),
        app_root: redirects::app_root(reader),
        server_snippet: None,
        passthrough: streams::wants_passthrough(reader),
        www_redirect: redirects::wants_www(reader.settings),
        client_certificates: client_certificates::read(reader).map(|read| read.map(Box::new)),
        backend_tls: backend_tls::read(reader),
    }
}

/// The forms of nginx's `server_name`.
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
