//! Applies nginx's `rewrite`, with its rules for escaping and for the query.

use percent_encoding::percent_decode;

use super::exchange::{Exchange, ShortText};
use super::local_reply::LocalReply;
use super::steps::{MAX_VALUE_LENGTH, Progress};
use crate::base::path::escape_argument;
use crate::model::reason::Reason;
use crate::script::rewrite::{Flag, Rewrite};
use crate::script::template::{Part, Template};
use crate::script::variable::Variable;

impl Rewrite {
    pub fn apply(&self, exchange: &mut Exchange, progress: &mut Progress) -> Result<(), LocalReply> {
        if let Some(pattern) = &self.pattern {
            let path = ShortText::from_slice(exchange.path());
            if !super::steps::matches(pattern, &path, exchange)? {
                return Ok(());
            }
        }
        exchange.settle_maps(self.query.iter().chain([&self.path]).flat_map(Template::variables));
        let mut query = self
            .query
            .as_ref()
            .map(|query| render_escaping_captures(query, exchange))
            .unwrap_or_default();
        if self.keep_query && !exchange.query().is_empty() {
            if self.query.is_some() {
                query.push(b'&');
            }
            query.extend_from_slice(exchange.query());
        }
        if let Flag::Redirect(status) = self.flag {
            let mut location = unescape_printable(&render_escaping_captures(&self.path, exchange));
            if self.query.is_some() || !query.is_empty() {
                location.push(b'?');
                location.append(&mut query);
            }
            return Err(LocalReply::redirect(Reason::RewriteRedirect, status, location));
        }
        let path = self.path.render(exchange).into_owned();
        if path.is_empty() || path.len() + query.len() > MAX_VALUE_LENGTH {
            return Err(Reason::InvalidRewrite.into());
        }
        if exchange.route.observation.log_rewrites {
            let (from, to) = (exchange.path().escape_ascii(), path.escape_ascii());
            tracing::info!(host = exchange.hostname, %from, %to, query = %query.escape_ascii(), "rewritten");
        }
        exchange.set_path(path);
        exchange.set_query(query);
        exchange.left_location |= self.flag == Flag::Break;
        *progress = Progress {
            stopped: self.flag != Flag::Continue,
            reroute: self.flag != Flag::Break,
        };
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
        if first == b'%'
            && let Some(escape) = rest.get(..3)
            && let Some(decoded @ b'&'..0x7f) = percent_decode(escape).next()
        {
            out.push(decoded);
            rest = &rest[3..];
        } else {
            out.push(first);
            rest = after;
        }
        if out.last() == Some(&b'?') {
            break;
        }
    }
    out.extend_from_slice(rest);
    out
}
