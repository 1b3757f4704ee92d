//! The table of directives. Each family of them has a file with its rows.

use std::ops::RangeInclusive;

use super::compiler::{Compiler, Outcome, Place, Problem};
use super::syntax::Directive;
use super::{access, control, fastcgi, headers, maps, proxying, tuning};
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

pub(super) static FAMILIES: [&[Row]; 6] = [
    control::ROWS,
    maps::ROWS,
    access::ROWS,
    headers::ROWS,
    proxying::ROWS,
    fastcgi::ROWS,
];

/// Finds a directive's row, or says why tidegate has none and what to use instead.
pub(super) fn find(name: &str) -> Result<&'static Row, Problem> {
    let rows = || FAMILIES.iter().copied().flatten();
    if let Some(row) = rows().find(|row| row.name == name).or_else(|| tuning::find(name)) {
        return Ok(row);
    }
    let (cause, fix) = match name {
        _ if name.contains("lua") || name.starts_with("js_") || name.starts_with("perl") => (
            "tidegate runs no code",
            "use if, set, map or return, or move the logic behind auth-url".into(),
        ),
        _ if name.starts_with("modsecurity") => (
            "a snippet cannot set up the firewall",
            "use enable-modsecurity and modsecurity-snippet".into(),
        ),
        "geoip2" => (
            "a snippet reads no file",
            "use the variables that useGeoIP2 defines".into(),
        ),
        "include" | "load_module" => (
            "a snippet reads no file",
            "put the directives in the snippet itself".into(),
        ),
        "root" | "alias" | "try_files" | "index" | "autoindex" | "auth_basic_user_file" => (
            "a snippet reads no file",
            "use return for fixed text, or serve the files from a Service".into(),
        ),
        _ => {
            let near = nearest(name, rows().map(|row| row.name));
            (
                "tidegate has no such directive",
                near.map_or("remove it".into(), |near| format!("the nearest that it has is {near}")),
            )
        }
    };
    Err(Problem::Unavailable(cause.into(), fix))
}
