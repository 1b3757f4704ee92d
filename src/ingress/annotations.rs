//! Parses an Ingress's annotations into values, and checks them as ingress-nginx does.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use k8s_openapi::api::networking::v1::Ingress;

use super::classes::LEGACY_ANNOTATION;
use crate::base::diagnostic::{Code, Diagnostic, Field, Severity};
use crate::families::findings::Findings;
use crate::families::options::{DEFAULT_PREFIX, Options};
use crate::families::reader::Fingerprint;
use crate::settings::declaration::{Annotation, Declaration, OnInvalid};
use crate::settings::permission::{self, Forbidden};
use crate::settings::table::Row;
use crate::settings::table::upstream::PROXY_BODY_SIZE;
use crate::settings::{Entry, Settings, Values, table};

/// Huawei CCE's annotation for how paths match.
pub const MATCH_MODES: &str = "kubernetes.io/ingress.property";

/// What is wrong with one annotation: a diagnostic without its field.
struct Fault {
    severity: Severity,
    code: Code,
    cause: String,
    fix: String,
}

impl Fault {
    fn new(severity: Severity, code: Code, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            severity,
            code,
            cause: cause.into(),
            fix: fix.into(),
        }
    }
}

impl From<Forbidden> for Fault {
    fn from(Forbidden { cause, fix }: Forbidden) -> Self {
        Self::new(Severity::Refuses, Code::NotAllowed, cause, fix)
    }
}

/// The annotations of one Ingress.
#[derive(Default)]
pub struct Annotations {
    /// Every known annotation that it has, valid or not.
    pub present: Vec<Fingerprint>,
    /// The values of the valid ones.
    pub values: Values,
    /// Whether one of them is a guard, valid or not.
    pub guarded: bool,
}

/// Reads all annotations under the configured prefix, and adds their faults to `findings`.
pub fn read(
    all: &BTreeMap<String, String>,
    options: &Options,
    global: Settings<'_>,
    findings: &mut Findings,
) -> Annotations {
    let mut annotations = Annotations::default();
    for (full_name, text) in all {
        let Some((prefix, name)) = full_name.split_once('/') else {
            continue;
        };
        let fault = if prefix == options.annotations_prefix {
            annotations.read_one(name, text, options, global).err()
        } else if prefix == DEFAULT_PREFIX {
            let cause = format!("only annotations under {} are read", options.annotations_prefix);
            Some(Fault::new(Severity::Warning, Code::NoEffect, cause, "rename it"))
        } else {
            None
        };
        if let Some(fault) = fault {
            let field = Field::Annotation(full_name.clone());
            findings.add(Diagnostic::new(
                fault.severity,
                fault.code,
                field,
                fault.cause,
                fault.fix,
            ));
        }
    }
    annotations
}

impl Annotations {
    fn read_one(&mut self, name: &str, text: &str, options: &Options, global: Settings<'_>) -> Result<(), Fault> {
        let row = table::annotation(name);
        if let Some(declaration) = row.map(Row::declaration) {
            self.present
                .push((declaration.key, FixedState::default().hash_one(text)));
            self.guarded |= declaration.guard;
        }
        permission::check_words(text, global)?;
        let Some((row, annotation)) = row.and_then(|row| Some((row, row.declaration().annotation?))) else {
            return Err(unknown(name));
        };
        permission::check_risk(row.declaration(), global)?;
        match row {
            Row::Honoured(entry) => self.parse(entry, annotation, text, options),
            Row::Unsupported(declaration) => Err(unsupported(declaration)),
        }
    }

    /// Parses and stores one value. The table says how severe an invalid one is.
    fn parse(&mut self, entry: &dyn Entry, annotation: Annotation, text: &str, options: &Options) -> Result<(), Fault> {
        let write = format!("write {}", entry.expects());
        if text.is_empty() {
            return Err(if annotation.closes_when_empty {
                Fault::new(Severity::Closes, Code::EmptyValue, "it is empty", write)
            } else {
                Fault::new(
                    Severity::Warning,
                    Code::EmptyValue,
                    "it is empty, so it is ignored",
                    format!("{write}, or remove it"),
                )
            });
        }
        let checked = if options.validate_annotations {
            entry.passes_check(text)
        } else {
            None
        };
        let (cause, fix) = match entry.parse(text) {
            Ok(value) if checked != Some(false) => {
                self.values.insert(entry, value);
                return Ok(());
            }
            Ok(_) => (
                format!(
                    "{text:?} does not pass ingress-nginx's validation, {}",
                    annotation.check.unwrap_or_default()
                ),
                "change it, or run with --enable-annotation-validation=false".into(),
            ),
            Err(cause) => (cause, write),
        };
        let was_validated = options.validate_annotations && checked != Some(true);
        Err(match annotation.on_invalid {
            OnInvalid::Refuse if was_validated => Fault::new(Severity::Refuses, Code::InvalidValue, cause, fix),
            OnInvalid::Close if !means_its_default(entry.declaration(), text) => {
                Fault::new(Severity::Closes, Code::InvalidValue, cause, fix)
            }
            OnInvalid::Refuse if entry.declaration().guard => {
                Fault::new(Severity::Closes, Code::InvalidValue, cause, fix)
            }
            _ if self.set_nginx_default(entry, text) => Fault::new(
                Severity::Warning,
                Code::InvalidValue,
                format!("{cause}, so the limit is 1m"),
                fix,
            ),
            _ => Fault::new(
                Severity::Warning,
                Code::InvalidValue,
                format!("{cause}, so it is ignored"),
                fix,
            ),
        })
    }

    /// Gives the setting the value that nginx is left with for this text, and returns whether there is one.
    fn set_nginx_default(&mut self, entry: &dyn Entry, text: &str) -> bool {
        nginx_default_for(entry, text).is_some_and(|default| self.values.set_text(entry, default).is_ok())
    }
}

/// The value that takes the place of an annotation's text, if any. A body size in `b` passes ingress-nginx's check but
/// is left out of its template, which leaves nginx's own 1m.
pub fn nginx_default_for(entry: &dyn Entry, text: &str) -> Option<&'static str> {
    let digits = text.trim().strip_suffix(['b', 'B'])?;
    let is_body_size = entry.declaration().key == PROXY_BODY_SIZE.declaration.key;
    if is_body_size && digits.parse::<u64>().is_ok() {
        Some("1m")
    } else {
        None
    }
}

/// Whether an invalid value plainly means `off`, and that is the default anyway. `proxy-ssl-verify: "false"` is invalid
/// and common. Ignoring it loses nothing that was asked for.
fn means_its_default(declaration: &Declaration, text: &str) -> bool {
    declaration.default == Some("off")
        && ["false", "no", "0", "off"]
            .iter()
            .any(|no| no.eq_ignore_ascii_case(text.trim()))
}

/// The warning for a name that is no annotation, with the field or the name that was probably meant.
fn unknown(name: &str) -> Fault {
    let known = table::rows()
        .map(Row::declaration)
        .filter(|each| each.annotation.is_some())
        .map(|each| each.key);
    let field = table::config_map_key(name).and_then(|row| row.declaration().field);
    let fix = table::strangers::advice(name)
        .or_else(|| Some(format!("set {} in the ProxyConfig", field?)))
        .or_else(|| Some(format!("did you mean {}?", table::nearest(name, known)?)))
        .unwrap_or_else(|| "look up what you mean in docs/reference/annotations.md".into());
    Fault::new(
        Severity::Warning,
        Code::UnknownName,
        "ingress-nginx has no such annotation, so it is ignored",
        fix,
    )
}

fn unsupported(declaration: &Declaration) -> Fault {
    let reason = declaration.unsupported.unwrap_or_default();
    if declaration.guard {
        return Fault::new(
            Severity::Closes,
            Code::Unsupported,
            format!("{reason}, and it guards the route"),
            "enforce it in front of the proxy or in the backend first",
        );
    }
    Fault::new(
        Severity::Warning,
        Code::Unsupported,
        format!("{reason}, so it has no effect"),
        "remove it",
    )
}

/// The annotations that bear on how an Ingress is served.
pub fn relevant<'a>(ingress: &'a Ingress, options: &Options) -> BTreeMap<&'a String, &'a String> {
    let is_ours = |name: &str| {
        [LEGACY_ANNOTATION, MATCH_MODES].contains(&name)
            || name
                .split_once('/')
                .is_some_and(|(prefix, _)| prefix == options.annotations_prefix)
    };
    ingress
        .metadata
        .annotations
        .iter()
        .flatten()
        .filter(|(name, _)| is_ours(name))
        .collect()
}
