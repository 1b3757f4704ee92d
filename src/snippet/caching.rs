//! `proxy_cache` and its family.

use std::sync::Arc;
use std::time::Duration;

use super::block::Group;
use super::compiler::{Compiler, Outcome, number, switch};
use super::directives::{HTTP, LEVELS, MANY, Row, row};
use super::syntax::Directive;
use crate::model::route::caching::{CacheChoice, CacheZone, Caching};
use crate::model::route::proxying::RetryConditions;
use crate::script::template::Template;
use crate::settings::units::{parse_size, parse_time};

/// The options of `proxy_cache_path` that say how nginx handles its files.
const FILE_OPTIONS: &str = "levels use_temp_path min_free loader_files loader_sleep loader_threshold manager_files \
                            manager_sleep manager_threshold";

pub(super) const ROWS: &[Row] = &[
    row("proxy_cache_path", HTTP, 2..=MANY, |compiler, directive| {
        let zone = zone(directive)?;
        match compiler.defined.cache_zones.insert(zone.name.clone(), zone) {
            Some(twin) => Err(format!("the zone {:?} is there twice", twin.name).into()),
            None => Ok(()),
        }
    }),
    row("proxy_cache", LEVELS, 1..=1, choose_zone),
    row("proxy_cache_key", LEVELS, 1..=1, |compiler, directive| {
        let key = compiler.template(&directive.args[0])?;
        set(compiler, Group::Value, key, |caching, key| caching.key = Some(key))
    }),
    row("proxy_cache_valid", LEVELS, 1..=MANY, |compiler, directive| {
        set(
            compiler,
            Group::CacheLifetimes,
            lifetime(directive)?,
            |caching, rule| caching.lifetimes.push(rule),
        )
    }),
    row(
        "proxy_cache_methods",
        LEVELS,
        1..=MANY,
        |compiler, Directive { args, .. }| {
            let is = |arg: &String, method| arg.eq_ignore_ascii_case(method);
            if let Some(other) = args
                .iter()
                .find(|arg| !["GET", "HEAD", "POST"].iter().any(|method| is(arg, method)))
            {
                return Err(format!("{other:?} is not GET, HEAD or POST").into());
            }
            set(
                compiler,
                Group::Value,
                args.iter().any(|arg| is(arg, "POST")),
                |caching, on| caching.with_post = on,
            )
        },
    ),
    row("proxy_cache_convert_head", LEVELS, 1..=1, |compiler, directive| {
        set(compiler, Group::Value, switch(directive)?, |caching, on| {
            caching.converts_head = on
        })
    }),
    row("proxy_cache_min_uses", LEVELS, 1..=1, |compiler, directive| {
        set(compiler, Group::Value, number(&directive.args[0])?, |caching, uses| {
            caching.min_uses = uses
        })
    }),
    row("proxy_cache_bypass", LEVELS, 1..=MANY, |compiler, directive| {
        let tests = templates(compiler, directive)?;
        set(compiler, Group::CacheBypass, tests, |caching, tests| {
            caching.bypass.extend(tests)
        })
    }),
    row("proxy_no_cache", LEVELS, 1..=MANY, |compiler, directive| {
        let tests = templates(compiler, directive)?;
        set(compiler, Group::NoCache, tests, |caching, tests| {
            caching.no_cache.extend(tests)
        })
    }),
    row("proxy_cache_lock", LEVELS, 1..=1, |compiler, directive| {
        set(compiler, Group::Value, switch(directive)?, |caching, on| {
            caching.locks = on
        })
    }),
    row("proxy_cache_lock_age", LEVELS, 1..=1, |compiler, directive| {
        set(
            compiler,
            Group::Value,
            parse_time(&directive.args[0])?,
            |caching, time| caching.lock_age = time,
        )
    }),
    row("proxy_cache_lock_timeout", LEVELS, 1..=1, |compiler, directive| {
        set(
            compiler,
            Group::Value,
            parse_time(&directive.args[0])?,
            |caching, time| caching.lock_timeout = time,
        )
    }),
    row("proxy_cache_use_stale", LEVELS, 1..=MANY, use_stale),
    row("proxy_cache_background_update", LEVELS, 1..=1, |compiler, directive| {
        set(compiler, Group::Value, switch(directive)?, |caching, on| {
            caching.updates_in_background = on
        })
    }),
    row("proxy_cache_revalidate", LEVELS, 1..=1, |compiler, directive| {
        set(compiler, Group::Value, switch(directive)?, |caching, on| {
            caching.revalidates = on
        })
    }),
    row("proxy_cache_max_range_offset", LEVELS, 1..=1, |compiler, directive| {
        set(
            compiler,
            Group::Value,
            parse_size(&directive.args[0])?,
            |caching, offset| caching.max_range_offset = offset,
        )
    }),
];

fn set<T: Clone + Send + Sync + 'static>(
    compiler: &mut Compiler<'_>,
    group: Group,
    value: T,
    store: fn(&mut Caching, T),
) -> Outcome {
    compiler.block.tunes_cache = true;
    compiler.edit(group, move |route| store(route.caching_mut(), value.clone()))
}

fn templates(compiler: &Compiler<'_>, directive: &Directive) -> Result<Vec<Template>, String> {
    directive.args.iter().map(|arg| compiler.template(arg)).collect()
}

/// Parses a `proxy_cache_path`. Its path is not used, since entries are in memory or in files without a name.
fn zone(directive: &Directive) -> Result<Arc<CacheZone>, String> {
    let mut zone = CacheZone {
        name: String::new(),
        inactive: Duration::from_secs(600),
        max_size: u64::MAX,
    };
    for option in directive.args.iter().skip(1) {
        match option.split_once('=').unwrap_or(("", option)) {
            ("keys_zone", value) => {
                let (name, size) = value.split_once(':').ok_or("its keys_zone is not name:size")?;
                parse_size(size)?;
                zone.name = name.into();
            }
            ("inactive", time) => zone.inactive = parse_time(time)?,
            ("max_size", size) => zone.max_size = parse_size(size)?,
            (name, _) if FILE_OPTIONS.split_whitespace().any(|each| each == name) => {}
            _ => return Err(format!("{option:?} is not one of its options")),
        }
    }
    if zone.name.is_empty() {
        return Err("it has no keys_zone".into());
    }
    Ok(Arc::new(zone))
}

fn choose_zone(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    let name = &directive.args[0];
    // In the http snippet a zone may be defined after its use.
    let own = compiler
        .all
        .iter()
        .filter(|each| each.name == "proxy_cache_path")
        .filter_map(|each| zone(each).ok());
    let mut zones = compiler.scope.definitions.cache_zones.clone();
    zones.extend(own.map(|zone| (zone.name.clone(), zone)));
    let choice = if name == "off" {
        CacheChoice::Off
    } else if name.contains('$') {
        CacheChoice::ByVariable(compiler.template(name)?, zones)
    } else if let Some(zone) = zones.remove(name) {
        CacheChoice::Zone(zone)
    } else {
        let cause = format!("proxy_cache has no effect: the ProxyConfig's httpSnippet defines no zone {name:?}");
        return compiler.note(cause, "define it there with proxy_cache_path");
    };
    set(compiler, Group::Value, choice, |caching, choice| {
        caching.choice = choice
    })
}

fn lifetime(directive: &Directive) -> Result<(Vec<u16>, Duration), String> {
    let (time, words) = directive.args.split_last().ok_or("it has no time")?;
    let status = |word: &String| {
        number(word)
            .ok()
            .filter(|status| (100..600).contains(status))
            .ok_or(format!("{word:?} is not a status"))
    };
    let mut statuses = words
        .iter()
        .filter(|word| *word != "any")
        .map(status)
        .collect::<Result<Vec<u16>, _>>()?;
    if words.is_empty() {
        statuses = vec![200, 301, 302];
    } else if statuses.len() < words.len() {
        statuses.clear();
    }
    Ok((statuses, parse_time(time)?))
}

fn use_stale(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    let (updating, failures): (Vec<_>, Vec<_>) = directive
        .args
        .iter()
        .map(String::as_str)
        .partition(|word| *word == "updating");
    let while_updating = !updating.is_empty() && !failures.contains(&"off");
    let failures = RetryConditions::parse(&failures.join(" ")).map_err(|cause| cause.replace("retry ", ""))?;
    set(
        compiler,
        Group::StaleUse,
        (failures, while_updating),
        |caching, (failures, while_updating)| {
            let on = &mut caching.stale_on;
            on.error |= failures.error;
            on.timeout |= failures.timeout;
            on.invalid_header |= failures.invalid_header;
            on.statuses.extend(failures.statuses);
            caching.stale_while_updating |= while_updating;
        },
    )
}
