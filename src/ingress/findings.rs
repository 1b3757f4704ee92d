//! What reading an Ingress finds besides its model.

use crate::base::diagnostic::Diagnostic;
use crate::references::Reference;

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
}

impl Findings {
    /// Adds a diagnostic, unless it is already there.
    pub fn add(&mut self, diagnostic: Diagnostic) {
        if !self.diagnostics.contains(&diagnostic) {
            self.diagnostics.push(diagnostic);
        }
    }
}
