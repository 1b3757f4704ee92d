//! Walks a snippet's directives, checks each against its row in the table, and lets the row compile it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::block::{Block, Group};
use super::directives::{self, Contexts, Row};
use super::syntax::{self, Directive, Position};
use crate::model::access::Zone;
use crate::model::backend::BackendKey;
use crate::model::body_filters::Compression;
use crate::model::diagnostic::{Diagnostic, Severity};
use crate::model::map::Map;
use crate::model::route::{Route, RouteEdit};
use crate::model::template::{Declared, Template};

/// Each costs memory and time to compile.
pub(super) const MOST_DIRECTIVES: usize = 2000;

/// nginx's contexts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Http = 1,
    Server = 2,
    Location = 4,
    ServerIf = 8,
    LocationIf = 16,
    LimitExcept = 32,
}

/// What the `http` snippet defines for all others.
#[derive(Clone, Default)]
pub struct Definitions {
    pub maps: BTreeMap<Arc<str>, Map>,
    /// With their rates, in requests for each 1000 seconds.
    pub(super) request_zones: BTreeMap<String, (Zone, u64)>,
    pub(super) connection_zones: BTreeMap<String, Zone>,
}

/// What a snippet can refer to, and what its author may do.
pub struct Scope<'a> {
    pub declared: &'a Declared,
    pub definitions: &'a Definitions,
    /// The Ingress's own, for `$proxy_upstream_name`.
    pub backends: &'a [BackendKey],
    /// The operator's list of directives. `None` is all.
    pub allowed: Option<&'a [String]>,
    /// It is the operator's own snippet.
    pub is_trusted: bool,
    /// What `gzip on` and `brotli on` start from.
    pub compression: &'a [Compression; 2],
}

pub struct Fault {
    severity: Severity,
    error: syntax::Error,
}

impl Fault {
    pub fn diagnostic(self, subject: &str) -> Diagnostic {
        Diagnostic::new(self.severity, subject, self.error.to_string(), self.error.fix)
    }
}

/// nginx would not have loaded it either.
impl From<syntax::Error> for Fault {
    fn from(error: syntax::Error) -> Self {
        Self { severity: Severity::Refuses, error }
    }
}

/// Why one directive does not compile.
pub(super) enum Problem {
    Invalid(String),
    /// nginx has it, and tidegate does not or may not do it: the cause and the fix.
    Unavailable(String, String),
    Inner(Box<Fault>),
}

impl From<String> for Problem {
    fn from(cause: String) -> Self {
        Self::Invalid(cause)
    }
}

pub(super) type Outcome = Result<(), Problem>;

pub struct Compiled {
    pub block: Block,
    /// Only the `http` snippet has any.
    pub definitions: Definitions,
    pub notes: Vec<Fault>,
}

pub fn compile(directives: &[Directive], place: Place, scope: &Scope<'_>) -> Result<Compiled, Fault> {
    let mut compiler = Compiler {
        scope,
        place,
        block: Block::default(),
        position: Position::START,
        location: None,
        defined: Definitions::default(),
        notes: Vec::new(),
        count: 0,
    };
    compiler.run(directives)?;
    Ok(Compiled { block: compiler.block, definitions: compiler.defined, notes: compiler.notes })
}

pub(super) struct Compiler<'a> {
    pub scope: &'a Scope<'a>,
    pub place: Place,
    pub block: Block,
    position: Position,
    /// The enclosing `location` of the snippet's own: its path, unless it is a regex or a name.
    pub location: Option<Option<String>>,
    pub defined: Definitions,
    notes: Vec<Fault>,
    count: usize,
}

impl Compiler<'_> {
    fn run(&mut self, directives: &[Directive]) -> Result<(), Fault> {
        for directive in directives {
            let Directive { name, position, .. } = directive;
            self.position = *position;
            self.directive(directive).map_err(|problem| match problem {
                Problem::Invalid(cause) => position.error(format!("{name}: {cause}"), "correct the snippet").into(),
                Problem::Unavailable(cause, fix) => {
                    Fault { severity: Severity::Closes, error: position.error(format!("{name}: {cause}"), fix) }
                }
                Problem::Inner(fault) => *fault,
            })?;
        }
        Ok(())
    }

    fn directive(&mut self, directive: &Directive) -> Outcome {
        self.count += 1;
        if self.count > MOST_DIRECTIVES {
            return Err(format!("a snippet may have {MOST_DIRECTIVES} directives at most").into());
        }
        let Row { contexts: Contexts(places), args, has_block, compile, .. } = directives::find(&directive.name)?;
        if !self.is_listed(&directive.name).unwrap_or(true) {
            return Err(Problem::Unavailable(
                "it is not among the ProxyConfig's allowedSnippetDirectives".into(),
                "have it listed, or remove it".into(),
            ));
        }
        if places & self.place as u8 == 0 {
            return Err(format!("it is allowed only in {}", Contexts(*places).names().join(", ")).into());
        }
        if !args.contains(&directive.args.len()) {
            return Err(format!("it cannot have {} arguments", directive.args.len()).into());
        }
        if *has_block != directive.block.is_some() {
            return Err(if *has_block { "it needs a block" } else { "it must end with \";\"" }.to_owned().into());
        }
        compile(self, directive)
    }

    /// `None` where the operator has made no list.
    pub fn is_listed(&self, name: &str) -> Option<bool> {
        if self.scope.is_trusted {
            Some(true)
        } else {
            self.scope.allowed.map(|allowed| allowed.iter().any(|each| each == name))
        }
    }

    /// Compiles a directive's block in another context.
    pub fn inner(&mut self, directive: &Directive, place: Place) -> Result<Block, Problem> {
        let outer = (std::mem::take(&mut self.block), std::mem::replace(&mut self.place, place));
        let outcome = self.run(directive.block.as_deref().unwrap_or_default());
        let inner = std::mem::replace(&mut self.block, outer.0);
        (self.place, self.position) = (outer.1, directive.position);
        outcome.map(|()| inner).map_err(|fault| Problem::Inner(Box::new(fault)))
    }

    pub fn edit(&mut self, group: Group, edit: impl Fn(&mut Route) + Send + Sync + 'static) -> Outcome {
        self.block.edits.push((group, RouteEdit::new(edit)));
        Ok(())
    }

    /// An edit that stores a copy of `value`.
    pub fn set<T: Clone + Send + Sync + 'static>(
        &mut self,
        group: Group,
        value: T,
        store: fn(&mut Route, T),
    ) -> Outcome {
        self.edit(group, move |route| store(route, value.clone()))
    }

    pub fn note(&mut self, cause: String, fix: &str) -> Outcome {
        self.notes.push(Fault { severity: Severity::Warning, error: self.position.error(cause, fix) });
        Ok(())
    }

    pub fn template(&self, text: &str) -> Result<Template, String> {
        self.scope.declared.template(text)
    }
}

pub(super) fn switch(directive: &Directive) -> Result<bool, String> {
    match directive.args[0].to_ascii_lowercase().as_str() {
        "on" => Ok(true),
        "off" => Ok(false),
        other => Err(format!("{other:?} is neither on nor off")),
    }
}

pub(super) fn number<T: std::str::FromStr>(text: &str) -> Result<T, String> {
    text.parse()
        .ok()
        .filter(|_| text.bytes().all(|b| b.is_ascii_digit()))
        .ok_or_else(|| format!("{text:?} is not a number in range"))
}

pub(super) fn header_name(text: &str) -> Result<http::HeaderName, String> {
    text.try_into().map_err(|_| format!("{text:?} is not a header name"))
}
