//! nginx's `map` and `geo`: variables that are worked out from another value when they are read.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use super::exchange::Exchange;
use super::pattern::{Pattern, TooComplex};
use super::template::{Part, Template};
use super::variable::Variable;

#[derive(Clone, Debug)]
pub struct Map {
    pub source: Template,
    pub table: Table,
    pub default: Template,
    /// It is worked out anew each time that it is read.
    pub is_volatile: bool,
}

#[derive(Clone, Debug)]
pub enum Table {
    Texts {
        /// By keys in lower case.
        exact: BTreeMap<Vec<u8>, Template>,
        /// Keys may have a wildcard at either end.
        hostnames: bool,
        patterns: Vec<(Pattern, Template)>,
    },
    /// The longest prefix wins.
    Addresses(BTreeMap<IpNet, Template>),
}

impl Map {
    pub fn value(&self, exchange: &Exchange) -> Result<Vec<u8>, TooComplex> {
        let source = self.source.render(exchange);
        let found = match &self.table {
            Table::Addresses(ranges) => {
                str::from_utf8(&source).ok().and_then(|text| text.parse::<IpAddr>().ok()).and_then(|address| {
                    std::iter::successors(Some(IpNet::from(address.to_canonical())), IpNet::supernet)
                        .find_map(|range| ranges.get(&range))
                })
            }
            Table::Texts { exact, hostnames, .. } => {
                let key = source.to_ascii_lowercase();
                exact
                    .get(&key)
                    .or_else(|| wildcards(&key).filter(|_| *hostnames).find_map(|wildcard| exact.get(&wildcard)))
            }
        };
        if let (None, Table::Texts { patterns, .. }) = (found, &self.table) {
            for (pattern, value) in patterns.iter().filter(|_| !source.is_empty()) {
                let Some(groups) = pattern.groups(&source)? else { continue };
                let piece = |part: &Part| {
                    let group = match part {
                        Part::Variable(Variable::Capture(index)) => Some(*index),
                        Part::Variable(Variable::Custom(name)) => {
                            pattern.names().find(|(_, each)| each.eq_ignore_ascii_case(name)).map(|(index, _)| index)
                        }
                        _ => None,
                    };
                    let text = |index: usize| {
                        groups.get(index).cloned().flatten().map(|span| source[span].to_vec()).unwrap_or_default()
                    };
                    group.map_or_else(|| part.value(exchange).into_owned(), text)
                };
                return Ok(value.parts().iter().flat_map(piece).collect());
            }
        }
        Ok(found.unwrap_or(&self.default).render(exchange).into_owned())
    }
}

impl Exchange {
    /// nginx keeps a map's first value, so that a rewrite of its source does not change it.
    pub(super) fn settle_maps<'a>(&mut self, variables: impl IntoIterator<Item = &'a Variable>) {
        for variable in variables {
            if let Variable::Custom(name) = variable
                && self.snapshot.global.maps.get(name).is_some_and(|map| !map.is_volatile)
            {
                self.assign(variable, self.value(variable).into_owned());
            }
        }
    }
}

/// The keys that could stand for a host name, most specific first.
fn wildcards(name: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let dots = || name.iter().enumerate().filter(|(_, byte)| **byte == b'.').map(|(at, _)| at);
    let leading = dots().flat_map(|at| [[b"*", &name[at..]].concat(), name[at..].to_vec()]);
    let trailing = dots().rev().map(|at| [&name[..at], b".*"].concat());
    std::iter::once_with(move || [b".", name].concat()).chain(leading).chain(trailing)
}
