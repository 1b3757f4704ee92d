//! `${NAME}`, which Flux or `envsubst` replaces before a manifest is applied. nginx writes its variables so too.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::sources::manifest::MAX_FILE_SIZE;

/// The values of `--var`.
pub type Variables = BTreeMap<String, String>;

/// The groups are Flux's escape, the name, and a default.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\$?)\$\{([A-Za-z_]\w*)(?::?[=-]([^{}\n]*))?\}").expect("a constant"));

/// Replaces each placeholder that has a value or a default, and leaves the others.
pub fn fill_in<'a>(text: &'a str, variables: &Variables) -> Result<Cow<'a, str>, String> {
    let mut size = text.len() as u64;
    let filled = PLACEHOLDER.replace_all(text, |found: &Captures<'_>| {
        let default = found.get(3).map(|default| default.as_str());
        let value = match variables.get(&found[2]).map(String::as_str).or(default) {
            // `$${name}` keeps a variable of nginx from being replaced.
            _ if !found[1].is_empty() => &found[0][1..],
            Some(value) => value,
            None => &found[0],
        };
        size += value.len().saturating_sub(found[0].len()) as u64;
        if size > MAX_FILE_SIZE {
            String::new()
        } else {
            value.to_owned()
        }
    });
    if size > MAX_FILE_SIZE {
        return Err(format!(
            "with --var filled in, it is larger than the limit of {} MiB",
            MAX_FILE_SIZE >> 20
        ));
    }
    Ok(filled)
}

/// The names of what may be placeholders in a value.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    PLACEHOLDER
        .captures_iter(text)
        .filter_map(|found| Some(found.get(2)?.as_str()))
}
