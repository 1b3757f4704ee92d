//! ModSecurity as a `ProxyConfig` sets it up.

use std::sync::Arc;

use super::environment::Environment;
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::model::route::firewall::Firewall;
use crate::settings::table::extensions::*;
use crate::settings::{Entry, Values};

use crate::waf::{Program, Source};

/// The fix to suggest when ModSecurity is asked for and this build lacks it.
pub const GET_A_BUILD: &str = "run the image whose tag ends in -waf; `tidegate check --waf` gives its verdicts";

/// The rule sources that the `ProxyConfig` asks for, or `None` if it leaves ModSecurity off.
pub fn global_program(fields: &Values) -> Option<Program> {
    if !fields.is_on(ENABLE_MODSECURITY.declaration.key) {
        return None;
    }
    let mut global = vec![snippet(fields).map_or(Source::Base, |text| Source::Trusted(text.clone()))];
    if fields.get(&ENABLE_OWASP_MODSECURITY_CRS) == Some(&true) {
        global.push(Source::CoreRules);
    }
    Some(Program {
        own: Vec::new(),
        global,
    })
}

/// The text of the ModSecurity snippet, unless it is absent or empty.
pub fn snippet(values: &Values) -> Option<&String> {
    values.get(&MODSECURITY_SNIPPET).filter(|text| !text.is_empty())
}

/// The firewall of the routes that belong to no Ingress. Any finding that is not a warning keeps the spec out.
pub fn global(fields: &Values, environment: &Environment, findings: &mut Vec<Diagnostic>) -> Option<Arc<Firewall>> {
    let field = |entry: &dyn Entry| format!("spec.{}", entry.declaration().field.unwrap_or_default());
    let Some(program) = global_program(fields) else {
        let dependent: [&dyn Entry; 2] = [&MODSECURITY_SNIPPET, &ENABLE_OWASP_MODSECURITY_CRS];
        for entry in dependent
            .into_iter()
            .filter(|entry| fields.is_on(entry.declaration().key))
        {
            let cause = "it has an effect only where enableModsecurity is true";
            findings.push(Diagnostic::warning(
                Code::NoEffect,
                field(entry),
                cause,
                "see to that, or remove it",
            ));
        }
        return None;
    };
    let culprit: &dyn Entry = if snippet(fields).is_some() {
        &MODSECURITY_SNIPPET
    } else {
        &ENABLE_MODSECURITY
    };
    let rules = environment.waf.load(&program);
    if let Some(cause) = rules.failure() {
        findings.push(if environment.waf.has_engine() {
            Diagnostic::new(
                Severity::Refuses,
                Code::InvalidValue,
                field(culprit),
                cause,
                "correct it",
            )
        } else {
            Diagnostic::warning(
                Code::Unsupported,
                field(&ENABLE_MODSECURITY),
                format!("{cause}, so its routes are closed"),
                GET_A_BUILD,
            )
        });
    }
    if let Some((cause, fix)) = snippet(fields).and_then(|text| for_another_version(text, environment)) {
        findings.push(Diagnostic::warning(Code::PartlyIgnored, field(culprit), cause, fix));
    }
    Some(Arc::new(Firewall {
        rules,
        transaction_id: None,
        queue: Default::default(),
    }))
}

/// Returns a warning's cause and fix if `text` has a setting of version 4 of the Core Rule Set, while the installed
/// version 3 is in use.
pub fn for_another_version(text: &str, environment: &Environment) -> Option<(String, &'static str)> {
    let settings = [
        "blocking_paranoia_level",
        "detection_paranoia_level",
        "early_blocking",
        "reporting_level",
    ];
    let found = settings.into_iter().find(|setting| text.contains(setting))?;
    let cause = format!("{found} is of version 4 of the Core Rule Set, and version 3 ignores it");
    environment
        .waf
        .uses_installed_core_rules()
        .then_some((cause, "mount version 4"))
}
