//! Gateway API's hostnames: a name, `*.suffix` for every name under it at any depth, or nothing for all names.

use crate::model::hosts::owners::MAX_NAME_LENGTH;

/// What a hostname is filed under. A wildcard's key is a part of each name that it covers.
pub fn key(hostname: &str) -> &str {
    hostname.strip_prefix('*').unwrap_or(hostname)
}

/// The keys of the hostnames that cover a name or another hostname, most specific first.
pub fn covering(hostname: &str) -> impl Iterator<Item = &str> {
    let own = key(hostname);
    let dots = own.match_indices('.').map(|(at, _)| at);
    let suffixes = dots.filter(move |at| *at > 0 && own.len() - at <= MAX_NAME_LENGTH);
    let any = (!own.is_empty()).then_some("");
    [own].into_iter().chain(suffixes.map(move |at| &own[at..])).chain(any)
}

/// The names that both hostnames cover, if there are any.
pub fn intersection<'a>(a: &'a str, b: &'a str) -> Option<&'a str> {
    let covers = |wide: &str, narrow: &str| covering(narrow).any(|each| each == key(wide));
    if covers(a, b) {
        Some(b)
    } else {
        covers(b, a).then_some(a)
    }
}

/// Of two hostnames that cover one name, the more specific has the greater value.
pub fn specificity(hostname: &str) -> usize {
    key(hostname).len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_hostnames_meet_in_the_narrower() {
        for (a, b, both) in [
            ("", "", Some("")),
            ("", "*.example.com", Some("*.example.com")),
            ("*.example.com", "a.b.example.com", Some("a.b.example.com")),
            ("*.example.com", "*.b.example.com", Some("*.b.example.com")),
            ("*.example.com", "example.com", None),
            ("*.example.com", "badexample.com", None),
            ("example.com", "a.example.com", None),
        ] {
            assert_eq!((intersection(a, b), intersection(b, a)), (both, both), "{a} and {b}");
        }
    }
}
