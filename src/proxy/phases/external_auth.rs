//! nginx's `auth_request`.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header;

use super::{Job, subrequest};
use crate::model::access::{AuthTarget, ExternalAuth};
use crate::model::script::Halt;
use crate::model::template::Template;
use crate::model::variable::{Builtin, Variable};
use crate::proxy::bodies::request::RequestBody;
use crate::proxy::state::auth_cache::{self, AuthAnswer};

pub(super) async fn check(job: &mut Job, auth: &ExternalAuth, wanted: &[(Variable, Template)]) -> Result<(), Halt> {
    let (worker, exchange) = (&job.flight.link.worker, &mut *job.flight.exchange);
    let mut request = Box::new(exchange.subrequest(match &auth.target {
        AuthTarget::Route(route) => route,
        AuthTarget::Path(_) => &exchange.host.base,
    }));
    // ingress-nginx's name for the location, which an auth server sees when its URL has no path.
    request.set_path(
        format!("/_external-auth-{}-Prefix", URL_SAFE_NO_PAD.encode(exchange.builtin(Builtin::LocationPath))).into(),
    );
    request.set_query(Vec::new());
    let cache = auth.cache.as_ref().map(|cache| (cache, auth_cache::key(cache, exchange)));
    let answers = &worker.shared.auth_answers;
    worker.recorder.subrequest_started(exchange, &mut request);
    let routed = match &auth.target {
        AuthTarget::Route(_) => request.run_route(),
        AuthTarget::Path(path) => {
            request.remember(Builtin::RequestMethod);
            request.method = http::Method::GET;
            request.headers.remove(header::CONTENT_LENGTH);
            request.redirect_to(path.as_bytes())
        }
    };
    let answer = match cache.and_then(|(_, key)| answers.get(&key)).filter(|_| routed.is_ok()) {
        Some(known) => known,
        None => match subrequest::run(worker, &mut request, routed, &RequestBody::default(), &job.spelling).await {
            Ok(answer) => {
                cache.into_iter().for_each(|(cache, key)| answers.put(key, cache, &answer));
                answer
            }
            Err(halt) => AuthAnswer { status: halt.status(), headers: Default::default() },
        },
    };
    request.status = answer.status;
    if answer.status == 401 {
        exchange.keep_headers(&answer.headers, &[header::WWW_AUTHENTICATE]);
    }
    request.upstream_headers = Some(Box::new(answer.headers));
    worker.recorder.subrequest_finished(&mut request);
    for (variable, value) in wanted {
        request.assign(variable, value.render(&request).into_owned());
    }
    exchange.adopt_variables(&mut request);
    match answer.status {
        200..300 => Ok(()),
        401 | 403 => Err(Halt::Status(answer.status)),
        status => {
            tracing::warn!(host = exchange.hostname, status, "the auth request got an unexpected status");
            Err(Halt::Status(500))
        }
    }
}
