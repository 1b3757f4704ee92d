//! What the rows for Ingresses and for Gateways have in common.

use std::sync::LazyLock;

use regex::Regex;

use super::state::{self, Finding};
use crate::base::diagnostic::Diagnostic;
use crate::base::key::Key;
use crate::model::hosts::host::Host;
use crate::model::route::Route;
use crate::report::check;

/// How many findings of one object are told.
const MAX_FINDINGS: usize = 10;

pub fn route_of(ingress: &Key, host: &str, path: &str) -> state::Route {
    state::Route {
        namespace: ingress.namespace.clone(),
        ingress: ingress.name.clone(),
        host: host.into(),
        path: path.into(),
        ..Default::default()
    }
}

pub fn guards(host: &Host, route: &Route) -> Vec<String> {
    let all = [
        ("addresses", !route.access.addresses.is_empty()),
        ("password", route.access.password.is_some()),
        ("auth-server", route.access.external.is_some()),
        ("client-certificate", host.tls.client_auth.is_some()),
        ("limits", !route.limits.is_empty()),
        ("modsecurity", route.firewall.is_some()),
    ];
    all.into_iter()
        .filter(|(_, is_on)| *is_on)
        .map(|(name, _)| name.into())
        .collect()
}

pub fn findings(diagnostics: &[Diagnostic]) -> Vec<Finding> {
    let describe = |check::Finding {
                        level,
                        subject,
                        cause,
                        fix,
                        ..
                    }| Finding {
        level: level.to_string(),
        subject,
        cause: without_queries(&cause),
        fix,
    };
    diagnostics
        .iter()
        .take(MAX_FINDINGS)
        .map(check::Finding::from)
        .map(describe)
        .collect()
}

/// The query of a URL that a finding quotes may hold a token.
fn without_queries(cause: &str) -> String {
    #[expect(clippy::expect_used, reason = "the pattern is a constant")]
    static QUERY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"(://[^\s?"]*\?)[^\s"`]+"#).expect("a constant"));
    QUERY.replace_all(cause, "${1}…").into_owned()
}
