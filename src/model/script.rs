//! The rewrite phase: the steps of nginx's rewrite module, which annotations and snippets both compile to.

use std::sync::Arc;

use super::exchange::Exchange;
use super::headers::ResponseHeaders;
use super::pattern::{Pattern, TextMatcher, TooComplex};
use super::rewrite::Rewrite;
use super::route::RouteEdit;
use super::template::Template;
use super::values::IN_COMPONENT;
use super::variable::Variable;

#[derive(Clone, Debug)]
pub enum Step {
    Set(Variable, Template, Option<Conversion>),
    Break,
    /// In a route, nginx makes each `if` a location of its own, so the last one that holds supplies the branch.
    If {
        condition: Condition,
        then: Vec<Step>,
        branch: Option<Arc<Branch>>,
    },
    /// The text is the location of a redirect, or else the body.
    Return {
        status: u16,
        text: Option<Template>,
    },
    Rewrite(Box<Rewrite>),
}

#[derive(Clone, Debug)]
pub enum Condition {
    /// It is neither empty nor `0`.
    IsSet(Variable),
    Always,
    Equals(Variable, Template),
    Matches(Variable, Pattern),
    Listed(Variable, Arc<[TextMatcher]>),
    Not(Box<Condition>),
}

/// What an `if` block says besides its steps.
#[derive(Clone, Debug, Default)]
pub struct Branch {
    pub response_headers: ResponseHeaders,
    /// Everything else, made on a copy of the route for the one request.
    pub edit: Option<RouteEdit>,
}

/// `set_escape_uri` and `set_unescape_uri`.
#[derive(Clone, Copy, Debug)]
pub enum Conversion {
    Escape,
    Unescape,
}

/// A script can double a value with each step.
pub const LONGEST_VALUE: usize = 128 << 10;

fn assign(
    variable: &Variable,
    value: &Template,
    conversion: Option<Conversion>,
    exchange: &mut Exchange,
) -> Result<(), Halt> {
    exchange.settle_maps(value.variables());
    let value = value.render(exchange);
    let value = match conversion {
        _ if value.len() > LONGEST_VALUE => return Err(Halt::Status(500)),
        None => value.into_owned(),
        Some(Conversion::Escape) => percent_encoding::percent_encode(&value, IN_COMPONENT).to_string().into(),
        Some(Conversion::Unescape) => {
            let spaced: Vec<u8> = value.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
            percent_encoding::percent_decode(&spaced).collect()
        }
    };
    exchange.assign(variable, value);
    Ok(())
}

/// An answer of the proxy's own, which ends the phases.
#[derive(Debug, PartialEq)]
pub enum Halt {
    /// The built-in page for the status, unless an error page takes it.
    Status(u16),
    Redirect(u16, Vec<u8>),
    Text(u16, Vec<u8>),
}

impl Halt {
    pub fn status(&self) -> u16 {
        let (Self::Status(status) | Self::Redirect(status, _) | Self::Text(status, _)) = self;
        *status
    }
}

impl From<TooComplex> for Halt {
    fn from(_: TooComplex) -> Self {
        tracing::warn!("a regular expression hit the backtracking limit");
        Self::Status(500)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// No further step runs.
    pub stopped: bool,
    /// The path changed, so the route is chosen again.
    pub reroute: bool,
}

impl Step {
    pub fn status(status: u16) -> Self {
        Self::Return { status, text: None }
    }

    pub fn when(condition: Condition, then: Self) -> Self {
        Self::If { condition, then: vec![then], branch: None }
    }
}

impl Condition {
    fn holds(&self, exchange: &mut Exchange) -> Result<bool, TooComplex> {
        match self {
            Self::IsSet(variable) | Self::Matches(variable, _) => exchange.settle_maps([variable]),
            Self::Equals(variable, text) => exchange.settle_maps(text.variables().chain([variable])),
            _ => {}
        }
        match self {
            Self::Matches(variable, pattern) => {
                let value = exchange.value(variable).into_owned();
                matches(pattern, &value, exchange)
            }
            Self::IsSet(variable) => Ok(!matches!(&*exchange.value(variable), b"" | b"0")),
            Self::Always => Ok(true),
            Self::Equals(variable, text) => Ok(exchange.value(variable) == text.render(exchange)),
            Self::Not(condition) => condition.holds(exchange).map(|holds| !holds),
            Self::Listed(variable, matchers) => TextMatcher::any(matchers, &exchange.value(variable)),
        }
    }
}

/// In a script, a pattern that does not match empties `$1` to `$9`.
pub(super) fn matches(pattern: &Pattern, text: &[u8], exchange: &mut Exchange) -> Result<bool, TooComplex> {
    exchange.captures.clear();
    exchange.capture(pattern, text)
}

pub fn run(steps: &[Step], exchange: &mut Exchange, progress: &mut Progress) -> Result<(), Halt> {
    for step in steps {
        match step {
            Step::Set(variable, value, conversion) => assign(variable, value, *conversion, exchange)?,
            Step::Break => {
                exchange.left_location |= progress.reroute;
                *progress = Progress { stopped: true, reroute: false };
            }
            Step::If { condition, then, branch } => {
                if condition.holds(exchange)? {
                    if branch.is_some() {
                        exchange.branch.clone_from(branch);
                    }
                    run(then, exchange, progress)?;
                }
            }
            Step::Return { status, text } => {
                let text = text.as_ref().map(|text| text.render(exchange).into_owned());
                return Err(match (*status, text) {
                    (301..=303 | 307 | 308, Some(location)) => Halt::Redirect(*status, location),
                    (400.., None) => Halt::Status(*status),
                    (_, text) => Halt::Text(*status, text.unwrap_or_default()),
                });
            }
            Step::Rewrite(rewrite) => rewrite.apply(exchange, progress)?,
        }
        if progress.stopped {
            break;
        }
    }
    Ok(())
}
