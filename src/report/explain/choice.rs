//! Says who the client is, which host and route were chosen, and why.

use std::sync::Arc;

use super::walk::{Walk, text};
use crate::compile::{Key, Kind, Verdict};
use crate::model::host::HostCertificate;
use crate::model::router::{Location, Matcher};
use crate::model::script::Halt;
use crate::model::snapshot::CATCH_ALL;
use crate::report::world::paths;

impl Walk<'_> {
    pub(super) fn describe_client(&mut self) {
        let (client, peer) = (&self.exchange.client, self.exchange.connection.peer.ip());
        let (address, scheme) = (client.address.ip(), text(client.scheme.as_bytes()));
        let word = if address == peer { String::new() } else { format!(", on the word of the trusted peer {peer}") };
        self.said.step("client", format!("{address} over {scheme}{word}"));
    }

    pub(super) fn describe_host(&mut self) {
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

    pub(super) fn describe_route(&mut self, location: &Location, path: &[u8]) {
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
                    "with another pathType"
                }
                _ => "is not the older",
            };
            self.said.step("", format!("Ingress {} has the path too, but {why}", other.key()));
        }
    }

    pub(super) fn describe_halt(&mut self, halt: &Halt) {
        let verdict = self.winner().and_then(|key| self.world.compiler.ingress(&key)).map(|report| report.verdict);
        let is_refused =
            |key: &Key| self.world.compiler.ingress(key).is_some_and(|report| report.verdict == Verdict::Refused);
        let on_host = self
            .world
            .documents(Kind::Ingress)
            .filter(|ingress| paths(ingress).any(|each| each.host == self.exchange.hostname));
        let refused: Vec<_> =
            on_host.map(|ingress| ingress.key()).filter(is_refused).map(|key| key.to_string()).collect();
        let route = &self.exchange.route;
        let (phase, why) = match halt {
            Halt::Status(413) => ("limit", format!("the body is longer than {} bytes", route.body.max_size)),
            Halt::Status(403 | 500 | 503) if verdict >= Some(Verdict::Closed) => {
                ("guard", "the route is closed, for the reasons that follow".into())
            }
            Halt::Status(503) if !refused.is_empty() => (
                "guard",
                format!(
                    "the path is closed for a refused Ingress of this host that has guards: {}",
                    refused.join(", ")
                ),
            ),
            Halt::Redirect(status, location)
                if route.https_redirect.is_some_and(|redirect| redirect.status == *status)
                    && location.starts_with(b"https://")
                    && self.exchange.client.scheme == "http" =>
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
}
