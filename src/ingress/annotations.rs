//! An Ingress's annotations to values, checked as ingress-nginx checks them.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::reader::Findings;
use super::{DEFAULT_PREFIX, Options};
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::settings::declaration::{Annotation, Declaration, OnInvalid, Risk};
use crate::settings::table::controller::{
    ALLOW_SNIPPET_ANNOTATIONS, ANNOTATION_VALUE_WORD_BLOCKLIST, ANNOTATIONS_RISK_LEVEL,
};
use crate::settings::table::upstream::PROXY_BODY_SIZE;
use crate::settings::table::{self, Row};
use crate::settings::{Entry, Settings, Values};

/// A finding, less its subject.
type Objection = (Severity, String, String);

/// An annotation's name without its prefix, and a hash of its value, by which two Ingresses can be compared.
pub type Spelling = (&'static str, u64);

#[derive(Default)]
pub struct Annotations {
    pub present: Vec<Spelling>,
    pub values: Values,
    /// One of them is a guard, valid or not.
    pub guarded: bool,
}

pub fn read(
    all: &BTreeMap<String, String>,
    options: &Options,
    global: Settings<'_>,
    findings: &mut Findings,
) -> Annotations {
    let mut annotations = Annotations::default();
    for (subject, text) in all {
        let Some((prefix, name)) = subject.split_once('/') else { continue };
        let objection = if prefix == options.annotations_prefix {
            annotations.read_one(name, text, options, global).err()
        } else {
            let cause = format!("only annotations under {} are read", options.annotations_prefix);
            (prefix == DEFAULT_PREFIX).then(|| (Severity::Warning, cause, "rename it".into()))
        };
        if let Some((severity, cause, fix)) = objection {
            findings.add(Diagnostic::new(severity, subject, cause, fix));
        }
    }
    annotations
}

impl Annotations {
    fn read_one(&mut self, name: &str, text: &str, options: &Options, global: Settings<'_>) -> Result<(), Objection> {
        let row = table::annotation(name);
        self.present.extend(row.map(|row| (row.declaration().key, FixedState::default().hash_one(text))));
        self.guarded |= row.is_some_and(|row| row.declaration().guard);
        let blocked = global.get(&ANNOTATION_VALUE_WORD_BLOCKLIST).into_iter().flatten();
        if let Some(word) = blocked.into_iter().find(|word| !word.is_empty() && text.contains(*word)) {
            let cause = format!("it contains {word:?}, which annotationValueWordBlocklist forbids");
            return Err((Severity::Refuses, cause, "remove that".into()));
        }
        let Some((row, annotation)) = row.and_then(|row| Some((row, row.declaration().annotation?))) else {
            return Err(unknown(name));
        };
        check_risk(row.declaration(), annotation, global)?;
        match row {
            Row::Honoured(entry) => self.parse(entry, annotation, text, options),
            Row::Unsupported(declaration) => Err(unsupported(declaration)),
        }
    }

    fn parse(
        &mut self,
        entry: &dyn Entry,
        annotation: Annotation,
        text: &str,
        options: &Options,
    ) -> Result<(), Objection> {
        let write = format!("write {}", entry.expects());
        if text.is_empty() {
            return Err(match annotation.closes_when_empty {
                true => (Severity::Closes, "it is empty".into(), format!("{write}, or remove it")),
                false => (Severity::Warning, "it is empty, so it is ignored".into(), format!("{write}, or remove it")),
            });
        }
        let checked = entry.passes_check(text).filter(|_| options.validate_annotations);
        let (cause, fix) = match entry.parse(text) {
            Ok(value) if checked != Some(false) => {
                self.values.insert(entry, value);
                return Ok(());
            }
            Ok(_) => (
                format!("{text:?} does not pass ingress-nginx's validation, {}", annotation.check.unwrap_or_default()),
                "change it, or run with --enable-annotation-validation=false".into(),
            ),
            Err(cause) => (cause, write),
        };
        let was_validated = options.validate_annotations && checked != Some(true);
        Err(match annotation.on_invalid {
            OnInvalid::Refuse if was_validated => (Severity::Refuses, cause, fix),
            OnInvalid::Close if !means_its_default(entry.declaration(), text) => (Severity::Closes, cause, fix),
            OnInvalid::Refuse if entry.declaration().guard => (Severity::Closes, cause, fix),
            _ if self.falls_to_nginx_default(entry, text) => {
                (Severity::Warning, format!("{cause}, so the limit is 1m"), fix)
            }
            _ => (Severity::Warning, format!("{cause}, so it is ignored"), fix),
        })
    }

    /// A body size in `b` passes ingress-nginx's check but is left out of its template, which leaves nginx's own 1m.
    fn falls_to_nginx_default(&mut self, entry: &dyn Entry, text: &str) -> bool {
        let in_bytes = text.trim().strip_suffix(['b', 'B']).is_some_and(|digits| digits.parse::<u64>().is_ok());
        in_bytes
            && entry.declaration().key == PROXY_BODY_SIZE.declaration.key
            && self.values.set_text(entry, "1m").is_ok()
    }
}

/// `proxy-ssl-verify: "false"` is invalid and common. Ignoring it loses nothing that was asked for.
fn means_its_default(declaration: &Declaration, text: &str) -> bool {
    declaration.default == Some("off")
        && ["false", "no", "0", "off"].iter().any(|no| no.eq_ignore_ascii_case(text.trim()))
}

fn unknown(name: &str) -> Objection {
    let known = table::rows().map(Row::declaration).filter(|each| each.annotation.is_some()).map(|each| each.key);
    let fix = match (table::config_map_key(name).and_then(|row| row.declaration().field), table::nearest(name, known)) {
        (Some(field), _) => format!("set {field} in the ProxyConfig"),
        (None, Some(near)) => format!("did you mean {near}?"),
        (None, None) => "remove it".into(),
    };
    (Severity::Warning, "ingress-nginx has no such annotation, so it is ignored".into(), fix)
}

fn unsupported(declaration: &Declaration) -> Objection {
    let reason = declaration.unsupported.unwrap_or_default();
    if declaration.guard {
        return (
            Severity::Closes,
            format!("{reason}, and it guards the route"),
            "remove it to serve the route without it".into(),
        );
    }
    (Severity::Warning, format!("{reason}, so it has no effect"), "remove it".into())
}

fn check_risk(declaration: &Declaration, annotation: Annotation, global: Settings<'_>) -> Result<(), Objection> {
    let snippets = global.value(&ALLOW_SNIPPET_ANNOTATIONS);
    if declaration.key.ends_with("-snippet") && !snippets {
        let fix = "set allowSnippetAnnotations in the ProxyConfig, or remove it";
        return Err((Severity::Refuses, "snippets are not allowed".into(), fix.into()));
    }
    let allowed =
        global.get(&ANNOTATIONS_RISK_LEVEL).copied().unwrap_or(if snippets { Risk::Critical } else { Risk::High });
    if annotation.risk > allowed {
        let cause = format!("its risk is {:?}, and {allowed:?} is the most allowed", annotation.risk);
        return Err((Severity::Refuses, cause, "raise annotationsRiskLevel in the ProxyConfig, or remove it".into()));
    }
    Ok(())
}
