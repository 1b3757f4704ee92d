//! nginx's `map` and `geo`: variables that are worked out from another value when they are read.

use std::collections::BTreeMap;

use ipnet::IpNet;

use super::template::Template;
use super::variable::Variable;
use crate::base::pattern::Pattern;

/// The definition of one such variable: `source` is rendered, and looked up in `table`.
#[derive(Clone, Debug)]
pub struct Map {
    pub source: Template,
    pub table: Table,
    pub default: Template,
    /// Whether the value is worked out anew each time that it is read.
    pub is_volatile: bool,
}

impl Map {
    /// Whether its source or one of its values names a variable that reads the response.
    pub fn reads_response(&self) -> bool {
        let mut templates = vec![&self.source, &self.default];
        if let Table::Texts { exact, patterns, .. } = &self.table {
            templates.extend(exact.values().chain(patterns.iter().map(|(_, value)| value)));
        }
        templates
            .into_iter()
            .flat_map(Template::variables)
            .any(Variable::reads_response)
    }
}

/// The entries of a `map` or a `geo`.
#[derive(Clone, Debug)]
pub enum Table {
    /// The entries of a `map`.
    Texts {
        /// The literal entries, by their keys in lower case.
        exact: BTreeMap<Vec<u8>, Template>,
        /// Whether keys may have a wildcard at either end.
        hostnames: bool,
        patterns: Vec<(Pattern, Template)>,
    },
    /// The entries of a `geo`. The longest prefix wins.
    Addresses(BTreeMap<IpNet, Template>),
}
