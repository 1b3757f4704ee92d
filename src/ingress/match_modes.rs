//! Huawei CCE's annotation, which says how each `ImplementationSpecific` path matches.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::annotations::MATCH_MODES;
use super::path_patterns::covering;
use super::rules::{PathRule, Rules};
use crate::base::diagnostic::{Code, Diagnostic, Field, Severity};
use crate::base::pattern::{Fault, Pattern};
use crate::families::reader::Reader;
use crate::model::hosts::router::Matcher;
use crate::settings::table::extensions::ENABLE_CCE_MATCH_MODES;

const FORM: &str = r#"write a JSON list of {"host": ..., "path": ..., "matchmode": ...}"#;

/// One entry of the annotation's list.
struct Entry {
    /// The host that it is for. Without one, it is for every host.
    host: Option<String>,
    path: String,
    matcher: Matcher,
}

/// Sets the match mode of each path that the annotation lists. An entry with a host beats one without.
pub(super) fn apply(annotations: &BTreeMap<String, String>, rules: &mut Rules, reader: &mut Reader<'_>) {
    let Some(text) = annotations.get(MATCH_MODES).filter(|text| !text.trim().is_empty()) else {
        return;
    };
    if !reader.settings.value(&ENABLE_CCE_MATCH_MODES) {
        let fix = "set enableCCEMatchModes in the ProxyConfig, or remove it";
        reader.findings.add(Diagnostic::warning(
            Code::NoEffect,
            Field::Annotation(MATCH_MODES.into()),
            "it is not read",
            fix,
        ));
        return;
    }
    // A path that matched less than it should would leave its requests to a broader route, which may lack its guards.
    let mut entries = match parse(text) {
        Ok(entries) => entries,
        Err(cause) => {
            reader.findings.add(Diagnostic::new(
                Severity::Refuses,
                Code::InvalidValue,
                Field::Annotation(MATCH_MODES.into()),
                cause,
                FORM,
            ));
            return;
        }
    };
    reader.findings.check_budget(|| Field::Annotation(MATCH_MODES.into()));
    entries.sort_by_key(|entry| entry.host.is_none());
    for Entry { host, path, matcher } in entries {
        let hosts = rules
            .hosts
            .iter_mut()
            .filter(|each| host.as_ref().is_none_or(|host| **host == *each.name));
        let is_meant = |rule: &&mut PathRule| rule.path == path && rule.is_implementation_specific;
        let mut meant = hosts.flat_map(|host| &mut host.paths).filter(is_meant).peekable();
        if meant.peek().is_none() {
            let cause = format!(
                "there is no ImplementationSpecific path {path:?} on {}",
                host.as_deref().unwrap_or("any host")
            );
            reader.findings.add(Diagnostic::warning(
                Code::PartlyIgnored,
                Field::Annotation(MATCH_MODES.into()),
                cause,
                "correct the entry, or remove it",
            ));
        }
        for rule in meant.filter(|rule| rule.mode.is_none()) {
            rule.exact = matches!(matcher, Matcher::Exact(_));
            rule.mode = Some(Box::new(matcher.clone()));
        }
    }
}

fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let list: Vec<BTreeMap<String, Json>> = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let entries = list
        .iter()
        .enumerate()
        .map(|(at, it)| entry(it).map_err(|cause| format!("entry {}: {cause}", at + 1)));
    entries.filter_map(Result::transpose).collect()
}

/// Parses one entry. One without a mode is `None`, since CCE also lists paths that have only other properties.
fn entry(fields: &BTreeMap<String, Json>) -> Result<Option<Entry>, String> {
    let field = |name: &str| match fields
        .iter()
        .find(|(key, _)| key.eq_ignore_ascii_case(name))
        .map(|(_, value)| value)
    {
        None | Some(Json::Null) => Ok(None),
        Some(Json::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        Some(other) => Err(format!("its {name}, {other}, is not text")),
    };
    let Some(mode) = field("matchmode")? else {
        return Ok(None);
    };
    let path = field("path")?.unwrap_or_else(|| "/".into());
    let matcher = match &*mode.trim().to_ascii_uppercase() {
        "STARTS_WITH" => Matcher::Prefix(path.clone()),
        "EQUAL_TO" => Matcher::Exact(path.clone()),
        "REGEX" => Matcher::Regex(pattern(&path)?),
        _ => return Err(format!("{mode:?} is not STARTS_WITH, EQUAL_TO or REGEX")),
    };
    Ok(Some(Entry {
        host: field("host")?.map(|host| host.to_ascii_lowercase()),
        path,
        matcher,
    }))
}

/// Compiles a path of the mode `REGEX`. Past the budget the Ingress is refused, and the pattern is for its fence.
fn pattern(path: &str) -> Result<Pattern, String> {
    let source = format!("^(?:{path})");
    match Pattern::compile(&source, false) {
        Err(Fault::OverBudget) => Ok(covering(path)),
        compiled => compiled.map_err(|fault| fault.describe(&source)),
    }
}
