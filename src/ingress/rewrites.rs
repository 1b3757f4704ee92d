//! Regex paths and `rewrite-target`.

use std::collections::HashMap;

use http::HeaderName;

use super::reader::Reader;
use super::rules::Rules;
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::pattern::Pattern;
use crate::model::rewrite::{Flag, Rewrite};
use crate::model::route::Route;
use crate::model::script::Step;
use crate::model::template::Template;
use crate::settings::table::routing::*;

#[derive(Default)]
pub struct Rewrites {
    use_regex: bool,
    /// For each path that `rewrite-target` changes.
    by_path: HashMap<String, Option<Rewrite>>,
    prefix: Option<Template>,
    /// Kept, so that its hosts find them compiled.
    locations: Vec<Pattern>,
}

/// How a path matches on a host that has a regex.
pub fn location_pattern(path: &str) -> Result<Pattern, String> {
    Pattern::new(&format!("^{path}"), true)
}

impl Rewrites {
    pub fn read(rules: &Rules, reader: &mut Reader<'_>) -> Self {
        let mut rewrites = Self { use_regex: reader.settings.value(&USE_REGEX), ..Self::default() };
        let target = reader.settings.get(&REWRITE_TARGET);
        // What no path of a host matches is served under the Ingress's annotations too, as the path /.
        let paths = || rules.hosts.iter().flat_map(|host| &host.paths).map(|rule| rule.path.as_str()).chain(["/"]);
        for path in paths() {
            let is_rewritten = target.is_some_and(|target| target != path);
            match (is_rewritten || rewrites.use_regex).then(|| location_pattern(path)) {
                Some(Ok(pattern)) => rewrites.locations.push(pattern),
                Some(Err(cause)) => {
                    reader.findings.add(Diagnostic::new(Severity::Refuses, "spec.rules", cause, "correct the path"))
                }
                None => {}
            }
            if let Some(target) = target.filter(|_| is_rewritten) {
                let rewrite = Pattern::new(path, true).ok().and_then(|pattern| {
                    let rewrite = Rewrite::new(Some(pattern), target, Flag::Break, &|text| reader.parse_template(text));
                    reader.or_refuse(&REWRITE_TARGET, rewrite)
                });
                rewrites.by_path.insert(path.into(), rewrite);
            }
        }
        if target.is_none() {
            reader.warn_unread("rewrite-target rewrites", X_FORWARDED_PREFIX.declaration.key);
        }
        rewrites.prefix = reader.template(&X_FORWARDED_PREFIX);
        rewrites
    }

    pub fn wants_regex(&self, path: &str) -> bool {
        self.use_regex || self.by_path.contains_key(path)
    }

    pub fn apply(&self, path: &str, route: &mut Route) {
        let Some(Some(rewrite)) = self.by_path.get(path) else { return };
        route.script.push(Step::Rewrite(Box::new(rewrite.clone())));
        if let Some((proxying, prefix)) = route.proxying.as_mut().zip(self.prefix.clone()) {
            proxying.headers.add(HeaderName::from_static("x-forwarded-prefix"), prefix);
        }
    }
}
