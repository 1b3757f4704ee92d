//! The places where tidegate differs from ingress-nginx on purpose.

use super::findings::{Finding, Level};
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::base::ranges::parse_range;
use crate::model::global::DENIED_UPSTREAMS;
use crate::model::streams::Transport;
use crate::report::world::{World, paths};
use crate::settings::table::clients;
use crate::settings::{Entry, table};
use crate::sources::manifest::Document;

/// A setting, as an annotation or as a field, whose mere value shows that a difference applies.
struct Rule {
    keys: &'static [&'static str],
    applies: fn(&str) -> bool,
    difference: &'static str,
}

const SNIPPETS: &[&str] = &["configuration-snippet", "server-snippet", "auth-snippet"];
const ALWAYS: fn(&str) -> bool = |value| !value.is_empty() && value != "[]";
const OWN_PORTS: [u16; 4] = [80, 443, 8443, 10254];
const HTTP_1_1: &str = "the requests that this makes use HTTP/1.1, where ingress-nginx used HTTP/1.0";

const ONLY_AEAD: &str = "of these, only the AEAD suites with ECDHE are offered, and none with CBC or RSA key exchange";
const ODD_NAMES: &str = "a header whose name has brackets, quotes or other separators is dropped even so";

const RULES: &[Rule] = &[
    Rule {
        keys: &["canary"],
        applies: |value| value.starts_with(['t', 'T', '1']),
        difference: "the canary also answers while the main Service has no pods, and its Service can serve other Ingresses",
    },
    Rule {
        keys: &["affinity"],
        applies: |value| value == "cookie",
        difference: "a terminating pod that still serves keeps its sticky clients",
    },
    Rule {
        keys: &["proxy-next-upstream", "proxy-next-upstream-tries"],
        applies: |value| !matches!(value, "off" | "false" | "1"),
        difference: "a retry goes to an endpoint that the request has not tried, and a stale pooled connection is no try",
    },
    Rule {
        keys: &["ssl-passthrough"],
        applies: |value| value.starts_with(['t', 'T', '1']),
        difference: "connections that are passed through go to pods and not to the cluster IP, and address lists hold for them",
    },
    Rule {
        keys: &["tcp-services"],
        applies: |value| value.contains("\"acceptProxyProtocol\":true"),
        difference: "a PROXY header from a peer in proxyRealIPCIDR is believed, where ingress-nginx also needed enable-real-ip",
    },
    Rule {
        keys: &["custom-http-errors", "mirror-target"],
        applies: ALWAYS,
        difference: HTTP_1_1,
    },
    Rule {
        keys: SNIPPETS,
        applies: |value| value.contains("proxy_pass"),
        difference: HTTP_1_1,
    },
    Rule {
        keys: SNIPPETS,
        applies: |value| value.contains("$uri") || value.contains("$document_uri"),
        difference: "a CR or LF that is decoded from the path is escaped again before it reaches a header",
    },
    Rule {
        keys: &["proxy-buffer-size"],
        applies: |value| value != "4k",
        difference: "a response header that is larger than this is no error, where ingress-nginx answered 502",
    },
    Rule {
        keys: &["ssl-protocols", "proxy-ssl-protocols"],
        applies: |value| {
            value
                .split_whitespace()
                .any(|version| !matches!(version, "TLSv1.2" | "TLSv1.3"))
        },
        difference: "only TLS 1.2 and 1.3 are spoken",
    },
    Rule {
        keys: &["ssl-ciphers", "proxy-ssl-ciphers"],
        applies: ALWAYS,
        difference: ONLY_AEAD,
    },
    Rule {
        keys: SNIPPETS,
        applies: |value| value.contains("ssl_ciphers"),
        difference: ONLY_AEAD,
    },
    Rule {
        keys: SNIPPETS,
        applies: |value| value.contains("ignore_invalid_headers"),
        difference: ODD_NAMES,
    },
    Rule {
        keys: &["ignore-invalid-headers"],
        applies: |value| value == "false",
        difference: ODD_NAMES,
    },
    Rule {
        keys: &["use-forwarded-headers"],
        applies: |value| value == "true",
        difference: "X-Forwarded-Proto, -Host and -Port are believed only from a peer in proxyRealIPCIDR",
    },
];

/// Annotations, and the faults with which ingress-nginx served the route without their guard.
const FAILED_OPEN: [(&[&str], &[Code]); 4] = [
    (
        &[
            "auth-type",
            "auth-url",
            "allowlist-source-range",
            "whitelist-source-range",
            "denylist-source-range",
        ],
        &[Code::EmptyValue],
    ),
    (
        &[
            "auth-request-redirect",
            "auth-always-set-cookie",
            "auth-cache-duration",
            "enable-modsecurity",
        ],
        &[Code::EmptyValue, Code::InvalidValue],
    ),
    (
        &["proxy-ssl-verify"],
        &[Code::EmptyValue, Code::InvalidValue, Code::Incomplete],
    ),
    (&["auth-tls-secret"], &[Code::RefLacksKey]),
];

fn differs(subject: impl Into<String>, difference: impl Into<String>) -> Finding {
    Finding::new(Level::Differs, subject, difference, "")
}

pub fn of_ingress(world: &World, ingress: &Document, diagnostics: &[Diagnostic]) -> Vec<Finding> {
    let mut findings: Vec<_> = diagnostics
        .iter()
        .filter_map(|diagnostic| of_diagnostic(world, ingress, diagnostic))
        .collect();
    if diagnostics
        .iter()
        .any(|diagnostic| diagnostic.severity == Severity::Refuses)
    {
        return findings;
    }
    for rule in RULES {
        let annotations = rule
            .keys
            .iter()
            .filter(|key| matches!(table::annotation(key), Some(table::Row::Honoured(_))));
        let found = annotations
            .filter_map(|key| world.annotation(ingress, key))
            .find(|(_, value)| (rule.applies)(value));
        findings.extend(found.map(|(subject, _)| differs(subject, rule.difference)));
    }
    for each in paths(ingress) {
        if each.json["pathType"] == "Exact" && each.path.len() > 1 && each.path.ends_with('/') {
            findings.push(differs(
                each.subject(),
                "the path without its final slash does not match, where ingress-nginx redirected it",
            ));
        }
        let service = Key::new(
            ingress.key().namespace.clone(),
            each.json["backend"]["service"]["name"].as_str().unwrap_or_default(),
        );
        let external = world
            .document(Kind::Service, &service)
            .and_then(|service| service.json["spec"]["externalName"].as_str());
        if let Some(name) = external.filter(|name| is_denied_by_default(name)) {
            let difference = format!("Service {service} leads to {name}, which deniedUpstreamCIDRs refuses by default");
            findings.push(differs(each.subject() + ".backend", difference));
        }
    }
    for (subject, url) in ["auth-url", "mirror-target"]
        .iter()
        .filter_map(|key| world.annotation(ingress, key))
    {
        let host = url
            .split(['/', '$'])
            .nth(2)
            .and_then(|authority| authority.parse::<http::uri::Authority>().ok());
        if host.is_some_and(|authority| is_denied_by_default(authority.host())) {
            findings.push(differs(subject, "deniedUpstreamCIDRs refuses this address by default"));
        }
    }
    findings.extend(blocks_beside_lists(world, ingress));
    findings
}

fn of_diagnostic(world: &World, ingress: &Document, diagnostic: &Diagnostic) -> Option<Finding> {
    let name = diagnostic.field.annotation_name().unwrap_or_default();
    let is_listed = FAILED_OPEN
        .iter()
        .any(|(names, codes)| names.contains(&name) && codes.contains(&diagnostic.code));
    // Without `auth-type`, ingress-nginx does not look at `auth-secret` at all.
    let failed_open = is_listed || (name == "auth-secret" && world.annotation(ingress, "auth-type").is_none());
    let difference = match (diagnostic.code, name) {
        (Code::PathNotAllowed, _) => {
            "ingress-nginx refused this only in its webhook, and served an Ingress that got in another way"
        }
        (Code::RefNotPermitted, "custom-headers") => "ingress-nginx read this ConfigMap from any namespace",
        (Code::InvalidValue, "cors-allow-origin") => "with this value, ingress-nginx allowed every origin",
        _ if failed_open && diagnostic.severity == Severity::Closes => {
            "ingress-nginx dropped this guard without a word, and served the route unguarded"
        }
        _ => return None,
    };
    Some(differs(diagnostic.field.to_string(), difference))
}

fn blocks_beside_lists(world: &World, ingress: &Document) -> Option<Finding> {
    let given = |entry: &dyn Entry| {
        world
            .effective(entry, Some(ingress))
            .filter(|setting| ALWAYS(&setting.value))
    };
    given(&clients::BLOCK_CIDRS)?;
    let lists = [
        &clients::ALLOWLIST_SOURCE_RANGE,
        &clients::WHITELIST_SOURCE_RANGE,
        &clients::DENYLIST_SOURCE_RANGE,
    ];
    let list = lists.into_iter().find_map(|list| given(list))?;
    let subject = world
        .annotation(ingress, list.name)
        .map_or(list.name, |(subject, _)| subject);
    Some(differs(
        subject,
        "blockCIDRs holds beside this list, where ingress-nginx dropped it",
    ))
}

fn is_denied_by_default(host: &str) -> bool {
    let mut denied = DENIED_UPSTREAMS
        .split(',')
        .filter_map(|range| parse_range(range.trim()).ok());
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.trim_end_matches('.') == "localhost"
        || address.is_ok_and(|address| denied.any(|range| range.contains(&address)))
}

/// Notes the TCP services that take a port of tidegate's own in the manifests. `check` is not told where the replicas
/// listen.
fn on_own_ports(world: &World) -> impl Iterator<Item = Finding> {
    let services = world.snapshot.iter().flat_map(|snapshot| snapshot.stream_services());
    services
        .filter(|each| each.port.transport == Transport::Tcp && OWN_PORTS.contains(&each.port.number))
        .map(|each| {
            let cause = format!("the manifests give {} to one of tidegate's own listeners", each.port);
            Finding::new(
                Level::Note,
                &each.subject,
                cause,
                "use another port, or move that listener",
            )
        })
}

pub fn of_config(world: &World, config: Option<&Document>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut other_defaults = Vec::new();
    for entry in table::settings() {
        let declaration = entry.declaration();
        match (world.effective(entry, None), declaration.nginx_default) {
            (Some(setting), _) if setting.is_set() => {
                let rules = RULES
                    .iter()
                    .filter(|rule| rule.keys.contains(&declaration.key) && (rule.applies)(&setting.value));
                findings.extend(rules.map(|rule| differs(format!("spec.{}", setting.name), rule.difference)));
            }
            (Some(setting), Some(theirs)) => {
                other_defaults.push(format!("{} is {}, not {theirs}", setting.name, setting.value))
            }
            _ => {}
        }
    }
    findings.extend(on_own_ports(world));
    if config.is_none() {
        let cause = if world.unknown.kinds.contains(&Kind::ProxyConfig) {
            "it may not be read"
        } else {
            "there is none"
        };
        let fix = "add the one that `tidegate migrate` prints to the input";
        findings.push(Finding::new(
            Level::Note,
            "spec",
            format!("{cause}, so the defaults are used"),
            fix,
        ));
    }
    if !other_defaults.is_empty() {
        findings.push(differs(
            "spec",
            format!("these defaults are not ingress-nginx's: {}", other_defaults.join("; ")),
        ));
    }
    findings
}
