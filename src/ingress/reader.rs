//! What every annotation family works with: the settings, the references, and a place for diagnostics.

use std::sync::Arc;

use super::Options;
use super::annotations::Spelling;
use super::profile::Profile;
use super::references::{Contents, Library, Lookup, Reference};
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::key::Key;
use crate::model::template::{Declared, Template};
use crate::settings::kinds::Text;
use crate::settings::table::controller::ALLOW_CROSS_NAMESPACE_RESOURCES;
use crate::settings::{Entry, Setting, Settings};

/// What reading an Ingress found besides its model.
#[derive(Default)]
pub struct Findings {
    pub diagnostics: Vec<Diagnostic>,
    /// Everything that was looked up, found or not.
    pub references: Vec<Reference>,
    /// Something has not been fetched yet, so the model must not be served.
    pub waiting: bool,
    /// Something could not be fetched, so an earlier model is better than this one.
    pub unreadable: bool,
}

impl Findings {
    pub fn add(&mut self, diagnostic: Diagnostic) {
        if !self.diagnostics.contains(&diagnostic) {
            self.diagnostics.push(diagnostic);
        }
    }
}

pub struct Reader<'a> {
    pub key: &'a Key,
    pub options: &'a Options,
    pub profile: &'a Profile,
    pub settings: Settings<'a>,
    pub library: &'a dyn Library,
    /// The annotations that the Ingress has, valid or not.
    pub present: &'a [Spelling],
    pub declared: Declared,
    pub findings: Findings,
}

impl Reader<'_> {
    pub fn subject(&self, setting: &dyn Entry) -> String {
        match setting.declaration().field.filter(|_| !self.has_annotation(setting)) {
            Some(field) => format!("the ProxyConfig's {field}"),
            None => format!("{}/{}", self.options.annotations_prefix, setting.declaration().key),
        }
    }

    pub fn has_annotation(&self, setting: &dyn Entry) -> bool {
        self.present.iter().any(|(key, _)| *key == setting.declaration().key)
    }

    /// Warns of each valid annotation whose name has this start, since it is read only where `condition` holds.
    pub fn warn_unread(&mut self, condition: &str, start: &str) {
        for (key, _) in
            self.present.iter().filter(|(key, _)| key.starts_with(start) && self.settings.annotations.has(key))
        {
            let subject = format!("{}/{key}", self.options.annotations_prefix);
            self.findings.add(Diagnostic::warning(
                subject,
                format!("it has an effect only where {condition}"),
                "see to that, or remove it",
            ));
        }
    }

    pub fn parse_template(&self, text: &str) -> Result<Template, String> {
        self.declared.template(text)
    }

    pub fn template(&mut self, setting: &'static Setting<Text<String>>) -> Option<Template> {
        let parsed = self.parse_template(self.settings.get(setting)?);
        self.or_refuse(setting, parsed)
    }

    /// For a value that nginx would not have loaded. A field's fault is not the Ingress's, so it only closes it.
    pub fn or_refuse<T>(&mut self, setting: &dyn Entry, outcome: Result<T, String>) -> Option<T> {
        let severity = if self.has_annotation(setting) { Severity::Refuses } else { Severity::Closes };
        outcome.map_err(|cause| self.report(severity, setting, cause, "correct it")).ok()
    }

    pub fn report(
        &mut self,
        severity: Severity,
        setting: &dyn Entry,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.findings.add(Diagnostic::new(severity, self.subject(setting), cause, fix));
    }

    /// Reads a referenced object with `read`. When it is missing or `read` fails, that is reported with `severity`.
    pub fn fetch<T>(
        &mut self,
        reference: Reference,
        subject: &str,
        severity: Severity,
        read: impl FnOnce(&Arc<Contents>) -> Result<T, String>,
    ) -> Option<T> {
        self.findings.references.push(reference.clone());
        let (cause, fix) = match self.library.look_up(&reference) {
            Lookup::Unknown => {
                self.findings.waiting = true;
                return None;
            }
            Lookup::Unreadable(error) => {
                self.findings.unreadable = true;
                (format!("{reference} cannot be read: {error}"), "it is tried again; check the controller's RBAC")
            }
            Lookup::Missing => (format!("{reference} does not exist"), "create it"),
            Lookup::Found(contents) => match read(&contents) {
                Ok(value) => return Some(value),
                Err(cause) => (format!("{reference} is not usable: {cause}"), "correct it"),
            },
        };
        self.findings.add(Diagnostic::new(severity, subject, cause, fix).about_reference());
        None
    }

    /// The same for an object that an annotation names as `namespace/name`. Any failure closes the route.
    pub fn fetch_named<T>(
        &mut self,
        setting: &dyn Entry,
        name: &str,
        kind: fn(Key) -> Reference,
        read: impl FnOnce(&Arc<Contents>) -> Result<T, String>,
    ) -> Option<T> {
        let own = &self.key.namespace;
        let (cause, fix) = match Key::parse(name) {
            Ok(key) if key.namespace == *own || self.settings.value(&ALLOW_CROSS_NAMESPACE_RESOURCES) => {
                return self.fetch(kind(key), &self.subject(setting), Severity::Closes, read);
            }
            Ok(key) => (
                format!("{} is in another namespace", kind(key)),
                format!("copy it to {own}, or set allowCrossNamespaceResources in the ProxyConfig"),
            ),
            Err(cause) => (cause, format!("write {own}/NAME")),
        };
        self.report(Severity::Closes, setting, cause, fix);
        None
    }
}
