//! CORS, as the two `if` blocks of ingress-nginx's template.

use std::sync::{Arc, LazyLock};

use http::{HeaderName, header};
use regex::Regex;

use super::reader::Reader;
use crate::base::diagnostic::{Code, Severity};
use crate::base::pattern::Pattern;
use crate::model::reason::Reason;
use crate::model::route::response_headers::HeaderEdit;
use crate::model::route::steps::{Branch, Condition, Step};
use crate::script::template::Template;
use crate::script::variable::{Builtin, Variable};
use crate::settings::table::routing::*;

/// Matches one entry of `cors-allow-origin`. Group 1 is the scheme, without which ingress-nginx skips the entry.
static ORIGIN: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"^([a-z]+://)?(\*\.)?[A-Za-z0-9.-]*(:[0-9]+)?$"));

/// Makes the steps that set the CORS headers for allowed origins and answer their preflight requests.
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
            _ => {
                reader.check_budget(&CORS_ALLOW_ORIGIN);
                return Vec::new();
            }
        },
    };
    let text = |setting| settings.get(setting).map(Template::literal);
    let headers: [(HeaderName, Option<Template>); 6] = [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, Some(allowed_origin)),
        (
            header::ACCESS_CONTROL_ALLOW_CREDENTIALS,
            if settings.value(&CORS_ALLOW_CREDENTIALS) {
                Some(Template::literal("true"))
            } else {
                None
            },
        ),
        (header::ACCESS_CONTROL_ALLOW_METHODS, text(&CORS_ALLOW_METHODS)),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, text(&CORS_ALLOW_HEADERS)),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, text(&CORS_EXPOSE_HEADERS)),
        (
            header::ACCESS_CONTROL_MAX_AGE,
            Some(Template::literal(settings.value(&CORS_MAX_AGE).to_string())),
        ),
    ];
    let mut branch = Branch::default();
    for (name, value) in headers {
        if let Some(value) = value {
            branch.response_headers.edit(HeaderEdit::set(name, value));
        }
    }
    let is_preflight = Condition::Equals(Variable::Builtin(Builtin::RequestMethod), Template::literal("OPTIONS"));
    vec![Step::If {
        condition,
        then: vec![Step::when(is_preflight, Step::reply(Reason::CorsPreflight))],
        branch: Some(Arc::new(branch)),
    }]
}

/// The allowed origins as regexes, or `None` for all.
fn origins(reader: &mut Reader<'_>) -> Option<Vec<String>> {
    let text = reader.settings.value(&CORS_ALLOW_ORIGIN);
    let entries: Vec<&str> = text
        .split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
        .collect();
    if entries.is_empty() || entries.contains(&"*") {
        return None;
    }
    let mut allowed = Vec::new();
    let fix = "write scheme://host or scheme://host:port, with no path";
    for entry in entries {
        match ORIGIN.as_ref().ok().and_then(|regex| regex.captures(entry)) {
            Some(parts) if entry == "null" || parts.get(1).is_some() => {
                allowed.push(regex::escape(entry).replacen(r"\*", "[A-Za-z0-9-]+", 1));
            }
            None if reader.options.validate_annotations => {
                let cause = format!("{entry:?} is not an origin, so no origin is allowed");
                reader.report(Severity::Warning, Code::InvalidValue, &CORS_ALLOW_ORIGIN, cause, fix);
                return Some(Vec::new());
            }
            _ => reader.report(
                Severity::Warning,
                Code::PartlyIgnored,
                &CORS_ALLOW_ORIGIN,
                format!("{entry:?} is not an origin, so it is skipped"),
                fix,
            ),
        }
    }
    Some(allowed)
}
