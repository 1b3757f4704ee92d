//! What reading an object has found, and the conditions that say so.

use super::api::Spec;
use super::api::status::Condition;
use crate::base::diagnostic::{Code, Diagnostic, Severity};

/// The most findings that one message lists.
const MAX_LISTED: usize = 8;

/// A finding, with the reason that Gateway API has for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub reason: &'static str,
    pub diagnostic: Box<Diagnostic>,
}

impl Fault {
    /// A fault that fails the traffic of the part that has it.
    pub fn new(
        reason: &'static str,
        code: Code,
        field: &str,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self::of(reason, Diagnostic::new(Severity::Closes, code, field, cause, fix))
    }

    pub fn of(reason: &'static str, diagnostic: Diagnostic) -> Self {
        Self {
            reason,
            diagnostic: Box::new(diagnostic),
        }
    }

    /// A value that is not valid, or that this version does not know.
    pub fn unsupported(field: &str, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new("UnsupportedValue", Code::InvalidValue, field, cause, fix)
    }

    pub fn with_severity(mut self, severity: Severity) -> Self {
        self.diagnostic.severity = severity;
        self
    }

    pub fn condition(&self, kind: &str, holds: bool) -> Condition {
        Condition::new(kind, holds, self.reason, self.diagnostic.to_string())
    }
}

/// The findings on an object, a listener, or a route under one parent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// Why it is not accepted.
    pub refusal: Option<Fault>,
    pub unresolved: Vec<Fault>,
    /// Why some rules are not served as they are written.
    pub invalid_rules: Vec<Fault>,
    pub warnings: Vec<Diagnostic>,
}

impl Standing {
    /// Begins with a warning for each field that is not known.
    pub fn of<S>(spec: &Spec<S>) -> Self {
        let cause = "it is no field of the standard channel, so it has no effect";
        let warn = |field: &String| Diagnostic::warning(Code::UnknownName, field.as_str(), cause, "remove it");
        Self {
            warnings: spec.unknown.iter().map(warn).collect(),
            ..Self::default()
        }
    }

    /// The first refusal stays.
    pub fn refuse(&mut self, fault: Fault) {
        self.refusal
            .get_or_insert_with(|| fault.with_severity(Severity::Refuses));
    }

    pub fn warn(&mut self, code: Code, field: &str, cause: impl Into<String>, fix: impl Into<String>) {
        self.warn_of(Fault::new("", code, field, cause, fix));
    }

    /// Notes a fault that affects only a part.
    pub fn warn_of(&mut self, fault: Fault) {
        let warning = *fault.with_severity(Severity::Warning).diagnostic;
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Notes a reference that fails some traffic, once however many backends meet it.
    pub fn unresolve(&mut self, fault: Fault) {
        if !self.unresolved.contains(&fault) {
            self.unresolved.push(fault);
        }
    }

    /// Adds what another reading of the same route has found under other policies.
    pub fn extend(&mut self, other: &Self) {
        for fault in &other.unresolved {
            self.unresolve(fault.clone());
        }
        for warning in &other.warnings {
            self.warn_of(Fault::of("", warning.clone()));
        }
    }

    /// The condition `Accepted`. While it holds, its message has the warnings.
    pub fn accepted(&self) -> Condition {
        match &self.refusal {
            Some(fault) => fault.condition("Accepted", false),
            None => Condition::new("Accepted", true, "Accepted", listed(&self.warnings)),
        }
    }

    pub fn resolved_refs(&self) -> Condition {
        let reason = self.unresolved.first().map_or("ResolvedRefs", |first| first.reason);
        let message = listed(self.unresolved.iter().map(|each| &*each.diagnostic));
        Condition::new("ResolvedRefs", self.unresolved.is_empty(), reason, message)
    }

    /// The condition `PartiallyInvalid`, which is there only while it holds.
    pub fn partially_invalid(&self) -> Option<Condition> {
        let first = self.invalid_rules.first().filter(|_| self.refusal.is_none())?;
        // The specification asks for this start.
        let message = format!(
            "Dropped Rule: {}",
            listed(self.invalid_rules.iter().map(|each| &*each.diagnostic))
        );
        Some(Condition::new("PartiallyInvalid", true, first.reason, message))
    }

    pub fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        let faults = self.refusal.iter().chain(&self.invalid_rules).chain(&self.unresolved);
        faults.map(|fault| &*fault.diagnostic).chain(&self.warnings)
    }
}

fn listed<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>) -> String {
    let mut all = diagnostics.into_iter();
    let mut lines = Vec::from_iter(all.by_ref().take(MAX_LISTED).map(ToString::to_string));
    let more = all.count();
    if more > 0 {
        lines.push(format!("and {more} more"));
    }
    lines.join(" | ")
}
