//! Regex paths and `rewrite-target`.

use std::collections::HashMap;

use http::HeaderName;

use super::reader::Reader;

use crate::base::pattern::Pattern;
use crate::model::route::Route;
use crate::model::route::steps::Step;
use crate::script::rewrite::{Flag, Rewrite};
use crate::script::template::Template;
use crate::settings::table::routing::*;

/// Which paths of an Ingress are regexes, and how each is rewritten.
#[derive(Default)]
pub struct Rewrites {
    use_regex: bool,
    /// The rewrite of each path that `rewrite-target` changes. A faulty one is `None`.
    by_path: HashMap<String, Option<Rewrite>>,
    /// A policy's rewrite, without a pattern.
    of_any_path: Option<Box<Rewrite>>,
    /// The value of `X-Forwarded-Prefix` for a rewritten request.
    prefix: Option<Template>,
}

impl Rewrites {
    pub fn read(paths: &[&str], reader: &mut Reader<'_>) -> Self {
        let mut rewrites = Self::without_targets(reader);
        let target = reader.settings.get(&REWRITE_TARGET);
        // What no path of a host matches is served under the Ingress's annotations too, as the path /.
        for path in paths.iter().copied().chain(["/"]) {
            if let Some(target) = target.filter(|target| *target != path) {
                let rewrite = Pattern::new(path, true).ok().and_then(|pattern| {
                    let rewrite = Rewrite::new(Some(pattern), target, Flag::Break, &|text| reader.parse_template(text));
                    reader.or_refuse(&REWRITE_TARGET, rewrite)
                });
                reader.check_budget(&REWRITE_TARGET);
                rewrites.by_path.insert(path.into(), rewrite);
            }
        }
        rewrites
    }

    fn without_targets(reader: &mut Reader<'_>) -> Self {
        if reader.settings.get(&REWRITE_TARGET).is_none() {
            reader.warn_unread("rewrite-target rewrites", X_FORWARDED_PREFIX.declaration.key);
        }
        Self {
            use_regex: reader.settings.value(&USE_REGEX),
            prefix: reader.template(&X_FORWARDED_PREFIX),
            ..Self::default()
        }
    }

    /// Reads the rewrite of a policy, which does not know its paths. `apply_for` gives it those.
    pub fn read_for_any_path(reader: &mut Reader<'_>) -> Self {
        let mut rewrites = Self::without_targets(reader);
        if let Some(target) = reader.settings.get(&REWRITE_TARGET) {
            let rewrite = Rewrite::new(None, target, Flag::Break, &|text| reader.parse_template(text));
            rewrites.of_any_path = reader.or_refuse(&REWRITE_TARGET, rewrite).map(Box::new);
        }
        rewrites
    }

    /// Frees the rewrites of an Ingress that is refused.
    pub fn forget_targets(&mut self) {
        for rewrite in self.by_path.values_mut() {
            *rewrite = None;
        }
    }

    pub fn wants_regex(&self, path: &str) -> bool {
        self.use_regex || self.by_path.contains_key(path)
    }

    /// Adds the rewrite of this path to its route, if it has one.
    pub fn apply(&self, path: &str, route: &mut Route) {
        if let Some(Some(rewrite)) = self.by_path.get(path) {
            route.script.push(Step::Rewrite(Box::new(rewrite.clone())));
            self.add_prefix(route);
        }
    }

    /// Adds a policy's rewrite. The first of the patterns that matches gives the groups, and `None` matches any path.
    pub fn apply_for(&self, patterns: &[Option<Pattern>], route: &mut Route) {
        let Some(rewrite) = &self.of_any_path else { return };
        for pattern in patterns.iter().cloned() {
            route.script.push(Step::Rewrite(Box::new(Rewrite {
                pattern,
                ..Rewrite::clone(rewrite)
            })));
        }
        self.add_prefix(route);
    }

    fn add_prefix(&self, route: &mut Route) {
        if let Some((proxying, prefix)) = route.proxying.as_mut().zip(self.prefix.clone()) {
            proxying
                .headers
                .add(HeaderName::from_static("x-forwarded-prefix"), prefix);
        }
    }
}
