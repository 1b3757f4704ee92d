//! The requests that a host is checked with: on and around each of its paths, and for each side of a canary.

use std::collections::BTreeSet;

use http::{HeaderMap, HeaderName, HeaderValue, Method, header};

use super::source::Source;
use crate::model::backend::Backend;
use crate::model::balancing::HeaderTest;
use crate::model::hosts::router::{Matcher, Router};
use crate::model::listener::ListenerId;
use crate::model::snapshot::Snapshot;
use crate::report::explain::{Request, parse_url};
use crate::report::targets::{sample_host, sample_path, sample_text};
use crate::script::variable::Variable;

type Headers = Vec<(HeaderName, String)>;

pub fn of_host(source: &Source, snapshot: &Snapshot) -> Vec<Request> {
    let table = snapshot.hosts(ListenerId::Https);
    let claims = source.claims();
    let mut paths = BTreeSet::from_iter(claims.iter().map(|claim| sample_path(claim.path)));
    paths.insert("/".into());
    add_paths_of_locations(&table.host(&sample_host(&source.name)).router, &mut paths);

    let mut requests = Vec::new();
    let mut add = |method: Method, name: &str, path: &str, headers: &[(HeaderName, String)]| {
        requests.extend(
            ["http", "https"]
                .into_iter()
                .filter_map(|scheme| request(&method, &format!("{scheme}://{name}{path}"), headers)),
        );
    };
    let own = sample_host(&source.name);
    for path in BTreeSet::from_iter(paths.iter().flat_map(|path| around(path))) {
        add(Method::GET, &own, &path, &[]);
    }
    let preflight = [
        (header::ORIGIN, "https://example.com".into()),
        (header::ACCESS_CONTROL_REQUEST_METHOD, "PUT".into()),
    ];
    for path in &paths {
        add(Method::POST, &own, path, &[(header::CONTENT_LENGTH, "1".into())]);
        add(Method::OPTIONS, &own, path, &preflight);
        add(Method::DELETE, &own, path, &[]);
        for name in source.names(table).iter().skip(1) {
            add(Method::GET, name, path, &[]);
        }
    }
    if source.name.starts_with('*') {
        add(Method::GET, &format!("below.{own}"), "/", &[]);
    }
    for claim in &claims {
        let backend = claim.backend.and_then(|key| snapshot.backends.get(key));
        for headers in backend.into_iter().flat_map(|backend| for_canary(backend, snapshot)) {
            add(Method::GET, &own, &sample_path(claim.path), &headers);
        }
    }
    requests
}

pub fn request(method: &Method, url: &str, given: &[(HeaderName, String)]) -> Option<Request> {
    // The proxy would make up another for each request.
    let mut headers = HeaderMap::from_iter([(HeaderName::from_static("x-request-id"), HeaderValue::from_static("1"))]);
    for (name, value) in given {
        headers.append(name, value.parse().ok()?);
    }
    Some(Request {
        method: method.clone(),
        headers,
        ..Request::get(parse_url(url).ok()?)
    })
}

/// Adds a path for each location that a snippet has made.
fn add_paths_of_locations(router: &Router, paths: &mut BTreeSet<String>) {
    let mut routers = vec![(router, false)];
    while let Some((router, is_nested)) = routers.pop() {
        for location in router.locations() {
            routers.extend(location.nested.as_deref().map(|nested| (nested, true)));
            if is_nested || location.owner().is_none() {
                paths.insert(match &location.matcher {
                    Matcher::Exact(path) | Matcher::Prefix(path) => sample_path(path),
                    Matcher::Regex(pattern) => sample_path(pattern.source().trim_start_matches('^')),
                });
            }
        }
    }
}

/// A path, and those that differ from it in the ways in which kinds of match differ.
fn around(path: &str) -> [String; 6] {
    let bare = path.trim_end_matches('/');
    [
        if bare.is_empty() { "/".into() } else { bare.into() },
        format!("{bare}/"),
        format!("{bare}/below/a%20b?c=d"),
        format!("{path}x"),
        format!("{path}1"),
        path.to_ascii_uppercase(),
    ]
}

/// Each header that bears on a canary, alone and beside each cookie that does.
fn for_canary(main: &Backend, snapshot: &Snapshot) -> Vec<Headers> {
    let Some(canary) = &main.canary else { return Vec::new() };
    let mut by_header = vec![None];
    if let Some((Variable::Header(name), test)) = &canary.rule.header {
        let wanted = match test {
            HeaderTest::AlwaysOrNever => "other".into(),
            HeaderTest::Equals(value) => value.clone(),
            HeaderTest::Matches(pattern) => sample_text(pattern.source()),
        };
        let values = [
            format!("x{wanted}x"),
            wanted,
            "always".into(),
            "never".into(),
            String::new(),
        ];
        by_header.extend(values.map(|value| Some((name.0.clone(), value))));
    }
    let mut cookies = Vec::new();
    if let Some(name) = &canary.rule.cookie {
        cookies.extend(["always", "never", "other"].map(|value| format!("a=b; {name}={value}; {name}=always")));
    }
    if let Some(affinity) = &main.affinity {
        let backends = [main]
            .into_iter()
            .chain(snapshot.backends.get(&canary.backend).map(|each| &**each));
        cookies.extend(backends.map(|backend| format!("{}=pod|{}", affinity.name, backend.tag())));
    }
    let by_cookie = Vec::from_iter(
        [None]
            .into_iter()
            .chain(cookies.into_iter().map(|each| Some((header::COOKIE, each)))),
    );
    let pairs = by_header
        .iter()
        .flat_map(|first| by_cookie.iter().map(move |second| [first, second]));
    pairs
        .map(|pair| pair.into_iter().flatten().cloned().collect())
        .collect()
}
