//! Lines of the access log, as nginx's log module writes them.

use std::io::Write;

use tracing::Level;

use crate::base::pattern::TextMatcher;
use crate::engine::exchange::Exchange;
use crate::engine::session::Session;
use crate::model::observe::{AccessLog, Escape};
use crate::model::stream_log::StreamLog;
use crate::script::template::Part;
use crate::script::variable::{Builtin, Variable};

/// Writes a request's line, unless its target is skipped. `line` is scratch space.
pub fn log_request(log: &AccessLog, exchange: &Exchange, line: &mut Vec<u8>) {
    if TextMatcher::any(
        &log.skipped,
        exchange.target.as_str().as_bytes(),
        &exchange.match_budget,
    )
    .unwrap_or(false)
    {
        return;
    }
    line.clear();
    for part in log.format.parts() {
        match part {
            Part::Text(text) => line.extend_from_slice(text.as_bytes()),
            Part::Variable(variable) => match &*exchange.value(variable) {
                [] if log.escape == Escape::Hex && !is_set_when_empty(variable, exchange) => line.push(b'-'),
                value => append_escaped(value, log.escape, line),
            },
        }
    }
    line.push(b'\n');
    super::ACCESS.send(Level::INFO, line);
}

/// Writes the line of a relayed connection or a UDP session. `line` is scratch space.
pub fn log_stream(log: &StreamLog, session: &Session, line: &mut Vec<u8>) {
    line.clear();
    for part in log.format.parts() {
        match part {
            Part::Text(text) => line.extend_from_slice(text.as_bytes()),
            Part::Variable(variable) => {
                append_escaped(session.value(variable).as_deref().unwrap_or(b"-"), Escape::Hex, line)
            }
        }
    }
    line.push(b'\n');
    super::STREAM.send(Level::INFO, line);
}

/// Whether a variable without a value counts as set. nginx writes a dash for one that is not set, and nothing for one
/// that is empty.
fn is_set_when_empty(variable: &Variable, exchange: &Exchange) -> bool {
    use Builtin as B;
    match variable {
        Variable::Header(name) => exchange.headers.contains_key(&name.0),
        Variable::Builtin(builtin) => matches!(
            builtin,
            B::ConnectionUpgrade
                | B::Http2
                | B::Https
                | B::IngressName
                | B::IsArgs
                | B::LocationPath
                | B::Namespace
                | B::ProxyAlternativeUpstreamName
                | B::ReqId
                | B::RequestCompletion
                | B::ServiceName
                | B::ServicePort
        ),
        _ => false,
    }
}

fn append_escaped(value: &[u8], escape: Escape, line: &mut Vec<u8>) {
    match escape {
        Escape::Hex => append_hex_escaped(value, |byte| matches!(byte, ..b' ' | b'"' | b'\\' | 0x7f..), line),
        Escape::LineBreaks => append_hex_escaped(value, |byte| matches!(byte, b'\r' | b'\n'), line),
        Escape::Json => {
            let start = line.len();
            if serde_json::to_writer(&mut *line, &String::from_utf8_lossy(value)).is_ok() {
                // The format supplies the quotes.
                line.pop();
                line.remove(start);
            }
        }
    }
}

/// Appends `value` to `line`, with `\xHH` for each byte that `needs_escape`.
pub fn append_hex_escaped(mut value: &[u8], needs_escape: impl Fn(u8) -> bool, line: &mut Vec<u8>) {
    while let Some(at) = value.iter().position(|byte| needs_escape(*byte)) {
        line.extend_from_slice(&value[..at]);
        // Writing to a vector cannot fail.
        let _ = write!(line, "\\x{:02X}", value[at]);
        value = &value[at + 1..];
    }
    line.extend_from_slice(value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_byte_can_end_a_quoted_value_or_a_line() {
        let escaped = |escape| {
            let mut line = Vec::new();
            append_escaped(&(0..=255).collect::<Vec<u8>>(), escape, &mut line);
            line
        };
        assert!(
            escaped(Escape::Hex)
                .iter()
                .all(|byte| (b' '..0x7f).contains(byte) && *byte != b'"')
        );
        assert!(!escaped(Escape::LineBreaks).contains(&b'\n'));
        let read_back: String = serde_json::from_slice(&[b"\"", &escaped(Escape::Json)[..], b"\""].concat()).unwrap();
        assert!(read_back.bytes().take(128).eq(0..128));
    }
}
