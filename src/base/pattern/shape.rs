//! What can be told of a pattern from the engine's tree of it.

use fancy_regex::{Assertion, Expr};

/// What every text that matches starts with, in lower case.
pub fn lead(root: &Expr) -> Vec<u8> {
    let mut lead = Vec::new();
    if let Expr::Concat(parts) = root
        && let [Expr::Assertion(Assertion::StartText), rest @ ..] = &parts[..]
    {
        for part in rest {
            if !extend_lead(part, &mut lead) {
                break;
            }
        }
    }
    lead
}

/// Returns whether all of `expr` was fixed text, so that the lead goes on after it.
fn extend_lead(expr: &Expr, lead: &mut Vec<u8>) -> bool {
    match expr {
        Expr::Literal { val, .. } if val.is_ascii() => {
            lead.extend(val.bytes().map(|byte| byte.to_ascii_lowercase()));
            true
        }
        Expr::Group(inner) => extend_lead(inner, lead),
        Expr::Concat(parts) => parts.iter().all(|part| extend_lead(part, lead)),
        Expr::Assertion(_) | Expr::LookAround(..) => true,
        _ => false,
    }
}

/// Whether a round of some loop may match nothing.
pub fn has_empty_rounds(root: &Expr) -> bool {
    root.has_descendant_or_self(|expr| matches!(expr, Expr::Repeat { child, hi: 2.., .. } if may_be_empty(child)))
}

fn may_be_empty(expr: &Expr) -> bool {
    match expr {
        Expr::Literal { .. } | Expr::LiteralBytes { .. } | Expr::Any { .. } | Expr::Delegate { .. } => false,
        Expr::Concat(parts) => parts.iter().all(may_be_empty),
        Expr::Alt(branches) => branches.iter().any(may_be_empty),
        Expr::Group(inner) => may_be_empty(inner),
        Expr::AtomicGroup(inner) => may_be_empty(inner),
        Expr::Repeat { child, lo, .. } => *lo == 0 || may_be_empty(child),
        _ => true,
    }
}

/// Whether what one part has taken, and not only that it can match, decides if the rest does.
pub fn depends_on_spans(root: &Expr) -> bool {
    root.has_descendant_or_self(|expr| {
        matches!(
            expr,
            Expr::AtomicGroup(_) | Expr::Backref { .. } | Expr::BackrefExistsCondition { .. }
        )
    })
}
