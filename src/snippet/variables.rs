//! Which variables snippets declare. As in nginx, one may be used before the line that sets it.

use super::syntax::Directive;
use crate::model::observe::{SPAN_ID, TRACE_ID, TRACEPARENT};
use crate::script::template::Declared;

/// The variables that ingress-nginx's template or a trace sets. They start empty.
pub(super) const ALWAYS_DECLARED: &[&str] = &[
    "auth_cookie",
    "balancer_ewma_score",
    "cors",
    "loggable",
    "subdomain",
    SPAN_ID,
    TRACE_ID,
    TRACEPARENT,
];

/// Returns the variables that every snippet and annotation may use.
pub fn predeclared() -> Declared {
    let mut declared = Declared::default();
    for name in ALWAYS_DECLARED {
        declared.add(name);
    }
    declared
}

/// Declares each named group of a regex as a variable.
pub fn declare_groups(regex: &str, declared: &mut Declared) {
    let groups = ["(?<", "(?P<"].into_iter().flat_map(|start| regex.split(start).skip(1));
    let names = groups.filter_map(|rest| Some(rest.split_once('>')?.0));
    for name in names {
        if name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') {
            declared.add(name);
        }
    }
}

/// Declares every variable that these directives set, at any depth.
pub fn declare(directives: &[Directive], declared: &mut Declared) {
    for Directive { name, args, block, .. } in directives {
        let target = match name.as_str() {
            // Those that tidegate lacks count too, so that the fault is found in the directive and not in its variable.
            "set" | "auth_request_set" | "js_set" | "js_var" => args.first(),
            _ if name.starts_with("set_") => args.first(),
            "map" | "geo" | "split_clients" => args.last(),
            _ => None,
        };
        if let Some(variable) = target.and_then(|target| target.strip_prefix('$')) {
            declared.add(variable);
        }
        for text in args.iter().chain([name]) {
            declare_groups(text, declared);
        }
        if let Some(block) = block {
            declare(block, declared);
        }
    }
}
