//! Takes a request through the phases that need no I/O, and writes down each.

use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use http::uri::PathAndQuery;
use http::{HeaderValue, Version, header};

use super::Request;
use super::assume::ASSUMED_POD;
use super::explanation::{Answer, Explanation, Upstream};
use crate::compile::{Key, Kind, Verdict};
use crate::model::backend::Endpoints;
use crate::model::exchange::{Connection, Exchange, Handshake};
use crate::model::host::HostCertificate;
use crate::model::route::ErrorHandler;
use crate::model::router::{Found, Location, Matcher};
use crate::model::script::Halt;
use crate::model::snapshot::{CATCH_ALL, Snapshot};
use crate::report::world::{World, paths};
use crate::settings::table;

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
    let server_name = Some(authority.host().to_ascii_lowercase());
    connection.tls = is_secure.then(|| Handshake { server_name, protocol: "TLSv1.3", ..Handshake::default() });
    let host = authority.as_str().rsplit('@').next().unwrap_or_default();
    headers.entry(header::HOST).or_insert(HeaderValue::from_str(host).map_err(|error| error.to_string())?);
    let target = url.query().map_or_else(|| url.path().to_owned(), |query| format!("{}?{query}", url.path()));
    let target = PathAndQuery::try_from(target).map_err(|error| error.to_string())?;
    let exchange = Exchange::new(snapshot, Rc::new(connection), method, Version::HTTP_11, target, headers);
    Ok(exchange)
}

struct Walk<'a> {
    world: &'a World,
    exchange: Exchange,
    said: Explanation,
}

impl Walk<'_> {
    fn run(&mut self) -> Result<(), Halt> {
        self.describe_client();
        self.exchange.admit(None).inspect_err(|_| self.said.step("request", "it is refused as it is read"))?;
        self.describe_host();
        let path = text(self.exchange.path());
        if path != self.exchange.target.path() {
            self.said.step("path", format!("{} is routed as {path}", self.exchange.target.path()));
        }
        let (host, asked) = (self.exchange.host.clone(), self.exchange.upstream_target());
        let routed = self.exchange.route_from_host();
        if let Ok(Some(Found::Location(location) | Found::AddSlash(location))) = host.router.find(path.as_bytes())
            && !Arc::ptr_eq(&self.exchange.route, &host.base)
        {
            self.describe_route(location, path.as_bytes());
        }
        if let Some(target) = self.exchange.upstream_target().filter(|target| Some(target) != asked.as_ref()) {
            self.said.step("rewrite", format!("{path} becomes {target}"));
        }
        routed.inspect_err(|halt| self.describe_halt(halt))?;
        self.proxy()
    }

    fn error_page(&mut self, halt: Halt) -> Result<(), Halt> {
        let (Halt::Status(status) | Halt::Redirect(status, _)) = halt else { return Err(halt) };
        let route = self.exchange.route.clone();
        let page = route.error_page(status).ok_or(halt)?;
        self.said.step("error page", format!("it takes the status {status}"));
        self.exchange.error_status = Some(status);
        match &page.handler {
            ErrorHandler::Route(handler) => self.exchange.enter(handler),
            ErrorHandler::Uri(_) => return Err(Halt::Status(status)),
        }
        self.exchange.run_route()?;
        self.proxy()
    }

    fn winner(&self) -> Option<Key> {
        let origin = self.exchange.origin.as_ref().filter(|origin| !origin.ingress.is_empty())?;
        Some(Key::new(&origin.namespace, &origin.ingress))
    }

    fn describe_client(&mut self) {
        let (client, peer) = (&self.exchange.client, self.exchange.connection.peer.ip());
        let (address, scheme) = (client.address.ip(), text(client.scheme.as_bytes()));
        let word = if address == peer { String::new() } else { format!(", on the word of the trusted peer {peer}") };
        self.said.step("client", format!("{address} over {scheme}{word}"));
    }

    fn describe_host(&mut self) {
        let (asked, name) = (&self.exchange.hostname, &*self.exchange.host.name);
        let why = match name {
            CATCH_ALL => format!("no Ingress serves {asked}, so the rules without a host apply"),
            _ if name == asked => name.to_owned(),
            _ => format!("{name}, since no Ingress serves {asked} itself"),
        };
        self.said.step("host", why);
        if let Some(server_name) = self.exchange.connection.tls.as_ref().and_then(|tls| tls.server_name.as_ref()) {
            let certificate = match self.exchange.snapshot.certificate(server_name) {
                Some(HostCertificate::Own(certificate)) => format!("the certificate of Secret {}", certificate.secret),
                Some(HostCertificate::Default) => {
                    "the default certificate, since no usable Secret was seen for the host".into()
                }
                None => "the default certificate".into(),
            };
            self.said.step("tls", certificate);
        }
    }

    fn describe_route(&mut self, location: &Location, path: &[u8]) {
        let why = match &location.matcher {
            Matcher::Exact(_) => "it is the whole path, which beats any prefix or regex".into(),
            Matcher::Regex(pattern) => {
                format!("{pattern:?} is the first regex that matches; longer paths are tried first")
            }
            Matcher::Prefix(prefix) if prefix.len() > path.len() => "only a final slash is missing".into(),
            Matcher::Prefix(prefix) => format!("{prefix} is the longest prefix that matches"),
        };
        let Some(origin) = location.route.origin.as_ref().filter(|origin| !origin.ingress.is_empty()) else {
            return self.said.step("route", "no Ingress has a path for it, so the proxy's own route applies");
        };
        let key = Key::new(&origin.namespace, &origin.ingress);
        let host = Some(&*self.exchange.host.name).filter(|name| *name != CATCH_ALL).unwrap_or_default();
        let claim = |ingress| paths(ingress).find(|each| each.host == host && each.path == origin.path);
        let winner = self.world.document(Kind::Ingress, &key).and_then(|ingress| Some((ingress, claim(ingress)?)));
        let Some((ingress, own)) = winner else {
            return self
                .said
                .step("route", format!("no path matches, so Ingress {key} sends it to the default backend"));
        };
        let kind = own.json["pathType"].as_str().unwrap_or_default();
        let place = ingress.line(&own.subject()).map(|line| format!(" ({}:{line})", ingress.file)).unwrap_or_default();
        self.said.step("route", format!("Ingress {key}, {kind} path {}{place}: {why}", origin.path));

        for other in self.world.documents(Kind::Ingress).filter(|other| claim(other).is_some() && other.key() != key) {
            let why = match self.world.compiler.ingress(&other.key()).map(|report| report.verdict) {
                None => "is not this controller's",
                Some(Verdict::Refused) => "is refused",
                _ if self.world.annotation(other, "canary").is_some() => "is a canary",
                _ if claim(other).is_some_and(|each| (each.json["pathType"] == "Exact") != (kind == "Exact")) => {
                    "with another type"
                }
                _ => "is not the older",
            };
            self.said.step("", format!("Ingress {} has the path too, but {why}", other.key()));
        }
    }

    fn describe_halt(&mut self, halt: &Halt) {
        let verdict = self.winner().and_then(|key| self.world.compiler.ingress(&key)).map(|report| report.verdict);
        let route = &self.exchange.route;
        let (phase, why) = match halt {
            Halt::Status(413) => ("limit", format!("the body is longer than {} bytes", route.body.max_size)),
            Halt::Status(403 | 500 | 503) if verdict >= Some(Verdict::Closed) => {
                ("guard", "the route is closed, for the reasons below".into())
            }
            Halt::Redirect(status, location)
                if route.https_redirect.is_some_and(|redirect| redirect.status == *status)
                    && location.starts_with(b"https://") =>
            {
                ("redirect", "to HTTPS".into())
            }
            Halt::Redirect(..) => ("redirect", "the route answers with a redirect".into()),
            _ if Arc::ptr_eq(route, &self.exchange.host.base) => {
                ("rewrite", "the host answers before a route is chosen".into())
            }
            _ => ("rewrite", "the route answers by itself".into()),
        };
        self.said.step(phase, why);
    }

    fn guard(&mut self) -> Result<(), Halt> {
        if self.exchange.error_status.is_some() && !self.exchange.route.access.blocks(&self.exchange) {
            return Ok(());
        }
        let ingress = self.winner().and_then(|key| self.world.document(Kind::Ingress, &key));
        let guards =
            table::settings().filter(|entry| entry.declaration().guard && entry.declaration().annotation.is_some());
        for setting in
            guards.filter_map(|entry| self.world.effective(entry, ingress)).filter(|setting| setting.is_set())
        {
            self.said.step("guard", format!("{} is {} ({})", setting.name, setting.value, setting.place));
        }
        let access = &self.exchange.route.access;
        let (why, result) = match (access.blocks(&self.exchange), access.admits_address(&self.exchange)) {
            (true, _) => ("blockCIDRs refuses this client", Err(Halt::Status(403))),
            (_, Some(false)) => ("the source ranges refuse this client", Err(Halt::Status(403))),
            (_, Some(true)) => ("the source ranges admit this client", Ok(())),
            (_, None) => ("no address rule refuses this client", Ok(())),
        };
        self.said.step("guard", why);
        result
    }

    fn proxy(&mut self) -> Result<(), Halt> {
        let route = self.exchange.route.clone();
        let Some(proxying) = &route.proxying else { return self.guard().and(Err(Halt::Status(404))) };
        let chosen = self.exchange.choose_backend(proxying);
        let headers =
            chosen.inspect_err(|_| self.said.step("backend", "its Service is missing or has no endpoints"))?;
        self.guard()?;
        let Some(backend) = self.exchange.backend.clone() else {
            self.said.step("backend", "there is no default backend with endpoints");
            return Err(Halt::Status(404));
        };
        let endpoints = match &backend.endpoints {
            Endpoints::External { host, port } => Some(vec![format!("{host}:{port}")]),
            Endpoints::Pods { ready, .. } if ready.first().is_some_and(|pod| pod.ip() == ASSUMED_POD) => None,
            Endpoints::Pods { ready, draining } => {
                Some(if ready.is_empty() { draining } else { ready }.iter().map(ToString::to_string).collect())
            }
        };
        let headers = headers.build(&self.exchange);
        self.said.upstream = Some(Upstream {
            backend: backend.key.id().trim_end_matches([':', '*']).into(),
            endpoints,
            method: self.exchange.method.to_string(),
            target: self.exchange.upstream_target().ok_or(Halt::Status(500))?.to_string(),
            headers: headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes()))).collect(),
        });
        Ok(())
    }

    fn answer(&mut self, halt: Halt) {
        let (status, location, body) = match halt {
            Halt::Status(status) => (status, None, None),
            Halt::Redirect(status, location) => (status, Some(text(&location)), None),
            Halt::Text(status, body) => (status, None, Some(text(&body))),
        };
        self.said.answer = Some(Answer { status, location, body });
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
