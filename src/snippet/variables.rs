//! Which variables snippets declare. As in nginx, one may be used before the line that sets it.

use super::syntax::Directive;
use crate::model::template::Declared;

/// Set by ingress-nginx's template, or by nginx modules whose work has no counterpart here. They start empty.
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

/// Those that every snippet and annotation may use.
pub fn predeclared() -> Declared {
    let mut declared = Declared::default();
    ALWAYS_DECLARED.iter().for_each(|name| declared.add(name));
    declared
}

/// A regex's named groups are variables.
pub fn declare_groups(regex: &str, declared: &mut Declared) {
    let groups = ["(?<", "(?P<"].into_iter().flat_map(|start| regex.split(start).skip(1));
    let names = groups.filter_map(|rest| Some(rest.split_once('>')?.0));
    names
        .filter(|name| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_'))
        .for_each(|name| declared.add(name));
}

pub fn declare(directives: &[Directive], declared: &mut Declared) {
    for Directive { name, args, block, .. } in directives {
        let target = match name.as_str() {
            "set" | "auth_request_set" | "set_escape_uri" | "set_unescape_uri" => args.first(),
            "map" | "geo" => args.last(),
            _ => None,
        };
        target.and_then(|target| target.strip_prefix('$')).into_iter().for_each(|name| declared.add(name));
        args.iter().chain([name]).for_each(|text| declare_groups(text, declared));
        block.iter().for_each(|block| declare(block, declared));
    }
}
