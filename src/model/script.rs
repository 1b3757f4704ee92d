//! The rewrite phase: the steps of nginx's rewrite module, which annotations and snippets both compile to.

use super::exchange::Exchange;
use super::pattern::{Pattern, TextMatcher, TooComplex};
use super::rewrite::Rewrite;
use super::template::Template;
use super::variable::Variable;

#[derive(Clone, Debug)]
pub enum Step {
    If {
        condition: Condition,
        then: Vec<Step>,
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
    Matches(Variable, Pattern),
    Listed(Variable, std::sync::Arc<[TextMatcher]>),
}

/// An answer of the proxy's own, which ends the phases.
#[derive(Debug, PartialEq)]
pub enum Halt {
    /// The built-in page for the status, unless an error page takes it.
    Status(u16),
    Redirect(u16, Vec<u8>),
    Text(u16, Vec<u8>),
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
        Self::If { condition, then: vec![then] }
    }
}

impl Condition {
    fn holds(&self, exchange: &mut Exchange) -> Result<bool, TooComplex> {
        match self {
            Self::Matches(variable, pattern) => {
                let value = exchange.value(variable).into_owned();
                exchange.capture(pattern, &value)
            }
            Self::Listed(variable, matchers) => TextMatcher::any(matchers, &exchange.value(variable)),
        }
    }
}

pub fn run(steps: &[Step], exchange: &mut Exchange, progress: &mut Progress) -> Result<(), Halt> {
    for step in steps {
        match step {
            Step::If { condition, then } => {
                if condition.holds(exchange)? {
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
