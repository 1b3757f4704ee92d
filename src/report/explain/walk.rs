//! Takes a request through the phases that need no I/O, in the proxy's order, and writes down each.

use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use http::uri::PathAndQuery;
use http::{HeaderValue, Version, header};

use super::Request;
use super::explanation::{Answer, Explanation};
use crate::compile::Key;
use crate::model::error_page::on_the_wire;
use crate::model::exchange::{Connection, Exchange, Handshake, Mark};
use crate::model::router::Found;
use crate::model::script::Halt;
use crate::model::snapshot::Snapshot;
use crate::model::tls::Presented;
use crate::report::world::World;

/// Also returns the Ingress whose route the request ends on.
pub fn walk(world: &World, snapshot: Arc<Snapshot>, request: Request) -> Result<(Explanation, Option<Key>), String> {
    let mut walk = Walk { world, exchange: exchange(snapshot, request)?, said: Explanation::default() };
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
        let path = self.exchange.path().to_vec();
        if path != self.exchange.target.path().as_bytes() {
            self.said.step("path", format!("{} is routed as {}", self.exchange.target.path(), text(&path)));
        }
        self.exchange.trail = Some(Vec::new());
        let routed = self.exchange.route_from_host();
        self.describe_trail();
        routed.inspect_err(|halt| self.describe_halt(halt))?;
        self.serve()
    }

    /// Each choice of a route and each rewrite, in the order in which they were made.
    fn describe_trail(&mut self) {
        let (host, mut before) = (self.exchange.host.clone(), self.exchange.target.clone());
        for Mark { route, path, target } in self.exchange.trail.take().unwrap_or_default() {
            if route.is_some() {
                let found = host.router.find(&path).ok().flatten();
                found
                    .into_iter()
                    .for_each(|(Found::Location(it) | Found::AddSlash(it))| self.describe_route(it, &path));
            } else if let Some(after) = target.filter(|after| *after != before) {
                self.said.step("rewrite", format!("{before} becomes {after}"));
                before = after;
            }
        }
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
        let status = halt.status();
        let routed = self.exchange.enter_error_page(&halt).ok_or(halt)?;
        self.said.step("error page", format!("it takes the status {status}"));
        // A second error gets no page, and loses the status that the first page was to have.
        routed.and_then(|()| self.serve()).inspect_err(|halt| drop(self.exchange.enter_error_page(halt)))
    }

    fn answer(&mut self, halt: Halt) {
        let status = self.exchange.forced_status.unwrap_or(on_the_wire(halt.status()));
        self.said.answer = Some(match halt {
            Halt::Status(_) => Answer { status, location: None, body: None },
            Halt::Redirect(_, to) => Answer { status, location: Some(text(&to)), body: None },
            Halt::Text(_, body) => Answer { status, location: None, body: Some(text(&body)) },
        });
    }
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
