//! One host from its Ingresses: who wins each path, and the locations that ingress-nginx would write for it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use super::canaries::{self, Pairing};
use super::host_wide::{HostWide, Members};
use super::passthrough::Candidate;
use super::{Diagnostic, Key, fences};
use crate::ingress::Reading;
use crate::ingress::redirects;
use crate::ingress::rewrites::location_pattern;
use crate::ingress::shared::Shared;
use crate::model::backend::BackendKey;
use crate::model::host::{Host, HostCertificate};
use crate::model::pattern::Pattern;
use crate::model::router::{Location, Matcher, Router};
use crate::model::snapshot::CATCH_ALL;
use crate::model::streams::Passthrough;

pub struct Built {
    pub host: Host,
    pub notes: Notes,
    pub pairings: Vec<Pairing>,
    /// The host that redirects to this one.
    pub www: Option<Host>,
    pub passthrough: Option<Passthrough>,
}

pub type Notes = HashMap<Key, Vec<Diagnostic>>;

pub fn note(notes: &mut Notes, reading: &Reading, diagnostic: Diagnostic) {
    notes.entry(reading.key.clone()).or_default().push(diagnostic);
}

/// A path and the Ingress that has it.
pub struct Claim<'a> {
    pub owner: &'a Reading,
    pub path: &'a str,
    pub exact: bool,
    pub mode: Option<&'a Matcher>,
    pub backend: Option<&'a BackendKey>,
    /// It takes what no path matches, and no Ingress asked for it.
    pub is_implied: bool,
}

/// `readings` are oldest first.
pub fn build(name: &str, readings: &[Arc<Reading>], shared: &Shared) -> Built {
    let mut notes = Notes::new();
    let members: Vec<&Reading> = readings.iter().map(Arc::as_ref).filter(|reading| reading.makes_hosts()).collect();
    let mut claims = claims(name, &members, &mut notes);
    claims.sort_by_key(|claim| Reverse((claim.path.len(), claim.path)));
    let HostWide { aliases, tls, base, inherited } =
        Members { host: name, all: &members, notes: &mut notes }.decide(&claims, shared);
    let regex_owner = claims.iter().find(|claim| claim.owner.wants_regex(claim.path)).map(|claim| claim.owner);
    let has_regex = regex_owner.is_some() || claims.iter().any(|claim| matches!(claim.mode, Some(Matcher::Regex(_))));
    let mut locations = inherited.server.locations(&base);
    for claim in &claims {
        let (mut route, nested) = claim.owner.route(claim.path, claim.backend, &inherited);
        fences::fence(&mut route, Some(claim), name, readings);
        let (route, nested) = (Arc::new(route), (!nested.is_empty()).then(|| Arc::new(Router::new(nested))));
        let mut matchers = match (claim.mode, regex_owner) {
            (Some(mode), _) => vec![mode.clone()],
            (None, Some(regex_owner)) => regex_matchers(name, claim, &claims, regex_owner, &mut notes),
            (None, None) => matchers(claim, &claims),
        };
        matchers.iter_mut().filter(|_| has_regex).for_each(rank_among_regexes);
        locations.extend(
            matchers
                .into_iter()
                .map(|matcher| Location { nested: nested.clone(), ..Location::new(matcher, route.clone()) }),
        );
    }
    if name == CATCH_ALL {
        locations.extend([
            Location::new(Matcher::Prefix("/".into()), shared.default_route.clone()),
            shared.health_check.clone(),
        ]);
    }
    let certificate = members.iter().flat_map(|member| &member.certificates).find(|(host, _)| host == name);
    let certificate = certificate.map(|(_, certificate)| certificate.clone());
    let wants_www =
        name != CATCH_ALL && !name.starts_with('*') && claims.iter().any(|claim| claim.owner.host.www_redirect);
    let www = wants_www.then(|| www_host(name, certificate.as_ref(), shared));
    let pairings = canaries::pair(name, readings, &claims, &mut notes);
    let passthrough =
        Candidate { host: name, readings, claims: &claims, inherited: &inherited, trust: &shared.global.trust }
            .decide(&mut notes);
    let named = inherited.server.named_locations(&base);
    let host = Host { name: name.into(), aliases, certificate, tls, base, router: Router::new(locations), named };
    Built { host, notes, pairings, www, passthrough }
}

fn www_host(to: &str, certificate: Option<&HostCertificate>, shared: &Shared) -> Host {
    let (name, redirect) = redirects::www(to, shared.profile.settings());
    let mut base = shared.host_base.clone();
    Arc::make_mut(&mut base).script.push(redirect);
    let certificate =
        certificate.filter(|each| matches!(each, HostCertificate::Own(own) if own.covers(&name))).cloned();
    Host { name: name.into(), certificate, tls: shared.tls.clone(), base, ..Host::default() }
}

/// The older Ingress wins a path. What no path matches goes to a default backend, under the oldest one's annotations.
fn claims<'a>(host: &str, members: &[&'a Reading], notes: &mut Notes) -> Vec<Claim<'a>> {
    let root = |owner: &'a Reading| Claim {
        owner,
        path: "/",
        exact: false,
        mode: None,
        backend: owner.rules.default_backend.as_ref(),
        is_implied: !owner.rules.hosts.is_empty(),
    };
    let catch_alls =
        members.iter().filter(|member| member.rules.catch_all_backend().is_some()).map(|member| root(member));
    let paths = members.iter().flat_map(|owner| {
        owner.rules.paths_on(host).iter().map(|rule| Claim {
            owner,
            path: &rule.path,
            exact: rule.exact,
            mode: rule.mode.as_deref(),
            backend: Some(&rule.backend),
            is_implied: false,
        })
    });
    let mut winners: HashMap<(&str, bool), &Reading> = HashMap::new();
    let mut claims = Vec::new();
    for claim in catch_alls.chain(paths) {
        match winners.entry((claim.path, claim.exact)) {
            Entry::Vacant(free) => {
                free.insert(claim.owner);
                claims.push(claim);
            }
            Entry::Occupied(taken) => {
                let cause =
                    format!("host {host:?} and path {:?} already belong to Ingress {}", claim.path, taken.get().key);
                note(notes, claim.owner, Diagnostic::warning("spec.rules", cause, "remove the path from one of them"));
            }
        }
    }
    if let Some((oldest, others)) =
        members.split_first().filter(|_| host != CATCH_ALL && !winners.contains_key(&("/", false)))
    {
        claims.push(root(oldest));
        for other in others.iter().filter(|other| other.rules.default_backend.is_some()) {
            let cause = format!("on host {host:?} only that of the oldest Ingress, {}, counts", oldest.key);
            note(notes, other, Diagnostic::warning("spec.defaultBackend", cause, "add a path / instead"));
        }
    }
    claims
}

/// A prefix matches by segment, so it is two locations: the path itself, and all below it (`location.go`).
fn matchers(claim: &Claim<'_>, all: &[Claim<'_>]) -> Vec<Matcher> {
    let path = claim.path.to_owned();
    if claim.exact {
        return vec![Matcher::Exact(path)];
    }
    if path.ends_with('/') {
        return vec![Matcher::Prefix(path)];
    }
    let has_exact_twin = all.iter().any(|other| other.exact && other.path == path);
    [Matcher::Prefix(format!("{path}/"))].into_iter().chain((!has_exact_twin).then_some(Matcher::Exact(path))).collect()
}

/// Any regex beats a prefix, so beside one a prefix becomes a regex too, and the longer path wins.
fn rank_among_regexes(matcher: &mut Matcher) {
    if let Matcher::Prefix(path) = matcher
        && path != "/"
        && let Ok(pattern) = Pattern::new(&format!("^{}", regex::escape(path)), false)
    {
        *matcher = Matcher::Regex(pattern);
    }
}

/// One regex makes ingress-nginx write every location of the host as a case-insensitive regex with no end.
fn regex_matchers(
    host: &str,
    claim: &Claim<'_>,
    all: &[Claim<'_>],
    regex_owner: &Reading,
    notes: &mut Notes,
) -> Vec<Matcher> {
    let mut paths = vec![claim.path.to_owned()];
    if !claim.owner.wants_regex(claim.path) && claim.path != "/" {
        let cause = format!(
            "Ingress {} uses a regex on host {host:?}, so {:?} matches every path that starts with it, in any letter case",
            regex_owner.key, claim.path
        );
        note(
            notes,
            claim.owner,
            Diagnostic::warning("spec.rules", cause, "give the regex a host of its own if that is not meant"),
        );
        // Without an exact twin, the path itself already matches all that is below it.
        if let [Matcher::Prefix(below)] = &matchers(claim, all)[..] {
            paths = vec![below.clone()];
        }
    }
    let pattern = |path: String| location_pattern(&path).or_else(|_| location_pattern(&regex::escape(&path))).ok();
    paths.into_iter().filter_map(pattern).map(Matcher::Regex).collect()
}
