//! Takes a request through the engine's phases without sending anything. What only a live request could tell is
//! assumed to go well, and is listed as a condition.

use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use futures::FutureExt;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Version, header};

use super::entrance::Entrance;
use super::explanation::{Answer, Dependency, Explanation, Upstream, text};
use super::trail::Narrator;
use super::{Request, upstream};
use crate::base::headers::{entries, header_value};
use crate::base::key::Key;
use crate::base::object::ObjectRef;
use crate::engine::connection::{ClientChain, Connection, Handshake};
use crate::engine::effects::{Effects, Forwarded};
use crate::engine::exchange::Exchange;
use crate::engine::local_reply::{Content, LocalReply};
use crate::engine::phases;

use crate::model::reason::Reason;
use crate::model::route::Route;
use crate::model::route::access::{ExternalAuth, Limits, Password};
use crate::model::route::firewall::Firewall;
use crate::model::route::proxying::Proxying;
use crate::model::route::request_headers::RequestHeaders;
use crate::model::snapshot::Snapshot;

use crate::passwords::Hash;
use crate::report::world::World;
use crate::script::variable::Variable;

/// Stands for the value of a header that the auth server would send.
const FROM_AUTH_SERVER: &str = "<from the auth server>";

struct DryRun {
    exchange: Exchange,
    explanation: Explanation,
    inspected_by: Option<Arc<Firewall>>,
    /// Where each mirror's copy would go.
    mirrors: Vec<String>,
    /// The path and query of a URL in the configuration may hold a token.
    shows_targets: bool,
}

/// Explains an HTTP request. Also returns the object whose route it ends on.
pub fn explain(
    world: Option<&World>,
    snapshot: Arc<Snapshot>,
    entrance: &Entrance,
    request: Request,
) -> Result<(Explanation, Option<ObjectRef>), String> {
    if !is_framed(&request.headers) {
        return Ok((refused_by_parser(), None));
    }
    let exchange = exchange(snapshot, entrance, request)?;
    let mut run = DryRun {
        exchange,
        explanation: Explanation::default(),
        inspected_by: None,
        mirrors: Vec::new(),
        shows_targets: world.is_some(),
    };
    let client = run.exchange.client.clone();
    let routed = run.exchange.route_request(None);
    let outcome = phases::run(&mut run, routed)
        .now_or_never()
        .ok_or("the request's phases did not end")?;

    let DryRun {
        mut exchange,
        mut explanation,
        mirrors,
        ..
    } = run;
    let trail = exchange.trail.take().unwrap_or_default();
    let owner = Narrator::new(world, &exchange, &mut explanation).narrate(&client, trail);
    for mirror in mirrors {
        explanation.step("mirror", format!("a copy goes to {mirror}"));
    }
    if let Some((world, backend)) = world.zip(exchange.target_backend())
        && world.assumed_services.contains(&backend.key.service)
    {
        let (service, hint) = (&backend.key.service, world.similar_service(&backend.key.service));
        explanation.step(
            "backend",
            format!("Service {service} is not in the input, and is taken to exist{hint}"),
        );
    }
    match outcome {
        Ok(upstream) => explanation.upstream = Some(upstream),
        Err(reply) => explanation.answer = Some(answer(&exchange, reply)),
    }
    if owner.is_some() {
        explanation.path = exchange.origin.as_ref().map(|origin| origin.path.clone());
    }
    Ok((explanation, owner))
}

/// The Ingress whose route a request is on after its first phases, and the names of its backends in an access log.
pub fn route(snapshot: Arc<Snapshot>, request: Request) -> Option<(Key, Vec<String>)> {
    // A request that its route answers has that route all the same.
    let (exchange, _) = routed(snapshot, request)?;
    let backends = exchange.route.backend_keys().into_iter();
    Some((
        exchange.owner()?.label(),
        backends.map(|key| key.upstream_name()).collect(),
    ))
}

/// A request to the shared address after its first phases, and how those ended.
pub fn routed(snapshot: Arc<Snapshot>, request: Request) -> Option<(Exchange, Result<(), LocalReply>)> {
    let entrance = Entrance::shared(&snapshot, &request);
    let mut exchange = exchange(snapshot, &entrance, request).ok()?;
    let outcome = exchange.route_request(None);
    Some((exchange, outcome))
}

/// Whether hyper can tell where the body ends. Otherwise it answers by itself, and no phase runs.
fn is_framed(headers: &HeaderMap) -> bool {
    if let Some(coding) = entries(headers, header::TRANSFER_ENCODING).last() {
        return coding.trim().eq_ignore_ascii_case("chunked");
    }
    let lengths = headers.get_all(header::CONTENT_LENGTH);
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit()) && text.parse::<u64>().is_ok();
    lengths
        .iter()
        .all(|length| length.to_str().is_ok_and(is_number) && headers[header::CONTENT_LENGTH] == length)
}

fn refused_by_parser() -> Explanation {
    let (mut explanation, reason) = (Explanation::default(), Reason::MalformedRequest);
    explanation.step(
        reason.phase(),
        "its Content-Length or Transfer-Encoding does not say where its body ends",
    );
    explanation.answer = Some(Answer {
        status: reason.usual_status(),
        reason,
        location: None,
        body: None,
    });
    explanation
}

fn exchange(
    snapshot: Arc<Snapshot>,
    entrance: &Entrance,
    Request {
        method,
        url,
        mut headers,
        from,
        ..
    }: Request,
) -> Result<Exchange, String> {
    let authority = url.authority().ok_or("the URL has no host")?;
    let is_secure = url.scheme_str() == Some("https");
    let Entrance { listener, port, .. } = *entrance;
    let local = SocketAddr::from((Ipv4Addr::UNSPECIFIED, port));
    let mut connection = Connection::new(0, listener, SocketAddr::new(from, 0), local);
    if entrance.gateway.is_some() {
        connection = connection.at_public_port(port);
    }
    let name = authority.host().to_ascii_lowercase();
    let client = snapshot
        .host(listener, &name)
        .tls
        .client_auth
        .as_ref()
        .map(|_| ClientChain::new(Vec::new()));
    let handshake = Handshake {
        server_name: Some(name),
        protocol: "TLSv1.3",
        client,
        ..Handshake::default()
    };
    connection.tls = is_secure.then_some(handshake);
    let host = authority.as_str().rsplit('@').next().unwrap_or_default();
    headers
        .entry(header::HOST)
        .or_insert(HeaderValue::from_str(host).map_err(|error| error.to_string())?);
    let target = url
        .query()
        .map_or_else(|| url.path().to_owned(), |query| format!("{}?{query}", url.path()));
    let target = PathAndQuery::try_from(target).map_err(|error| error.to_string())?;
    let mut exchange = Exchange::new(
        snapshot.into(),
        Rc::new(connection),
        method,
        Version::HTTP_11,
        target,
        headers,
    );
    exchange.trail = Some(Vec::new());
    Ok(exchange)
}

fn answer(exchange: &Exchange, reply: LocalReply) -> Answer {
    let status = exchange.forced_status.unwrap_or(reply.wire_status());
    let (location, body) = match reply.content {
        Content::Page => (None, None),
        Content::Redirect(location) => (Some(text(&exchange.absolute_location(location))), None),
        Content::Text(body) => (None, Some(text(&body))),
    };
    Answer {
        status,
        reason: reply.reason,
        location,
        body,
    }
}

/// Chooses the upstream of a subrequest that has been routed, and names it.
fn destination(request: &mut Exchange, shows_target: bool) -> Result<String, LocalReply> {
    let route = request.route.clone();
    request.choose_backend(&route, DryRun::draw)?;
    match (&request.url, request.target_backend()) {
        (Some(url), _) => Ok(format!(
            "{}://{}{}",
            if url.secure { "https" } else { "http" },
            url.authority,
            if shows_target { url.target.as_str() } else { "" }
        )),
        (None, Some(backend)) => Ok(format!("Service {}", upstream::name(&backend.key))),
        (None, None) => Err(Reason::NoEndpoints.into()),
    }
}

impl Effects for DryRun {
    type Response = Upstream;

    fn exchange(&mut self) -> &mut Exchange {
        &mut self.exchange
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        self.exchange.snapshot.shared().clone()
    }

    /// Draws the highest number, which gives a canary the request only if it takes them all.
    fn draw(total: u64) -> u64 {
        total.saturating_sub(1)
    }

    fn is_inspected(&self, firewall: &Arc<Firewall>, _: bool) -> bool {
        self.inspected_by
            .as_ref()
            .is_some_and(|seen| Arc::ptr_eq(seen, firewall))
    }

    async fn inspect(&mut self, firewall: Arc<Firewall>, _: bool) -> Result<(), LocalReply> {
        if !firewall.rules.is_loaded() {
            return Err(Reason::FirewallUnavailable.into());
        }
        self.explanation
            .provided(Dependency::Firewall, "no rule of ModSecurity denies it");
        self.inspected_by = Some(firewall);
        Ok(())
    }

    async fn count(&mut self, limits: &Limits) -> Result<(), LocalReply> {
        let mut zones = limits
            .requests
            .iter()
            .map(|each| &each.zone)
            .chain(limits.connections.iter().map(|each| &each.zone));
        let is_shared = limits.shared.iter().any(|each| each.key_of(&self.exchange).is_some());
        if is_shared || zones.any(|zone| zone.key_of(&self.exchange).is_some()) {
            self.explanation
                .provided(Dependency::Limits, "the client is within its limits");
        }
        Ok(())
    }

    async fn verify_basic(
        &mut self,
        _: &Password,
        hash: &Hash,
        _: &[u8],
        password: Vec<u8>,
    ) -> Result<bool, LocalReply> {
        Ok(hash.verify(&password))
    }

    fn verify_digest(&mut self, _: &Password) -> Result<(), HeaderValue> {
        if !self.exchange.headers.contains_key(header::AUTHORIZATION) {
            return Err(HeaderValue::from_static("Digest"));
        }
        self.explanation.provided(
            Dependency::DigestAuth,
            "the digest is right, and its nonce is a live replica's",
        );
        Ok(())
    }

    async fn ask_auth_server(&mut self, auth: &ExternalAuth, request: &mut Exchange) {
        let server = match request
            .route_auth_request(auth)
            .and_then(|()| destination(request, self.shows_targets))
        {
            Ok(server) => server,
            Err(reply) => {
                request.status = reply.status;
                return;
            }
        };
        self.explanation.provided(
            Dependency::AuthServer,
            format!("the auth server, {server}, answers 2xx"),
        );
        let mut headers = HeaderMap::new();
        for variable in self
            .exchange
            .route
            .access
            .from_auth
            .iter()
            .flat_map(|(_, value)| value.variables())
        {
            if let Variable::UpstreamHeader(name) = variable {
                headers.insert(name.0.clone(), HeaderValue::from_static(FROM_AUTH_SERVER));
            } else if let Variable::UpstreamCookie(name) = variable {
                headers.append(header::SET_COOKIE, header_value(format!("{name}={FROM_AUTH_SERVER}")));
            }
        }
        (request.status, request.upstream_headers) = (200, Some(Box::new(headers)));
    }

    async fn forward(
        &mut self,
        route: &Route,
        proxying: &Proxying,
        headers: &RequestHeaders,
    ) -> Result<Forwarded<Upstream>, LocalReply> {
        for mirror in &route.mirrors {
            self.mirrors.extend(destination(
                &mut self.exchange.mirror_request(mirror),
                self.shows_targets,
            ));
        }
        if proxying
            .cache()
            .is_some_and(|caching| caching.takes(&self.exchange.method))
        {
            self.explanation
                .provided(Dependency::Cache, "the cache has no response for it");
        }
        Ok(Forwarded::Response(upstream::describe(
            &self.exchange,
            proxying,
            headers,
        )?))
    }

    fn has_whole_body(&self) -> bool {
        true
    }

    // The request has headers only, so there is nothing to drop.
    fn drop_body(&mut self) {}
}
