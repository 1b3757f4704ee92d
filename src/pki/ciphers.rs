//! OpenSSL's cipher strings and curve lists, applied to what rustls offers.

use std::sync::Arc;

use rustls::crypto::aws_lc_rs::{self, DEFAULT_KX_GROUPS, cipher_suite, kx_group};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::{CipherSuite, NamedGroup, SupportedCipherSuite};

use super::p521::Secp521r1;

/// A TLS 1.2 cipher suite, with its name in OpenSSL.
struct Suite {
    name: &'static str,
    /// The words that select it, beside [`EVERY_SUITE`].
    aliases: [&'static [&'static str]; 2],
    suite: &'static SupportedCipherSuite,
}

const EVERY_SUITE: &[&str] = &["ALL", "HIGH", "TLSv1.2", "ECDH", "ECDHE", "EECDH", "kECDHE", "kEECDH"];
const ECDSA: &[&str] = &["ECDSA", "aECDSA"];
/// Plain `RSA` means RSA key exchange, which none of these has.
const RSA: &[&str] = &["aRSA"];
const AES128: &[&str] = &["AES", "AESGCM", "AES128"];
const AES256: &[&str] = &["AES", "AESGCM", "AES256"];
const CHACHA20: &[&str] = &["CHACHA20"];

/// The TLS 1.2 suites that rustls has, in OpenSSL's own order.
static SUITES: [Suite; 6] = {
    use cipher_suite::*;
    const fn row(
        name: &'static str,
        aliases: [&'static [&'static str]; 2],
        suite: &'static SupportedCipherSuite,
    ) -> Suite {
        Suite { name, aliases, suite }
    }
    [
        row(
            "ECDHE-ECDSA-AES256-GCM-SHA384",
            [ECDSA, AES256],
            &TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
        ),
        row(
            "ECDHE-RSA-AES256-GCM-SHA384",
            [RSA, AES256],
            &TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
        ),
        row(
            "ECDHE-ECDSA-CHACHA20-POLY1305",
            [ECDSA, CHACHA20],
            &TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
        ),
        row(
            "ECDHE-RSA-CHACHA20-POLY1305",
            [RSA, CHACHA20],
            &TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
        ),
        row(
            "ECDHE-ECDSA-AES128-GCM-SHA256",
            [ECDSA, AES128],
            &TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
        ),
        row(
            "ECDHE-RSA-AES128-GCM-SHA256",
            [RSA, AES128],
            &TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
        ),
    ]
};

impl Suite {
    /// Whether one rule of a cipher string selects this suite. `A+B` selects what both words do. A word that is not
    /// known selects nothing, as in OpenSSL.
    fn is_selected_by(&self, words: &str) -> bool {
        words.split('+').all(|word| {
            word == self.name || EVERY_SUITE.contains(&word) || self.aliases.iter().any(|each| each.contains(&word))
        })
    }

    fn is_128_bit(&self) -> bool {
        self.is_selected_by("AES128")
    }
}

/// Returns the TLS 1.2 suites that a cipher string selects, best first. The string has no bearing on TLS 1.3.
pub fn tls12_suites(list: &str) -> Vec<SupportedCipherSuite> {
    // OpenSSL keeps what is not chosen in the list too, and its place there decides the order of a later choice.
    let mut suites: Vec<(&Suite, bool)> = SUITES.iter().map(|suite| (suite, false)).collect();
    let list = list.trim();
    let list = list
        .strip_prefix("DEFAULT")
        .map_or_else(|| list.to_owned(), |rest| format!("ALL:{rest}"));
    let mut level = 0;
    // The sorts are stable, so each moves the suites whose key is true to the end and keeps their order.
    for rule in list.replace('@', ":@").split([':', ',', ';', ' ']) {
        if rule == "@STRENGTH" {
            suites.sort_by_key(|(suite, _)| suite.is_128_bit());
        } else if let Some(digit) = rule.strip_prefix("@SECLEVEL=") {
            level = digit.parse().unwrap_or(level);
        } else if let Some(words) = rule.strip_prefix('!') {
            suites.retain(|(suite, _)| !suite.is_selected_by(words));
        } else if let Some(words) = rule.strip_prefix('+') {
            suites.sort_by_key(|(suite, chosen)| *chosen && suite.is_selected_by(words));
        } else if let Some(words) = rule.strip_prefix('-') {
            suites.sort_by_key(|(suite, chosen)| !(*chosen && suite.is_selected_by(words)));
            for (suite, chosen) in &mut suites {
                if suite.is_selected_by(words) {
                    *chosen = false;
                }
            }
        } else {
            suites.sort_by_key(|(suite, chosen)| !chosen && suite.is_selected_by(rule));
            for (suite, chosen) in &mut suites {
                if suite.is_selected_by(rule) {
                    *chosen = true;
                }
            }
        }
    }
    let allowed = suites
        .into_iter()
        .filter(|(suite, chosen)| *chosen && (level < 4 || !suite.is_128_bit()));
    allowed.map(|(suite, _)| *suite.suite).collect()
}

/// The suites that a cipher string names one by one, and that are not offered: those with CBC, DHE or RSA key exchange.
pub fn unoffered_suites(list: &str) -> Vec<&str> {
    let is_offered = |name: &str| SUITES.iter().any(|suite| suite.name == name);
    let rules = list.split([':', ',', ';', ' ']);
    rules
        .filter(|rule| rule.contains('-') && !rule.starts_with(['!', '-', '+']) && !is_offered(rule))
        .collect()
}

/// Returns OpenSSL's name for a suite, as in `$ssl_cipher`.
pub fn openssl_name(suite: CipherSuite) -> &'static str {
    match suite {
        CipherSuite::TLS13_AES_128_GCM_SHA256 => "TLS_AES_128_GCM_SHA256",
        CipherSuite::TLS13_AES_256_GCM_SHA384 => "TLS_AES_256_GCM_SHA384",
        CipherSuite::TLS13_CHACHA20_POLY1305_SHA256 => "TLS_CHACHA20_POLY1305_SHA256",
        _ => SUITES
            .iter()
            .find(|each| each.suite.suite() == suite)
            .map_or("", |each| each.name),
    }
}

/// Returns OpenSSL's name for a group, as in `$ssl_curve`.
pub fn group_name(group: NamedGroup) -> &'static str {
    match group {
        NamedGroup::secp256r1 => "prime256v1",
        other => other.as_str().unwrap_or_default(),
    }
}

fn default_groups() -> Vec<&'static dyn SupportedKxGroup> {
    [DEFAULT_KX_GROUPS, &[&Secp521r1]].concat()
}

/// Parses an `ssl-ecdh-curve` list. The groups that OpenSSL has and rustls lacks are left out.
pub fn key_exchange_groups(list: &str) -> Result<Vec<&'static dyn SupportedKxGroup>, String> {
    let mut groups = Vec::new();
    for name in list.split(':').map(str::trim) {
        match name.to_ascii_lowercase().as_str() {
            "auto" => groups.extend(default_groups()),
            "x25519" => groups.push(kx_group::X25519),
            "prime256v1" | "secp256r1" | "p-256" => groups.push(kx_group::SECP256R1),
            "secp384r1" | "p-384" => groups.push(kx_group::SECP384R1),
            "x25519mlkem768" => groups.push(kx_group::X25519MLKEM768),
            "secp256r1mlkem768" => groups.push(kx_group::SECP256R1MLKEM768),
            "secp384r1mlkem1024" => groups.push(kx_group::SECP384R1MLKEM1024),
            "secp521r1" | "p-521" => groups.push(&Secp521r1),
            "x448" | "secp256k1" => {}
            other if other.starts_with("ffdhe") || other.starts_with("brainpool") => {}
            _ => return Err(format!("{name:?} is not a curve")),
        }
    }
    if groups.is_empty() {
        return Err("names none of X25519, prime256v1, secp384r1, secp521r1 and the ML-KEM hybrids".into());
    }
    Ok(groups)
}

/// Builds a rustls provider with these suites and groups, or with the defaults for `None`. `ciphers` are for TLS 1.2.
/// For TLS 1.3 the order is OpenSSL's, which is also rustls's.
pub fn provider(
    ciphers: Option<&[SupportedCipherSuite]>,
    groups: Option<&[&'static dyn SupportedKxGroup]>,
) -> Arc<CryptoProvider> {
    let mut provider = aws_lc_rs::default_provider();
    if let Some(ciphers) = ciphers {
        provider.cipher_suites.retain(|suite| suite.tls13().is_some());
        provider.cipher_suites.extend_from_slice(ciphers);
    }
    provider.kx_groups = groups.map_or_else(default_groups, <[_]>::to_vec);
    Arc::new(provider)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each suite as its place in [`SUITES`].
    fn places(list: &str) -> String {
        let place = |suite| SUITES.iter().position(|each| *each.suite == suite).unwrap().to_string();
        tls12_suites(list).into_iter().map(place).collect()
    }

    /// The expected orders are those of `openssl ciphers`.
    #[test]
    fn a_cipher_string_selects_and_orders_as_in_openssl() {
        for (list, expected) in [
            ("DEFAULT", "012345"),
            ("DEFAULT:!AES128", "0123"),
            ("HIGH:!aNULL:!MD5", "012345"),
            ("EECDH+AESGCM:EDH+AESGCM", "0145"),
            ("ECDHE-RSA-AES128-GCM-SHA256:ECDHE+CHACHA20", "523"),
            ("ALL:+AES256", "234501"),
            ("ALL:-aRSA:AES128", "0245"),
            ("ALL:!ECDSA:ECDSA", "135"),
            ("AES128:CHACHA20:@STRENGTH", "2345"),
            ("CHACHA20:-CHACHA20:ALL", "230145"),
            ("ALL:!RSA:!SHA256", "012345"),
            ("RSA+AESGCM:AES128-SHA", ""),
            ("ALL:!aNULL:!EXPORT56:RC4+RSA:+HIGH:+MEDIUM:+LOW:+SSLv2:+EXP", "012345"),
        ] {
            assert_eq!(places(list), expected, "{list}");
        }
        assert_eq!(places("ALL:@SECLEVEL=4"), "0123");
    }

    #[test]
    fn every_suite_of_rustls_has_a_name() {
        assert!(
            rustls::crypto::aws_lc_rs::ALL_CIPHER_SUITES
                .iter()
                .all(|each| !openssl_name(each.suite()).is_empty())
        );
    }

    #[test]
    fn a_curve_list_keeps_its_order_and_needs_one_known_curve() {
        let groups = key_exchange_groups("x448:secp384r1:X25519").unwrap();
        let names: Vec<_> = groups.iter().map(|group| group.name()).collect();
        assert_eq!(names, [rustls::NamedGroup::secp384r1, rustls::NamedGroup::X25519]);
        assert!(key_exchange_groups("x448").is_err() && key_exchange_groups("X25519:nonsense").is_err());
    }
}
