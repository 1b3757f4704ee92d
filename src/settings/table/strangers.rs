//! Names that people write and ingress-nginx 1.15 does not have: those of nginx, of other controllers, and of its own
//! older versions.

/// Each name, and the annotation that does what it asks for.
const RENAMED: &[(&str, &str)] = &[
    ("body-size", "proxy-body-size"),
    ("client-max-body-size", "proxy-body-size"),
    ("max-body-size", "proxy-body-size"),
    ("proxy-max-body-size", "proxy-body-size"),
    ("proxy-buffers", "proxy-buffers-number"),
    ("proxy-write-timeout", "proxy-send-timeout"),
    ("proxy-connection-timeout", "proxy-connect-timeout"),
    ("ssl-services", "backend-protocol: HTTPS"),
    ("grpc-services", "backend-protocol: GRPC"),
    ("secure-verify-ca-secret", "proxy-ssl-secret"),
    ("redirect-to-https", "force-ssl-redirect"),
    ("force-https", "force-ssl-redirect"),
    ("blacklist-source-range", "denylist-source-range"),
    ("blocklist-source-range", "denylist-source-range"),
    ("temporary-redirect", "temporal-redirect"),
    ("session-affinity", "affinity"),
    ("server-snippets", "server-snippet"),
    ("location-snippets", "configuration-snippet"),
    ("location-snippet", "configuration-snippet"),
    ("whitelist", "whitelist-source-range"),
    ("ip-whitelist", "whitelist-source-range"),
    ("allowlist", "whitelist-source-range"),
    ("denylist", "denylist-source-range"),
    ("rate-limit", "limit-rps"),
    ("limit-burst", "limit-burst-multiplier"),
    ("auth-tls-verify", "auth-tls-verify-client"),
    ("auth-signin-url", "auth-signin"),
    ("modsecurity-enable", "enable-modsecurity"),
    ("cors-enable", "enable-cors"),
    ("force-ssl", "force-ssl-redirect"),
    ("rewrite", "rewrite-target"),
    ("read-timeout", "proxy-read-timeout"),
    ("send-timeout", "proxy-send-timeout"),
    ("connect-timeout", "proxy-connect-timeout"),
];

/// Names, with spaces between, and what to say of each.
const EXPLAINED: &[(&str, &str)] = &[
    (
        "enable-websocket enable-websockets websocket websockets websocket-services",
        "remove it, since WebSockets work without any annotation",
    ),
    (
        "limit-rph limit-rpd",
        "write global-rate-limit, with a global-rate-limit-window of 1h or 24h",
    ),
    (
        "secure-backends ssl-backend",
        "if it is true, write backend-protocol: HTTPS in its place",
    ),
    (
        "grpc-backend",
        "if it is true, write backend-protocol: GRPC in its place",
    ),
    ("session-cookie-hash", "remove it, since the cookie has one form"),
];

/// What to do about an annotation that does not exist, where it is known what people mean by it.
pub fn advice(name: &str) -> Option<String> {
    let name = name.to_lowercase().replace('_', "-");
    if let Some((_, annotation)) = RENAMED.iter().find(|(each, _)| *each == name) {
        return Some(format!("write {annotation} in its place"));
    }
    let (_, advice) = EXPLAINED
        .iter()
        .find(|(names, _)| names.split(' ').any(|each| each == name))?;
    Some((*advice).into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::table::{Row, annotation};

    #[test]
    fn each_stranger_is_unknown_and_leads_to_an_annotation_that_works() {
        for (name, advice) in RENAMED {
            let meant = advice.split(':').next().unwrap();
            assert!(annotation(name).is_none(), "{name}");
            assert!(matches!(annotation(meant), Some(Row::Honoured(_))), "{meant}");
        }
        for name in EXPLAINED.iter().flat_map(|(names, _)| names.split(' ')) {
            assert!(annotation(name).is_none(), "{name}");
        }
    }
}
