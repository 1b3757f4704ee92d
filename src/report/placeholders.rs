//! `${NAME}`, which Flux or `envsubst` replaces before a manifest is applied. nginx writes its variables so too.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::sources::manifest::MAX_FILE_SIZE;

/// The values of `--var`.
pub type Variables = BTreeMap<String, String>;

/// The groups are Flux's escape, the name, and what follows the name. The last is a name without braces, in capitals.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\$?)\$\{([A-Za-z_]\w*)([-:=/%#^,][^{}\n]*)?\}|\$([A-Z][A-Z0-9_]*)\b").expect("a constant")
});

/// Replaces each placeholder that has a value or a default, and leaves the others.
pub fn fill_in<'a>(text: &'a str, variables: &Variables) -> Result<Cow<'a, str>, String> {
    let mut size = text.len() as u64;
    let filled = PLACEHOLDER.replace_all(text, |found: &Captures<'_>| {
        let value = value_of(found, variables).unwrap_or_else(|| found[0].to_owned());
        size += value.len().saturating_sub(found[0].len()) as u64;
        if size > MAX_FILE_SIZE { String::new() } else { value }
    });
    if size > MAX_FILE_SIZE {
        return Err(format!(
            "with --var filled in, it is larger than the limit of {} MiB",
            MAX_FILE_SIZE >> 20
        ));
    }
    Ok(filled)
}

fn value_of(found: &Captures<'_>, variables: &Variables) -> Option<String> {
    if let Some(bare) = found.get(4) {
        return variables.get(bare.as_str()).cloned();
    }
    // `$${name}` keeps a variable of nginx from being replaced.
    if !found[1].is_empty() {
        return Some(found[0][1..].into());
    }
    let (value, rest) = (variables.get(&found[2]), found.get(3).map_or("", |rest| rest.as_str()));
    if let Some(default) = rest.trim_start_matches(':').strip_prefix(['=', '-']) {
        return Some(value.map_or(default, String::as_str).into());
    }
    match rest.splitn(3, '/').collect::<Vec<_>>()[..] {
        [""] => value.cloned(),
        ["", "", every] => {
            let (from, to) = every
                .split_once('/')
                .filter(|(from, to)| !from.is_empty() && to.len() <= MAX_REPLACEMENT)?;
            Some(value?.replace(from, to))
        }
        ["", from, to] => Some(value?.replacen(from, to, 1)),
        _ => None,
    }
}

const MAX_REPLACEMENT: usize = 256;

/// The names of what `envsubst` would also replace, such as `$HOST`.
pub fn bare_names(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER
        .captures_iter(text)
        .filter_map(|found| Some(found.get(4)?.as_str()))
}

/// The names of what may be placeholders in a value.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER
        .captures_iter(text)
        .filter_map(|found| Some(found.get(2)?.as_str()))
}
