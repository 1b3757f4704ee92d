//! The paths of an Ingress on one host, as HTTPRoutes.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value as Json, json};

use super::canaries;
use super::listeners::{Parents, reference};
use super::objects::{Object, Writer};
use super::policies::Treatment;
use super::source::Source;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::base::pattern::Pattern;
use crate::gateway::api::CONVERTED_FROM;
use crate::ingress::hosts::locations::regex_owner;
use crate::ingress::hosts::paths::PathClaim;
use crate::ingress::parsed::ParsedIngress;
use crate::model::backend::{BackendKey, PortRef, Scope};
use crate::sources::manifest::items;

/// The limits of the CRD.
const MAX_RULES: usize = 16;
const MAX_PATH_LENGTH: usize = 1024;
/// What the CRD takes in a path only if it is escaped.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'/')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'!')
    .remove(b'$')
    .remove(b'&')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b'+')
    .remove(b',')
    .remove(b';')
    .remove(b'=')
    .remove(b':')
    .remove(b'@');

impl Writer<'_> {
    pub fn write_routes(
        &self,
        source: &Source,
        ingress: &ParsedIngress,
        claims: &[PathClaim<'_>],
        parents: &Parents,
        treatment: &Treatment,
        objects: &mut Vec<Object>,
    ) -> Result<(), String> {
        let has_regexes = regex_owner(claims).is_some();
        // The rules of one path stay in one route, where their order counts.
        let mut routes: Vec<Vec<Json>> = Vec::new();
        for (index, claim) in claims
            .iter()
            .enumerate()
            .filter(|(_, claim)| claim.owner.key == ingress.key)
        {
            let path = if has_regexes {
                regex_match(claims, index)
            } else {
                Some(plain_match(claim)?)
            };
            let Some(path) = path else { continue };
            if path["value"]
                .as_str()
                .is_some_and(|value| value.len() > MAX_PATH_LENGTH)
            {
                return Err(format!(
                    "a path of Ingress {} is longer than {MAX_PATH_LENGTH} characters",
                    ingress.key
                ));
            }
            let rules = self.rules(claim, &path, &treatment.filters(claim.path), objects)?;
            match routes.last_mut().filter(|last| last.len() + rules.len() <= MAX_RULES) {
                Some(last) => last.extend(rules),
                None => routes.push(rules),
            }
        }
        let mut name = ingress.key.name.clone();
        if ingress.rules.hosts.len() > 1 || self.earlier.is_of_another_host(Kind::HTTPRoute, ingress, source) {
            name = format!("{name}.{}", source.label());
        }
        for (index, rules) in routes.into_iter().enumerate() {
            let name = if index == 0 {
                name.clone()
            } else {
                format!("{name}.{}", index + 1)
            };
            let mut spec = json!({"parentRefs": parents.references, "rules": rules});
            if !parents.hostnames.is_empty() {
                spec["hostnames"] = parents.hostnames.clone().into();
            }
            let mut route = Object::new(Kind::HTTPRoute, &Key::new(&ingress.key.namespace, name), spec);
            route.json["metadata"]["annotations"] = json!({CONVERTED_FROM: ingress.key.name});
            objects.push(route);
        }
        Ok(())
    }

    /// The rules for one path. It has several if headers or cookies choose a canary.
    fn rules(
        &self,
        claim: &PathClaim<'_>,
        path: &Json,
        filters: &[Json],
        objects: &mut Vec<Object>,
    ) -> Result<Vec<Json>, String> {
        let rule = |header: Option<Json>, backends: Vec<Json>| {
            let mut rule = json!({"matches": [{"path": path}]});
            if let Some(header) = header {
                rule["matches"][0]["headers"] = json!([header]);
            }
            for (field, list) in [("filters", filters), ("backendRefs", &backends)]
                .into_iter()
                .filter(|(_, list)| !list.is_empty())
            {
                rule[field] = list.into();
            }
            rule
        };
        let namespace = &claim.owner.key.namespace;
        let Some(key) = claim.backend else {
            return Ok(vec![rule(None, Vec::new())]);
        };
        let main = self.by_number(key)?;
        let backend = self.snapshot.backends.get(key);
        let Some((backend, canary)) = backend.and_then(|backend| Some((backend, backend.canary.as_ref()?))) else {
            return Ok(vec![rule(None, vec![backend_ref(&main, namespace, None)])]);
        };
        let other = self.by_number(&canary.backend)?;
        objects.extend(Object::grant(
            Kind::HTTPRoute,
            namespace,
            &ObjectRef::new(Kind::Service, &other.service),
        ));
        let split = |each: canaries::Choice| {
            let backends = match each.weights {
                (_, 0) => vec![backend_ref(&main, namespace, None)],
                (own, others) => vec![
                    backend_ref(&main, namespace, Some(own)),
                    backend_ref(&other, namespace, Some(others)),
                ],
            };
            rule(each.header, backends)
        };
        Ok(canaries::choices(backend, canary, [&main, &other])?
            .into_iter()
            .map(split)
            .collect())
    }

    /// The same backend by the number of its port, which is all that a route can name.
    fn by_number(&self, key: &BackendKey) -> Result<BackendKey, String> {
        let Some(PortRef::Name(name)) = &key.port else {
            return Ok(key.clone());
        };
        let service = self
            .world
            .document(Kind::Service, &key.service)
            .filter(|_| !self.world.assumed_services.contains(&key.service));
        let service = service.ok_or_else(|| {
            format!(
                "a route needs the number of port {name:?}, and Service {} was not seen; add it to the input",
                key.service
            )
        })?;
        let port = items(&service.json["spec"]["ports"])
            .iter()
            .find(|port| port["name"] == **name);
        let number = port.and_then(|port| port["port"].as_u64()?.try_into().ok());
        let number = number.ok_or_else(|| format!("Service {} has no port {name:?}", key.service))?;
        Ok(BackendKey::new(
            &key.service,
            Some(PortRef::Number(number)),
            Scope::Ingress,
        ))
    }
}

fn backend_ref(key: &BackendKey, from: &str, weight: Option<u64>) -> Json {
    let mut named = reference(&key.service, from);
    named["port"] = key.port.as_ref().and_then(PortRef::number).into();
    if let Some(weight) = weight {
        named["weight"] = weight.into();
    }
    named
}

fn plain_match(claim: &PathClaim<'_>) -> Result<Json, String> {
    let (path, with_slash) = (claim.path, format!("{}/", claim.path));
    if !path.starts_with('/') || path.contains("//") || with_slash.contains("/./") || with_slash.contains("/../") {
        return Err(format!(
            "no request has the path {path:?} of Ingress {}, and no route may; remove it",
            claim.owner.key
        ));
    }
    let value = utf8_percent_encode(path, ESCAPED).to_string();
    Ok(json!({"type": if claim.exact { "Exact" } else { "PathPrefix" }, "value": value}))
}

/// The match for a path of a host where one regex makes regexes of them all. `None` if its twin takes all its requests.
fn regex_match(claims: &[PathClaim<'_>], index: usize) -> Option<Json> {
    let claim = claims.get(index)?;
    let twin = claims
        .iter()
        .enumerate()
        .find(|(at, each)| *at != index && each.path == claim.path);
    // Beside an exact twin, ingress-nginx leaves a plain prefix only what is below it.
    let is_only_below =
        |each: &PathClaim<'_>| !each.exact && !each.path.ends_with('/') && !each.owner.wants_regex(each.path);
    let value = match twin {
        Some((at, first)) if at < index && !is_only_below(first) => return None,
        Some(_) if is_only_below(claim) => format!("{}/", claim.path),
        _ => claim.path.to_owned(),
    };
    let value = if Pattern::new(&value, true).is_ok() {
        value
    } else {
        regex::escape(&value)
    };
    Some(json!({"type": "RegularExpression", "value": value}))
}
