//! What can be told of a pattern from the parser's tree of it.

use fancy_regex::{Assertion, Expr};

use super::program::UNBOUNDED;

/// The parts of a sequence. Anything else is its own only part.
pub fn parts(expr: &Expr) -> &[Expr] {
    match expr {
        Expr::Concat(parts) => parts,
        _ => std::slice::from_ref(expr),
    }
}

/// The bytes of fixed text, and whether their case is ignored.
pub fn literal(expr: &Expr) -> Option<(&[u8], bool)> {
    match expr {
        Expr::Literal { val, casei } => Some((val.as_bytes(), *casei)),
        Expr::LiteralBytes { bytes } => Some((bytes, false)),
        _ => None,
    }
}

/// The first part of a sequence, if that is one fixed byte, and whether its case is ignored. It is then in lower case.
pub fn first_byte(parts: &[Expr]) -> Option<(u8, bool)> {
    match literal(parts.first()?)? {
        (&[byte], true) => Some((byte.to_ascii_lowercase(), true)),
        (&[byte], false) => Some((byte, false)),
        _ => None,
    }
}

/// Adds the capturing groups in the order of their numbers.
pub fn collect_groups<'a>(expr: &'a Expr, groups: &mut Vec<&'a Expr>) {
    if matches!(expr, Expr::Group(_)) {
        groups.push(expr);
    }
    for child in expr.children_iter() {
        collect_groups(child, groups);
    }
}

/// Whether every match starts at the start of the text.
pub fn is_anchored(expr: &Expr) -> bool {
    match expr {
        Expr::Assertion(Assertion::StartText) => true,
        Expr::Concat(parts) => parts.first().is_some_and(is_anchored),
        Expr::Alt(branches) => branches.iter().all(is_anchored),
        Expr::Group(inner) => is_anchored(inner),
        _ => false,
    }
}

/// What every text that matches starts with, in lower case.
pub fn lead(root: &Expr) -> Vec<u8> {
    let mut lead = Vec::new();
    if let [Expr::Assertion(Assertion::StartText), rest @ ..] = parts(root) {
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

/// Bounds on how many bytes a match takes: at least the first, and at most the second.
pub fn width(expr: &Expr) -> (u32, u32) {
    if let Some((bytes, _)) = literal(expr) {
        return (bytes.len() as u32, bytes.len() as u32);
    }
    match expr {
        Expr::Any { .. } | Expr::Delegate { .. } => (1, 1),
        Expr::Empty | Expr::Assertion(_) | Expr::LookAround(..) | Expr::Repeat { hi: 0, .. } => (0, 0),
        Expr::Group(inner) => width(inner),
        Expr::AtomicGroup(inner) => width(inner),
        Expr::Concat(parts) => parts.iter().map(width).fold((0, 0), |sum, part| {
            (sum.0.saturating_add(part.0), sum.1.saturating_add(part.1))
        }),
        Expr::Alt(branches) => {
            (branches.iter().map(width)).fold((UNBOUNDED, 0), |all, branch| (all.0.min(branch.0), all.1.max(branch.1)))
        }
        Expr::Repeat { child, lo, hi, .. } => {
            let times = |width: u32, count: usize| width.saturating_mul(u32::try_from(count).unwrap_or(UNBOUNDED));
            let (min, max) = width(child);
            (times(min, *lo), times(max, *hi))
        }
        _ => (0, UNBOUNDED),
    }
}
