//! Huawei CCE's annotation, which says how each `ImplementationSpecific` path matches.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::reader::Reader;
use super::rules::{PathRule, Rules};
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::pattern::Pattern;
use crate::model::router::Matcher;
use crate::settings::table::extensions::ENABLE_CCE_MATCH_MODES;

pub const ANNOTATION: &str = "kubernetes.io/ingress.property";
const FORM: &str = r#"write a JSON list of {"host": ..., "path": ..., "matchmode": ...}"#;

struct Entry {
    /// Without one, it is for every host.
    host: Option<String>,
    path: String,
    matcher: Matcher,
}

pub(super) fn apply(annotations: &BTreeMap<String, String>, rules: &mut Rules, reader: &mut Reader<'_>) {
    let Some(text) = annotations.get(ANNOTATION).filter(|text| !text.trim().is_empty()) else { return };
    if !reader.settings.value(&ENABLE_CCE_MATCH_MODES) {
        let fix = "set enableCCEMatchModes in the ProxyConfig, or remove it";
        return reader.findings.add(Diagnostic::warning(ANNOTATION, "it is not read", fix));
    }
    // A path that matched less than it should would leave its requests to a broader route, which may lack its guards.
    let mut entries = match parse(text) {
        Ok(entries) => entries,
        Err(cause) => return reader.findings.add(Diagnostic::new(Severity::Refuses, ANNOTATION, cause, FORM)),
    };
    entries.sort_by_key(|entry| entry.host.is_none());
    for Entry { host, path, matcher } in entries {
        let hosts = rules.hosts.iter_mut().filter(|each| host.as_ref().is_none_or(|host| *host == each.name));
        let is_meant = |rule: &&mut PathRule| rule.path == path && rule.is_open_to_a_mode;
        let mut meant = hosts.flat_map(|host| &mut host.paths).filter(is_meant).peekable();
        if meant.peek().is_none() {
            let cause = format!(
                "there is no ImplementationSpecific path {path:?} on {}",
                host.as_deref().unwrap_or("any host")
            );
            reader.findings.add(Diagnostic::warning(ANNOTATION, cause, "correct the entry, or remove it"));
        }
        for rule in meant.filter(|rule| rule.mode.is_none()) {
            rule.exact = matches!(matcher, Matcher::Exact(_));
            rule.mode = Some(Box::new(matcher.clone()));
        }
    }
}

fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let list: Vec<BTreeMap<String, Json>> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let entries =
        list.iter().enumerate().map(|(at, it)| entry(it).map_err(|cause| format!("entry {}: {cause}", at + 1)));
    entries.filter_map(Result::transpose).collect()
}

/// CCE also lists paths that have other properties and no mode.
fn entry(fields: &BTreeMap<String, Json>) -> Result<Option<Entry>, String> {
    let field = |name: &str| match fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    {
        None | Some(Json::Null) => Ok(None),
        Some(Json::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        Some(other) => Err(format!("its {name}, {other}, is not text")),
    };
    let Some(mode) = field("matchmode")? else { return Ok(None) };
    let path = field("path")?.unwrap_or_else(|| "/".into());
    let matcher = match &*mode.trim().to_ascii_uppercase() {
        "STARTS_WITH" => Matcher::Prefix(path.clone()),
        "EQUAL_TO" => Matcher::Exact(path.clone()),
        "REGEX" => Matcher::Regex(Pattern::new(&format!("^(?:{path})"), false)?),
        _ => return Err(format!("{mode:?} is not STARTS_WITH, EQUAL_TO or REGEX")),
    };
    Ok(Some(Entry { host: field("host")?.map(|host| host.to_ascii_lowercase()), path, matcher }))
}
