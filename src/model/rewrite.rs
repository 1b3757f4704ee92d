//! nginx's `rewrite`, with its rules for escaping and for the query.

use percent_encoding::percent_decode;

use super::exchange::{Exchange, ShortText};
use super::path::escape_argument;
use super::pattern::Pattern;
use super::script::LONGEST_VALUE;
use super::script::{Halt, Progress};
use super::template::{Part, Template};
use super::variable::Variable;

#[derive(Clone, Debug)]
pub struct Rewrite {
    /// Without one, it always applies.
    pattern: Option<Pattern>,
    path: Template,
    query: Option<Template>,
    keep_query: bool,
    flag: Flag,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    Continue,
    Last,
    Break,
    Redirect(u16),
}

impl Rewrite {
    /// `parse` reads the pieces of the replacement.
    pub fn new(
        pattern: Option<Pattern>,
        replacement: &str,
        flag: Flag,
        parse: &dyn Fn(&str) -> Result<Template, String>,
    ) -> Result<Self, String> {
        let is_url = ["http://", "https://", "$scheme"].iter().any(|start| replacement.starts_with(start));
        let flag = if is_url && !matches!(flag, Flag::Redirect(_)) { Flag::Redirect(302) } else { flag };
        let (replacement, keep_query) = replacement.strip_suffix('?').map_or((replacement, true), |rest| (rest, false));
        let (path, query) =
            replacement.split_once('?').map_or((replacement, None), |(path, query)| (path, Some(query)));
        Ok(Self { pattern, path: parse(path)?, query: query.map(parse).transpose()?, keep_query, flag })
    }

    pub fn apply(&self, exchange: &mut Exchange, progress: &mut Progress) -> Result<(), Halt> {
        if let Some(pattern) = &self.pattern {
            let path = ShortText::from_slice(exchange.path());
            if !super::script::matches(pattern, &path, exchange)? {
                return Ok(());
            }
        }
        exchange.settle_maps(self.query.iter().chain([&self.path]).flat_map(Template::variables));
        let mut query = self.query.as_ref().map(|query| render_escaping_captures(query, exchange)).unwrap_or_default();
        if self.keep_query && !exchange.query().is_empty() {
            query.extend(self.query.as_ref().map(|_| b'&'));
            query.extend_from_slice(exchange.query());
        }
        if let Flag::Redirect(status) = self.flag {
            let mut location = unescape_printable(&render_escaping_captures(&self.path, exchange));
            if self.query.is_some() || !query.is_empty() {
                location.push(b'?');
                location.append(&mut query);
            }
            return Err(Halt::Redirect(status, location));
        }
        let path = self.path.render(exchange).into_owned();
        if path.is_empty() || path.len() + query.len() > LONGEST_VALUE {
            return Err(Halt::Status(500));
        }
        if exchange.route.observation.log_rewrites {
            let (from, to) = (exchange.path().escape_ascii(), path.escape_ascii());
            tracing::info!(host = exchange.hostname, %from, %to, query = %query.escape_ascii(), "rewritten");
        }
        exchange.set_path(path);
        exchange.set_query(query);
        exchange.left_location |= self.flag == Flag::Break;
        *progress = Progress { stopped: self.flag != Flag::Continue, reroute: self.flag != Flag::Break };
        Ok(())
    }
}

/// Captures come from the decoded path, so nginx escapes them when the client's path had anything escaped.
fn render_escaping_captures(template: &Template, exchange: &Exchange) -> Vec<u8> {
    let was_escaped = exchange.target.path().contains(['%', '+']);
    let mut out = Vec::new();
    for part in template.parts() {
        match part {
            Part::Variable(Variable::Capture(_)) if was_escaped => escape_argument(&part.value(exchange), &mut out),
            _ => out.extend_from_slice(&part.value(exchange)),
        }
    }
    out
}

/// nginx's `NGX_UNESCAPE_REDIRECT`: up to a question mark, decodes the characters between `%` and DEL.
fn unescape_printable(location: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(location.len());
    let mut rest = location;
    while let Some((&first, after)) = rest.split_first() {
        let escape = rest.get(..3).filter(|_| first == b'%');
        let decoded =
            escape.and_then(|escape| percent_decode(escape).next()).filter(|byte| (b'&'..0x7f).contains(byte));
        out.push(decoded.unwrap_or(first));
        rest = if decoded.is_some() { &rest[3..] } else { after };
        if out.last() == Some(&b'?') {
            break;
        }
    }
    out.extend_from_slice(rest);
    out
}
