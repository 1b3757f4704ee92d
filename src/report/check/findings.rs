//! What `check` finds. This is also the form of its JSON.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::report::skipped::Skipped;
use crate::settings::table::owners::HostOwnersEntry;
use crate::sources::manifest::Document;

#[derive(Serialize)]
pub struct Report {
    pub totals: Totals,
    pub ingresses: Vec<Checked>,
    #[serde(rename = "gatewayAPI", skip_serializing_if = "Vec::is_empty")]
    pub gateway_api: Vec<Checked>,
    pub configs: Vec<Checked>,
    /// Files and documents that could not be used. Those that hold nothing of ours are notes.
    pub problems: Vec<Finding>,
    /// The Ingresses that are in no form that can be checked.
    pub skipped: Vec<Skipped>,
    /// Whether Ingresses were to be checked, and none was.
    #[serde(skip)]
    pub checked_none: bool,
    /// The value of that field with which every namespace keeps its hosts, where the present one does not do.
    #[serde(rename = "hostOwners", skip_serializing_if = "Vec::is_empty")]
    pub host_owners: Vec<HostOwnersEntry>,
}

/// What the text and the page say before `hostOwners`.
pub const SHARED_HOSTS: &str = "Some hosts are used by several namespaces. To keep all their traffic, put this in the \
                                ProxyConfig's spec. Each namespace that it lists can take any path of those hosts.";

#[derive(Serialize)]
pub struct Totals {
    pub ingresses: usize,
    #[serde(flatten)]
    pub by_verdict: BTreeMap<Outcome, usize>,
    /// How many objects of Gateway API have each verdict. It is empty if there are none.
    #[serde(rename = "gatewayAPI", skip_serializing_if = "BTreeMap::is_empty")]
    pub gateway_api: BTreeMap<Outcome, usize>,
    pub problems: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub skipped: usize,
}

#[derive(Serialize)]
pub struct Checked {
    /// Set for an object of Gateway API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<&'static str>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    pub verdict: Outcome,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    #[serde(flatten)]
    pub place: Place,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Finding {
    pub level: Level,
    pub subject: String,
    pub cause: String,
    pub fix: String,
    /// These two are set for what the compiler found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Code>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub about: Option<String>,
    #[serde(flatten)]
    pub place: Place,
}

/// An object from a cluster has neither.
#[derive(Clone, Default, Serialize)]
pub struct Place {
    #[serde(serialize_with = "as_text")]
    pub file: Option<Arc<str>>,
    pub line: Option<u64>,
}

/// A verdict, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Refused,
    Closed,
    Warned,
    Served,
    /// It is not this controller's.
    Ignored,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Refuses,
    Closes,
    Warning,
    /// Nothing is wrong.
    Note,
    /// One of the differences on purpose.
    Differs,
    /// It depends on an object that the files lack.
    NotChecked,
}

impl Report {
    pub fn new(
        mut ingresses: Vec<Checked>,
        gateway_api: Vec<Checked>,
        configs: Vec<Checked>,
        problems: Vec<Finding>,
        skipped: Vec<Skipped>,
    ) -> Self {
        ingresses.sort_by(|a, b| (a.verdict, &a.namespace, &a.name).cmp(&(b.verdict, &b.namespace, &b.name)));
        let counts = |all: &[Checked]| {
            Outcome::ALL
                .map(|verdict| (verdict, all.iter().filter(|each| each.verdict == verdict).count()))
                .into()
        };
        Self {
            totals: Totals {
                ingresses: ingresses.len(),
                by_verdict: counts(&ingresses),
                gateway_api: if gateway_api.is_empty() {
                    BTreeMap::new()
                } else {
                    counts(&gateway_api)
                },
                problems: problems.iter().filter(|each| each.level == Level::Refuses).count(),
                skipped: skipped.iter().map(|each| each.ingresses).sum(),
            },
            ingresses,
            gateway_api,
            configs,
            problems,
            skipped,
            checked_none: false,
            host_owners: Vec::new(),
        }
    }

    /// For each form in which Ingresses were skipped, a sentence that counts them, and their files.
    pub fn skipped_by_form(&self) -> impl Iterator<Item = (String, &[Skipped])> {
        self.skipped.chunk_by(|a, b| a.form == b.form).filter_map(|files| {
            let count = count_of_ingresses(files.iter().map(|each| each.ingresses).sum());
            Some((format!("{count} in {}", files.first()?.form.describe()), files))
        })
    }

    pub fn host_owners_as_yaml(&self) -> String {
        let entries = self.host_owners.iter().map(|entry| format!("  - {entry}\n"));
        std::iter::once("hostOwners:\n".to_owned()).chain(entries).collect()
    }

    /// Whether anything is as bad as `verdict`. What cannot be read counts as refused.
    pub fn reaches(&self, verdict: Outcome) -> bool {
        let reaches = |each: &Checked| Outcome::of(&each.findings) <= verdict;
        self.totals.problems > 0
            || self
                .ingresses
                .iter()
                .chain(&self.gateway_api)
                .chain(&self.configs)
                .any(reaches)
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = |counts: &BTreeMap<Outcome, usize>| {
            Vec::from_iter(counts.iter().map(|(verdict, count)| format!("{count} {verdict}"))).join(", ")
        };
        if !self.gateway_api.is_empty() {
            write!(f, "Gateway API: {}", listed(&self.gateway_api))?;
        }
        match (self.gateway_api.is_empty(), self.ingresses + self.skipped) {
            (false, 0) => {}
            (is_first, _) => write!(
                f,
                "{}{}: {}",
                if is_first { "" } else { "; " },
                count_of_ingresses(self.ingresses),
                listed(&self.by_verdict)
            )?,
        }
        if self.skipped > 0 {
            write!(f, "; {} more skipped", self.skipped)?;
        }
        match self.problems {
            0 => Ok(()),
            1 => f.write_str("; 1 problem in the input"),
            count => write!(f, "; {count} problems in the input"),
        }
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

fn count_of_ingresses(count: usize) -> String {
    format!("{count} Ingress{}", if count == 1 { "" } else { "es" })
}

impl Checked {
    pub fn label(&self) -> String {
        match (self.kind, self.namespace.as_str()) {
            (kind, "") => format!("{} {}", kind.unwrap_or("ProxyConfig"), self.name),
            (Some(kind), namespace) => format!("{kind} {namespace}/{}", self.name),
            (None, namespace) => format!("{namespace}/{}", self.name),
        }
    }
}

impl Finding {
    pub fn new(level: Level, subject: impl Into<String>, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            level,
            subject: subject.into(),
            cause: cause.into(),
            fix: fix.into(),
            reason: None,
            about: None,
            place: Place::default(),
        }
    }
}

impl From<&Diagnostic> for Finding {
    fn from(diagnostic: &Diagnostic) -> Self {
        let level = match diagnostic.severity {
            Severity::Refuses => Level::Refuses,
            Severity::Closes => Level::Closes,
            Severity::Warning => Level::Warning,
        };
        Self {
            reason: Some(diagnostic.code),
            about: diagnostic.about.as_ref().map(ToString::to_string),
            ..Self::new(level, diagnostic.field.to_string(), &diagnostic.cause, &diagnostic.fix)
        }
    }
}

impl Place {
    pub fn of(document: &Document, subject: &str) -> Self {
        Self {
            file: Some(document.file.clone()).filter(|file| !file.is_empty()),
            line: document.line(subject),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.file.as_deref().unwrap_or_default())?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

impl Outcome {
    pub const ALL: [Self; 5] = [Self::Refused, Self::Closed, Self::Warned, Self::Served, Self::Ignored];

    pub fn of(findings: &[Finding]) -> Self {
        match findings.iter().map(|finding| finding.level).min() {
            Some(Level::Refuses) => Self::Refused,
            Some(Level::Closes) => Self::Closed,
            Some(Level::Warning) => Self::Warned,
            _ => Self::Served,
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Refused => "refused",
            Self::Closed => "closed",
            Self::Warned => "warned",
            Self::Served => "served",
            Self::Ignored => "ignored",
        })
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Refuses => "refuses",
            Self::Closes => "closes",
            Self::Warning => "warning",
            Self::Note => "note",
            Self::Differs => "differs",
            Self::NotChecked => "not checked",
        })
    }
}

fn as_text<S: serde::Serializer>(file: &Option<Arc<str>>, serializer: S) -> Result<S::Ok, S::Error> {
    file.as_deref().serialize(serializer)
}
