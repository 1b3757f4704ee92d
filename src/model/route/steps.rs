//! The rewrite phase: the steps of nginx's rewrite module, which annotations and snippets both compile to.

use std::sync::Arc;

use super::RouteEdit;
use super::answer::PathChange;
use super::response_headers::ResponseHeaders;
use crate::base::pattern::{Pattern, TextMatcher};
use crate::model::reason::Reason;
use crate::script::rewrite::Rewrite;
use crate::script::template::Template;
use crate::script::variable::Variable;

/// One instruction of a script.
#[derive(Clone, Debug)]
pub enum Step {
    Set(Variable, Template, Option<Conversion>),
    Break,
    /// A conditional. In a route, nginx makes each `if` a location of its own, so the last one that holds supplies the
    /// branch.
    If {
        condition: Condition,
        then: Vec<Step>,
        branch: Option<Arc<Branch>>,
    },
    /// Answers the request. The text is the location of a redirect, or else the body.
    Return {
        status: u16,
        reason: Reason,
        text: Option<Template>,
    },
    Rewrite(Box<Rewrite>),
    /// Changes the path that the backend gets. The route stays.
    ChangePath(Box<PathChange>),
    /// Answers a CORS preflight, and no other request.
    AnswerPreflight,
}

/// The test of an `if`.
#[derive(Clone, Debug)]
pub enum Condition {
    /// The variable is neither empty nor `0`.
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
    /// The block's other directives. They are applied to a copy of the route, for the one request.
    pub edit: Option<RouteEdit>,
}

/// `set_escape_uri` and `set_unescape_uri`.
#[derive(Clone, Copy, Debug)]
pub enum Conversion {
    Escape,
    Unescape,
}

impl Step {
    /// Answers with the reason's usual status.
    pub fn reply(reason: Reason) -> Self {
        Self::Return {
            status: reason.usual_status(),
            reason,
            text: None,
        }
    }

    /// Closes a route or a host with this status.
    pub fn close(status: u16) -> Self {
        Self::Return {
            status,
            reason: Reason::RouteClosed,
            text: None,
        }
    }

    /// An `if` with one step and no branch.
    pub fn when(condition: Condition, then: Self) -> Self {
        Self::If {
            condition,
            then: vec![then],
            branch: None,
        }
    }
}
