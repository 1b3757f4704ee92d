//! ModSecurity: which rules a route gets, in ingress-nginx's order (`template.go`).

use std::sync::Arc;

use super::Options;
use super::reader::Reader;
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::firewall::Firewall;
use crate::settings::table::extensions::*;
use crate::settings::{Entry, Values};
use crate::waf::{self, Confined, Program, Source};

const GET_A_BUILD: &str = "run the image whose tag ends in -waf, or turn it off";

fn global_program(fields: &Values) -> Option<Program> {
    fields.is_on(ENABLE_MODSECURITY.declaration.key).then(|| {
        let first = snippet(fields).map_or(Source::Base, |text| Source::Trusted(text.clone()));
        let core = (fields.get(&ENABLE_OWASP_MODSECURITY_CRS) == Some(&true)).then_some(Source::CoreRules);
        Program { own: Vec::new(), global: [first].into_iter().chain(core).collect() }
    })
}

fn snippet(values: &Values) -> Option<&String> {
    values.get(&MODSECURITY_SNIPPET).filter(|text| !text.is_empty())
}

/// The firewall of the routes that belong to no Ingress. Any finding that is not a warning keeps the spec out.
pub fn global(fields: &Values, options: &Options, findings: &mut Vec<Diagnostic>) -> Option<Arc<Firewall>> {
    let subject = |entry: &dyn Entry| format!("spec.{}", entry.declaration().field.unwrap_or_default());
    let Some(program) = global_program(fields) else {
        let dependent: [&dyn Entry; 2] = [&MODSECURITY_SNIPPET, &ENABLE_OWASP_MODSECURITY_CRS];
        for entry in dependent.into_iter().filter(|entry| fields.is_on(entry.declaration().key)) {
            let cause = "it has an effect only where enableModsecurity is true";
            findings.push(Diagnostic::warning(subject(entry), cause, "see to that, or remove it"));
        }
        return None;
    };
    let culprit: &dyn Entry = if snippet(fields).is_some() { &MODSECURITY_SNIPPET } else { &ENABLE_MODSECURITY };
    let rules = options.waf.load(&program).map_err(|cause| {
        findings.push(match waf::IS_BUILT_IN {
            true => Diagnostic::new(Severity::Refuses, subject(culprit), cause, "correct it"),
            // Refusing the spec would leave the routes open.
            false => {
                Diagnostic::warning(subject(&ENABLE_MODSECURITY), cause + ", so its routes are closed", GET_A_BUILD)
            }
        });
    });
    let mismatch = snippet(fields).and_then(|text| for_another_version(text, options));
    findings.extend(mismatch.map(|(cause, fix)| Diagnostic::warning(subject(culprit), cause, fix)));
    Some(Arc::new(Firewall { rules: rules.ok(), transaction_id: None, queue: Default::default() }))
}

pub fn read(reader: &mut Reader<'_>) -> Option<Arc<Firewall>> {
    let settings = reader.settings;
    if !settings.value(&ENABLE_MODSECURITY) {
        for start in ["modsecurity-", "enable-owasp-"] {
            reader.warn_unread("enable-modsecurity is true", start);
        }
        return None;
    }
    let mut program = global_program(settings.fields).unwrap_or_default();
    let own = snippet(settings.annotations);
    let mut is_off = false;
    match own {
        Some(text) => {
            let confined = confined(text, reader)?;
            is_off = confined.is_off;
            program.own.push(Source::Confined(confined.text));
        }
        None if program.global.is_empty() => program.own.push(Source::Base),
        None => {}
    }
    if settings.value(&ENABLE_OWASP_CORE_RULES) && !program.global.contains(&Source::CoreRules) {
        program.own.push(Source::CoreRules);
    }
    let rules = reader.options.waf.load(&program).map_err(|cause| match (waf::IS_BUILT_IN, own) {
        (false, _) => reader.report(Severity::Closes, &ENABLE_MODSECURITY, cause, GET_A_BUILD),
        (true, Some(_)) => reader.report(Severity::Closes, &MODSECURITY_SNIPPET, cause, "correct it"),
        (true, None) => reader.report(Severity::Closes, &ENABLE_MODSECURITY, cause, "see to the controller's rules"),
    });
    let transaction_id = reader.template(&MODSECURITY_TRANSACTION_ID);
    // An engine that is off would still hold whole bodies.
    let rules = rules.ok().filter(|_| !is_off)?;
    Some(Arc::new(Firewall { rules: Some(rules), transaction_id, queue: Default::default() }))
}

fn confined(text: &str, reader: &mut Reader<'_>) -> Option<Confined> {
    let confined = waf::confine(text, &reader.key.namespace);
    let confined =
        confined.map_err(|cause| reader.report(Severity::Closes, &MODSECURITY_SNIPPET, cause, "correct it")).ok()?;
    if !confined.left_out.is_empty() {
        let cause =
            format!("an Ingress's rules write no files, so these are left out: {}", confined.left_out.join(", "));
        let fix = "read the hits in the controller's log, or move them to modsecuritySnippet in the ProxyConfig";
        reader.report(Severity::Warning, &MODSECURITY_SNIPPET, cause, fix);
    }
    if let Some((cause, fix)) = for_another_version(text, reader.options) {
        reader.report(Severity::Warning, &MODSECURITY_SNIPPET, cause, fix);
    }
    Some(confined)
}

fn for_another_version(text: &str, options: &Options) -> Option<(String, &'static str)> {
    let settings = ["blocking_paranoia_level", "detection_paranoia_level", "early_blocking", "reporting_level"];
    let found = settings.into_iter().find(|setting| text.contains(setting))?;
    let cause = format!("{found} is of version 4 of the Core Rule Set, and version 3 ignores it");
    options.waf.uses_installed_core_rules().then_some((cause, "mount version 4"))
}
