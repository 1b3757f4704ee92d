//! What is changed in a backend's response: redirects and cookies.

use crate::base::pattern::Pattern;
use crate::script::template::Template;

/// `proxy_redirect` and `proxy_cookie_*`. In each list the first rule that matches applies.
#[derive(Clone, Debug, Default)]
pub struct ResponseRewrites {
    pub redirects: Vec<Replacement>,
    pub cookie_domains: Vec<Replacement>,
    pub cookie_paths: Vec<Replacement>,
    pub cookie_flags: Vec<CookieFlags>,
}

/// One rule of `proxy_redirect`, `proxy_cookie_domain` or `proxy_cookie_path`.
#[derive(Clone, Debug)]
pub struct Replacement {
    pub from: Find,
    pub to: Template,
}

impl Replacement {
    /// Parses a rule. `from` is text, `~regex` or `~*regex`. A domain's leading dots do not count, and its regex
    /// ignores case.
    pub fn parse(
        from: &str,
        to: &str,
        is_domain: bool,
        parse: &dyn Fn(&str) -> Result<Template, String>,
    ) -> Result<Self, String> {
        let bare = |text| {
            if is_domain && !from.starts_with('~') {
                str::trim_start_matches(text, '.')
            } else {
                text
            }
        };
        let find = match (from.strip_prefix("~*"), from.strip_prefix('~')) {
            (Some(source), _) => Find::Pattern(Pattern::new(source, true)?),
            (_, Some(source)) => Find::Pattern(Pattern::new(source, is_domain)?),
            _ => Find::Text(parse(bare(from))?),
        };
        Ok(Self {
            from: find,
            to: parse(bare(to))?,
        })
    }
}

/// What a rule looks for.
#[derive(Clone, Debug)]
pub enum Find {
    Text(Template),
    /// A regex. A value that matches is replaced whole.
    Pattern(Pattern),
}

/// One rule of `proxy_cookie_flags`.
#[derive(Clone, Debug)]
pub struct CookieFlags {
    pub name: Find,
    /// Each attribute by its lower-case name, and what it becomes. `None` removes it, as `nosecure` does.
    pub attributes: Vec<(&'static str, Option<&'static str>)>,
}
