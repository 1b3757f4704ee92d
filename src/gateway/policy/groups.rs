//! Settings that only make sense together. A group comes whole from one policy, so that no part of a guard is mixed with
//! another's.

use crate::families::external_auth::AUTH_URL_OPTIONS;

pub struct Group {
    /// What the keys of its settings start with.
    starts: &'static [&'static [&'static str]],
    /// Without one of these, the others have no effect.
    pub leads: &'static [&'static str],
}

pub const PASSWORD: Group = Group {
    starts: &[&["auth-type", "auth-secret", "auth-realm"]],
    leads: &["auth-type", "auth-secret"],
};
pub const EXTERNAL_AUTH: Group = Group {
    starts: &[&["auth-url", "auth-snippet"], &AUTH_URL_OPTIONS],
    leads: &["auth-url"],
};
pub const FIREWALL: Group = Group {
    starts: &[&["enable-modsecurity", "enable-owasp-", "modsecurity-"]],
    leads: &["enable-modsecurity"],
};
pub const PROTOCOL: Group = Group {
    starts: &[&["backend-protocol", "fastcgi-"]],
    leads: &["backend-protocol"],
};
pub const BACKEND_TLS: Group = Group {
    starts: &[&["proxy-ssl-"]],
    leads: &["proxy-ssl-secret", "proxy-ssl-verify"],
};
pub const CLIENT_TLS: Group = Group {
    starts: &[&["auth-tls-"]],
    leads: &["auth-tls-secret"],
};
/// Each of its leads holds by itself, with the burst and the exemptions of its own policy.
pub const LIMITS: Group = Group {
    starts: &[&[
        "limit-rps",
        "limit-rpm",
        "limit-connections",
        "limit-burst-",
        "limit-allowlist",
        "global-rate-limit",
    ]],
    leads: &["limit-rps", "limit-rpm", "limit-connections", "global-rate-limit"],
};

const WHOLE: [&Group; 6] = [
    &CLIENT_TLS,
    &PASSWORD,
    &EXTERNAL_AUTH,
    &FIREWALL,
    &PROTOCOL,
    &BACKEND_TLS,
];

impl Group {
    pub fn has(&self, key: &str) -> bool {
        self.starts
            .iter()
            .copied()
            .flatten()
            .any(|start| key.starts_with(start))
    }
}

pub fn of(key: &str) -> Option<&'static Group> {
    WHOLE.into_iter().chain([&LIMITS]).find(|group| group.has(key))
}

/// Whether two settings cannot come from different policies.
pub fn are_rivals(a: &str, b: &str) -> bool {
    if LIMITS.has(a) {
        return a == b && LIMITS.leads.contains(&a);
    }
    a == b || WHOLE.iter().any(|group| group.has(a) && group.has(b))
}

/// Whether a setting bears on which pod takes a request.
pub fn is_for_balancing(key: &str) -> bool {
    let starts = [
        "affinity",
        "session-cookie-",
        "upstream-hash-by",
        "load-balance",
        "service-upstream",
    ];
    starts.iter().any(|start| key.starts_with(start))
}

/// Whether a setting holds for a whole host, and not only for the routes that have it.
pub fn is_host_wide(key: &str) -> bool {
    CLIENT_TLS.has(key)
        || [
            "server-snippet",
            "app-root",
            "from-to-www-redirect",
            "ssl-ciphers",
            "ssl-prefer-server-ciphers",
        ]
        .contains(&key)
}
