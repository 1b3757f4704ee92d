//! What the `ProxyConfig` lets tenants write, in annotations and in policies alike.

use super::Settings;
use super::declaration::{Declaration, Risk};
use super::table::controller::{ALLOW_SNIPPET_ANNOTATIONS, ANNOTATION_VALUE_WORD_BLOCKLIST, ANNOTATIONS_RISK_LEVEL};

/// Why a setting is not allowed.
pub struct Forbidden {
    pub cause: String,
    pub fix: &'static str,
}

/// Fails for a value that has a blocked word.
pub fn check_words(text: &str, global: Settings<'_>) -> Result<(), Forbidden> {
    let mut blocked = global.get(&ANNOTATION_VALUE_WORD_BLOCKLIST).into_iter().flatten();
    match blocked.find(|word| !word.is_empty() && text.contains(*word)) {
        Some(word) => Err(Forbidden {
            cause: format!("it contains {word:?}, which annotationValueWordBlocklist forbids"),
            fix: "remove that",
        }),
        None => Ok(()),
    }
}

/// Fails for a setting that is not allowed, as a snippet or by its risk.
pub fn check_risk(declaration: &Declaration, global: Settings<'_>) -> Result<(), Forbidden> {
    let snippets = global.value(&ALLOW_SNIPPET_ANNOTATIONS);
    if declaration.key.ends_with("-snippet") && !snippets {
        return Err(Forbidden {
            cause: "snippets are not allowed".into(),
            fix: "set allowSnippetAnnotations in the ProxyConfig",
        });
    }
    let usual = if snippets { Risk::Critical } else { Risk::High };
    let allowed = global.get(&ANNOTATIONS_RISK_LEVEL).copied().unwrap_or(usual);
    let risk = declaration.annotation.map(|each| each.risk).unwrap_or_default();
    if risk > allowed {
        return Err(Forbidden {
            cause: format!("its risk is {risk:?}, and {allowed:?} is the most allowed"),
            fix: "raise annotationsRiskLevel in the ProxyConfig",
        });
    }
    Ok(())
}
