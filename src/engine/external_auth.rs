//! nginx's `auth_request`: the subrequest, and what its response means.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::{Method, header};

use super::effects::Effects;
use super::exchange::Exchange;
use super::local_reply::LocalReply;
use crate::model::reason::Reason;
use crate::model::route::access::{AuthTarget, ExternalAuth};
use crate::script::template::Template;
use crate::script::variable::{Builtin, Variable};

/// Asks the auth server, and sets the `wanted` variables from its response.
pub(super) async fn check(
    effects: &mut impl Effects,
    auth: &ExternalAuth,
    wanted: &[(Variable, Template)],
) -> Result<(), LocalReply> {
    let mut request = Box::new(auth_request(effects.exchange(), auth));
    effects.exchange().release_all();
    request.resume(effects.snapshot());
    effects.ask_auth_server(auth, &mut request).await;
    let exchange = effects.exchange();
    if request.status == 401
        && let Some(headers) = &request.upstream_headers
    {
        exchange.keep_headers(headers, &[header::WWW_AUTHENTICATE]);
    }
    if let Some(cookies) = request
        .upstream_headers
        .as_ref()
        .map(|headers| headers.get_all(header::SET_COOKIE))
        && cookies.iter().count() > 1
    {
        exchange.auth_cookies = cookies.iter().cloned().collect();
    }
    for (variable, value) in wanted {
        request.assign(variable, value.render(&request).into_owned());
    }
    exchange.adopt_variables(&mut request);
    match request.status {
        200..300 => Ok(()),
        status @ (401 | 403) => Err(LocalReply::page(Reason::AuthDenied, status)),
        status => {
            tracing::warn!(
                host = exchange.hostname,
                status,
                "the auth request got an unexpected status"
            );
            Err(Reason::AuthFailed.into())
        }
    }
}

/// Builds the subrequest for the auth server.
fn auth_request(exchange: &Exchange, auth: &ExternalAuth) -> Exchange {
    let mut request = exchange.subrequest(match &auth.target {
        AuthTarget::Route(route) => route,
        AuthTarget::Path(_) => &exchange.host.base,
    });
    // ingress-nginx's name for the location, which an auth server sees when its URL has no path.
    let location = URL_SAFE_NO_PAD.encode(exchange.builtin(Builtin::LocationPath));
    request.set_path(format!("/_external-auth-{location}-Prefix").into());
    request.set_query(Vec::new());
    request
}

impl Exchange {
    /// Finds the route of an auth subrequest, and runs that route's script.
    pub fn route_auth_request(&mut self, auth: &ExternalAuth) -> Result<(), LocalReply> {
        let AuthTarget::Path(path) = &auth.target else {
            return self.run_route();
        };
        self.remember(Builtin::RequestMethod);
        self.method = Method::GET;
        self.headers.remove(header::CONTENT_LENGTH);
        self.redirect_to(path.as_bytes())
    }
}
