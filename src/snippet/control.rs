//! The rewrite module, locations and error pages.

use std::sync::Arc;

use super::block::{Group, LocationBlock};
use super::compiler::{Compiler, EnclosingLocation, Outcome, Place, Problem, number, switch};
use super::directives::{BLOCKS, Contexts, LEVELS, LEVELS_AND_IF, LOCATION, MANY, Row, SCRIPTS, row};
use super::syntax::Directive;
use crate::base::pattern::Pattern;
use crate::model::hosts::router::Matcher;
use crate::model::reason::Reason;
use crate::model::route::steps::{Branch, Condition, Conversion, Step};
use crate::model::route::{ErrorAnswer, ErrorHandler, ErrorPage, Route};
use crate::script::rewrite::{Flag, Rewrite};
use crate::script::variable::{Builtin, Variable};

pub(super) const ROWS: &[Row] = &[
    row("if", BLOCKS, 1..=MANY, if_block).with_block(),
    row("set", SCRIPTS, 2..=2, |compiler, directive| {
        set(compiler, directive, None)
    }),
    row("set_escape_uri", SCRIPTS, 1..=2, |compiler, directive| {
        set(compiler, directive, Some(Conversion::Escape))
    }),
    row("set_unescape_uri", SCRIPTS, 1..=2, |compiler, directive| {
        set(compiler, directive, Some(Conversion::Unescape))
    }),
    row("return", SCRIPTS, 1..=2, return_step),
    row("rewrite", SCRIPTS, 2..=3, rewrite),
    row("break", SCRIPTS, 0..=0, |compiler, _| step(compiler, Step::Break)),
    row("location", BLOCKS, 1..=2, location).with_block(),
    row("internal", LOCATION, 0..=0, |compiler, _| {
        compiler.block.internal = true;
        Ok(())
    }),
    row("error_page", LEVELS_AND_IF, 2..=MANY, error_page),
    row("recursive_error_pages", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.recursive_error_pages = on
        })
    }),
    row("proxy_intercept_errors", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.proxying_mut().intercept_errors = on
        })
    }),
    row("absolute_redirect", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Value, switch(directive)?, |route, on| {
            route.replies.relative_redirects = !on
        })
    }),
    row("port_in_redirect", LEVELS, 1..=1, |compiler, directive| {
        compiler.set(Group::Templated, switch(directive)?, |route, on| {
            route.replies.port_in_redirects = on
        })
    }),
    row(
        "rewrite_log",
        Contexts(LEVELS.0 | SCRIPTS.0),
        1..=1,
        |compiler, directive| {
            compiler.set(Group::Value, switch(directive)?, |route, on| {
                route.observation.log_rewrites = on
            })
        },
    ),
    row(
        "access_log",
        Contexts(LEVELS_AND_IF.0 | Place::LimitExcept as u8),
        1..=MANY,
        |compiler, directive| match directive.args[0].as_str() {
            "off" => compiler.edit(Group::Value, |route| route.observation.without_access_log()),
            _ => compiler.note(
                "access_log cannot name a file, so the usual access log is written".into(),
                "remove it",
            ),
        },
    ),
];

/// Appends a step to the current block's script.
fn step(compiler: &mut Compiler<'_>, step: Step) -> Outcome {
    compiler.block.script.push(step);
    Ok(())
}

/// Parses `$name`, and refuses a variable that nginx does not let a script change.
pub(super) fn assignable(text: &str) -> Result<Variable, String> {
    use Builtin as B;
    let name = text
        .strip_prefix('$')
        .filter(|name| !name.is_empty())
        .ok_or_else(|| format!("{text:?} is not a variable"))?;
    match Variable::named(name) {
        variable @ Variable::Builtin(
            B::Args
            | B::BestHttpHost
            | B::EscapedRequestUri
            | B::IngressName
            | B::InvalidReferer
            | B::LimitRate
            | B::LocationPath
            | B::Namespace
            | B::PassAccessScheme
            | B::PassPort
            | B::ProxyAlternativeUpstreamName
            | B::ProxyHost
            | B::ProxyPort
            | B::ProxyUpstreamName
            | B::ReqId
            | B::ServiceName
            | B::ServicePort
            | B::ConnectionUpgrade
            | B::FullForwardedFor,
        ) => Ok(variable),
        Variable::Builtin(_) => Err(format!("{text} cannot be changed")),
        variable => Ok(variable),
    }
}

/// Compiles `set`, `set_escape_uri` or `set_unescape_uri`. With one argument, the variable is converted in place.
fn set(compiler: &mut Compiler<'_>, Directive { args, .. }: &Directive, conversion: Option<Conversion>) -> Outcome {
    let variable = assignable(&args[0])?;
    let value = args.get(1).unwrap_or(&args[0]);
    if variable == Variable::Builtin(Builtin::ProxyUpstreamName) {
        if compiler.location == EnclosingLocation::None || compiler.place != Place::Location {
            let cause = "$proxy_upstream_name chooses a backend only directly inside a location of the snippet's own";
            return Err(Problem::Unavailable(
                cause.into(),
                "use a canary, or proxy_pass to the Service's URL".into(),
            ));
        }
        compiler.block.upstream_name = Some(value.clone());
    }
    step(compiler, Step::Set(variable, compiler.template(value)?, conversion))
}

fn return_step(compiler: &mut Compiler<'_>, Directive { args, .. }: &Directive) -> Outcome {
    let is_url = args.len() == 1
        && ["http://", "https://", "$scheme"]
            .iter()
            .any(|start| args[0].starts_with(start));
    let (status, text) = if is_url {
        (302, args.first())
    } else {
        (number(&args[0])?, args.get(1))
    };
    if status > 999 {
        return Err(format!("{status} is not a status").into());
    }
    let text = text.filter(|text| !text.is_empty());
    step(
        compiler,
        Step::Return {
            status,
            reason: Reason::SnippetReturn,
            text: text.map(|text| compiler.template(text)).transpose()?,
        },
    )
}

fn rewrite(compiler: &mut Compiler<'_>, Directive { args, .. }: &Directive) -> Outcome {
    let flag = match args.get(2).map(String::as_str) {
        None => Flag::Continue,
        Some("last") => Flag::Last,
        Some("break") => Flag::Break,
        Some("redirect") => Flag::Redirect(302),
        Some("permanent") => Flag::Redirect(301),
        Some(other) => return Err(format!("{other:?} is not a flag").into()),
    };
    let rewrite = Rewrite::new(Some(Pattern::new(&args[0], false)?), &args[1], flag, &|text| {
        compiler.template(text)
    })?;
    step(compiler, Step::Rewrite(Box::new(rewrite)))
}

/// Strips the parentheses from the words of a condition. Each may be a word of its own or part of one.
fn without_parentheses(args: &[String]) -> Option<Vec<&str>> {
    let mut words: Vec<&str> = args.iter().map(String::as_str).collect();
    words[0] = words[0].strip_prefix('(')?;
    let last = words.pop()?.strip_suffix(')')?;
    if !last.is_empty() {
        words.push(last);
    }
    if words.first() == Some(&"") {
        words.remove(0);
    }
    Some(words)
}

/// Parses the condition of an `if`.
fn condition(compiler: &Compiler<'_>, args: &[String]) -> Result<Condition, Problem> {
    let invalid = || format!("{:?} is not a condition", args.join(" "));
    let words = without_parentheses(args).ok_or_else(invalid)?;
    if words
        .first()
        .is_some_and(|first| first.trim_start_matches('!').starts_with('-'))
    {
        return Err(Problem::Unavailable(
            "a snippet cannot test for files".into(),
            "no file is served, so move the test to a Service that has the files".into(),
        ));
    }
    let template = compiler.template(words.first().ok_or_else(invalid)?)?;
    let variable = match template.variables().next() {
        Some(variable) if template.parts().len() == 1 => variable.clone(),
        _ => return Err(invalid().into()),
    };
    let (operator, operand) = match words[..] {
        [_] => return Ok(Condition::IsSet(variable)),
        [_, operator, operand] => (operator, operand),
        _ => return Err(invalid().into()),
    };
    let holds = match operator {
        "=" | "!=" => Condition::Equals(variable, compiler.template(operand)?),
        "~" | "~*" | "!~" | "!~*" => Condition::Matches(variable, Pattern::new(operand, operator.ends_with('*'))?),
        _ => return Err(invalid().into()),
    };
    Ok(if operator.starts_with('!') {
        Condition::Not(Box::new(holds))
    } else {
        holds
    })
}

fn if_block(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    let condition = condition(compiler, &directive.args)?;
    let in_location = compiler.place == Place::Location;
    let place = if in_location {
        Place::LocationIf
    } else {
        Place::ServerIf
    };
    let mut block = compiler.inner(directive, place)?;
    let then = std::mem::take(&mut block.script);
    // Most blocks only touch headers, and those need no copy of the route for each request.
    let mut headers = Route::default();
    for (_, edit) in block.edits.extract_if(.., |(group, _)| {
        matches!(group, Group::HeaderEdits | Group::AddedHeaders)
    }) {
        edit.apply(&mut headers);
    }
    let edits_route = !block.edits.is_empty() || block.pass.is_some();
    let branch = Branch {
        response_headers: headers.response_headers.clone(),
        edit: if edits_route { Some(block.into_edit()) } else { None },
    };
    step(
        compiler,
        Step::If {
            condition,
            then,
            branch: if in_location { Some(Arc::new(branch)) } else { None },
        },
    )
}

fn location(compiler: &mut Compiler<'_>, directive: &Directive) -> Outcome {
    let (modifier, path) = match &directive.args[..] {
        [modifier, path] => (modifier.as_str(), path.as_str()),
        args => ["=", "~*", "~"]
            .into_iter()
            .find_map(|each| Some((each, args[0].strip_prefix(each)?)))
            .unwrap_or(("", &args[0])),
    };
    let matcher = match modifier {
        "" if path.starts_with('@') && compiler.place == Place::Server => None,
        "" if path.starts_with('@') => {
            return Err("a named location can only be in a server snippet".to_owned().into());
        }
        "=" => Some(Matcher::Exact(path.into())),
        "" | "^~" => Some(Matcher::Prefix(path.into())),
        "~" | "~*" => Some(Matcher::Regex(Pattern::new(path, modifier == "~*")?)),
        _ => return Err(format!("{modifier:?} is not a modifier").into()),
    };
    let enclosing = match matcher {
        Some(Matcher::Exact(_) | Matcher::Prefix(_)) => EnclosingLocation::Path(path.to_owned()),
        _ => EnclosingLocation::RegexOrNamed,
    };
    let outer = std::mem::replace(&mut compiler.location, enclosing);
    let block = compiler.inner(directive, Place::Location);
    compiler.location = outer;
    match matcher {
        Some(matcher) => compiler.block.locations.push(LocationBlock {
            matcher,
            stops_regexes: modifier == "^~",
            block: block?,
        }),
        None => compiler.block.named.push((path.into(), block?)),
    }
    Ok(())
}

fn error_page(compiler: &mut Compiler<'_>, Directive { args, .. }: &Directive) -> Outcome {
    let (codes, uri) = args.split_at(args.len() - 1);
    let (codes, answer) = match codes
        .split_last()
        .and_then(|(last, rest)| Some((rest, last.strip_prefix('=')?)))
    {
        Some((codes, "")) => (codes, ErrorAnswer::OfThePage),
        Some((codes, status)) => (codes, ErrorAnswer::Fixed(number(status)?)),
        None => (codes, ErrorAnswer::OfTheError),
    };
    let statuses = codes.iter().map(|code| number(code)).collect::<Result<Vec<u16>, _>>()?;
    if statuses.is_empty()
        || statuses
            .iter()
            .any(|status| !(300..600).contains(status) || *status == 499)
    {
        return Err("its statuses must be from 300 to 599".to_owned().into());
    }
    let page = ErrorPage {
        statuses,
        handler: ErrorHandler::Uri(compiler.template(&uri[0])?),
        answer,
    };
    compiler.set(Group::ErrorPages, page, |route, page| route.error_pages.push(page))
}
