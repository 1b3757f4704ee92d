//! Response headers and bodies, and the request's headers.

use std::sync::Arc;

use super::block::Group;
use super::compiler::{Compiler, Outcome, Problem, header_name, number, switch};
use super::directives::{HOSTS, LEVELS, LEVELS_AND_IF, MANY, Row, row};
use super::syntax::Directive;
use crate::base::headers::header_value;
use crate::base::pattern::Pattern;
use crate::model::route::Route;
use crate::model::route::body_filters::{Compression, MediaTypes};
use crate::model::route::expires::Expires;
use crate::model::route::proxying::Protocol;
use crate::model::route::response_headers::{AddedHeader, EditMode, HeaderEdit};
use crate::model::route::response_rewrites::{CookieFlags, Find, Replacement};
use crate::script::template::Template;
use crate::script::variable::Builtin;
use crate::settings::units::{parse_size, parse_time};

/// nginx's default for `charset_types`.
const CHARSET_TYPES: [&str; 5] = [
    "text/xml",
    "text/plain",
    "text/vnd.wap.wml",
    "application/javascript",
    "application/rss+xml",
];

/// What `proxy_ignore_headers` may name. The last five bear only on the cache of auth responses.
const IGNORABLE: [&str; 9] = [
    "x-accel-redirect",
    "x-accel-limit-rate",
    "x-accel-buffering",
    "x-accel-charset",
    "x-accel-expires",
    "expires",
    "cache-control",
    "set-cookie",
    "vary",
];

pub(super) const ROWS: &[Row] = &[
    row("add_header", LEVELS_AND_IF, 2..=3, add_header),
    row("expires", LEVELS_AND_IF, 1..=2, expires),
    row("more_set_headers", LEVELS_AND_IF, 1..=MANY, more_headers),
    row("more_clear_headers", LEVELS_AND_IF, 1..=MANY, more_headers),
    row("more_set_input_headers", LEVELS_AND_IF, 1..=MANY, more_headers),
    row("more_clear_input_headers", LEVELS_AND_IF, 1..=MANY, more_headers),
    row("proxy_set_header", LEVELS, 2..=2, set_header),
    row("grpc_set_header", LEVELS, 2..=2, set_header),
    row("proxy_hide_header", LEVELS, 1..=1, hide_header),
    row("grpc_hide_header", LEVELS, 1..=1, hide_header),
    row("proxy_pass_header", LEVELS, 1..=1, |compiler, directive| {
        // ingress-nginx clears Server after this unless server-tokens is on, so it passes only then.
        compiler.set(Group::Value, header_name(&directive.args[0])?, |route, name| {
            let passes = name != http::header::SERVER || route.response_headers.name_server;
            let proxying = route.proxying_mut();
            if name.as_str().starts_with("x-accel-") {
                proxying.accel_headers_mut().passed.push(name.clone());
            }
            proxying.hidden_headers = proxying
                .hidden_headers
                .iter()
                .filter(|hidden| !passes || **hidden != name)
                .cloned()
                .collect();
        })
    }),
    row("proxy_ignore_headers", LEVELS, 1..=MANY, ignore_headers),
    row("ignore_invalid_headers", HOSTS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.header_names.drop_invalid = Some(on)
        })
    }),
    row("underscores_in_headers", HOSTS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.header_names.underscores_are_valid = Some(on)
        })
    }),
    row("proxy_redirect", LEVELS, 1..=2, |compiler, directive| {
        compiler.set(Group::Redirects, replacement(compiler, directive)?, |route, rule| {
            route.rewrites_mut().redirects.extend(rule)
        })
    }),
    row("proxy_cookie_domain", LEVELS, 1..=2, |compiler, directive| {
        compiler.set(
            Group::CookieDomains,
            replacement(compiler, directive)?,
            |route, rule| route.rewrites_mut().cookie_domains.extend(rule),
        )
    }),
    row("proxy_cookie_path", LEVELS, 1..=2, |compiler, directive| {
        compiler.set(Group::CookiePaths, replacement(compiler, directive)?, |route, rule| {
            route.rewrites_mut().cookie_paths.extend(rule)
        })
    }),
    row("proxy_cookie_flags", LEVELS, 1..=4, cookie_flags),
    row("default_type", LEVELS, 1..=1, |compiler, directive| {
        let value = header_value(directive.args[0].clone());
        compiler.set(Group::Value, value, |route, value| {
            route.replies.default_type = Some(value)
        })
    }),
    row("charset", LEVELS_AND_IF, 1..=1, |compiler, directive| {
        compiler.set(Group::HeaderEdits, directive.args[0].clone(), |route, name| {
            charset(route).0 = name
        })
    }),
    row("charset_types", LEVELS, 1..=MANY, |compiler, directive| {
        compiler.set(Group::Value, media_types(directive), |route, types| {
            charset(route).1 = types
        })
    }),
    row("chunked_transfer_encoding", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.filters.never_chunked = !on
        })
    }),
    row("sub_filter", LEVELS, 2..=2, |compiler, Directive { args, .. }| {
        if args[0].is_empty() {
            return Err("there is nothing to search for".to_owned().into());
        }
        let pair = (compiler.template(&args[0])?, compiler.template(&args[1])?);
        compiler.set(Group::Substitutions, pair, |route, pair| {
            route.substitution_mut().pairs.push(pair)
        })
    }),
    row("sub_filter_once", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.substitution_mut().every_time = !on
        })
    }),
    row("sub_filter_last_modified", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.substitution_mut().keep_last_modified = on
        })
    }),
    row("sub_filter_types", LEVELS, 1..=MANY, |compiler, directive| {
        compiler.set(Group::Value, media_types(directive), |route, types| {
            route.substitution_mut().types = types
        })
    }),
    row("gzip", LEVELS_AND_IF, 1..=1, compression),
    row("gzip_comp_level", LEVELS, 1..=1, compression),
    row("gzip_disable", LEVELS, 1..=1, compression),
    row("gzip_min_length", LEVELS, 1..=1, compression),
    row("gzip_types", LEVELS, 1..=MANY, compression),
    row("gzip_vary", LEVELS, 1..=1, compression),
    row("brotli", LEVELS_AND_IF, 1..=1, compression),
    row("brotli_comp_level", LEVELS, 1..=1, compression),
    row("brotli_min_length", LEVELS, 1..=1, compression),
    row("brotli_types", LEVELS, 1..=MANY, compression),
];

fn media_types(directive: &Directive) -> MediaTypes {
    MediaTypes(directive.args.iter().map(|each| each.to_ascii_lowercase()).collect())
}

/// Returns the route's charset and the types that get it, starting from nginx's defaults.
fn charset(route: &mut Route) -> &mut (String, MediaTypes) {
    Arc::make_mut(
        route
            .response_headers
            .charset
            .get_or_insert_with(|| Arc::new(("off".into(), MediaTypes(CHARSET_TYPES.map(Into::into).into())))),
    )
}

fn add_header(compiler: &mut Compiler<'_>, Directive { args, .. }: &Directive) -> Outcome {
    if let Some(unknown) = args.get(2).filter(|word| *word != "always") {
        return Err(format!("{unknown:?} is not always").into());
    }
    // People write the colon that more_set_headers wants, and nginx then sends two.
    let added = AddedHeader {
        name: header_name(args[0].trim_end_matches(':'))?,
        value: compiler.template(&args[1])?,
        always: args.len() == 3,
    };
    compiler.set(Group::AddedHeaders, added, |route, added| {
        route.response_headers.added.push(added)
    })
}

fn expires(compiler: &mut Compiler<'_>, Directive { args, .. }: &Directive) -> Outcome {
    let (parse, time): (fn(&str) -> _, _) = match &args[..] {
        [word, time] if word == "modified" => (|time| signed_seconds(time).map(Expires::Modified), time),
        [time] => (expiry, time),
        _ => return Err(format!("{:?} is not modified", args[0]).into()),
    };
    if time.starts_with('@') {
        return Err(Problem::Unavailable(
            "it takes no time of day".into(),
            "give a length of time".into(),
        ));
    }
    let expires = if time.contains('$') {
        Expires::Computed(compiler.template(time)?, parse)
    } else {
        parse(time)?
    };
    compiler.set(Group::HeaderEdits, expires, |route, expires| {
        route.response_headers.expires = Some(expires)
    })
}

/// Parses the argument of an `expires` without `modified`.
fn expiry(text: &str) -> Result<Expires, String> {
    match text {
        "off" => Ok(Expires::Off),
        "epoch" => Ok(Expires::Epoch),
        "max" => Ok(Expires::Max),
        time => signed_seconds(time).map(Expires::Seconds),
    }
}

/// Parses a time that may have a sign into seconds.
fn signed_seconds(text: &str) -> Result<i64, String> {
    let seconds = parse_time(text.strip_prefix(['+', '-']).unwrap_or(text))?.as_secs() as i64;
    Ok(if text.starts_with('-') { -seconds } else { seconds })
}

/// Compiles the four directives of headers-more, which set or clear request or response headers.
fn more_headers(compiler: &mut Compiler<'_>, Directive { name, args, .. }: &Directive) -> Outcome {
    let mut statuses = Vec::new();
    let mut types = Vec::new();
    let mut edits = Vec::new();
    let mut mode = EditMode::Set;
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let mut words = || {
            args.next()
                .map(|list| list.split_whitespace())
                .ok_or(format!("{arg} has no value"))
        };
        match arg.as_str() {
            "-s" => statuses.extend(words()?.map(number::<u16>).collect::<Result<Vec<_>, _>>()?),
            "-t" => types.extend(words()?.map(String::from)),
            "-a" if name == "more_set_headers" => mode = EditMode::Append,
            "-r" if name == "more_set_input_headers" => mode = EditMode::IfPresent,
            option if option.starts_with('-') => return Err(format!("{option:?} is not one of its options").into()),
            _ => edits.push(header_edit(compiler, arg, name.starts_with("more_clear"))?),
        }
    }
    // An option holds for every header of the directive, also for those before it.
    for edit in edits {
        let edit = HeaderEdit {
            statuses: statuses.clone(),
            types: types.clone(),
            mode,
            ..edit
        };
        if name.contains("input") {
            compiler.set(Group::Value, edit, |route, edit| route.request_edits.push(edit))?;
        } else {
            compiler.set(Group::HeaderEdits, edit, |route, edit| {
                route.response_headers.edit(edit)
            })?;
        }
    }
    Ok(())
}

/// Parses one `Name: value` of headers-more. Without a value, a name that ends in `*` is a prefix.
fn header_edit(compiler: &Compiler<'_>, arg: &str, clears: bool) -> Result<HeaderEdit, String> {
    let (header, value) = arg.split_once(':').unwrap_or((arg, ""));
    let header = header.trim();
    let value = if clears {
        Template::default()
    } else {
        compiler.template(value.trim_start())?
    };
    let (header, is_prefix) = match header.strip_suffix('*') {
        Some(prefix) if value.parts().is_empty() => (prefix, true),
        _ => (header, false),
    };
    Ok(HeaderEdit {
        is_prefix,
        ..HeaderEdit::set(header_name(header)?, value)
    })
}

/// Whether a `grpc_*` or `proxy_*` directive applies to the route. One of the proxy module does nothing for a gRPC
/// backend, and the other way round.
fn applies_to(route: &mut Route, grpc: bool) -> bool {
    (route.proxying_mut().protocol == Protocol::Grpc) == grpc
}

fn set_header(compiler: &mut Compiler<'_>, Directive { name, args, .. }: &Directive) -> Outcome {
    let grpc = name.starts_with("grpc");
    let header = header_name(&args[0])?;
    let value = compiler.template(&args[1])?;
    compiler.edit(Group::RequestHeaders, move |route| {
        if applies_to(route, grpc) {
            let headers = &mut route.proxying_mut().headers;
            // It replaces nginx's own Host. Beside ingress-nginx's, nginx would send two, which no backend takes.
            if header == http::header::HOST {
                headers.replace(header.clone(), value.clone())
            } else {
                headers.add(header.clone(), value.clone())
            }
        }
    })
}

fn hide_header(compiler: &mut Compiler<'_>, Directive { name, args, .. }: &Directive) -> Outcome {
    let grpc = name.starts_with("grpc");
    let header = header_name(&args[0])?;
    compiler.edit(Group::HiddenHeaders, move |route| {
        if applies_to(route, grpc) {
            let proxying = route.proxying_mut();
            proxying.hidden_headers = proxying.hidden_headers.iter().chain([&header]).cloned().collect();
        }
    })
}

fn ignore_headers(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    for arg in &directive.args {
        let name = header_name(arg)?;
        if !IGNORABLE.contains(&name.as_str()) {
            return Err(format!("{arg:?} is not a header that the proxy obeys").into());
        }
        compiler.set(Group::IgnoredHeaders, name, |route, name| {
            route.proxying_mut().accel_headers_mut().ignored.push(name)
        })?;
    }
    Ok(())
}

/// Parses the rule of `proxy_redirect`, `proxy_cookie_domain` or `proxy_cookie_path`. `off` gives `None`.
fn replacement(
    compiler: &Compiler<'_>,
    Directive { name, args, .. }: &Directive,
) -> Result<Option<Replacement>, String> {
    match &args[..] {
        [from, to] => Replacement::parse(from, to, name.ends_with("domain"), &|text| compiler.template(text)).map(Some),
        [word] if word == "off" => Ok(None),
        [word] if word == "default" && name == "proxy_redirect" => {
            let from = Template::literal("http://").then(Builtin::ProxyHost).then("/");
            Ok(Some(Replacement {
                from: Find::Text(from),
                to: Template::literal("/"),
            }))
        }
        _ => Err("it takes off, or what to replace and with what".into()),
    }
}

fn cookie_flags(compiler: &mut Compiler<'_>, Directive { args, .. }: &Directive) -> Outcome {
    let attribute = |flag: &String| match flag.to_ascii_lowercase().as_str() {
        "secure" => Ok(("secure", Some("Secure"))),
        "httponly" => Ok(("httponly", Some("HttpOnly"))),
        "samesite=strict" => Ok(("samesite", Some("SameSite=Strict"))),
        "samesite=lax" => Ok(("samesite", Some("SameSite=Lax"))),
        "samesite=none" => Ok(("samesite", Some("SameSite=None"))),
        other => ["secure", "httponly", "samesite"]
            .into_iter()
            .find(|name| other.strip_prefix("no") == Some(name))
            .map(|name| (name, None))
            .ok_or(format!("{flag:?} is not a flag")),
    };
    let mut attributes = args[1..].iter().map(attribute).collect::<Result<Vec<_>, _>>()?;
    attributes.sort_by_key(|(name, _)| ["secure", "httponly"].iter().position(|each| each == name).unwrap_or(2));
    let name = match args[0].strip_prefix('~') {
        Some(source) => Find::Pattern(Pattern::new(source, true)?),
        None => Find::Text(compiler.template(&args[0])?),
    };
    let rule = if attributes.is_empty() {
        None
    } else {
        Some(CookieFlags { name, attributes })
    };
    compiler.set(Group::CookieFlags, rule, |route, rule| {
        route.rewrites_mut().cookie_flags.extend(rule)
    })
}

/// Compiles any of the `gzip*` and `brotli*` directives.
fn compression(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    let (module, option) = directive.name.split_once('_').unwrap_or((&directive.name, ""));
    let is_brotli = module == "brotli";
    let arg = &directive.args[0];
    fn change<T: Clone + Send + Sync + 'static>(
        value: T,
        store: fn(&mut Compression, T),
    ) -> Box<dyn Fn(&mut Compression) + Send + Sync> {
        Box::new(move |compression| store(compression, value.clone()))
    }
    let change = match option {
        "comp_level" => change(
            number::<u32>(arg)?.min(if is_brotli { 11 } else { 9 }),
            |each, level| each.level = level,
        ),
        "disable" => change(Pattern::new(arg, true)?, |each, agents| {
            each.unfit_agents = Some(agents)
        }),
        "min_length" => change(parse_size(arg)?, |each, length| each.min_length = length),
        "types" => change(media_types(directive), |each, types| each.types = types),
        "vary" => change(switch(directive)?, |each, on| each.vary = on),
        _ => change(switch(directive)?, |each, on| each.enabled = on),
    };
    let start = Arc::new(compiler.scope.compression[usize::from(is_brotli)].clone());
    compiler.edit(Group::Value, move |route| {
        let settings = if is_brotli {
            &mut route.filters.brotli
        } else {
            &mut route.filters.gzip
        };
        change(Arc::make_mut(settings.get_or_insert_with(|| start.clone())));
    })
}
