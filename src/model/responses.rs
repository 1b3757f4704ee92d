//! What is changed in a backend's response: redirects and cookies.

use http::HeaderMap;

use super::exchange::Exchange;
use super::headers::header_value;
use super::pattern::{Pattern, TooComplex};
use super::template::Template;

/// `proxy_redirect` and `proxy_cookie_*`. In each list the first rule that matches applies.
#[derive(Clone, Debug, Default)]
pub struct ResponseRewrites {
    pub redirects: Vec<Replacement>,
    pub cookie_domains: Vec<Replacement>,
    pub cookie_paths: Vec<Replacement>,
    pub cookie_flags: Vec<CookieFlags>,
}

#[derive(Clone, Debug)]
pub struct Replacement {
    pub from: Find,
    pub to: Template,
}

impl Replacement {
    /// `from` is text, `~regex` or `~*regex`. A domain's leading dots do not count, and its regex ignores case.
    pub fn parse(
        from: &str,
        to: &str,
        is_domain: bool,
        parse: &dyn Fn(&str) -> Result<Template, String>,
    ) -> Result<Self, String> {
        let bare = |text| if is_domain && !from.starts_with('~') { str::trim_start_matches(text, '.') } else { text };
        let find = match (from.strip_prefix("~*"), from.strip_prefix('~')) {
            (Some(source), _) => Find::Pattern(Pattern::new(source, true)?),
            (_, Some(source)) => Find::Pattern(Pattern::new(source, is_domain)?),
            _ => Find::Text(parse(bare(from))?),
        };
        Ok(Self { from: find, to: parse(bare(to))? })
    }
}

#[derive(Clone, Debug)]
pub enum Find {
    Text(Template),
    /// All of a value that matches is replaced.
    Pattern(Pattern),
}

#[derive(Clone, Debug)]
pub struct CookieFlags {
    pub name: Find,
    /// Each attribute by its lower-case name, and what it becomes: nothing, for `nosecure` and its kin.
    pub attributes: Vec<(&'static str, Option<&'static str>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Compare {
    Start,
    Domain,
}

fn replace(
    rules: &[Replacement],
    value: &[u8],
    compare: Compare,
    exchange: &mut Exchange,
) -> Result<Option<Vec<u8>>, TooComplex> {
    for Replacement { from, to } in rules {
        let (before, after) = match from {
            Find::Pattern(pattern) if exchange.capture(pattern, value)? => (&[][..], &[][..]),
            Find::Text(from) if compare == Compare::Start && value.starts_with(&from.render(exchange)) => {
                (&[][..], &value[from.render(exchange).len()..])
            }
            Find::Text(from) if compare == Compare::Domain => {
                let (dot, domain) = value.split_at(usize::from(value.starts_with(b".")));
                if !domain.eq_ignore_ascii_case(&from.render(exchange)) {
                    continue;
                }
                (dot, &[][..])
            }
            _ => continue,
        };
        return Ok(Some([before, &to.render(exchange), after].concat()));
    }
    Ok(None)
}

impl ResponseRewrites {
    pub fn apply(&self, exchange: &mut Exchange, headers: &mut HeaderMap) -> Result<(), TooComplex> {
        for (name, value) in headers.iter_mut() {
            let text = value.as_bytes();
            let changed = match name.as_str() {
                "location" => {
                    replace(&self.redirects, text, Compare::Start, exchange)?.map(|new| exchange.absolute_location(new))
                }
                "refresh" => match text
                    .windows(4)
                    .position(|four| four.eq_ignore_ascii_case(b"url="))
                    .map(|at| text.split_at(at + 4))
                {
                    Some((start, url)) => {
                        replace(&self.redirects, url, Compare::Start, exchange)?.map(|new| [start, &new].concat())
                    }
                    None => None,
                },
                "set-cookie" => self.cookie(text, exchange)?,
                _ => None,
            };
            if let Some(changed) = changed {
                *value = header_value(changed);
            }
        }
        Ok(())
    }

    fn cookie(&self, line: &[u8], exchange: &mut Exchange) -> Result<Option<Vec<u8>>, TooComplex> {
        let split = |part: &[u8]| {
            let (name, value) = part.split_at(part.iter().position(|b| *b == b'=').unwrap_or(part.len()));
            (name.trim_ascii().to_vec(), value.strip_prefix(b"=").map(|value| value.trim_ascii().to_vec()))
        };
        let before: Vec<_> = line.split(|b| *b == b';').map(split).filter(|(name, _)| !name.is_empty()).collect();
        let mut parts = before.clone();
        for (name, value) in parts.iter_mut().skip(1).filter_map(|(name, value)| Some((name, value.as_mut()?))) {
            let (rules, compare) = match name.to_ascii_lowercase().as_slice() {
                b"domain" => (&self.cookie_domains, Compare::Domain),
                b"path" => (&self.cookie_paths, Compare::Start),
                _ => continue,
            };
            *value = replace(rules, value, compare, exchange)?.unwrap_or(std::mem::take(value));
        }
        for (name, wanted) in self.flags_for(before.first().map_or(&[], |(name, _)| name), exchange)? {
            let at =
                parts.iter().skip(1).position(|(held, _)| held.eq_ignore_ascii_case(name.as_bytes())).map(|at| at + 1);
            match (at, wanted.map(|wanted| split(wanted.as_bytes()))) {
                (Some(at), Some((_, value))) => parts[at].1 = value,
                (Some(at), None) => drop(parts.remove(at)),
                (None, wanted) => parts.extend(wanted),
            }
        }
        let join = |(name, value): &(Vec<u8>, Option<Vec<u8>>)| {
            value.as_ref().map_or(name.clone(), |value| [name, &b"="[..], value].concat())
        };
        Ok((parts != before).then(|| parts.iter().map(join).collect::<Vec<_>>().join(&b"; "[..])))
    }

    fn flags_for(
        &self,
        cookie: &[u8],
        exchange: &Exchange,
    ) -> Result<&[(&'static str, Option<&'static str>)], TooComplex> {
        for rule in &self.cookie_flags {
            let matches = match &rule.name {
                Find::Text(name) => name.render(exchange).eq_ignore_ascii_case(cookie),
                Find::Pattern(pattern) => pattern.is_match(cookie)?,
            };
            if matches {
                return Ok(&rule.attributes);
            }
        }
        Ok(&[])
    }
}
