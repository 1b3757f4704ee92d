//! Takes a request through the phases that need no I/O, in the proxy's order, and writes down each.

use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use http::uri::PathAndQuery;
use http::{HeaderValue, Method, Version, header};

use super::Request;
use super::explanation::{Answer, Explanation};
use crate::compile::Key;
use crate::model::exchange::{Connection, Exchange, Handshake};
use crate::model::route::{ErrorAnswer, ErrorHandler};
use crate::model::router::{Found, Location};
use crate::model::script::Halt;
use crate::model::snapshot::Snapshot;
use crate::model::tls::Presented;
use crate::report::world::World;

/// Also returns the Ingress whose route the request ends on.
pub fn walk(world: &World, snapshot: Arc<Snapshot>, request: Request) -> Result<(Explanation, Option<Key>), String> {
    let mut walk = Walk { world, exchange: exchange(snapshot, request)?, said: Explanation::default(), status: None };
    if let Err(halt) = walk.run().or_else(|halt| walk.error_page(halt)) {
        walk.answer(halt);
    }
    let winner = walk.winner();
    walk.said.ingress = winner.as_ref().map(Key::to_string);
    walk.said.path = winner.as_ref().and(walk.exchange.origin.as_ref()).map(|origin| origin.path.clone());
    Ok((walk.said, winner))
}

fn exchange(snapshot: Arc<Snapshot>, Request { method, url, mut headers, from }: Request) -> Result<Exchange, String> {
    let authority = url.authority().ok_or("the URL has no host")?;
    let is_secure = url.scheme_str() == Some("https");
    // The port of a URL is that of a load balancer or a node, not the listener's.
    let local = SocketAddr::from((Ipv4Addr::UNSPECIFIED, if is_secure { 443 } else { 80 }));
    let mut connection = Connection::new(0, SocketAddr::new(from, 0), local);
    let name = authority.host().to_ascii_lowercase();
    let client = snapshot.host(&name).tls.client_auth.as_ref().map(|_| Presented::new(Vec::new()));
    let handshake = Handshake { server_name: Some(name), protocol: "TLSv1.3", client, ..Handshake::default() };
    connection.tls = is_secure.then_some(handshake);
    let host = authority.as_str().rsplit('@').next().unwrap_or_default();
    headers.entry(header::HOST).or_insert(HeaderValue::from_str(host).map_err(|error| error.to_string())?);
    let target = url.query().map_or_else(|| url.path().to_owned(), |query| format!("{}?{query}", url.path()));
    let target = PathAndQuery::try_from(target).map_err(|error| error.to_string())?;
    let exchange = Exchange::new(snapshot, Rc::new(connection), method, Version::HTTP_11, target, headers);
    Ok(exchange)
}

pub(super) struct Walk<'a> {
    pub world: &'a World,
    pub exchange: Exchange,
    pub said: Explanation,
    /// The status that an error page is to go out with.
    status: Option<u16>,
}

impl Walk<'_> {
    fn run(&mut self) -> Result<(), Halt> {
        self.describe_client();
        self.exchange.admit(None).inspect_err(|halt| {
            let why = match halt.status() {
                421 => "the host wants a client certificate, and the handshake was for another name",
                414 | 494 => "a line of it is longer than largeClientHeaderBuffers allows",
                496 => "the host wants a client certificate, and this request has none",
                _ => "it is refused as it is read",
            };
            self.said.step("request", why);
        })?;
        self.describe_host();
        let (host, path) = (self.exchange.host.clone(), self.exchange.path().to_vec());
        if path != self.exchange.target.path().as_bytes() {
            self.said.step("path", format!("{} is routed as {}", self.exchange.target.path(), text(&path)));
        }
        let routed = self.exchange.route_from_host();
        let route = self.exchange.route.clone();
        let leads_here = |location: &&Location| Arc::ptr_eq(&location.route, &route);
        let find =
            |path: &[u8]| host.router.find(path).ok().flatten().map(|(Found::Location(it) | Found::AddSlash(it))| it);
        // A rewrite comes after the choice of the route, unless it is what led there.
        let first = find(&path).filter(leads_here);
        first.inspect(|location| self.describe_route(location, &path));
        if let Some(target) = self.exchange.upstream_target().filter(|target| *target != self.exchange.target) {
            self.said.step("rewrite", format!("{} becomes {target}", self.exchange.target));
        }
        if first.is_none() {
            let path = self.exchange.path().to_vec();
            let last = find(&path).filter(leads_here).or_else(|| host.router.locations().find(leads_here));
            last.inspect(|location| self.describe_route(location, &path));
        }
        routed.inspect_err(|halt| self.describe_halt(halt))?;
        self.serve()
    }

    pub fn winner(&self) -> Option<Key> {
        let origin = self.exchange.origin.as_ref().filter(|origin| !origin.ingress.is_empty())?;
        Some(Key::new(&origin.namespace, &origin.ingress))
    }

    fn serve(&mut self) -> Result<(), Halt> {
        let route = self.exchange.route.clone();
        let headers = route.proxying.as_ref().map(|proxying| self.choose_backend(proxying)).transpose()?;
        self.guard(&route)?;
        let (proxying, headers) = route.proxying.as_ref().zip(headers).ok_or(Halt::Status(404))?;
        self.describe_upstream(&route, proxying, headers)
    }

    fn error_page(&mut self, halt: Halt) -> Result<(), Halt> {
        let (Halt::Status(status) | Halt::Redirect(status, _)) = halt else { return Err(halt) };
        let route = self.exchange.route.clone();
        let page = route.error_page(status).ok_or(halt)?;
        self.said.step("error page", format!("it takes the status {status}"));
        let exchange = &mut self.exchange;
        exchange.error_status = Some(status);
        self.status = if let ErrorAnswer::Fixed(status) = page.answer { Some(status) } else { None };
        match &page.handler {
            ErrorHandler::Route(handler) => {
                exchange.enter(handler);
                exchange.run_route()
            }
            ErrorHandler::Uri(uri) => match uri.render(exchange).into_owned() {
                name if name.starts_with(b"@") => exchange.enter_named(&name),
                path if path.starts_with(b"/") => {
                    exchange.method = if exchange.method == Method::HEAD { Method::HEAD } else { Method::GET };
                    exchange.redirect_to(&path)
                }
                url => Err(Halt::Redirect(
                    self.status.take().filter(|status| (301..=308).contains(status)).unwrap_or(302),
                    url,
                )),
            },
        }?;
        self.serve()
    }

    fn answer(&mut self, halt: Halt) {
        self.said.answer = Some(match halt {
            // nginx's own codes for a header that is too large, and for a bad or missing client certificate.
            Halt::Status(494..=496) => Answer { status: 400, location: None, body: None },
            Halt::Status(status) => Answer { status, location: None, body: None },
            Halt::Redirect(status, to) => {
                Answer { status: self.status.unwrap_or(status), location: Some(text(&to)), body: None }
            }
            Halt::Text(status, body) => {
                Answer { status: self.status.unwrap_or(status), location: None, body: Some(text(&body)) }
            }
        });
    }
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
