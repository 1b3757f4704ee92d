//! What is said on an object when some part of it is not honoured.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use super::object::ObjectRef;

/// The length at which a cause is cut. Causes quote users' values, and Events and logs must stay small.
const MAX_CAUSE_LENGTH: usize = 600;

/// What a diagnostic does to its object, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Warning,
    Closes,
    Refuses,
}

/// What becomes of an object, best first. A closed one answers 503, and a refused one has no routes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    Served,
    Warned,
    Closed,
    Refused,
}

impl Verdict {
    /// The verdict that follows from the most severe of the diagnostics.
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

/// The kind of a diagnostic's cause. Code that has to tell causes apart reads this, and never the words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, strum::Display)]
pub enum Code {
    InvalidValue,
    EmptyValue,
    /// No such annotation or field exists.
    UnknownName,
    /// This version, or this build, cannot do it.
    Unsupported,
    /// The `ProxyConfig` or a flag forbids it.
    NotAllowed,
    /// `strictValidatePathType` forbids the path.
    PathNotAllowed,
    /// It needs another setting beside it.
    Incomplete,
    /// It is valid, and nothing reads it here.
    NoEffect,
    /// Some entries of the value are left out, and the others hold.
    PartlyIgnored,
    RefNotFound,
    /// The API server does not give the referenced object out.
    RefUnreadable,
    /// The referenced object lacks an entry that is needed.
    RefLacksKey,
    RefUnusable,
    /// The referenced object is in another namespace.
    RefNotPermitted,
    /// An older object asks for the same, and has it.
    LostToOlder,
    /// Another namespace claimed the host first.
    HostClaimed,
    /// `hostOwners` gives the host to other namespaces.
    HostNotGranted,
    /// Another object on the same host changes what this one does.
    AffectedByNeighbour,
    /// A guard of another object on the same host is broken.
    ClosedByNeighbour,
    /// A guard cannot hold together with another setting.
    GuardNotEnforceable,
    /// A refused edit touches a guard.
    RefusedEdit,
    /// Its regular expressions together cost too much to compile.
    OverBudget,
    InternalError,
}

impl Code {
    /// Whether the object itself is sound, and something that it depends on is absent or unusable.
    pub fn is_about_reference(self) -> bool {
        matches!(
            self,
            Self::RefNotFound | Self::RefUnreadable | Self::RefLacksKey | Self::RefUnusable | Self::ClosedByNeighbour
        )
    }
}

/// Where in its object a diagnostic's cause is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Field {
    /// An annotation, by its whole name.
    Annotation(String),
    /// A field, by a path such as `spec.tls[0].secretName`.
    Path(String),
    /// A field of the `ProxyConfig` that applies to the object.
    Inherited(&'static str),
}

impl Field {
    pub fn annotation(prefix: &str, name: &str) -> Self {
        Self::Annotation(format!("{prefix}/{name}"))
    }

    /// The name of an annotation, without its prefix.
    pub fn annotation_name(&self) -> Option<&str> {
        let Self::Annotation(whole) = self else { return None };
        whole.split_once('/').map(|(_, name)| name)
    }
}

impl From<String> for Field {
    fn from(path: String) -> Self {
        Self::Path(path)
    }
}

impl From<&str> for Field {
    fn from(path: &str) -> Self {
        Self::Path(path.into())
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Annotation(text) | Self::Path(text) => f.write_str(text),
            Self::Inherited(field) => write!(f, "the ProxyConfig's {field}"),
        }
    }
}

/// One finding on one field of an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Diagnostic {
    pub severity: Severity,
    pub field: Field,
    /// What is wrong and what to do about it, in words for people.
    pub cause: String,
    pub fix: String,
    pub code: Code,
    /// The other object that it concerns: one that is referenced, or a rival.
    pub about: Option<ObjectRef>,
}

impl Diagnostic {
    pub fn new(
        severity: Severity,
        code: Code,
        field: impl Into<Field>,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        let mut cause = without_passwords(&cause.into());
        if cause.len() > MAX_CAUSE_LENGTH {
            cause.truncate(cause.floor_char_boundary(MAX_CAUSE_LENGTH));
            cause.push('…');
        }
        Self {
            severity,
            code,
            field: field.into(),
            cause,
            fix: fix.into(),
            about: None,
        }
    }

    pub fn warning(code: Code, field: impl Into<Field>, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, field, cause, fix)
    }

    /// Names the other object that the diagnostic concerns.
    pub fn about(self, object: ObjectRef) -> Self {
        Self {
            about: Some(object),
            ..self
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.cause)?;
        if self.fix.is_empty() {
            Ok(())
        } else {
            write!(f, "; {}", self.fix)
        }
    }
}

/// A cause may quote a URL, and goes to logs and Events, which more people read than the object.
fn without_passwords(cause: &str) -> String {
    #[expect(clippy::expect_used, reason = "the pattern is a constant")]
    static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"://[^/\s:]*:[^/\s]*@").expect("a constant"));
    CREDENTIALS.replace_all(cause, "://…@").into_owned()
}
