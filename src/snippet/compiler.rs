//! Walks a snippet's directives, checks each against its row in the table, and lets the row compile it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::block::{Block, Group};
use super::directives::{self, Absent, Contexts, Row};
use super::ignored::IGNORED;
use super::syntax::{self, Directive, Position};
use super::unavailable::UNAVAILABLE;
use crate::base::diagnostic::{Code, Diagnostic, Field, Severity};
use crate::model::backend::BackendKey;
use crate::model::route::access::Zone;
use crate::model::route::body_filters::Compression;
use crate::model::route::caching::CacheZones;
use crate::model::route::{Route, RouteEdit};
use crate::script::map::Map;
use crate::script::missing;
use crate::script::template::{Declared, Template};
use crate::script::variable::Variable;

/// The most directives in a snippet. Each costs memory and time to compile.
pub(super) const MAX_DIRECTIVES: usize = 2000;

/// The nginx context in which a directive stands. Each is one bit of `Contexts`.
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
    /// The zones of `limit_req_zone` by name, each with its rate in requests per 1000 seconds.
    pub(super) request_zones: BTreeMap<String, (Zone, u64)>,
    pub(super) connection_zones: BTreeMap<String, Zone>,
    pub(super) cache_zones: CacheZones,
}

/// What a snippet can refer to, and what its author may do.
pub struct Scope<'a> {
    pub declared: &'a Declared,
    pub definitions: &'a Definitions,
    /// The Ingress's own backends, which `$proxy_upstream_name` may name.
    pub backends: &'a [BackendKey],
    /// The directives that the operator allows. `None` allows all.
    pub allowed: Option<&'a [String]>,
    /// Whether this is the operator's own snippet, which may use any directive.
    pub is_trusted: bool,
    /// The settings that `gzip on` and `brotli on` start from, in that order.
    pub compression: &'a [Compression; 2],
}

/// An error or warning at a position in a snippet.
pub struct Fault {
    severity: Severity,
    error: syntax::Error,
}

impl Fault {
    /// Converts the fault to a diagnostic on the annotation or field that holds the snippet.
    pub fn diagnostic(self, field: &Field) -> Diagnostic {
        let code = match self.severity {
            Severity::Refuses => Code::InvalidValue,
            Severity::Closes => Code::Unsupported,
            Severity::Warning => Code::PartlyIgnored,
        };
        Diagnostic::new(
            self.severity,
            code,
            field.clone(),
            self.error.to_string(),
            self.error.fix,
        )
    }
}

/// A syntax error refuses the object, since nginx would not have loaded the snippet either.
impl From<syntax::Error> for Fault {
    fn from(error: syntax::Error) -> Self {
        Self {
            severity: Severity::Refuses,
            error,
        }
    }
}

/// Why one directive does not compile.
pub(super) enum Problem {
    /// The directive is written wrongly, for this cause.
    Invalid(String),
    /// nginx has the directive, but tidegate does not or may not carry it out. It holds the cause and the fix.
    Unavailable(String, String),
    /// The fault is within the directive's block, and has its own position.
    Inner(Box<Fault>),
}

impl From<String> for Problem {
    fn from(cause: String) -> Self {
        Self::Invalid(cause)
    }
}

/// The result of compiling one directive.
pub(super) type Outcome = Result<(), Problem>;

/// A snippet that has compiled, with its warnings in `notes`.
pub struct Compiled {
    pub block: Block,
    /// The maps and zones that it defines. Only the `http` snippet has any.
    pub definitions: Definitions,
    pub notes: Vec<Fault>,
}

/// Compiles a snippet that stands in the context `place`. It stops at the first error.
pub fn compile(directives: &[Directive], place: Place, scope: &Scope<'_>) -> Result<Compiled, Fault> {
    let mut compiler = Compiler {
        scope,
        all: directives,
        undeclared: RefCell::default(),
        place,
        block: Block::default(),
        position: Position::START,
        location: EnclosingLocation::None,
        defined: Definitions::default(),
        notes: Vec::new(),
        count: 0,
    };
    compiler.run(directives)?;
    Ok(Compiled {
        block: compiler.block,
        definitions: compiler.defined,
        notes: compiler.notes,
    })
}

/// The innermost `location` that the snippet itself has opened around a directive.
#[derive(PartialEq)]
pub(super) enum EnclosingLocation {
    None,
    /// An exact or prefix location, with its path.
    Path(String),
    RegexOrNamed,
}

/// The state of compiling one snippet. Each directive's row adds to it.
pub(super) struct Compiler<'a> {
    pub scope: &'a Scope<'a>,
    /// The whole snippet.
    pub all: &'a [Directive],
    /// The variables that the current directive has read and that nothing declares.
    undeclared: RefCell<Vec<Arc<str>>>,
    pub place: Place,
    pub block: Block,
    position: Position,
    pub location: EnclosingLocation,
    pub defined: Definitions,
    notes: Vec<Fault>,
    /// The number of directives so far, at any depth.
    count: usize,
}

impl Compiler<'_> {
    fn run(&mut self, directives: &[Directive]) -> Result<(), Fault> {
        for directive in directives {
            let Directive { name, position, .. } = directive;
            self.position = *position;
            self.directive(directive).map_err(|problem| match problem {
                Problem::Invalid(cause) => position.error(format!("{name}: {cause}"), "correct the snippet").into(),
                Problem::Unavailable(cause, fix) => Fault {
                    severity: Severity::Closes,
                    error: position.error(format!("{name}: {cause}"), fix),
                },
                Problem::Inner(fault) => *fault,
            })?;
        }
        Ok(())
    }

    /// Checks one directive against its row and the operator's list, and compiles it.
    fn directive(&mut self, directive: &Directive) -> Outcome {
        self.count += 1;
        if self.count > MAX_DIRECTIVES {
            return Err(format!("a snippet may have {MAX_DIRECTIVES} directives at most").into());
        }
        let Some(Row {
            contexts: Contexts(places),
            args,
            has_block,
            compile,
            ..
        }) = directives::find(&directive.name)
        else {
            return self.absent(directive);
        };
        self.check_listed(directive)?;
        if places & self.place as u8 == 0 {
            return Err(format!("it is allowed only in {}", Contexts(*places).names().join(", ")).into());
        }
        if !args.contains(&directive.args.len()) {
            return Err(format!("it cannot have {} arguments", directive.args.len()).into());
        }
        if *has_block != directive.block.is_some() {
            let cause = if *has_block {
                "it needs a block"
            } else {
                "it must end with \";\""
            };
            return Err(cause.to_owned().into());
        }
        // A directive's own variables are set aside while those in its block are looked at.
        let of_outer = self.undeclared.take();
        let compiled = compile(self, directive);
        let undeclared = self.undeclared.replace(of_outer);
        compiled?;
        undeclared.iter().try_for_each(|name| self.missing_variable(name))
    }

    /// Deals with a directive that has no row: it closes the route, gets a warning, or asks for nothing new.
    fn absent(&mut self, directive: &Directive) -> Outcome {
        let name = &directive.name;
        if let Some(unavailable) = Absent::find(UNAVAILABLE, name) {
            if !unavailable.asks_for_nothing(directive) {
                return Err(Problem::Unavailable(unavailable.cause.into(), unavailable.fix.into()));
            }
            return self.check_listed(directive);
        }
        let ignored = Absent::find(IGNORED, name).ok_or_else(|| directives::unknown(name))?;
        self.check_listed(directive)?;
        // Its arguments are not read, so a guard could hide among them.
        let swallowed = directive.args.iter().skip(1).any(|arg| directives::find(arg).is_some());
        if swallowed || directive.block.is_some() != (name == "types") {
            return Err("it is malformed, or lacks its \";\"".to_owned().into());
        }

        if ignored.asks_for_nothing(directive) {
            return Ok(());
        }
        self.note(format!("{name} has no effect: {}", ignored.cause), ignored.fix)
    }

    fn missing_variable(&mut self, name: &str) -> Outcome {
        let Some(missing) = missing::find(name) else {
            return Ok(());
        };
        match missing.alternative {
            Some(alternative) => Err(Problem::Unavailable(
                format!("${name} is not available, since {}", missing.cause),
                alternative.into(),
            )),
            None => self.note(missing.emptiness(name), missing::DO_WITHOUT),
        }
    }

    fn check_listed(&self, directive: &Directive) -> Outcome {
        if self.is_listed(&directive.name) == Some(false) {
            return Err(Problem::Unavailable(
                "it is not among the ProxyConfig's allowedSnippetDirectives".into(),
                "have it listed there".into(),
            ));
        }
        Ok(())
    }

    /// Whether the operator's list allows `name`, or `None` if there is no list. A trusted snippet may use any name.
    pub fn is_listed(&self, name: &str) -> Option<bool> {
        if self.scope.is_trusted {
            Some(true)
        } else {
            self.scope
                .allowed
                .map(|allowed| allowed.iter().any(|each| each == name))
        }
    }

    /// Compiles a directive's block in another context.
    pub fn inner(&mut self, directive: &Directive, place: Place) -> Result<Block, Problem> {
        let outer_block = std::mem::take(&mut self.block);
        let outer_place = std::mem::replace(&mut self.place, place);
        let outcome = self.run(directive.block.as_deref().unwrap_or_default());
        let inner = std::mem::replace(&mut self.block, outer_block);
        self.place = outer_place;
        self.position = directive.position;
        match outcome {
            Ok(()) => Ok(inner),
            Err(fault) => Err(Problem::Inner(Box::new(fault))),
        }
    }

    /// Adds an edit of the route to the current block.
    pub fn edit(&mut self, group: Group, edit: impl Fn(&mut Route) + Send + Sync + 'static) -> Outcome {
        self.block.edits.push((group, RouteEdit::new(edit)));
        Ok(())
    }

    /// Adds an edit that stores a copy of `value` in the route.
    pub fn set<T: Clone + Send + Sync + 'static>(
        &mut self,
        group: Group,
        value: T,
        store: fn(&mut Route, T),
    ) -> Outcome {
        self.edit(group, move |route| store(route, value.clone()))
    }

    /// Records a warning about the current directive.
    pub fn note(&mut self, cause: String, fix: &str) -> Outcome {
        self.notes.push(Fault {
            severity: Severity::Warning,
            error: self.position.error(cause, fix),
        });
        Ok(())
    }

    /// Parses text that may use the declared variables, and notes those that nginx has and tidegate lacks.
    pub fn template(&self, text: &str) -> Result<Template, String> {
        let declared = self.scope.declared;
        let template = Template::parse_with(text, &|name| declared.has(name) || missing::find(name).is_some())?;
        for variable in template.variables() {
            if let Variable::Custom(name) = variable
                && !declared.has(name)
            {
                self.undeclared.borrow_mut().push(name.clone());
            }
        }
        Ok(template)
    }
}

/// Parses a directive's first argument as `on` or `off`.
pub(super) fn switch(directive: &Directive) -> Result<bool, String> {
    match directive.args[0].to_ascii_lowercase().as_str() {
        "on" => Ok(true),
        "off" => Ok(false),
        other => Err(format!("{other:?} is neither on nor off")),
    }
}

/// Parses a number that has only digits, and so no sign.
pub(super) fn number<T: std::str::FromStr>(text: &str) -> Result<T, String> {
    match text.parse() {
        Ok(number) if text.bytes().all(|b| b.is_ascii_digit()) => Ok(number),
        _ => Err(format!("{text:?} is not a number in range")),
    }
}

pub(super) fn header_name(text: &str) -> Result<http::HeaderName, String> {
    text.try_into().map_err(|_| format!("{text:?} is not a header name"))
}
