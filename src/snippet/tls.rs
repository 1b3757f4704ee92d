//! The directives for handshakes, with backends and with clients.

use std::sync::Arc;

use super::block::Group;
use super::compiler::{Compiler, Outcome, Problem, number, switch};
use super::directives::{HOSTS, LEVELS, MANY, Row, row};
use super::syntax::Directive;
use crate::model::route::Route;
use crate::model::tls::{RecordSize, TlsPolicy, TlsVersions, UpstreamTls};
use crate::pki::ciphers::{key_exchange_groups, tls12_suites};
use crate::settings::declaration::Kind;
use crate::settings::table::clients::TLS_VERSIONS;
use crate::settings::units::parse_size;

pub(super) const ROWS: &[Row] = &[
    row("proxy_ssl_name", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, compiler.template(&directive.args[0])?, |route, name| {
            tls(route).name = Some(name)
        })
    }),
    row("proxy_ssl_server_name", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| tls(route).send_name = on)
    }),
    row("proxy_ssl_verify", LEVELS, 1..=1, |compiler, directive| {
        if switch(directive)? {
            Err(Problem::Unavailable(
                "a snippet cannot name a CA".into(),
                "use the proxy-ssl-verify and proxy-ssl-secret annotations".into(),
            ))
        } else {
            compiler.edit(Group::Templated, |route| tls(route).verify = false)
        }
    }),
    row("proxy_ssl_verify_depth", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Templated, number(&directive.args[0])?, |route, depth| {
            tls(route).depth = depth
        })
    }),
    row("proxy_ssl_protocols", LEVELS, 1..=MANY, |compiler, directive| {
        compiler.set(Group::Value, versions(directive)?, |route, versions| {
            tls(route).versions = versions
        })
    }),
    row("proxy_ssl_ciphers", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, tls12_suites(&directive.args[0]), |route, suites| {
            tls(route).ciphers = Some(suites)
        })
    }),
    row("ssl_protocols", HOSTS, 1..=MANY, |compiler, directive| {
        set_tls_policy(compiler, versions(directive)?, |policy, versions| {
            policy.versions = versions
        })
    }),
    row("ssl_ciphers", HOSTS, 1..=1, |compiler, directive| {
        set_tls_policy(compiler, tls12_suites(&directive.args[0]), |policy, suites| {
            policy.ciphers = suites
        })
    }),
    row("ssl_prefer_server_ciphers", HOSTS, 1..=1, |compiler, directive| {
        set_tls_policy(compiler, switch(directive)?, |policy, on| {
            policy.prefer_server_ciphers = on
        })
    }),
    row("ssl_buffer_size", HOSTS, 1..=1, |compiler, directive| {
        set_tls_policy(
            compiler,
            RecordSize::nearest(parse_size(&directive.args[0])?),
            |policy, size| policy.record_size = size,
        )
    }),
    row("ssl_ecdh_curve", HOSTS, 1..=1, |compiler, directive| {
        set_tls_policy(compiler, key_exchange_groups(&directive.args[0])?, |policy, groups| {
            policy.groups = groups
        })
    }),
    row("ssl_reject_handshake", HOSTS, 1..=1, |compiler, directive| {
        set_tls_policy(compiler, switch(directive)?, |policy, on| policy.reject_handshake |= on)
    }),
    row("http2", HOSTS, 1..=1, |compiler, directive| {
        set_tls_policy(compiler, switch(directive)?, |policy, on| policy.http2 = on)
    }),
];

/// Returns the route's upstream TLS settings for editing, and drops the client configuration derived from the old ones.
fn tls(route: &mut Route) -> &mut UpstreamTls {
    let tls = Arc::make_mut(&mut route.proxying_mut().tls);
    tls.client_config = Default::default();
    tls
}

fn versions(directive: &Directive) -> Result<TlsVersions, String> {
    TLS_VERSIONS.parse(&directive.args.join(" "))
}

/// Adds an edit that stores a copy of `value` in the host's policy for downstream handshakes.
fn set_tls_policy<T: Clone + Send + Sync + 'static>(
    compiler: &mut Compiler<'_>,
    value: T,
    store: fn(&mut TlsPolicy, T),
) -> Outcome {
    compiler
        .block
        .tls_edits
        .push(Arc::new(move |policy| store(policy, value.clone())));
    Ok(())
}
