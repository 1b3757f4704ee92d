//! Holds the tables of directives and variables to the list of all that ingress-nginx has.

use std::collections::BTreeSet;

use super::directives::{Absent, rows};
use super::ignored::IGNORED;
use super::unavailable::UNAVAILABLE;
use super::variables::predeclared;
use crate::script::missing::{self, MISSING};
use crate::script::variable::Variable;

fn listed() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("testdata/modules.txt").lines();
    lines
        .filter(|line| !line.starts_with('#'))
        .flat_map(str::split_whitespace)
}

fn names(table: &'static [Absent]) -> impl Iterator<Item = &'static str> {
    table.iter().flat_map(|each| each.names.split_whitespace())
}

#[test]
fn every_directive_is_in_exactly_one_table() {
    let mut ours = BTreeSet::new();
    for name in rows()
        .map(|row| row.name)
        .chain(names(IGNORED))
        .chain(names(UNAVAILABLE))
    {
        assert!(ours.insert(name), "{name} is there twice");
    }
    let theirs: BTreeSet<_> = listed().filter(|name| !name.starts_with('$')).collect();
    assert_eq!(Vec::from_iter(ours.symmetric_difference(&theirs)), [&""; 0]);
}

#[test]
fn every_variable_has_a_value_or_a_cause() {
    for name in listed().filter_map(|name| name.strip_prefix('$')) {
        let name = if name.ends_with('_') {
            format!("{name}x")
        } else {
            name.into()
        };
        let has_value = !matches!(Variable::named(&name), Variable::Custom(_)) || predeclared().has(&name);
        assert_ne!(has_value, missing::find(&name).is_some(), "${name}");
    }
}

#[test]
fn nobody_is_told_to_remove_what_closes_a_route() {
    let of_variables = MISSING.iter().filter_map(|each| each.alternative);
    for fix in UNAVAILABLE.iter().map(|each| each.fix).chain(of_variables) {
        assert!(!fix.contains("remove") && !fix.contains("delete"), "{fix}");
    }
}

#[test]
fn every_field_and_annotation_in_the_advice_exists() {
    use crate::settings::table;
    let is_field = |word| table::settings().any(|entry| entry.declaration().field == Some(word));
    for fix in IGNORED.iter().chain(UNAVAILABLE).map(|each| each.fix) {
        for word in fix
            .split([' ', ',', ':'])
            .filter(|word| word.starts_with(char::is_lowercase))
        {
            if word.contains(char::is_uppercase) {
                assert!(is_field(word) || word == "dnsConfig", "{word}");
            } else if word.contains('-') {
                assert!(table::annotation(word).is_some(), "{word}");
            }
        }
    }
}
