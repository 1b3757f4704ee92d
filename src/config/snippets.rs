//! The snippets of a `ProxyConfig`.

use super::compression;
use super::environment::Environment;
use crate::base::diagnostic::{Code, Diagnostic, Field, Severity};

use crate::model::route::body_filters::Compression;
use crate::script::missing;
use crate::script::template::{Declared, Template, unknown_variable};
use crate::script::variable::Variable;
use crate::settings::kinds::Snippet;
use crate::settings::table::extensions::USE_GEOIP2;
use crate::settings::table::limits::LIMIT_CONN_ZONE_VARIABLE;
use crate::settings::table::responses::ADD_HEADERS;
use crate::settings::table::snippets::*;
use crate::settings::table::telemetry::LOG_FORMAT_UPSTREAM;
use crate::settings::table::upstream::PROXY_SET_HEADERS;
use crate::settings::{Setting, Settings, Values};
use crate::snippet;
use crate::snippet::syntax::Directive;
use crate::snippet::{Block, Definitions, Fault, Place, Scope, syntax};

pub type SnippetSetting = &'static Setting<Snippet>;

/// The compiled snippets of a `ProxyConfig`. They are the cluster operator's own, so they are trusted.
#[derive(Default)]
pub struct GlobalSnippets {
    /// The variables that templates and other snippets may use.
    pub declared: Declared,
    /// What the `http` snippet defines for the others, such as maps.
    pub definitions: Definitions,
    pub http: Block,
    pub server: Block,
    pub location: Block,
    pub auth: Block,
    /// What compiling them found. With any that is not a warning, the spec is not accepted.
    pub diagnostics: Vec<Diagnostic>,
}

/// Parses the snippets that `values` has, and declares their variables before any is compiled.
pub fn parse_all<const N: usize>(
    values: &Values,
    settings: [SnippetSetting; N],
    declared: &mut Declared,
) -> [Option<Result<Vec<Directive>, Fault>>; N] {
    settings.map(|setting| match syntax::parse(values.get(setting)?) {
        Ok(directives) => {
            snippet::declare(&directives, declared);
            Some(Ok(directives))
        }
        Err(error) => Some(Err(Fault::from(error))),
    })
}

/// The gzip and Brotli settings that a snippet's directives start from. ingress-nginx writes the settings of a
/// compression only when it is on, which otherwise leaves nginx's own.
pub fn compression_defaults(settings: Settings<'_>) -> [Compression; 2] {
    [compression::gzip(settings), compression::brotli(settings)].map(|each| {
        if each.enabled {
            each
        } else {
            Compression {
                min_length: 20,
                types: Default::default(),
                unfit_agents: None,
                ..each
            }
        }
    })
}

impl GlobalSnippets {
    pub fn new(fields: &Values, environment: &Environment) -> Self {
        let mut all = Self {
            declared: snippet::predeclared(),
            ..Self::default()
        };
        if Settings::global(fields).value(&USE_GEOIP2) {
            for name in environment.geoip.variables() {
                all.declared.add(name);
            }
        }
        let settings = [&HTTP_SNIPPET, &SERVER_SNIPPET, &LOCATION_SNIPPET, &GLOBAL_AUTH_SNIPPET];
        let [http, server, location, auth] = parse_all(fields, settings, &mut all.declared);
        let compression = compression_defaults(Settings::global(fields));
        // The http snippet comes first, since the others use its definitions.
        all.http = all.compile(&HTTP_SNIPPET, http, Place::Http, &compression);
        all.server = all.compile(&SERVER_SNIPPET, server, Place::Server, &compression);
        all.location = all.compile(&LOCATION_SNIPPET, location, Place::Location, &compression);
        all.auth = all.compile(&GLOBAL_AUTH_SNIPPET, auth, Place::Location, &compression);
        all.check_variables(fields);
        all
    }

    /// Compiles one snippet and keeps its diagnostics. One that is absent or faulty gives an empty block.
    fn compile(
        &mut self,
        setting: SnippetSetting,
        parsed: Option<Result<Vec<Directive>, Fault>>,
        place: Place,
        compression: &[Compression; 2],
    ) -> Block {
        let Some(parsed) = parsed else { return Block::default() };
        let field = Field::from(format!("spec.{}", setting.declaration.field.unwrap_or_default()));
        let scope = Scope {
            declared: &self.declared,
            definitions: &self.definitions,
            backends: &[],
            allowed: None,
            is_trusted: true,
            compression,
        };
        match parsed.and_then(|parsed| snippet::compile(&parsed, place, &scope)) {
            Ok(compiled) => {
                self.diagnostics
                    .extend(compiled.notes.into_iter().map(|note| note.diagnostic(&field)));
                if place == Place::Http {
                    self.definitions = compiled.definitions;
                }
                compiled.block
            }
            Err(fault) => {
                self.diagnostics.push(fault.diagnostic(&field));
                Block::default()
            }
        }
    }

    /// Refuses the other fields that use an unknown variable. They may use those of these snippets, and no other custom
    /// ones.
    fn check_variables(&mut self, fields: &Values) {
        let values = |setting| {
            fields
                .get(setting)
                .into_iter()
                .flatten()
                .map(|(_, value): &(_, Template)| value)
                .collect::<Vec<_>>()
        };
        let uses = [
            ("spec.addHeaders", values(&ADD_HEADERS)),
            ("spec.proxySetHeaders", values(&PROXY_SET_HEADERS)),
            (
                "spec.limitConnZoneVariable",
                fields.get(&LIMIT_CONN_ZONE_VARIABLE).into_iter().collect(),
            ),
            (
                "spec.logFormatUpstream",
                fields.get(&LOG_FORMAT_UPSTREAM).into_iter().collect(),
            ),
        ];
        for (field, templates) in uses {
            for variable in templates.into_iter().flat_map(Template::variables) {
                if let Variable::Custom(name) = variable
                    && !self.declared.has(name)
                {
                    self.diagnostics.push(undeclared(field, name));
                }
            }
        }
    }
}

/// What is said of a field that names a variable which nothing declares.
fn undeclared(field: &'static str, name: &str) -> Diagnostic {
    match missing::find(name).filter(|missing| missing.alternative.is_none()) {
        Some(missing) => Diagnostic::warning(Code::PartlyIgnored, field, missing.emptiness(name), missing::DO_WITHOUT),
        None => Diagnostic::new(
            Severity::Refuses,
            Code::InvalidValue,
            field,
            unknown_variable(name),
            "correct it, or define it with a map in httpSnippet",
        ),
    }
}
