//! The value that each setting has, and where it comes from.

use serde::Serialize;
use serde_json::Value as Json;

use super::world::World;
use crate::compile::{Key, Kind};
use crate::settings::Entry;
use crate::settings::crd::KIND;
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
    /// The `ProxyConfig` that the Ingress's class names.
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
    /// `None` for a setting that is not set and has no default.
    pub(super) fn effective(&self, entry: &dyn Entry, ingress: Option<&Document>) -> Option<Effective> {
        let declaration = entry.declaration();
        let found = |name, value: &str, source, place| Effective { name, value: value.into(), source, place };
        let of_annotation = || {
            let (subject, text) =
                self.annotation(ingress?, declaration.key).filter(|_| declaration.annotation.is_some())?;
            let passes = !self.options.reading.validate_annotations || entry.passes_check(text) != Some(false);
            let place = place(format!("annotation of {}", ingress?.key()), ingress?, subject);
            (!text.is_empty() && passes && entry.parse(text).is_ok())
                .then(|| found(declaration.key, text, Source::Annotation, place))
        };
        let of_config = |name: &str, source| {
            let (config, field) = (self.document(Kind::Config, &Key::new("", name))?, declaration.field?);
            let value = match self.accepted_spec(config).get(field)? {
                Json::Null => return None,
                Json::String(text) => text.clone(),
                other => other.to_string(),
            };
            Some(found(field, &value, source, place(format!("{KIND} {name}"), config, &format!("spec.{field}"))))
        };
        let name = declaration.field.unwrap_or(declaration.key);
        let of_flag = || {
            let (_, text) = self.flags.iter().find(|(flag, _)| flag.declaration().key == declaration.key)?;
            Some(found(name, text, Source::Flag, format!("--{}", declaration.key)))
        };
        of_annotation()
            .or_else(|| of_config(self.class_config(ingress?).filter(|_| declaration.per_route)?, Source::Class))
            .or_else(|| of_config(self.own_config(), Source::Config))
            .or_else(of_flag)
            .or_else(|| Some(found(name, declaration.default?, Source::Default, "default".into())))
    }

    fn class_config(&self, ingress: &Document) -> Option<&str> {
        let class = self.document(Kind::Class, &Key::new("", ingress.json["spec"]["ingressClassName"].as_str()?))?;
        let parameters = &class.json["spec"]["parameters"];
        parameters["name"].as_str().filter(|_| parameters["kind"] == KIND)
    }

    fn accepted_spec<'a>(&self, config: &'a Document) -> &'a Json {
        let is_accepted = self.accepted_configs.contains(&config.key().name);
        if is_accepted { &config.json["spec"] } else { &config.json["status"]["lastAccepted"]["spec"] }
    }
}

fn place(object: String, document: &Document, subject: &str) -> String {
    match document.line(subject) {
        Some(line) => format!("{object}, {}:{line}", document.file),
        None => object,
    }
}
