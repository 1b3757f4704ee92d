//! `map` and `geo`.

use ipnet::{IpNet, Ipv4Subnets};

use super::compiler::{Compiler, Outcome, Problem};
use super::control::assignable;
use super::directives::{HTTP, Row, row};
use super::syntax::Directive;
use crate::base::pattern::Pattern;
use crate::base::ranges::parse_range;
use crate::script::map::{Map, Table};
use crate::script::template::Template;
use crate::script::variable::{Builtin, Variable};

pub(super) const ROWS: &[Row] = &[
    row("map", HTTP, 2..=2, map).with_block(),
    row("geo", HTTP, 1..=2, geo).with_block(),
];

/// Calls `entry` with each key and value of the block, and defines the variable.
fn define(
    compiler: &mut Compiler<'_>,
    directive: &Directive,
    mut map: Map,
    mut entry: impl FnMut(&Compiler<'_>, &mut Map, &str, Option<&str>) -> Result<(), String>,
) -> Outcome {
    for Directive {
        name, args, position, ..
    } in directive.block.iter().flatten()
    {
        if name == "include" {
            return Err(Problem::Unavailable(
                "a snippet reads no file".into(),
                "put the entries in the block".into(),
            ));
        }
        let outcome = if args.len() > 1 {
            Err("an entry is a key and a value".into())
        } else {
            entry(compiler, &mut map, name, args.first().map(String::as_str))
        };
        outcome.map_err(|cause| Problem::Inner(Box::new(position.error(cause, "correct the entry").into())))?;
    }
    let target = &directive.args[directive.args.len() - 1];
    let Variable::Custom(name) = assignable(target)? else {
        return Err(format!("{target} is already defined").into());
    };
    compiler.defined.maps.insert(name, map);
    Ok(())
}

fn map(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    let table = Table::Texts {
        exact: Default::default(),
        hostnames: false,
        patterns: Vec::new(),
    };
    let map = Map {
        source: compiler.template(&directive.args[0])?,
        table,
        default: Template::default(),
        is_volatile: false,
    };
    define(compiler, directive, map, |compiler, map, key, value| {
        let Table::Texts {
            exact,
            hostnames,
            patterns,
        } = &mut map.table
        else {
            return Ok(());
        };
        match (key, value.map(|value| compiler.template(value)).transpose()?) {
            ("hostnames", None) => *hostnames = true,
            ("volatile", None) => map.is_volatile = true,
            (_, None) => return Err(format!("{key:?} has no value")),
            ("default", Some(value)) => map.default = value,
            (_, Some(value)) => match key.strip_prefix("~*").or(key.strip_prefix('~')) {
                Some(source) => patterns.push((Pattern::new(source, key.starts_with("~*"))?, value)),
                None => {
                    let text = key.strip_prefix('\\').unwrap_or(key);
                    exact.insert(text.to_ascii_lowercase().into(), value);
                }
            },
        }
        Ok(())
    })
}

fn geo(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    let source = if directive.args.len() == 2 {
        compiler.template(&directive.args[0])?
    } else {
        Builtin::RemoteAddr.into()
    };
    let table = Table::Addresses(Default::default());
    let map = Map {
        source,
        table,
        default: Template::default(),
        is_volatile: false,
    };
    define(compiler, directive, map, |_, map, key, value| {
        let Table::Addresses(ranges) = &mut map.table else {
            return Ok(());
        };
        match (key, value.map(Template::literal)) {
            ("ranges", None) => {}
            (_, None) => return Err(format!("{key:?} has no value, or is an option that tidegate lacks")),
            ("default", Some(value)) => map.default = value,
            (_, Some(value)) => ranges.extend(networks(key)?.into_iter().map(|network| (network, value.clone()))),
        }
        Ok(())
    })
}

/// Parses a key of a `geo` block: an address, a network, or `FIRST-LAST`.
fn networks(key: &str) -> Result<Vec<IpNet>, String> {
    let Some((first, last)) = key.split_once('-') else {
        return Ok(vec![parse_range(key)?]);
    };
    let ends = first
        .parse()
        .ok()
        .zip(last.parse().ok())
        .filter(|(first, last)| first <= last);
    let (first, last) = ends.ok_or_else(|| format!("{key:?} is not a range of IPv4 addresses"))?;
    Ok(Ipv4Subnets::new(first, last, 0).map(IpNet::V4).collect())
}
