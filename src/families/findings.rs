//! What reading an Ingress finds besides its model.

use std::collections::HashSet;
use std::sync::Arc;

use crate::base::diagnostic::{Code, Diagnostic, Field, Severity};
use crate::base::pattern::{Fault, is_over_compile_budget};

use crate::references::Reference;
use crate::waf::Load;

/// The diagnostics and references that are collected while an Ingress is read.
#[derive(Default)]
pub struct Findings {
    pub diagnostics: Vec<Diagnostic>,
    /// Everything that was looked up, found or not.
    pub references: Vec<Reference>,
    /// Something has not been fetched yet, so the model must not be served.
    pub waiting: bool,
    /// Something could not be fetched, so an earlier model is better than this one.
    pub unreadable: bool,
    /// Its regexes have spent their budget, and that is among the diagnostics.
    pub is_over_budget: bool,
    /// The diagnostics again, since there can be one for each of thousands of paths.
    seen: HashSet<Diagnostic>,
    /// ModSecurity's rules, loaded or not.
    pub firewall_rules: Option<Arc<Load>>,
    /// Those are still being tried or loaded.
    pub is_on_trial: bool,
}

impl Findings {
    /// Adds a diagnostic, unless it is already there. Past the budget for regexes every regex fails, so the first such
    /// diagnostic only says where the budget ended, and the others are dropped.
    pub fn add(&mut self, diagnostic: Diagnostic) {
        self.check_budget(|| diagnostic.field.clone());
        if !self.is_over_budget && self.seen.insert(diagnostic.clone()) {
            self.diagnostics.push(diagnostic);
        }
    }

    /// Refuses the Ingress if its regexes have just spent their budget. `field` is the one that was being read.
    pub fn check_budget(&mut self, field: impl FnOnce() -> Field) {
        if !self.is_over_budget && is_over_compile_budget() {
            self.is_over_budget = true;
            self.diagnostics.push(Diagnostic::new(
                Severity::Refuses,
                Code::OverBudget,
                field(),
                Fault::OverBudget.describe(""),
                "use fewer of them or smaller counts in {}, or split the Ingress",
            ));
        }
    }
}
