//! Names and messages that fit the API server's limits.

use sha1::{Digest, Sha1};

use crate::base::diagnostic::{Diagnostic, Severity};
use crate::compile::IngressReport;

/// The limit of an Event's note.
const MESSAGE_BYTES: usize = 1024;
const ELLIPSIS: &str = " ... ";

/// Sixteen hex digits that every replica and every version derives alike.
pub fn digest(parts: &[&str]) -> String {
    hex::encode(&Sha1::digest(parts.join("\0"))[..8])
}

/// A valid object name: the start of `name`, which is one too, and a digest.
pub fn derived_name(name: &str, parts: &[&str]) -> String {
    format!(
        "{}.{}",
        name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']),
        digest(parts)
    )
}

/// One line of limited length. A long one loses its middle, since the subject comes first and the fix last.
pub fn message(text: impl ToString) -> String {
    let text = text.to_string().replace(char::is_control, " ");
    if text.len() <= MESSAGE_BYTES {
        return text;
    }
    let half = (MESSAGE_BYTES - ELLIPSIS.len()) / 2;
    [
        &text[..text.floor_char_boundary(half)],
        ELLIPSIS,
        &text[text.ceil_char_boundary(text.len() - half)..],
    ]
    .concat()
}

pub fn summary(diagnostics: &[Diagnostic]) -> String {
    message(
        diagnostics
            .iter()
            .map(Diagnostic::to_string)
            .collect::<Vec<_>>()
            .join(" | "),
    )
}

/// The diagnostics of an Ingress, the gravest first, each with its message.
pub fn findings(report: &IngressReport) -> impl Iterator<Item = (&Diagnostic, String)> {
    let of = |severity| {
        report
            .diagnostics
            .iter()
            .filter(move |diagnostic| diagnostic.severity == severity)
    };
    [Severity::Refuses, Severity::Closes, Severity::Warning]
        .into_iter()
        .flat_map(of)
        .map(|diagnostic| {
            let kept = report.serving_previous && diagnostic.severity == Severity::Refuses;
            let outcome = if kept {
                " (the version before this edit is still served)"
            } else {
                ""
            };
            (diagnostic, message(format_args!("{diagnostic}{outcome}")))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_keeps_both_ends_on_one_line() {
        let shortened = message(format!("subject:\n{} the fix", "é".repeat(2000)));
        assert!(shortened.len() <= MESSAGE_BYTES);
        assert!(shortened.starts_with("subject: é") && shortened.ends_with("é the fix"));
    }

    #[test]
    fn a_name_cut_at_a_separator_stays_valid() {
        let name = derived_name(&format!("{}-.{}", "a".repeat(198), "b".repeat(53)), &["x"]);
        assert_eq!(name, format!("{}.11f6ad8ec52a2984", "a".repeat(198)));
    }
}
