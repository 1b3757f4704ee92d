//! Runs the script of a host or a route: nginx's rewrite phase.

use super::exchange::Exchange;
use super::local_reply::{Content, LocalReply};
use super::variables::IN_COMPONENT;
use crate::base::pattern::{Pattern, TextMatcher, TooComplex};
use crate::model::reason::Reason;
use crate::model::route::steps::{Condition, Conversion, Step};
use crate::script::template::Template;
use crate::script::variable::Variable;

/// A script can double a value with each step.
pub const MAX_VALUE_LENGTH: usize = 128 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// No further step runs.
    pub stopped: bool,
    /// The path changed, so the route is chosen again.
    pub reroute: bool,
}

pub fn run(steps: &[Step], exchange: &mut Exchange, progress: &mut Progress) -> Result<(), LocalReply> {
    for step in steps {
        match step {
            Step::Set(variable, value, conversion) => assign(variable, value, *conversion, exchange)?,
            Step::Break => {
                exchange.left_location |= progress.reroute;
                *progress = Progress {
                    stopped: true,
                    reroute: false,
                };
            }
            Step::If {
                condition,
                then,
                branch,
            } => {
                if condition.holds(exchange)? {
                    if branch.is_some() {
                        exchange.branch.clone_from(branch);
                    }
                    run(then, exchange, progress)?;
                }
            }
            &Step::Return {
                status,
                reason,
                ref text,
            } => {
                let text = text.as_ref().map(|text| text.render(exchange).into_owned());
                let content = match (status, text) {
                    (301..=303 | 307 | 308, Some(location)) => Content::Redirect(location),
                    (400.., None) => Content::Page,
                    (_, text) => Content::Text(text.unwrap_or_default()),
                };
                return Err(LocalReply {
                    status,
                    reason,
                    content,
                });
            }
            Step::Rewrite(rewrite) => rewrite.apply(exchange, progress)?,
            Step::ChangePath(change) => change.apply(exchange)?,
            Step::AnswerPreflight if exchange.is_preflight() => return Err(Reason::CorsPreflight.into()),
            Step::AnswerPreflight => {}
        }
        if progress.stopped {
            break;
        }
    }
    Ok(())
}

fn assign(
    variable: &Variable,
    value: &Template,
    conversion: Option<Conversion>,
    exchange: &mut Exchange,
) -> Result<(), LocalReply> {
    exchange.settle_maps(value.variables());
    let value = value.render(exchange);
    if value.len() > MAX_VALUE_LENGTH {
        return Err(Reason::InvalidRewrite.into());
    }
    let value = match conversion {
        None => value.into_owned(),
        Some(Conversion::Escape) => percent_encoding::percent_encode(&value, IN_COMPONENT)
            .to_string()
            .into(),
        Some(Conversion::Unescape) => {
            let spaced: Vec<u8> = value
                .iter()
                .map(|byte| if *byte == b'+' { b' ' } else { *byte })
                .collect();
            percent_encoding::percent_decode(&spaced).collect()
        }
    };
    exchange.assign(variable, value);
    Ok(())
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
            Self::Listed(variable, matchers) => {
                TextMatcher::any(matchers, &exchange.value(variable), &exchange.match_budget)
            }
        }
    }
}

/// In a script, a pattern that does not match empties `$1` to `$9`.
pub(super) fn matches(pattern: &Pattern, text: &[u8], exchange: &mut Exchange) -> Result<bool, TooComplex> {
    exchange.captures.clear();
    exchange.capture(pattern, text)
}
