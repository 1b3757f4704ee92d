//! Rewrites the redirects and cookies of a backend's response.

use http::HeaderMap;

use super::exchange::Exchange;
use crate::base::headers::header_value;
use crate::base::pattern::TooComplex;
use crate::model::route::response_rewrites::{Find, Replacement, ResponseRewrites};

impl ResponseRewrites {
    pub fn apply(&self, exchange: &mut Exchange, headers: &mut HeaderMap) -> Result<(), TooComplex> {
        for (name, value) in headers.iter_mut() {
            let text = value.as_bytes();
            let changed = match name.as_str() {
                "location" => {
                    replace(&self.redirects, text, Compare::Start, exchange)?.map(|new| exchange.absolute_location(new))
                }
                "refresh" => self.rewrite_refresh(text, exchange)?,
                "set-cookie" => self.rewrite_cookie(text, exchange)?,
                _ => None,
            };
            if let Some(changed) = changed {
                *value = header_value(changed);
            }
        }
        Ok(())
    }

    /// Rewrites the URL in a `Refresh` header. Returns `None` if no rule applies.
    fn rewrite_refresh(&self, value: &[u8], exchange: &mut Exchange) -> Result<Option<Vec<u8>>, TooComplex> {
        let Some(at) = value.windows(4).position(|four| four.eq_ignore_ascii_case(b"url=")) else {
            return Ok(None);
        };
        let (start, url) = value.split_at(at + 4);
        let replaced = replace(&self.redirects, url, Compare::Start, exchange)?;
        Ok(replaced.map(|url| [start, &url].concat()))
    }

    /// Rewrites the domain, path and flags of a `Set-Cookie` header. Returns `None` if nothing changes.
    fn rewrite_cookie(&self, line: &[u8], exchange: &mut Exchange) -> Result<Option<Vec<u8>>, TooComplex> {
        let before: Vec<_> = line
            .split(|b| *b == b';')
            .map(split_attribute)
            .filter(|(name, _)| !name.is_empty())
            .collect();
        // The first part is the cookie's name and value, and the others are its attributes.
        let mut parts = before.clone();
        for (name, value) in parts
            .iter_mut()
            .skip(1)
            .filter_map(|(name, value)| Some((name, value.as_mut()?)))
        {
            let (rules, compare) = match name.to_ascii_lowercase().as_slice() {
                b"domain" => (&self.cookie_domains, Compare::Domain),
                b"path" => (&self.cookie_paths, Compare::Start),
                _ => continue,
            };
            if let Some(replaced) = replace(rules, value, compare, exchange)? {
                *value = replaced;
            }
        }
        for (name, wanted) in self.flags_for(before.first().map_or(&[], |(name, _)| name), exchange)? {
            let at = parts
                .iter()
                .skip(1)
                .position(|(held, _)| held.eq_ignore_ascii_case(name.as_bytes()))
                .map(|at| at + 1);
            match (at, wanted.map(|wanted| split_attribute(wanted.as_bytes()))) {
                (Some(at), Some((_, value))) => parts[at].1 = value,
                (Some(at), None) => {
                    parts.remove(at);
                }
                (None, Some(attribute)) => parts.push(attribute),
                (None, None) => {}
            }
        }
        let join = |(name, value): &(Vec<u8>, Option<Vec<u8>>)| {
            value
                .as_ref()
                .map_or(name.clone(), |value| [name, &b"="[..], value].concat())
        };
        if parts == before {
            return Ok(None);
        }
        Ok(Some(parts.iter().map(join).collect::<Vec<_>>().join(&b"; "[..])))
    }

    fn flags_for(
        &self,
        cookie: &[u8],
        exchange: &Exchange,
    ) -> Result<&[(&'static str, Option<&'static str>)], TooComplex> {
        for rule in &self.cookie_flags {
            let matches = match &rule.name {
                Find::Text(name) => name.render(exchange).eq_ignore_ascii_case(cookie),
                Find::Pattern(pattern) => pattern.is_match(cookie, &exchange.match_budget)?,
            };
            if matches {
                return Ok(&rule.attributes);
            }
        }
        Ok(&[])
    }
}

/// Splits one part of a `Set-Cookie` header into its name and, if it has an `=`, its value.
fn split_attribute(part: &[u8]) -> (Vec<u8>, Option<Vec<u8>>) {
    let (name, value) = part.split_at(part.iter().position(|b| *b == b'=').unwrap_or(part.len()));
    let value = value.strip_prefix(b"=").map(|value| value.trim_ascii().to_vec());
    (name.trim_ascii().to_vec(), value)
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
