//! The value that each setting has, as the user wrote it, and where. The compiler says which annotations and which
//! class count.

use serde::Serialize;
use serde_json::Value as Json;

use super::world::World;
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::gateway::defaults::own_default;
use crate::ingress::annotations::nginx_default_for;
use crate::model::gateway::listener::Dialect;
use crate::model::gateway::rules::Sources;
use crate::settings::Entry;
use crate::settings::crd::KIND;
use crate::settings::policy;
use crate::settings::table::clients::{ALLOWLIST_SOURCE_RANGE, WHITELIST_SOURCE_RANGE};
use crate::sources::manifest::Document;

#[derive(Serialize)]
pub struct Effective {
    pub name: &'static str,
    pub value: String,
    pub source: Source,
    /// The object, with its file and line.
    pub place: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Annotation,
    Policy,
    /// The `ProxyConfig` that the class names.
    Class,
    Config,
    Flag,
    Default,
}

impl Effective {
    pub fn is_set(&self) -> bool {
        self.source != Source::Default
    }
}

impl World {
    /// Finds a setting's value for an Ingress, or for the controller. `None` if it is not set and has no default.
    pub(super) fn effective(&self, entry: &dyn Entry, ingress: Option<&Document>) -> Option<Effective> {
        let declaration = entry.declaration();
        let name = declaration.field.unwrap_or(declaration.key);
        let found = |value: &str, source, place| {
            Some(Effective {
                name,
                value: value.into(),
                source,
                place,
            })
        };
        if let Some(ingress) = ingress
            && let Some(own) = self.of_ingress(entry, ingress)
        {
            return Some(own);
        }
        if let Some(field) = self.of_config(entry, self.own_config(), Source::Config) {
            return Some(field);
        }
        if let Some((_, text)) = self
            .flags
            .iter()
            .find(|(flag, _)| flag.declaration().key == declaration.key)
        {
            return found(text, Source::Flag, format!("--{}", declaration.key));
        }
        found(declaration.default?, Source::Default, "default".into())
    }

    /// The same for a route of a Gateway, with each policy's value where several add up.
    pub(super) fn effective_under(&self, entry: &dyn Entry, gateway: &Key, sources: &Sources) -> Vec<Effective> {
        let key = entry.declaration().key;
        // A policy's allow list takes the place of the global one, which has the older name.
        let is_replaced = key == WHITELIST_SOURCE_RANGE.declaration.key
            && sources
                .iter()
                .any(|(each, _)| *each == ALLOWLIST_SOURCE_RANGE.declaration.key);
        let policies = sources.iter().filter(|(each, _)| *each == key);
        let mut found = Vec::from_iter(policies.filter_map(|(_, policy)| self.of_policy(key, policy)));
        if found.is_empty() && !is_replaced {
            found.extend(self.of_class(entry, gateway));
        }
        found
    }

    fn of_policy(&self, key: &str, policy: &Key) -> Option<Effective> {
        let (document, name) = (self.document(Kind::RoutePolicy, policy)?, &policy::field_of(key)?.name);
        Some(Effective {
            name,
            value: as_text(&document.json["spec"][name])?,
            source: Source::Policy,
            place: place(format!("RoutePolicy {policy}"), document, &format!("spec.{name}")),
        })
    }

    fn of_class(&self, entry: &dyn Entry, gateway: &Key) -> Option<Effective> {
        let config = self
            .compiler
            .config_of_gateway(gateway)
            .filter(|_| entry.declaration().per_route);
        let mut found = config
            .and_then(|name| self.of_config(entry, &name, Source::Class))
            .or_else(|| self.effective(entry, None))?;
        if let Some(value) =
            own_default(entry).filter(|_| !found.is_set() && self.compiler.dialect_of(gateway) == Dialect::Standard)
        {
            found.value = value.into();
        }
        Some(found)
    }

    /// The value in an Ingress's annotation, or else in the `ProxyConfig` of its class.
    fn of_ingress(&self, entry: &dyn Entry, ingress: &Document) -> Option<Effective> {
        let (declaration, key) = (entry.declaration(), ingress.key());
        if self.compiler.uses_annotation(&key, entry)
            && let Some((subject, text)) = self.annotation(ingress, declaration.key)
        {
            return Some(Effective {
                name: declaration.key,
                value: nginx_default_for(entry, text).unwrap_or(text).into(),
                source: Source::Annotation,
                place: place(format!("annotation of {key}"), ingress, subject),
            });
        }
        if !declaration.per_route {
            return None;
        }
        self.of_config(entry, self.compiler.class_config(&key)?, Source::Class)
    }

    /// The value in the accepted spec of a `ProxyConfig`.
    fn of_config(&self, entry: &dyn Entry, name: &str, source: Source) -> Option<Effective> {
        let config = self.document(Kind::ProxyConfig, &Key::cluster_scoped(name))?;
        let field = entry.declaration().field?;
        let value = as_text(self.accepted_spec(config).get(field)?)?;
        Some(Effective {
            name: field,
            value,
            source,
            place: place(format!("{KIND} {name}"), config, &format!("spec.{field}")),
        })
    }

    fn accepted_spec<'a>(&self, config: &'a Document) -> &'a Json {
        let is_accepted = self.accepted_configs.contains(&config.key().name);
        if is_accepted {
            &config.json["spec"]
        } else {
            &config.json["status"]["lastAccepted"]["spec"]
        }
    }
}

fn as_text(json: &Json) -> Option<String> {
    match json {
        Json::Null => None,
        Json::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

fn place(object: String, document: &Document, subject: &str) -> String {
    match document.line(subject) {
        Some(line) => format!("{object}, {}:{line}", document.file),
        None => object,
    }
}
