//! What every annotation family works with: the settings, the references, and a place for diagnostics.

use std::sync::Arc;

use super::findings::Findings;
use super::options::Options;
use crate::base::diagnostic::{Code, Diagnostic, Field, Severity};
use crate::base::key::Key;
use crate::base::pattern::is_over_compile_budget;
use crate::config::profile::Profile;
use crate::references::{Contents, Problem, Reference, Resolver, Unusable};
use crate::script::template::{Declared, Template};
use crate::settings::kinds::Text;
use crate::settings::table::controller::ALLOW_CROSS_NAMESPACE_RESOURCES;
use crate::settings::{Entry, Setting, Settings};

/// An annotation's name without its prefix, and a hash of its value.
pub type Fingerprint = (&'static str, u64);

/// The context in which one object is read.
pub struct Reader<'a> {
    pub key: &'a Key,
    /// What its counters and cached auth answers are kept under.
    pub scope: String,
    pub options: &'a Options,
    pub profile: &'a Profile,
    pub settings: Settings<'a>,
    pub resolver: &'a dyn Resolver,
    /// The annotations that the Ingress has, valid or not.
    pub present: &'a [Fingerprint],
    /// The variables that its templates may use.
    pub declared: Declared,
    pub findings: Findings,
}

impl Reader<'_> {
    /// Where a setting comes from, as a diagnostic names it: the annotation, or else the field of the `ProxyConfig`.
    pub fn field(&self, setting: &dyn Entry) -> Field {
        match setting.declaration().field {
            Some(field) if !self.has_annotation(setting) => Field::Inherited(field),
            _ => Field::annotation(&self.options.annotations_prefix, setting.declaration().key),
        }
    }

    pub fn has_annotation(&self, setting: &dyn Entry) -> bool {
        self.present.iter().any(|(key, _)| *key == setting.declaration().key)
    }

    /// Warns of each valid annotation whose name has this start, since it is read only where `condition` holds.
    pub fn warn_unread(&mut self, condition: &str, start: &str) {
        for (key, _) in self
            .present
            .iter()
            .filter(|(key, _)| key.starts_with(start) && self.settings.annotations.has(key))
        {
            let field = Field::annotation(&self.options.annotations_prefix, key);
            self.findings.add(Diagnostic::warning(
                Code::NoEffect,
                field,
                format!("it has an effect only where {condition}"),
                "see to that, or remove it",
            ));
        }
    }

    pub fn parse_template(&self, text: &str) -> Result<Template, String> {
        self.declared.template(text)
    }

    /// Parses a setting's value as a template. A fault is reported as by `or_refuse`.
    pub fn template(&mut self, setting: &'static Setting<Text<String>>) -> Option<Template> {
        let parsed = self.parse_template(self.settings.get(setting)?);
        self.or_refuse(setting, parsed)
    }

    /// Returns the value, or reports one that nginx would not have loaded. A faulty annotation refuses the Ingress. A
    /// field's fault is not the Ingress's, so it only closes it.
    pub fn or_refuse<T>(&mut self, setting: &dyn Entry, outcome: Result<T, String>) -> Option<T> {
        let severity = if self.has_annotation(setting) {
            Severity::Refuses
        } else {
            Severity::Closes
        };
        match outcome {
            Ok(value) => Some(value),
            Err(cause) => {
                self.report(severity, Code::InvalidValue, setting, cause, "correct it");
                None
            }
        }
    }

    /// Refuses the Ingress if the regexes of this setting have spent its budget.
    pub fn check_budget(&mut self, setting: &dyn Entry) {
        if is_over_compile_budget() {
            let field = self.field(setting);
            self.findings.check_budget(|| field);
        }
    }

    /// Adds a diagnostic about a setting.
    pub fn report(
        &mut self,
        severity: Severity,
        code: Code,
        setting: &dyn Entry,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.findings
            .add(Diagnostic::new(severity, code, self.field(setting), cause, fix));
    }

    /// Reads a referenced object with `read`. When it is missing or `read` fails, that is reported with `severity`.
    pub fn fetch<T>(
        &mut self,
        reference: Reference,
        field: Field,
        severity: Severity,
        read: impl FnOnce(&Arc<Contents>) -> Result<T, Unusable>,
    ) -> Option<T> {
        self.findings.references.push(reference.clone());
        match self.resolver.look_up(&reference).read(&reference, read) {
            Ok(Some(value)) => return Some(value),
            Ok(None) => self.findings.waiting = true,
            Err(Problem { code, cause, fix }) => {
                self.findings.unreadable |= code == Code::RefUnreadable;
                self.findings
                    .add(Diagnostic::new(severity, code, field, cause, fix).about(reference.object()));
            }
        }
        None
    }

    /// Like `fetch`, for an object that an annotation names as `namespace/name`. Any failure closes the route.
    pub fn fetch_named<T>(
        &mut self,
        setting: &dyn Entry,
        name: &str,
        kind: fn(Key) -> Reference,
        read: impl FnOnce(&Arc<Contents>) -> Result<T, Unusable>,
    ) -> Option<T> {
        let own = &self.key.namespace;
        let field = self.field(setting);
        match Key::parse(name) {
            Ok(key) if key.namespace == *own || self.settings.value(&ALLOW_CROSS_NAMESPACE_RESOURCES) => {
                return self.fetch(kind(key), field, Severity::Closes, read);
            }
            Ok(key) => {
                let object = kind(key).object();
                let cause = format!("{object} is in another namespace");
                let fix = format!("copy it to {own}, or set allowCrossNamespaceResources in the ProxyConfig");
                self.findings
                    .add(Diagnostic::new(Severity::Closes, Code::RefNotPermitted, field, cause, fix).about(object));
            }
            Err(cause) => self.report(
                Severity::Closes,
                Code::InvalidValue,
                setting,
                cause,
                format!("write {own}/NAME"),
            ),
        }
        None
    }
}
