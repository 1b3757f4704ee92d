//! Builds one host from its Ingresses.

use std::sync::Arc;

use super::canaries::Pairing;
use super::fences::Fencing;
use super::host_wide::{HostWide, Members};
use super::notes::Notes;
use super::passthrough::Candidate;
use super::paths::PathClaim;
use super::{canaries, locations, paths};
use crate::base::attached::Attached;
use crate::base::intern::intern;
use crate::base::key::Key;
use crate::config::controller::ControllerConfig;
use crate::families::redirects;
use crate::ingress::parsed::ParsedIngress;
use crate::model::hosts::fences::Fences;
use crate::model::hosts::host::{Host, HostCertificate};
use crate::model::hosts::owners::Owners;
use crate::model::hosts::router::{Location, Matcher, Router};
use crate::model::hosts::table::CATCH_ALL;
use crate::model::streams::Passthrough;

/// A host, with everything else that building it produced.
pub struct Built {
    pub host: Host,
    pub notes: Notes,
    /// The Ingress that makes every path of the host a regex.
    pub regex_owner: Option<Key>,
    pub pairings: Vec<Pairing>,
    /// The host that redirects to this one.
    pub www: Option<Host>,
    /// Where its TLS connections go, if they are not terminated here.
    pub passthrough: Option<Passthrough>,
    pub fences: Fences,
}

/// Builds a host. `ingresses` are those of the namespaces that may use the host, oldest first.
pub fn build(name: &str, ingresses: &[Arc<ParsedIngress>], owners: &Owners, controller: &ControllerConfig) -> Built {
    let mut notes = Notes::default();
    let members: Vec<&ParsedIngress> = ingresses
        .iter()
        .map(Arc::as_ref)
        .filter(|parsed| parsed.makes_hosts())
        .collect();
    let mut claims = paths::claims(name, &members, &mut notes);
    claims.sort_by_key(|claim| paths::order(claim.path));
    let mut host_members = Members {
        host: name,
        all: &members,
        notes: &mut notes,
    };
    let HostWide {
        aliases,
        alias_giver,
        tls,
        base,
        wide,
        inherited,
    } = host_members.decide(&claims, owners, controller);
    let regex_owner = locations::regex_owner(&claims);
    let fencing = Fencing::new(name, ingresses, regex_owner.is_some());
    let mut locations: Vec<_> = inherited
        .server
        .locations(&base)
        .into_iter()
        .map(|location| fencing.around_snippet(location))
        .collect();
    locations.extend(locations::of_paths(
        &claims,
        regex_owner.is_some(),
        &inherited,
        &fencing,
    ));
    if name == CATCH_ALL {
        locations.extend([
            Location::new(Matcher::Prefix("/".into()), controller.default_route.clone()),
            controller.health_check.clone(),
        ]);
    }
    let (certificate, certificate_namespace) = offered_certificate(name, &members).unzip();
    let www = wanted_www_name(name, &claims, owners).map(|www| www_host(www, name, certificate.as_ref(), controller));
    let pairings = canaries::pair(name, ingresses, &claims, &inherited, &mut notes);
    let passthrough = Candidate {
        host: name,
        ingresses,
        claims: &claims,
        inherited: &inherited,
        trust: &controller.global.trust,
    }
    .decide(&mut notes);
    let named = inherited.server.named_locations(&base);
    let host = Host {
        name: intern(name),
        aliases: aliases.into(),
        alias_giver,
        certificate,
        certificate_namespace: certificate_namespace.unwrap_or_default().into(),
        tls,
        base,
        router: Router::new(locations),
        named: named.into(),
        gateway: None,
        wide,
        stub: Attached::default(),
    };
    Built {
        host,
        notes,
        regex_owner: regex_owner.map(|parsed| parsed.key.clone()),
        pairings,
        www,
        passthrough,
        fences: fencing.fences,
    }
}

/// The certificate of the oldest Ingress that offers one for the host, and that Ingress's namespace.
fn offered_certificate<'a>(host: &str, members: &[&'a ParsedIngress]) -> Option<(HostCertificate, &'a str)> {
    members.iter().find_map(|member| {
        let (_, certificate) = member.certificates.iter().find(|(name, _)| **name == *host)?;
        Some((certificate.clone(), member.key.namespace.as_str()))
    })
}

/// The name that is to redirect to the host, if an Ingress with a path asks for that and may use the name.
fn wanted_www_name(host: &str, claims: &[PathClaim<'_>], owners: &Owners) -> Option<String> {
    let www = redirects::www_name(host)?;
    let asks = |claim: &PathClaim<'_>| claim.owner.host.www_redirect && owners.admits(&www, &claim.owner.key.namespace);
    claims.iter().any(asks).then_some(www)
}

/// Makes the host `name`, which only redirects to the host `to`. It uses that host's certificate if it covers `name`.
fn www_host(name: String, to: &str, certificate: Option<&HostCertificate>, controller: &ControllerConfig) -> Host {
    let redirect = redirects::www(to, controller.profile.settings());
    let mut base = controller.host_base.clone();
    Arc::make_mut(&mut base).script.push(redirect);
    let certificate = certificate
        .filter(|each| matches!(each, HostCertificate::Own(own) if own.covers(&name)))
        .cloned();
    Host {
        name: name.into(),
        certificate,
        tls: controller.tls.clone(),
        base,
        ..Host::default()
    }
}
