//! The settings table, one file for each family. The smallest share `extensions`.

pub mod auth;
pub mod balancing;
pub mod clients;
pub mod controller;
pub mod extensions;
pub mod gateways;
pub mod limits;
pub mod owners;
pub mod responses;
pub mod routing;
pub mod snippets;
pub mod strangers;
pub mod streams;
pub mod telemetry;
pub mod tls;
mod unsupported;
pub mod upstream;

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use super::declaration::{Declaration, Entry};

static FAMILIES: &[&[&dyn Entry]] = &[
    auth::SETTINGS,
    limits::SETTINGS,
    balancing::SETTINGS,
    clients::SETTINGS,
    routing::SETTINGS,
    tls::SETTINGS,
    snippets::SETTINGS,
    controller::SETTINGS,
    owners::SETTINGS,
    responses::SETTINGS,
    telemetry::SETTINGS,
    upstream::SETTINGS,
    streams::SETTINGS,
    gateways::SETTINGS,
    extensions::SETTINGS,
];

/// Lists every setting that tidegate honours.
pub fn settings() -> impl Iterator<Item = &'static dyn Entry> {
    FAMILIES.iter().copied().flatten().copied()
}

/// Lists the keys of ingress-nginx that have no effect here.
pub fn unsupported() -> impl Iterator<Item = &'static Declaration> {
    unsupported::KEYS.iter().chain(telemetry::UNSUPPORTED)
}

/// A key that tidegate knows, whether or not it honours it.
#[derive(Clone, Copy)]
pub enum Row {
    Honoured(&'static dyn Entry),
    Unsupported(&'static Declaration),
}

impl Row {
    pub fn declaration(self) -> &'static Declaration {
        match self {
            Self::Honoured(entry) => entry.declaration(),
            Self::Unsupported(declaration) => declaration,
        }
    }
}

pub fn rows() -> impl Iterator<Item = Row> {
    settings().map(Row::Honoured).chain(unsupported().map(Row::Unsupported))
}

/// Finds an annotation by its name without the prefix.
pub fn annotation(name: &str) -> Option<Row> {
    static BY_NAME: LazyLock<HashMap<&str, Row>> = LazyLock::new(|| {
        rows()
            .filter(|row| row.declaration().annotation.is_some())
            .map(|row| (row.declaration().key, row))
            .collect()
    });
    BY_NAME.get(name).copied()
}

pub fn config_map_key(key: &str) -> Option<Row> {
    rows().find(|row| row.declaration().in_config_map && row.declaration().key == key)
}

pub fn field(name: &str) -> Option<&'static dyn Entry> {
    settings().find(|entry| entry.declaration().field == Some(name))
}

/// Finds the known name that `name` is a slip for. Wrong advice is worse than none, so it must be very near, and
/// nearer than any other. Case and separators do not count.
pub fn nearest(name: &str, known: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    let letters = |name: &str| name.to_lowercase().replace(['-', '_', '.'], "");
    let name = letters(name.get(..name.floor_char_boundary(80))?);
    let most = if name.len() < 16 { 1 } else { 2 };
    let distances = known.map(|each| (strsim::damerau_levenshtein(&name, &letters(each)), each));
    let near: BTreeSet<_> = distances.filter(|(distance, _)| *distance <= most).collect();
    match Vec::from_iter(near)[..] {
        [(best, _), (second, _), ..] if best == second => None,
        [(_, name), ..] => Some(name),
        [] => None,
    }
}

/// The characters that ingress-nginx's validation allows (`parser/validators.go`).
pub const BASIC_CHARS: &str = r"[\w.~/:-]*";
pub const CAPTURE_CHARS: &str = r"[\w.~/:$-]*";
pub const REGEX_CHARS: &str = r"[\w.~/:^$\[\](){}*+?|&=\\-]*";
pub const URL_CHARS: &str = r"[\w.~/:,?&=-]*";
pub const VARIABLE_CHARS: &str = r"[\w${}-]*";
