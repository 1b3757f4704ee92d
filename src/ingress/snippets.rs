//! Snippets from the `ProxyConfig` and from annotations.

use std::sync::Arc;

use super::reader::Reader;
use super::rules::Rules;
use super::{Options, firewall, responses};
use crate::model::body_filters::Compression;
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::observe::{SPAN_ID, TRACE_ID, TRACEPARENT};
use crate::model::template::{Declared, Template, unknown_variable};
use crate::model::variable::Variable;
use crate::settings::kinds::Snippet;
use crate::settings::table::auth::AUTH_URL;
use crate::settings::table::auth::LIMIT_CONN_ZONE_VARIABLE;
use crate::settings::table::extensions::USE_GEOIP2;
use crate::settings::table::responses::ADD_HEADERS;
use crate::settings::table::snippets::*;
use crate::settings::table::telemetry::LOG_FORMAT_UPSTREAM;
use crate::settings::table::upstream::PROXY_SET_HEADERS;
use crate::settings::{Setting, Settings, Values};
use crate::snippet::syntax::{self, Directive};
use crate::snippet::{self, Block, Definitions, Fault, Place, Scope};

const LOG_FORMAT: &str = "spec.logFormatUpstream";

type SnippetSetting = &'static Setting<Snippet>;

/// The operator's own.
#[derive(Default)]
pub struct GlobalSnippets {
    pub declared: Declared,
    pub definitions: Definitions,
    pub http: Block,
    pub server: Block,
    pub location: Block,
    pub auth: Block,
    /// With any that is not a warning, the spec is not accepted.
    pub diagnostics: Vec<Diagnostic>,
}

/// An Ingress's. Where it has none of a kind, the block is empty.
#[derive(Default)]
pub struct Snippets {
    /// Followed by the global location snippet.
    pub location: Block,
    pub auth: Block,
    /// `Err` when it does not compile.
    pub server: Option<Result<Arc<Block>, ()>>,
}

/// Parses the snippets that `values` has, and declares their variables before any is compiled.
fn parse_all<const N: usize>(
    values: &Values,
    settings: [SnippetSetting; N],
    declared: &mut Declared,
) -> [Option<Result<Vec<Directive>, Fault>>; N] {
    settings.map(|setting| {
        Some(
            syntax::parse(values.get(setting)?)
                .inspect(|parsed| snippet::declare(parsed, declared))
                .map_err(Fault::from),
        )
    })
}

/// ingress-nginx writes the settings of a compression only when it is on, which otherwise leaves nginx's own.
fn compression(settings: Settings<'_>) -> [Compression; 2] {
    [responses::gzip(settings), responses::brotli(settings)].map(|each| match each.enabled {
        true => each,
        false => Compression { min_length: 20, types: Default::default(), unfit_agents: None, ..each },
    })
}

impl GlobalSnippets {
    pub fn new(fields: &Values, options: &Options) -> Self {
        let mut all = Self { declared: snippet::predeclared(), ..Self::default() };
        if Settings::global(fields).value(&USE_GEOIP2) {
            options.geoip.variables().for_each(|name| all.declared.add(name));
        }
        let settings = [&HTTP_SNIPPET, &SERVER_SNIPPET, &LOCATION_SNIPPET, &GLOBAL_AUTH_SNIPPET];
        let parsed = parse_all(fields, settings, &mut all.declared);
        let compression = compression(Settings::global(fields));
        let mut blocks: [Block; 4] = Default::default();
        for (index, (place, parsed)) in
            [Place::Http, Place::Server, Place::Location, Place::Location].into_iter().zip(parsed).enumerate()
        {
            let Some(parsed) = parsed else { continue };
            let subject = format!("spec.{}", settings[index].declaration.field.unwrap_or_default());
            let scope = Scope {
                declared: &all.declared,
                definitions: &all.definitions,
                backends: &[],
                allowed: None,
                is_trusted: true,
                compression: &compression,
            };
            match parsed.and_then(|parsed| snippet::compile(&parsed, place, &scope)) {
                Ok(compiled) => {
                    all.diagnostics.extend(compiled.notes.into_iter().map(|note| note.diagnostic(&subject)));
                    blocks[index] = compiled.block;
                    if place == Place::Http {
                        all.definitions = compiled.definitions;
                    }
                }
                Err(fault) => all.diagnostics.push(fault.diagnostic(&subject)),
            }
        }
        [all.http, all.server, all.location, all.auth] = blocks;
        all.check_variables(fields);
        all
    }

    /// Other fields may use the variables of these snippets, and no others.
    fn check_variables(&mut self, fields: &Values) {
        let values = |setting| {
            fields.get(setting).into_iter().flatten().map(|(_, value): &(_, Template)| value).collect::<Vec<_>>()
        };
        let uses = [
            ("spec.addHeaders", values(&ADD_HEADERS)),
            ("spec.proxySetHeaders", values(&PROXY_SET_HEADERS)),
            ("spec.limitConnZoneVariable", fields.get(&LIMIT_CONN_ZONE_VARIABLE).into_iter().collect()),
            (LOG_FORMAT, fields.get(&LOG_FORMAT_UPSTREAM).into_iter().collect()),
        ];
        for (subject, templates) in uses {
            for variable in templates.into_iter().flat_map(Template::variables) {
                if let Variable::Custom(name) = variable
                    && !self.declared.has(name)
                    && !(subject == LOG_FORMAT && [TRACE_ID, SPAN_ID, TRACEPARENT].contains(&&**name))
                {
                    let fix = "correct it, or define it with a map in httpSnippet";
                    self.diagnostics.push(Diagnostic::new(Severity::Refuses, subject, unknown_variable(name), fix));
                }
            }
        }
    }
}

/// Why a spec whose fields are each valid is still not accepted.
pub fn problems(fields: &Values, options: &Options) -> Vec<Diagnostic> {
    let mut findings = GlobalSnippets::new(fields, options).diagnostics;
    firewall::global(fields, options, &mut findings);
    findings.into_iter().filter(|each| each.severity != Severity::Warning).collect()
}

/// This comes before every other family, since their values may use the variables that snippets declare.
pub fn read(rules: &Rules, reader: &mut Reader<'_>) -> Snippets {
    let (settings, global) = (reader.settings, &reader.profile.snippets);
    let [location, auth, server] =
        parse_all(settings.annotations, [&CONFIGURATION_SNIPPET, &AUTH_SNIPPET, &SERVER_SNIPPET], &mut reader.declared);
    let mut compile = |setting: SnippetSetting, parsed: Option<Result<Vec<Directive>, Fault>>, place| {
        let parsed = parsed?;
        let scope = Scope {
            declared: &reader.declared,
            definitions: &global.definitions,
            backends: &rules.backends().cloned().collect::<Vec<_>>(),
            allowed: settings.get(&ALLOWED_SNIPPET_DIRECTIVES).map(Vec::as_slice),
            is_trusted: false,
            compression: &compression(settings),
        };
        let (block, findings) = match parsed.and_then(|parsed| snippet::compile(&parsed, place, &scope)) {
            Ok(compiled) => (Ok(compiled.block), compiled.notes),
            Err(fault) => (Err(()), vec![fault]),
        };
        let subject = reader.subject(setting);
        findings.into_iter().for_each(|finding| reader.findings.add(finding.diagnostic(&subject)));
        Some(block)
    };
    let has_auth_url = settings.get(&AUTH_URL).is_some();
    let snippets = Snippets {
        location: compile(&CONFIGURATION_SNIPPET, location, Place::Location)
            .and_then(Result::ok)
            .unwrap_or_default()
            .followed_by(&global.location),
        auth: if has_auth_url {
            compile(&AUTH_SNIPPET, auth, Place::Location).and_then(Result::ok).unwrap_or_default()
        } else {
            global.auth.clone()
        },
        server: compile(&SERVER_SNIPPET, server, Place::Server).map(|block| block.map(Arc::new)),
    };
    if !has_auth_url {
        reader.warn_unread("auth-url is set", AUTH_SNIPPET.declaration.key);
    }
    snippets
}
