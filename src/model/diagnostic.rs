//! What is said on an object when some part of it is not honoured.

use std::fmt;

/// Users' values are quoted in causes, so a cause is cut to keep Events and logs small.
const LONGEST_CAUSE: usize = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Warning,
    Closes,
    Refuses,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    Served,
    Warned,
    Closed,
    Refused,
}

impl Verdict {
    pub fn of<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>) -> Self {
        match diagnostics.into_iter().map(|each| each.severity).max() {
            None => Self::Served,
            Some(Severity::Warning) => Self::Warned,
            Some(Severity::Closes) => Self::Closed,
            Some(Severity::Refuses) => Self::Refused,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Served => "served",
            Self::Warned => "warned",
            Self::Closed => "closed",
            Self::Refused => "refused",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Diagnostic {
    pub severity: Severity,
    /// The annotation or field.
    pub subject: String,
    pub cause: String,
    pub fix: String,
    /// The object is sound, and something that it names is absent or unusable.
    pub missing_reference: bool,
}

impl Diagnostic {
    pub fn new(
        severity: Severity,
        subject: impl Into<String>,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        let mut cause = cause.into();
        if cause.len() > LONGEST_CAUSE {
            cause.truncate(cause.floor_char_boundary(LONGEST_CAUSE));
            cause.push('…');
        }
        Self { severity, subject: subject.into(), cause, fix: fix.into(), missing_reference: false }
    }

    pub fn warning(subject: impl Into<String>, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Warning, subject, cause, fix)
    }

    pub fn about_reference(self) -> Self {
        Self { missing_reference: true, ..self }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.subject, self.cause)?;
        if self.fix.is_empty() { Ok(()) } else { write!(f, "; {}", self.fix) }
    }
}
