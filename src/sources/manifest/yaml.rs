//! Splitting text into documents, within limits.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value as Json;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, MessageFormatter, Options, Spanned, UserMessageFormatter};

use super::tree::{Lines, Tree};
use super::{Contents, Document, Problem, in_parallel};

const MAX_PROBLEMS: usize = 20;
const PARTS_AT_ONCE: usize = 512;
const MAX_DEPTH: usize = 64;
/// Aliases may repeat this many nodes, and sixteen times as much text, for each byte of their document.
const EXPANSION: usize = 4;

/// Gives each document to `take` as it is read. The result has the problems alone.
pub fn parse(file: Arc<str>, text: &str, mut take: impl FnMut(Document)) -> Contents {
    let mut contents = Contents::default();
    let parts = split_json(text).unwrap_or_else(|| split(text));
    let read = |&(lines_before, part): &(u64, &str)| (lines_before, parse_leniently(&file, lines_before, part));
    for (lines_before, outcome) in parts.chunks(PARTS_AT_ONCE).flat_map(|some| in_parallel(some, read)) {
        if contents.problems.len() == MAX_PROBLEMS {
            let cause = format!("the rest is not read, after {MAX_PROBLEMS} faults");
            contents.problems.push(Problem {
                file: file.clone(),
                line: Some(lines_before + 1),
                cause,
            });
            contents.is_cut_short = true;
            break;
        }
        match outcome {
            Ok((documents, repeat)) => {
                for document in documents {
                    take(document);
                }
                contents.repeats.extend(repeat);
            }
            Err(problem) => contents.problems.push(problem),
        }
    }
    contents
}

/// Helm takes the last value of a key that stands twice, and charts print such keys. In the kinds that people write for
/// tidegate it is a fault, since the first value may be a guard. Also returns what was overlooked.
fn parse_leniently(
    file: &Arc<str>,
    lines_before: u64,
    part: &str,
) -> Result<(Vec<Document>, Option<Problem>), Problem> {
    let problem = match parse_part(file, lines_before, part, DuplicateKeyPolicy::Error) {
        Ok(documents) => return Ok((documents, None)),
        Err(problem) => problem,
    };
    let is_strict = |document: &Document| matches!(document.kind(), "Ingress" | "IngressClass" | "ProxyConfig");
    match parse_part(file, lines_before, part, DuplicateKeyPolicy::LastWins) {
        Ok(documents) if !documents.iter().any(is_strict) => Ok((documents, Some(problem))),
        _ => Err(problem),
    }
}

fn parse_part(
    file: &Arc<str>,
    lines_before: u64,
    part: &str,
    repeats: DuplicateKeyPolicy,
) -> Result<Vec<Document>, Problem> {
    let trees = serde_saphyr::from_multiple_with_options::<Spanned<Tree>>(part, options(part.len(), repeats));
    let trees = trees.map_err(|error| {
        let line = error.location().map_or(1, |location| location.line().max(1));
        let cause = cause(&error, part.lines().nth(line as usize - 1).unwrap_or_default());
        Problem {
            file: file.clone(),
            line: Some(lines_before + line),
            cause,
        }
    })?;
    let mut documents = Vec::new();
    for Spanned { value, defined, .. } in trees {
        let mut lines = Lines {
            line: defined.line(),
            children: value.children,
        };
        lines.shift(lines_before);
        unpack(
            Document {
                file: file.clone(),
                json: value.json,
                lines,
            },
            &mut documents,
        );
    }
    Ok(documents)
}

fn cause(error: &Error, line: &str) -> String {
    let message = UserMessageFormatter.format_message(error);
    let too_deep = || format!("it is nested deeper than the limit of {MAX_DEPTH}");
    match error {
        Error::AliasError { error, .. } => cause(error, line),
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => too_deep(),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            "its aliases expand to many times its size, which is past the limit".into()
        }
        _ if message.contains("recursion limit") => too_deep(),
        _ if line.contains("{{") => "this is a template; give the output of `helm template` instead".into(),
        _ => message.into_owned(),
    }
}

/// The text of the document that holds a line.
pub fn document_at(text: &str, line: u64) -> &str {
    let found = split(text).into_iter().rfind(|(lines_before, _)| *lines_before < line);
    found.map_or(text, |(_, document)| document)
}

/// Cuts before each `---`, as kubectl does, so that a fault stays in its document. Counts the lines before each part.
fn split(text: &str) -> Vec<(u64, &str)> {
    let (mut parts, mut start, mut lines_before, mut offset) = (Vec::new(), 0, 0, 0);
    // Directives belong to the document that the next `---` starts.
    let mut in_directives = false;
    for (index, line) in (0..).zip(text.split_inclusive('\n')) {
        let is_directive = line.starts_with("%YAML") || line.starts_with("%TAG");
        let is_start = line
            .strip_prefix("---")
            .is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        if is_start || is_directive {
            if !in_directives {
                let part = &text[start..offset];
                if !matches!(part.trim(), "" | "---") {
                    parts.push((lines_before, part));
                }
                (start, lines_before) = (offset, index);
            }
            in_directives = is_directive;
        }
        offset += line.len();
    }
    parts.push((lines_before, &text[start..]));
    parts
}

/// Cuts a text of JSON values apart, or `None` if it is not one. `jq` and `kubectl --watch` print values one after
/// another, which is not YAML.
fn split_json(text: &str) -> Option<Vec<(u64, &str)>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let (mut parts, mut start, mut lines_before) = (Vec::new(), 0, 0);
    while let Some(value) = values.next() {
        let part = value.ok().and(text.get(start..values.byte_offset()))?;
        parts.push((lines_before, part));
        (start, lines_before) = (values.byte_offset(), lines_before + part.matches('\n').count() as u64);
    }
    Some(parts)
}

fn options(size: usize, repeats: DuplicateKeyPolicy) -> Options {
    let nodes = (size + 16) * EXPANSION;
    let mut options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        emit_comments: false,
        duplicate_keys: repeats,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_events: nodes * 2,
            max_nodes: nodes,
            max_aliases: nodes,
            max_anchors: nodes,
            max_merge_keys: nodes,
            max_total_scalar_bytes: nodes * 16,
            enforce_alias_anchor_ratio: false,
        },
    };
    options.alias_limits.max_total_replayed_events = nodes;
    options
}

/// Adds a document, or each item of one that is a list. The items of an `IngressList` and its kin take their kind from
/// the list.
fn unpack(mut document: Document, documents: &mut Vec<Document>) {
    // kubectl takes an annotation without a value as an empty one.
    if let Some(Json::Object(annotations)) = document.json.pointer_mut("/metadata/annotations") {
        for value in annotations.values_mut() {
            if value.is_null() {
                *value = "".into();
            }
        }
    }
    let item_kind = document.kind().strip_suffix("List").map(str::to_owned);
    let (Some(item_kind), Some(Json::Array(items))) = (item_kind, document.json.get_mut("items")) else {
        if !document.json.is_null() {
            documents.push(document);
        }
        return;
    };
    let lines = document
        .lines
        .children
        .into_iter()
        .filter(|(name, _)| &**name == "items");
    for (mut json, (_, lines)) in std::mem::take(items)
        .into_iter()
        .zip(lines.flat_map(|(_, items)| items.children))
    {
        if !item_kind.is_empty()
            && let Some(item) = json.as_object_mut()
        {
            item.entry("kind").or_insert_with(|| item_kind.as_str().into());
            item.entry("apiVersion")
                .or_insert_with(|| document.json["apiVersion"].clone());
        }
        unpack(
            Document {
                file: document.file.clone(),
                json,
                lines,
            },
            documents,
        );
    }
}
