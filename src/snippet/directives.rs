//! The table of directives. Each family of them has a file with its rows.

use std::ops::RangeInclusive;

use super::compiler::{Compiler, Outcome, Place, Problem};
use super::syntax::Directive;
use super::{access, caching, control, fastcgi, headers, maps, proxying, session_cookie, tls, twins};
use crate::settings::table::nearest;

/// The contexts in which a directive is allowed, as a set of [`Place`] bits.
#[derive(Clone, Copy)]
pub(super) struct Contexts(pub u8);

pub(super) const HTTP: Contexts = Contexts(Place::Http as u8);
pub(super) const HOSTS: Contexts = Contexts(HTTP.0 | Place::Server as u8);
pub(super) const LOCATION: Contexts = Contexts(Place::Location as u8);
/// `http`, `server` and `location`.
pub(super) const LEVELS: Contexts = Contexts(HOSTS.0 | LOCATION.0);
pub(super) const LEVELS_AND_IF: Contexts = Contexts(LEVELS.0 | Place::LocationIf as u8);
pub(super) const LEVELS_AND_EXCEPT: Contexts = Contexts(LEVELS.0 | Place::LimitExcept as u8);
pub(super) const BLOCKS: Contexts = Contexts(Place::Server as u8 | LOCATION.0);
pub(super) const SCRIPTS: Contexts = Contexts(BLOCKS.0 | Place::ServerIf as u8 | Place::LocationIf as u8);
/// The most arguments of a directive that takes a list.
pub(super) const MANY: usize = 1024;

impl Contexts {
    /// Names the contexts for a message or the reference page.
    pub fn names(self) -> Vec<&'static str> {
        let all = [
            (Place::Http, "httpSnippet"),
            (Place::Server, "server"),
            (Place::Location, "location"),
            (Place::ServerIf, "if in server"),
            (Place::LocationIf, "if in location"),
            (Place::LimitExcept, "limit_except"),
        ];
        all.into_iter()
            .filter(|(place, _)| self.0 & *place as u8 != 0)
            .map(|(_, name)| name)
            .collect()
    }
}

/// One directive in the table: where and how it may be written, and the function that compiles it.
pub(super) struct Row {
    pub name: &'static str,
    pub contexts: Contexts,
    /// How many arguments it takes. That is checked first, so `compile` may index them.
    pub args: RangeInclusive<usize>,
    pub has_block: bool,
    pub compile: fn(&mut Compiler<'_>, &Directive) -> Outcome,
}

pub(super) const fn row(
    name: &'static str,
    contexts: Contexts,
    args: RangeInclusive<usize>,
    compile: fn(&mut Compiler<'_>, &Directive) -> Outcome,
) -> Row {
    Row {
        name,
        contexts,
        args,
        has_block: false,
        compile,
    }
}

impl Row {
    pub const fn with_block(mut self) -> Self {
        self.has_block = true;
        self
    }
}

pub(super) static FAMILIES: [&[Row]; 10] = [
    control::ROWS,
    maps::ROWS,
    access::ROWS,
    headers::ROWS,
    proxying::ROWS,
    caching::ROWS,
    tls::ROWS,
    fastcgi::ROWS,
    twins::ROWS,
    session_cookie::ROWS,
];

pub(super) fn rows() -> impl Iterator<Item = &'static Row> {
    FAMILIES.iter().copied().flatten()
}

pub(super) fn find(name: &str) -> Option<&'static Row> {
    rows().find(|row| row.name == name)
}

/// Directives that are not carried out, for the same cause.
pub(super) struct Absent {
    /// Their names, with spaces between.
    pub names: &'static str,
    /// The arguments with which such a directive asks for what tidegate does anyway.
    pub harmless: &'static [&'static str],
    pub cause: &'static str,
    pub fix: &'static str,
}

pub(super) const fn absent(names: &'static str, cause: &'static str, fix: &'static str) -> Absent {
    Absent {
        names,
        harmless: &[],
        cause,
        fix,
    }
}

impl Absent {
    pub const fn unless_with(self, harmless: &'static [&'static str]) -> Self {
        Self { harmless, ..self }
    }

    pub fn find(table: &'static [Self], name: &str) -> Option<&'static Self> {
        table
            .iter()
            .find(|each| each.names.split_whitespace().any(|listed| listed == name))
    }

    pub fn asks_for_nothing(&self, directive: &Directive) -> bool {
        let args = directive.args.join(" ");
        self.harmless.iter().any(|each| each.eq_ignore_ascii_case(&args))
    }
}

/// The problem of a name that no module of ingress-nginx has. It may be a guard that is misspelled.
pub(super) fn unknown(name: &str) -> Problem {
    let fix = match nearest(name, rows().map(|row| row.name)) {
        Some(near) => format!("the nearest that tidegate has is {near}"),
        None => "correct its name".into(),
    };
    Problem::Unavailable(
        "neither ingress-nginx 1.15 nor tidegate has such a directive".into(),
        fix,
    )
}
