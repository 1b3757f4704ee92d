//! `proxy_pass`, and the directives for timeouts, buffers, sizes and retries.

use std::time::Duration;

use super::block::{Group, Pass};
use super::compiler::{Compiler, EnclosingLocation, Outcome, Place, Problem, number, switch};
use super::directives::{Contexts, HOSTS, LEVELS, MANY, Row, row};
use super::syntax::Directive;
use crate::model::route::Route;
use crate::model::route::proxying::{Destination, MAX_IN_MEMORY, Protocol, RetryConditions};
use crate::model::route::response_rewrites::{Find, Replacement};

use crate::model::route::url::UrlTemplate;
use crate::script::template::Template;

use crate::settings::table::clients::parse_header_buffers;
use crate::settings::units::{parse_size, parse_time};

/// The entry of `allowedSnippetDirectives` that lets a client's request choose where `proxy_pass` connects.
pub const VARIABLE_HOST: &str = "proxy_pass_variable_host";
const PASSES: Contexts = Contexts(Place::Location as u8 | Place::LocationIf as u8 | Place::LimitExcept as u8);

pub(super) const ROWS: &[Row] = &[
    row("proxy_pass", PASSES, 1..=1, proxy_pass),
    row("proxy_method", LEVELS, 1..=1, |compiler, Directive { args, .. }| {
        let method = match args[0].parse::<http::Method>() {
            Ok(method) if method != http::Method::CONNECT && !args[0].contains('$') => method,
            _ => return Err(format!("{:?} is not a fixed method", args[0]).into()),
        };
        compiler.set(Group::Value, method, |route, method| {
            route.proxying_mut().method = Some(method)
        })
    }),
    row("proxy_http_version", LEVELS, 1..=1, |compiler, directive| {
        let protocol = match directive.args[0].as_str() {
            "1.0" => Protocol::Http10,
            "1.1" => Protocol::Http11,
            _ => return Err("it takes 1.0 or 1.1".to_owned().into()),
        };
        compiler.set(Group::Templated, protocol, |route, protocol| {
            if matches!(route.proxying_mut().protocol, Protocol::Http10 | Protocol::Http11) {
                route.proxying_mut().protocol = protocol;
            }
        })
    }),
    row("proxy_pass_request_body", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.proxying_mut().without_body = !on
        })
    }),
    row("proxy_pass_request_headers", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.proxying_mut().headers.without_clients = !on
        })
    }),
    row("proxy_connect_timeout", LEVELS, 1..=1, |c, d| {
        time(c, d, |route, time| route.proxying_mut().timeouts.connect = time)
    }),
    row("proxy_read_timeout", LEVELS, 1..=1, |c, d| {
        time(c, d, |route, time| route.proxying_mut().timeouts.read = time)
    }),
    row("proxy_send_timeout", LEVELS, 1..=1, |c, d| {
        time(c, d, |route, time| route.proxying_mut().timeouts.send = time)
    }),
    row("proxy_ignore_client_abort", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.proxying_mut().ignores_client_abort = on
        })
    }),
    row("proxy_next_upstream_timeout", LEVELS, 1..=1, |c, d| {
        time(c, d, |route, time| route.proxying_mut().retries.deadline = time)
    }),
    row("client_body_timeout", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, parse_time(&directive.args[0])?, |route, time| {
            route.body.timeout = time
        })
    }),
    row("client_max_body_size", LEVELS, 1..=1, |c, d| {
        size(c, d, |route, size| route.body.max_size = size)
    }),
    row("client_body_buffer_size", LEVELS, 1..=1, |c, d| {
        size(c, d, |route, size| route.body.buffer_size = size.min(MAX_IN_MEMORY))
    }),
    row("proxy_max_temp_file_size", LEVELS, 1..=1, |c, d| {
        size(c, d, |route, size| route.proxying_mut().response_buffering.disk = size)
    }),
    row("proxy_buffer_size", LEVELS, 1..=1, |c, d| {
        size(c, d, |route, size| {
            let memory = &mut route.proxying_mut().response_buffering.memory;
            *memory = size.min(MAX_IN_MEMORY).max(*memory);
        })
    }),
    row("proxy_buffers", LEVELS, 2..=2, |compiler, Directive { args, .. }| {
        let memory = parse_size(&args[1])?
            .saturating_mul(number(&args[0])?)
            .min(MAX_IN_MEMORY);
        compiler.set(Group::Templated, memory, |route, memory| {
            route.proxying_mut().response_buffering.memory = memory
        })
    }),
    row("proxy_buffering", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Templated, switch(directive)?, |route, on| {
            let buffering = &mut route.proxying_mut().response_buffering;
            (buffering.enabled, buffering.is_unsaid) = (on, false);
        })
    }),
    row("proxy_request_buffering", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Templated, switch(directive)?, |route, on| {
            route.proxying_mut().buffer_request = on
        })
    }),
    row("large_client_header_buffers", HOSTS, 2..=2, |compiler, directive| {
        compiler.set(
            Group::Value,
            parse_header_buffers(&directive.args.join(" "))?,
            |route, limits| route.header_limits = Some(Box::new(limits)),
        )
    }),
    row("proxy_next_upstream", LEVELS, 1..=MANY, next_upstream),
    row("proxy_next_upstream_tries", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Templated, number(&directive.args[0])?, |route, tries| {
            route.proxying_mut().retries.tries = tries
        })
    }),
];

/// Compiles a directive whose argument is a time.
fn time(compiler: &mut Compiler<'_>, directive: &Directive, store: fn(&mut Route, Duration)) -> Outcome {
    compiler.set(Group::Templated, parse_time(&directive.args[0])?, store)
}

/// Compiles a directive whose argument is a size.
fn size(compiler: &mut Compiler<'_>, directive: &Directive, store: fn(&mut Route, u64)) -> Outcome {
    compiler.set(Group::Templated, parse_size(&directive.args[0])?, store)
}

fn next_upstream(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    compiler.set(
        Group::Templated,
        RetryConditions::parse(&directive.args.join(" "))?,
        |route, on| route.proxying_mut().retries.on = on,
    )
}

fn proxy_pass(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    if compiler.place == Place::Location
        && (compiler.location == EnclosingLocation::None || compiler.block.pass.is_some())
    {
        return Err("the location already has one".to_owned().into());
    }
    let url = &directive.args[0];
    // A variable may hold the whole URL.
    if !url.starts_with('$') {
        UrlTemplate::check(url)?;
    }
    let after_scheme = url.split_once("://").map_or("", |(_, rest)| rest);
    let (host, path) = after_scheme.split_at(after_scheme.find(['/', '?']).unwrap_or(after_scheme.len()));
    compiler.block.pass = Some(if host == "upstream_balancer" {
        balancer(compiler)?
    } else {
        to_url(compiler, url, host, path)?
    });
    Ok(())
}

/// Compiles a `proxy_pass` to ingress-nginx's own upstream, which goes where `$proxy_upstream_name` says.
fn balancer(compiler: &Compiler<'_>) -> Result<Pass, Problem> {
    let Some(name) = &compiler.block.upstream_name else {
        return Ok(Pass::Balancer);
    };
    let key = compiler
        .scope
        .backends
        .iter()
        .find(|key| key.upstream_name() == *name)
        .ok_or_else(|| {
            Problem::Unavailable(
                format!("{name:?} is not a backend of this Ingress"),
                "use proxy_pass to the Service's URL".into(),
            )
        })?;
    Ok(Pass::To(key.clone().into(), None))
}

/// Compiles a `proxy_pass` to a URL, of which `host` and `path` are parts.
fn to_url(compiler: &Compiler<'_>, url: &str, host: &str, path: &str) -> Result<Pass, Problem> {
    // `$request_uri` starts with a slash and cannot be set, so after a host it is the path.
    let fixed_host = host.split_once("$request_uri").map_or(host, |(before, _)| before);
    let has_variable_host = fixed_host.contains('$') || (url.starts_with('$') && !url.starts_with("$scheme:"));
    if has_variable_host && compiler.is_listed(VARIABLE_HOST) != Some(true) {
        let fix =
            format!("write the host out, or have {VARIABLE_HOST} listed in the ProxyConfig's allowedSnippetDirectives");
        return Err(Problem::Unavailable("its host has a variable".into(), fix));
    }
    let mut target = UrlTemplate::new(compiler.template(url)?);
    if url.contains('$') {
        return Ok(Pass::To(Destination::Url(target), None));
    }
    let (from, to) = if path.is_empty() {
        (format!("{url}/"), "/")
    } else if let EnclosingLocation::Path(prefix) = &compiler.location
        && compiler.place == Place::Location
    {
        (url.to_owned(), prefix.as_str())
    } else {
        let cause = "its URL cannot have a path in a regex or named location, an if or a limit_except";
        return Err(cause.to_owned().into());
    };
    target.replaces = to.len();
    Ok(Pass::To(
        Destination::Url(target),
        Some(Replacement {
            from: Find::Text(Template::literal(from)),
            to: Template::literal(to),
        }),
    ))
}
