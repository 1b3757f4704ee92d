//! A route's own answers, and changes of the path.

use super::exchange::Exchange;
use super::local_reply::LocalReply;
use crate::base::headers::without_port;
use crate::base::path::{escape_path, normalise};
use crate::model::reason::Reason;
use crate::model::route::answer::{Answer, PathChange, Redirect};
use crate::script::variable::Builtin;

impl Answer {
    pub(super) fn reply(&self, exchange: &Exchange) -> LocalReply {
        match self {
            Self::Redirect(redirect) => {
                LocalReply::redirect(Reason::FilterRedirect, redirect.status, redirect.location(exchange))
            }
            Self::Fail(reason) => (*reason).into(),
        }
    }
}

impl Redirect {
    fn location(&self, exchange: &Exchange) -> Vec<u8> {
        let of_client = if exchange.client.scheme == "https" {
            "https"
        } else {
            "http"
        };
        let scheme = self.scheme.unwrap_or(of_client);
        let usual_port = if scheme == "https" { 443 } else { 80 };
        // Where TLS ends in front of the proxy, the listener's port is not the one that the client used.
        let keeps_port = self.scheme.is_none() && (scheme == "https") == exchange.connection.tls.is_some();
        let of_listener = exchange.host.gateway.as_ref().map(|gateway| gateway.listener.port);
        let port = self.port.or(of_listener.filter(|_| keeps_port)).unwrap_or(usual_port);

        let mut location = format!("{scheme}://").into_bytes();
        match &self.hostname {
            Some(hostname) => location.extend_from_slice(hostname.as_bytes()),
            None => location.extend_from_slice(without_port(&exchange.builtin(Builtin::BestHttpHost))),
        }
        if port != usual_port {
            location.extend_from_slice(format!(":{port}").as_bytes());
        }
        match &self.path {
            Some(change) => location.extend(change.applied_to(exchange)),
            None => location.extend_from_slice(exchange.target.path().as_bytes()),
        }
        exchange.append_query(&mut location);
        location
    }
}

impl PathChange {
    pub(super) fn apply(&self, exchange: &mut Exchange) -> Result<(), Reason> {
        let escaped = self.applied_to(exchange);
        let path = normalise(&escaped).map_err(|_| Reason::InvalidRewrite)?.into_owned();
        exchange.set_escaped_path(path, escaped);
        Ok(())
    }

    /// The new path, escaped as in a URL.
    fn applied_to(&self, exchange: &Exchange) -> Vec<u8> {
        let (from, to) = match self {
            Self::Whole(path) => return path.clone(),
            Self::Prefix { from, to } => (from.as_slice(), to),
        };
        let mut path = to.clone();
        let rest = exchange.path().strip_prefix(from).unwrap_or(exchange.path());
        // The rest keeps the client's spelling, such as `%2F`, unless that could climb out of the new prefix.
        let typed = exchange.target.path().as_bytes().strip_prefix(from);
        match typed.filter(|typed| normalise(typed).is_ok_and(|normal| *normal == *rest)) {
            Some(typed) => path.extend_from_slice(typed),
            None => escape_path(rest, &mut path),
        }
        if path.is_empty() {
            path.push(b'/');
        }
        path
    }
}
