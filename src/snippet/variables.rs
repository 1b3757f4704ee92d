//! Which variables snippets declare. As in nginx, one may be used before the line that sets it.

use super::syntax::Directive;
use crate::script::template::Declared;

/// The variables that are set by ingress-nginx's template, or by nginx modules whose work has no counterpart here. They
/// start empty.
pub(super) const ALWAYS_DECLARED: &[&str] = &[
    "auth_cookie",
    "balancer_ewma_score",
    "cors",
    "gzip_ratio",
    "loggable",
    "nginx_version",
    "pipe",
    "subdomain",
    "upstream_cache_status",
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
            "set" | "auth_request_set" | "set_escape_uri" | "set_unescape_uri" => args.first(),
            "map" | "geo" => args.last(),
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
