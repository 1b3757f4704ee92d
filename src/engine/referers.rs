//! Works out `$invalid_referer`.

use http::header;

use super::exchange::Exchange;
use super::maps::{find_by_text, wildcards};
use crate::base::pattern::TooComplex;
use crate::model::hosts::aliases::Alias;
use crate::model::route::referers::ValidReferers;

/// nginx takes nothing shorter for a URL.
const SHORTEST_URL: usize = "http://i.ru".len();

impl Exchange {
    pub(super) fn has_invalid_referer(&self) -> bool {
        let Some(valid) = &self.route.referers else {
            return false;
        };
        let is_valid = self.is_referer_among(valid);
        if is_valid.is_err() {
            self.variable_failed.set(true);
        }
        is_valid != Ok(true)
    }

    fn is_referer_among(&self, valid: &ValidReferers) -> Result<bool, TooComplex> {
        let Some(referer) = self.headers.get(header::REFERER) else {
            return Ok(valid.none);
        };
        let Some(rest) = after_scheme(referer.as_bytes()) else {
            return Ok(valid.blocked);
        };
        let host = rest
            .split(|byte| matches!(byte, b'/' | b':'))
            .next()
            .unwrap_or_default();
        if valid.server_names && self.is_name_of_host(&host.to_ascii_lowercase())? {
            return Ok(true);
        }
        if let Some(start) = find_by_text(&valid.hosts, true, host) {
            let path = &rest[rest.iter().take_while(|byte| **byte != b'/').count()..];
            return Ok(path.starts_with(start.as_bytes()));
        }
        for pattern in &valid.patterns {
            if pattern.is_match(rest, &self.match_budget)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn is_name_of_host(&self, name: &[u8]) -> Result<bool, TooComplex> {
        // An Ingress's own wildcard stands for one label.
        let parent = &name[name.iter().take_while(|byte| **byte != b'.').count()..];
        let own = self.host.name.as_bytes();
        if own == name || own.strip_prefix(b"*") == Some(parent) {
            return Ok(true);
        }
        let keys: Vec<_> = wildcards(name).chain([name.to_vec()]).collect();
        for alias in &self.host.aliases {
            let is_match = match alias {
                Alias::Name(alias) => keys.iter().any(|key| key == alias.as_bytes()),
                Alias::Regex(pattern) => pattern.is_match(name, &self.match_budget)?,
            };
            if is_match {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn after_scheme(url: &[u8]) -> Option<&[u8]> {
    let after = |scheme: &[u8]| {
        let (start, rest) = url.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme).then_some(rest)
    };
    after(b"http://")
        .or(after(b"https://"))
        .filter(|_| url.len() >= SHORTEST_URL)
}
