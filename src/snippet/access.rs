//! Address rules, auth, limits and the client's address.

use std::sync::Arc;

use http::Method;

use super::block::Group;
use super::compiler::{Compiler, Outcome, Place, Problem, header_name, number, switch};
use super::control::assignable;
use super::directives::{BLOCKS, HTTP, LEVELS, LEVELS_AND_EXCEPT, LEVELS_AND_IF, LOCATION, MANY, Row, row};
use super::syntax::Directive;
use crate::base::pattern::Pattern;
use crate::base::ranges::{Ranges, parse_range};
use crate::model::route::access::{AddressRule, AuthTarget, ConnectionLimit, ExternalAuth, RequestLimit, Zone};
use crate::model::route::referers::ValidReferers;
use crate::model::trust::AddressSource;
use crate::settings::units::parse_size;

pub(super) const ROWS: &[Row] = &[
    row("allow", LEVELS_AND_EXCEPT, 1..=1, |compiler, directive| {
        address_rule(compiler, directive, AddressRule::Allow)
    }),
    row("deny", LEVELS_AND_EXCEPT, 1..=1, |compiler, directive| {
        address_rule(compiler, directive, AddressRule::Deny)
    }),
    row("satisfy", LEVELS, 1..=1, |compiler, directive| {
        match directive.args[0].as_str() {
            word @ ("any" | "all") => compiler.set(Group::Satisfy, word == "any", |route, any| {
                route.access.satisfy_any = any
            }),
            other => Err(format!("{other:?} is neither any nor all").into()),
        }
    }),
    row("limit_except", LOCATION, 1..=MANY, limit_except).with_block(),
    row("auth_basic", LEVELS_AND_EXCEPT, 1..=1, |compiler, directive| {
        only_off(directive, "use the auth-type and auth-secret annotations")?;
        compiler.edit(Group::Password, |route| route.access.password = None)
    }),
    row("auth_digest", LEVELS_AND_EXCEPT, 1..=1, |compiler, directive| {
        only_off(directive, "use the annotations auth-type: digest and auth-secret")?;
        compiler.edit(Group::Templated, |route| {
            drop(route.access.password.take_if(|password| password.digest))
        })
    }),
    row("mirror", LEVELS, 1..=1, |compiler, directive| {
        only_off(directive, "use the mirror-target annotation")?;
        compiler.edit(Group::Templated, |route| route.mirrors.clear())
    }),
    row("modsecurity", LEVELS, 1..=1, |compiler, directive| {
        let fix = "use the enable-modsecurity annotation";
        only_off(directive, fix)?;
        if compiler.place != Place::Location {
            return compiler.note("modsecurity off has an effect only in a location".into(), fix);
        }
        compiler.edit(Group::Value, |route| route.firewall = None)
    }),
    row("auth_request", LEVELS, 1..=1, |compiler, directive| {
        let path = Some(directive.args[0].clone()).filter(|path| path != "off");
        let auth = path.map(|path| {
            Arc::new(ExternalAuth {
                target: AuthTarget::Path(path),
                cache: None,
            })
        });
        compiler.set(Group::AuthRequest, auth, |route, auth| route.access.external = auth)
    }),
    row("auth_request_set", LEVELS, 2..=2, |compiler, Directive { args, .. }| {
        let pair = (assignable(&args[0])?, compiler.template(&args[1])?);
        compiler.set(Group::AuthVariables, pair, |route, pair| {
            route.access.from_auth.push(pair)
        })
    }),
    row("limit_req_zone", HTTP, 3..=3, request_zone),
    row("limit_conn_zone", HTTP, 2..=2, |compiler, directive| {
        let (name, zone) = zone(compiler, directive)?;
        compiler.defined.connection_zones.insert(name, zone);
        Ok(())
    }),
    row("limit_req", LEVELS, 1..=3, limit_requests),
    row("limit_conn", LEVELS, 2..=2, |compiler, Directive { args, .. }| {
        let global_zones = &compiler.scope.definitions.connection_zones;
        let zone = compiler
            .defined
            .connection_zones
            .get(&args[0])
            .or(global_zones.get(&args[0]));
        let limit = ConnectionLimit {
            zone: zone.cloned().ok_or_else(|| no_zone(&args[0]))?,
            most: number(&args[1])?,
        };
        compiler.set(Group::ConnectionLimits, limit, |route, limit| {
            route.limits.connections.push(limit)
        })
    }),
    row("limit_req_status", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, limit_status(directive)?, |route, status| {
            route.limits.request_status = status
        })
    }),
    row("limit_conn_status", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, limit_status(directive)?, |route, status| {
            route.limits.connection_status = status
        })
    }),
    row("limit_req_dry_run", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.limits.requests_are_dry_run = on
        })
    }),
    row("limit_conn_dry_run", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.limits.connections_are_dry_run = on
        })
    }),
    row("valid_referers", BLOCKS, 1..=MANY, valid_referers),
    row("limit_rate", LEVELS_AND_IF, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, fixed_size(directive)?, |route, rate| {
            route.filters.rate = rate
        })
    }),
    row("limit_rate_after", LEVELS_AND_IF, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, fixed_size(directive)?, |route, free| {
            route.filters.rate_after = free
        })
    }),
    row("set_real_ip_from", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(
            Group::TrustedProxies,
            parse_range(&directive.args[0])?,
            |route, range| {
                route
                    .real_ip
                    .get_or_insert_default()
                    .proxies
                    .get_or_insert_default()
                    .push(range);
            },
        )
    }),
    row("real_ip_header", LEVELS, 1..=1, |compiler, directive| {
        let source = match directive.args[0].as_str() {
            "proxy_protocol" => AddressSource::ProxyProtocol,
            name => AddressSource::Header(header_name(name)?),
        };
        compiler.set(Group::Value, source, |route, source| {
            route.real_ip.get_or_insert_default().source = Some(source)
        })
    }),
    row("real_ip_recursive", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.real_ip.get_or_insert_default().recursive = Some(on)
        })
    }),
];

/// For a directive that a snippet can only turn off. `fix` says how to turn it on.
fn only_off(directive: &Directive, fix: &str) -> Outcome {
    if directive.args[0] == "off" {
        return Ok(());
    }
    Err(Problem::Unavailable(
        "a snippet can only turn it off".into(),
        fix.into(),
    ))
}

/// Parses the size of `limit_rate` or `limit_rate_after`, for which nginx also takes a variable.
fn fixed_size(directive: &Directive) -> Result<u64, Problem> {
    if directive.args[0].contains('$') {
        let fix = "give a fixed size, and vary the rate with set $limit_rate";
        return Err(Problem::Unavailable("it takes no variable".into(), fix.into()));
    }
    Ok(parse_size(&directive.args[0])?)
}

fn address_rule(compiler: &mut Compiler<'_>, directive: &Directive, rule: fn(Ranges) -> AddressRule) -> Outcome {
    let ranges = match directive.args[0].as_str() {
        "all" => vec![parse_range("0.0.0.0/0")?, parse_range("::/0")?],
        text => vec![parse_range(text)?],
    };
    compiler.set(Group::Addresses, rule(ranges.into()), |route, rule| {
        route.access.addresses.push(rule)
    })
}

fn limit_except(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    let method = |name: &String| {
        name.to_ascii_uppercase()
            .parse()
            .map_err(|_| format!("{name:?} is not a method"))
    };
    let mut methods = directive.args.iter().map(method).collect::<Result<Vec<Method>, _>>()?;
    if methods.contains(&Method::GET) {
        methods.push(Method::HEAD);
    }
    let block = Box::new(compiler.inner(directive, Place::LimitExcept)?);
    if compiler.block.except.is_some() {
        return Err("it is there twice".to_owned().into());
    }
    compiler.block.except = Some((methods, block));
    Ok(())
}

fn valid_referers(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    let mut valid = ValidReferers::default();
    for arg in &directive.args {
        match (arg.as_str(), arg.strip_prefix('~')) {
            ("" | "~", _) => return Err("an entry is empty".to_owned().into()),
            ("none", _) => valid.none = true,
            ("blocked", _) => valid.blocked = true,
            ("server_names", _) => valid.server_names = true,
            (_, Some(source)) => valid.patterns.push(Pattern::new(source, true)?),
            (_, None) => {
                let (host, path) = arg.split_at(arg.find('/').unwrap_or(arg.len()));
                valid.hosts.insert(host.to_ascii_lowercase().into(), path.into());
            }
        }
    }
    let valid = Arc::new(valid);
    compiler.edit(Group::Referers, move |route| match &mut route.referers {
        Some(earlier) => Arc::make_mut(earlier).add(&valid),
        none => *none = Some(valid.clone()),
    })
}

/// Parses the status with which a limit refuses a request.
fn limit_status(directive: &Directive) -> Result<u16, String> {
    number(&directive.args[0])
        .ok()
        .filter(|status| (400..600).contains(status))
        .ok_or("the status must be from 400 to 599".into())
}

/// Returns the value of a directive's `name=value` argument.
fn option<'a>(directive: &'a Directive, name: &str) -> Option<&'a str> {
    directive
        .args
        .iter()
        .find_map(|arg| arg.strip_prefix(name)?.strip_prefix('='))
}

fn no_zone(name: &str) -> String {
    format!("the ProxyConfig's httpSnippet defines no zone {name:?}")
}

/// Parses the name and key of a `limit_req_zone` or `limit_conn_zone`.
fn zone(compiler: &Compiler<'_>, directive: &Directive) -> Result<(String, Zone), String> {
    let name = option(directive, "zone")
        .and_then(|zone| zone.split(':').next())
        .ok_or("it has no zone=")?;
    Ok((
        name.into(),
        Zone {
            name: format!("zone {name}").into(),
            key: compiler.template(&directive.args[0])?,
            exempt: Ranges::default(),
        },
    ))
}

fn request_zone(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    let rate = option(directive, "rate").ok_or("it has no rate=".to_owned())?;
    let (count, seconds) = match rate.strip_suffix("r/m") {
        Some(count) => (count, 60),
        None => (rate.trim_end_matches("r/s"), 1),
    };
    let count = number::<std::num::NonZeroU32>(count)?;
    let (name, zone) = zone(compiler, directive)?;
    let rate_per_1000s = u64::from(count.get()) * 1000 / seconds;
    compiler.defined.request_zones.insert(name, (zone, rate_per_1000s));
    Ok(())
}

fn limit_requests(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    if let Some(unknown) = directive.args.iter().find(|arg| {
        !["zone=", "burst=", "delay=", "nodelay"]
            .iter()
            .any(|start| arg.starts_with(start))
    }) {
        return Err(format!("{unknown:?} is not one of its options").into());
    }
    let name = option(directive, "zone").ok_or("it has no zone=".to_owned())?;
    let known = compiler
        .defined
        .request_zones
        .get(name)
        .or(compiler.scope.definitions.request_zones.get(name));
    let (zone, rate_per_1000s) = known.cloned().ok_or_else(|| no_zone(name))?;
    let count = |name| option(directive, name).map_or(Ok(0), number::<u32>).map(u64::from);
    let burst = count("burst")?;
    let delay_after = if directive.args.iter().any(|arg| arg == "nodelay") {
        burst
    } else {
        count("delay")?
    };
    compiler.set(
        Group::RequestLimits,
        RequestLimit {
            zone,
            rate_per_1000s,
            burst,
            delay_after,
        },
        |route, limit| route.limits.requests.push(limit),
    )
}
