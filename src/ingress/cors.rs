//! CORS, as the two `if` blocks of ingress-nginx's template.

use std::sync::{Arc, LazyLock};

use http::{HeaderName, header};
use regex::Regex;

use super::reader::Reader;
use crate::model::diagnostic::Severity;
use crate::model::headers::HeaderEdit;
use crate::model::pattern::Pattern;
use crate::model::script::{Branch, Condition, Step};
use crate::model::template::Template;
use crate::model::variable::{Builtin, Variable};
use crate::settings::table::routing::*;

/// Group 1 is the scheme, without which ingress-nginx skips the entry.
static ORIGIN: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"^([a-z]+://)?(\*\.)?[A-Za-z0-9.-]*(:[0-9]+)?$"));

pub fn steps(reader: &mut Reader<'_>) -> Vec<Step> {
    let settings = reader.settings;
    if !settings.value(&ENABLE_CORS) {
        reader.warn_unread("enable-cors is true", "cors-");
        return Vec::new();
    }
    let origin = Variable::header(header::ORIGIN);
    let (condition, allowed_origin) = match origins(reader) {
        None => (Condition::Always, Template::literal("*")),
        Some(listed) => match Pattern::new(&format!("(?:{})$", listed.join("|")), true) {
            Ok(pattern) if !listed.is_empty() => (Condition::Matches(origin.clone(), pattern), origin.into()),
            _ => return Vec::new(),
        },
    };
    let text = |setting| settings.get(setting).map(Template::literal);
    let headers: [(HeaderName, Option<Template>); 6] = [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, Some(allowed_origin)),
        (
            header::ACCESS_CONTROL_ALLOW_CREDENTIALS,
            settings.value(&CORS_ALLOW_CREDENTIALS).then(|| Template::literal("true")),
        ),
        (header::ACCESS_CONTROL_ALLOW_METHODS, text(&CORS_ALLOW_METHODS)),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, text(&CORS_ALLOW_HEADERS)),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, text(&CORS_EXPOSE_HEADERS)),
        (header::ACCESS_CONTROL_MAX_AGE, Some(Template::literal(settings.value(&CORS_MAX_AGE).to_string()))),
    ];
    let mut branch = Branch::default();
    headers
        .into_iter()
        .filter_map(|(name, value)| Some(HeaderEdit::set(name, value?)))
        .for_each(|edit| branch.response_headers.edit(edit));
    let is_preflight = Condition::Equals(Variable::Builtin(Builtin::RequestMethod), Template::literal("OPTIONS"));
    vec![Step::If {
        condition,
        then: vec![Step::when(is_preflight, Step::status(204))],
        branch: Some(Arc::new(branch)),
    }]
}

/// The allowed origins as regexes, or `None` for all.
fn origins(reader: &mut Reader<'_>) -> Option<Vec<String>> {
    let text = reader.settings.value(&CORS_ALLOW_ORIGIN);
    let entries: Vec<&str> = text.split(',').map(str::trim).filter(|entry| !entry.is_empty()).collect();
    if entries.is_empty() || entries.contains(&"*") {
        return None;
    }
    let (mut allowed, fix) = (Vec::new(), "write scheme://host or scheme://host:port, with no path");
    for entry in entries {
        match ORIGIN.as_ref().ok().and_then(|regex| regex.captures(entry)) {
            Some(parts) if entry == "null" || parts.get(1).is_some() => {
                allowed.push(regex::escape(entry).replacen(r"\*", "[A-Za-z0-9-]+", 1));
            }
            None if reader.options.validate_annotations => {
                let cause = format!("{entry:?} is not an origin, so no origin is allowed");
                reader.report(Severity::Warning, &CORS_ALLOW_ORIGIN, cause, fix);
                return Some(Vec::new());
            }
            _ => reader.report(
                Severity::Warning,
                &CORS_ALLOW_ORIGIN,
                format!("{entry:?} is not an origin, so it is skipped"),
                fix,
            ),
        }
    }
    Some(allowed)
}
