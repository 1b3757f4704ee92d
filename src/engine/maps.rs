//! Works out the variables of nginx's `map` and `geo`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;

use super::exchange::Exchange;
use crate::base::pattern::{Groups, Pattern, TooComplex};
use crate::model::hosts::owners::MAX_NAME_LENGTH;
use crate::model::route::proxying::Proxying;
use crate::model::route::request_headers::RequestHeaders;
use crate::script::map::{Map, Table};
use crate::script::template::{Part, Template};
use crate::script::variable::{Builtin, Variable};

/// What looking a value up costs, beside its length.
const STEPS_OF_A_LOOKUP: usize = 200;

impl Map {
    pub fn value(&self, exchange: &Exchange) -> Result<Vec<u8>, TooComplex> {
        let source = self.source.render(exchange);
        // Maps can read each other many times over without any regex.
        exchange.match_budget.spend(STEPS_OF_A_LOOKUP + source.len())?;
        let found = match &self.table {
            Table::Addresses(ranges) => find_by_address(ranges, &source),
            Table::Texts { exact, hostnames, .. } => find_by_text(exact, *hostnames, &source),
        };
        if let Some(value) = found {
            return Ok(value.render(exchange).into_owned());
        }
        if let Table::Texts { patterns, .. } = &self.table
            && !source.is_empty()
        {
            for (pattern, value) in patterns {
                if let Some(groups) = pattern.groups(&source, &exchange.match_budget)? {
                    return Ok(render_with_groups(value, pattern, &groups, &source, exchange));
                }
            }
        }
        Ok(self.default.render(exchange).into_owned())
    }
}

/// Returns the value of the narrowest range that has the address in `source`.
fn find_by_address<'a>(ranges: &'a BTreeMap<IpNet, Template>, source: &[u8]) -> Option<&'a Template> {
    let address: IpAddr = str::from_utf8(source).ok()?.parse().ok()?;
    let narrowest = IpNet::from(address.to_canonical());
    std::iter::successors(Some(narrowest), IpNet::supernet).find_map(|range| ranges.get(&range))
}

/// Returns the value whose key is `source`, or else, in a map of host names, that of the most specific wildcard.
pub(super) fn find_by_text<'a, T>(exact: &'a BTreeMap<Vec<u8>, T>, hostnames: bool, source: &[u8]) -> Option<&'a T> {
    let key = source.to_ascii_lowercase();
    match exact.get(&key) {
        None if hostnames => wildcards(&key).find_map(|wildcard| exact.get(&wildcard)),
        found => found,
    }
}

/// Renders the value of a pattern that matched `source`. Its captures are that match's groups, not the request's.
fn render_with_groups(
    value: &Template,
    pattern: &Pattern,
    groups: &Groups,
    source: &[u8],
    exchange: &Exchange,
) -> Vec<u8> {
    let mut out = Vec::new();
    for part in value.parts() {
        let group = match part {
            Part::Variable(Variable::Capture(index)) => Some(*index),
            Part::Variable(Variable::Custom(name)) => pattern
                .names()
                .find(|(_, each)| each.eq_ignore_ascii_case(name))
                .map(|(index, _)| index),
            _ => None,
        };
        match group {
            Some(index) => {
                if let Some(Some(span)) = groups.get(index) {
                    out.extend_from_slice(&source[span.clone()]);
                }
            }
            None => out.extend_from_slice(&part.value(exchange)),
        }
    }
    out
}

impl Exchange {
    /// Fails if a variable that the guards have read, or that goes upstream, cannot be worked out. An empty value in
    /// its place could lift a limit, or hide something from the backend.
    pub(super) fn check_variables(&mut self, proxying: &Proxying, headers: &RequestHeaders) -> Result<(), TooComplex> {
        if !self.snapshot.global.maps.is_empty() {
            self.settle_maps(headers.listed.iter().flat_map(|listed| listed.value.variables()));
        }
        if let Some(fastcgi) = &proxying.fastcgi {
            fastcgi.split(self);
        }
        if self.variable_failed.take() {
            Err(TooComplex)
        } else {
            Ok(())
        }
    }

    /// nginx keeps the first value of a map and of `$invalid_referer`, so that neither a rewrite nor a location changes it.
    pub(super) fn settle_maps<'a>(&mut self, variables: impl IntoIterator<Item = &'a Variable>) {
        for variable in variables {
            let is_kept = match variable {
                Variable::Custom(name) => self.snapshot.global.maps.get(name).is_some_and(|map| !map.is_volatile),
                other => *other == Variable::Builtin(Builtin::InvalidReferer),
            };
            if is_kept {
                self.assign(variable, self.value(variable).into_owned());
            }
        }
    }
}

/// The keys that could stand for a host name, most specific first.
pub(super) fn wildcards(name: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let dots = || {
        name.iter()
            .enumerate()
            .filter(|(_, byte)| **byte == b'.')
            .map(|(at, _)| at)
    };
    let leading = dots()
        .filter(|at| name.len() - at <= MAX_NAME_LENGTH)
        .flat_map(|at| [[b"*", &name[at..]].concat(), name[at..].to_vec()]);
    let trailing = dots()
        .rev()
        .filter(|at| *at <= MAX_NAME_LENGTH)
        .map(|at| [&name[..at], b".*"].concat());
    std::iter::once_with(move || [b".", name].concat())
        .chain(leading)
        .chain(trailing)
}
