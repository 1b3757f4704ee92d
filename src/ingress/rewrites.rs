//! Regex paths and `rewrite-target`.

use std::collections::HashMap;

use http::HeaderName;

use super::reader::Reader;
use super::rules::Rules;
use crate::base::diagnostic::{Code, Diagnostic, Severity};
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
    /// The value of `X-Forwarded-Prefix` for a rewritten request.
    prefix: Option<Template>,
    /// The patterns of its paths. They are only kept, so that its hosts find them compiled.
    locations: Vec<Pattern>,
}

/// Compiles the pattern by which a path matches on a host that has a regex.
pub fn location_pattern(path: &str) -> Result<Pattern, String> {
    Pattern::new(&format!("^{path}"), true)
}

impl Rewrites {
    pub fn read(rules: &Rules, reader: &mut Reader<'_>) -> Self {
        let mut rewrites = Self {
            use_regex: reader.settings.value(&USE_REGEX),
            ..Self::default()
        };
        let target = reader.settings.get(&REWRITE_TARGET);
        // What no path of a host matches is served under the Ingress's annotations too, as the path /.
        let paths = rules
            .hosts
            .iter()
            .flat_map(|host| &host.paths)
            .map(|rule| rule.path.as_str())
            .chain(["/"]);
        for path in paths {
            let is_rewritten = target.is_some_and(|target| target != path);
            if is_rewritten || rewrites.use_regex {
                match location_pattern(path) {
                    Ok(pattern) => rewrites.locations.push(pattern),
                    Err(cause) => reader.findings.add(Diagnostic::new(
                        Severity::Refuses,
                        Code::InvalidValue,
                        "spec.rules",
                        cause,
                        "correct the path",
                    )),
                }
            }
            if is_rewritten && let Some(target) = target {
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

    /// Adds the rewrite of this path to its route, if it has one.
    pub fn apply(&self, path: &str, route: &mut Route) {
        let Some(Some(rewrite)) = self.by_path.get(path) else {
            return;
        };
        route.script.push(Step::Rewrite(Box::new(rewrite.clone())));
        if let Some((proxying, prefix)) = route.proxying.as_mut().zip(self.prefix.clone()) {
            proxying
                .headers
                .add(HeaderName::from_static("x-forwarded-prefix"), prefix);
        }
    }
}
