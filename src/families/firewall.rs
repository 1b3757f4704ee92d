//! ModSecurity: which rules a route gets, in ingress-nginx's order (`template.go`).

use std::sync::Arc;

use super::reader::Reader;
use crate::base::diagnostic::{Code, Severity};
use crate::config::firewall::{GET_A_BUILD, for_another_version, global_program, snippet};
use crate::model::route::firewall::Firewall;
use crate::settings::Entry;
use crate::settings::table::extensions::*;
use crate::waf;
use crate::waf::{Confined, Source};

/// Asks for the rules of the Ingress's routes. There is no firewall if ModSecurity is off, or if a fault closes the
/// Ingress.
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
    let rules = reader.profile.environment.waf.request(&program, &reader.key.namespace);
    // The load may end at any moment, so this is asked before its failure is.
    reader.findings.is_on_trial = rules.is_pending();
    reader.findings.firewall_rules = Some(rules.clone());
    let transaction_id = reader.template(&MODSECURITY_TRANSACTION_ID);
    if let Some(cause) = rules.failure() {
        report_load_failure(reader, cause.into(), own.is_some());
        return None;
    }
    // An engine that is off would still hold whole bodies.
    if is_off {
        return None;
    }
    Some(Arc::new(Firewall {
        rules,
        transaction_id,
        queue: Default::default(),
    }))
}

/// Closes the Ingress, and blames the build, its own snippet or the controller's rules.
fn report_load_failure(reader: &mut Reader<'_>, cause: String, has_snippet: bool) {
    let (code, setting, fix): (_, &dyn Entry, _) = if !reader.profile.environment.waf.has_engine() {
        (Code::Unsupported, &ENABLE_MODSECURITY, GET_A_BUILD)
    } else if has_snippet {
        (Code::InvalidValue, &MODSECURITY_SNIPPET, "correct it")
    } else {
        (
            Code::InternalError,
            &ENABLE_MODSECURITY,
            "see to the controller's rules",
        )
    };
    reader.report(Severity::Closes, code, setting, cause, fix);
}

/// Limits the Ingress's snippet to what a tenant may do, and reports what that rejects or leaves out.
fn confined(text: &str, reader: &mut Reader<'_>) -> Option<Confined> {
    let confined = match waf::confine(text, &reader.key.namespace) {
        Ok(confined) => confined,
        Err(cause) => {
            reader.report(
                Severity::Closes,
                Code::InvalidValue,
                &MODSECURITY_SNIPPET,
                cause,
                "correct it",
            );
            return None;
        }
    };
    if !confined.left_out.is_empty() {
        let cause = format!(
            "an Ingress's rules write no files, so these are left out: {}",
            confined.left_out.join(", ")
        );
        let fix = "read the hits in the controller's log, or move them to modsecuritySnippet in the ProxyConfig";
        reader.report(Severity::Warning, Code::PartlyIgnored, &MODSECURITY_SNIPPET, cause, fix);
    }
    if let Some((cause, fix)) = for_another_version(text, &reader.profile.environment) {
        reader.report(Severity::Warning, Code::PartlyIgnored, &MODSECURITY_SNIPPET, cause, fix);
    }
    Some(confined)
}
