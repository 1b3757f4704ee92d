//! The snippets of an Ingress's annotations.

use std::sync::Arc;

use super::digest::digest;
use super::reader::Reader;
use crate::config::snippets::{SnippetSetting, compression_defaults, parse_all};
use crate::model::backend::BackendKey;
use crate::settings::table::auth::AUTH_URL;
use crate::settings::table::snippets::*;
use crate::snippet;
use crate::snippet::syntax::Directive;
use crate::snippet::{Block, Fault, Place, Scope};

/// The compiled snippets of one Ingress. Where it has none of a kind, the block is empty.
#[derive(Default)]
pub struct Snippets {
    /// Its configuration snippet, followed by the global location snippet.
    pub location: Block,
    pub auth: Block,
    /// Its server snippet, which is `Err` when it does not compile.
    pub server: Option<Result<Arc<Block>, ()>>,
}

/// Compiles the snippets. This comes before every other family, since their values may use the variables that snippets
/// declare.
pub fn read(backends: &[BackendKey], reader: &mut Reader<'_>) -> Snippets {
    let settings = reader.settings;
    let global = &reader.profile.snippets;
    let [location, auth, server] = parse_all(
        settings.annotations,
        [&CONFIGURATION_SNIPPET, &AUTH_SNIPPET, &SERVER_SNIPPET],
        &mut reader.declared,
    );
    let mut compile = |setting: SnippetSetting, parsed: Option<Result<Vec<Directive>, Fault>>, place| {
        let parsed = parsed?;
        let scope = Scope {
            declared: &reader.declared,
            definitions: &global.definitions,
            backends,
            allowed: settings.get(&ALLOWED_SNIPPET_DIRECTIVES).map(Vec::as_slice),
            is_trusted: false,
            compression: &compression_defaults(settings),
        };
        let (block, findings) = match parsed.and_then(|parsed| snippet::compile(&parsed, place, &scope)) {
            Ok(compiled) => (Ok(compiled.block), compiled.notes),
            Err(fault) => (Err(()), vec![fault]),
        };
        let field = reader.field(setting);
        for finding in findings {
            reader.findings.add(finding.diagnostic(&field));
        }
        Some(block)
    };
    let has_auth_url = settings.get(&AUTH_URL).is_some();
    let with_digest = |mut block: Block| {
        block.digest = digest(settings.annotations.get(&SERVER_SNIPPET));
        Arc::new(block)
    };
    let snippets = Snippets {
        location: compile(&CONFIGURATION_SNIPPET, location, Place::Location)
            .and_then(Result::ok)
            .unwrap_or_default()
            .followed_by(&global.location),
        auth: if has_auth_url {
            compile(&AUTH_SNIPPET, auth, Place::Location)
                .and_then(Result::ok)
                .unwrap_or_default()
        } else {
            global.auth.clone()
        },
        server: compile(&SERVER_SNIPPET, server, Place::Server).map(|block| block.map(with_digest)),
    };
    if !has_auth_url {
        reader.warn_unread("auth-url is set", AUTH_SNIPPET.declaration.key);
    }
    snippets
}
