//! The matches of a rule, and how they rank.

use http::{HeaderName, Method};

use super::api::routes::{GrpcMethod, MatchSpec, MethodMatch, PathMatch, ValueMatch};
use super::standing::Fault;
use crate::base::path::normalise;
use crate::base::pattern::Pattern;
use crate::model::gateway::listener::Dialect;
use crate::model::gateway::rules::{PathTest, ValueTest};

/// The tests of one match.
#[derive(Clone)]
pub struct Tests {
    pub path: PathTest,
    pub method: Option<Method>,
    pub headers: Vec<(HeaderName, ValueTest)>,
    pub query: Vec<(String, ValueTest)>,
    pub rank: Rank,
}

/// Of two matches, the one with the greater rank is tried first. The fields are in the specification's order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    path: PathRank,
    has_method: bool,
    headers: usize,
    parameters: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct PathRank {
    kind: PathKind,
    length: usize,
    /// It is not the redirect of a longer prefix.
    is_whole: bool,
    /// That of a gRPC method which is matched in any service.
    method_length: usize,
}

/// The specification leaves the place of regexes open.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum PathKind {
    #[default]
    Prefix,
    Regex,
    Exact,
}

impl Rank {
    /// The key that sorts matches. As in ingress-nginx, of two regexes of one length the later in the alphabet may win.
    pub fn with_tie(self, regex: &str) -> impl Ord + use<'_> {
        (self.path, regex, self)
    }
}

impl Tests {
    /// For a prefix that takes only what has its final slash, the match that redirects the path without it.
    pub fn without_slash(&self) -> Option<Self> {
        let PathTest::Folder(folder) = &self.path else {
            return None;
        };
        let path = folder.strip_suffix(b"/")?;
        let mut tests = Self {
            path: PathTest::WithoutSlash(path.into()),
            ..self.clone()
        };
        tests.rank.path = PathRank {
            is_whole: false,
            ..rank(PathKind::Prefix, path.len())
        };
        Some(tests)
    }
}

/// Reads a match of an HTTPRoute, or of a GRPCRoute.
pub fn read(spec: &MatchSpec, is_grpc: bool, dialect: Dialect, field: &str) -> Result<Tests, Fault> {
    let of_method = format!("{field}.method");
    let (mut method, fits_grpc) = (None, spec.path.is_none() && spec.query_params.is_empty());
    let (path, path_rank) = match (&spec.method, is_grpc) {
        (None, true) if fits_grpc => grpc_path(&GrpcMethod::default(), &of_method)?,
        (Some(MethodMatch::Grpc(call)), true) if fits_grpc => grpc_path(call, &of_method)?,
        (None, false) => http_path(spec.path.as_ref(), dialect, &format!("{field}.path"))?,
        (Some(MethodMatch::Http(name)), false) => {
            method = Some(http_method(name, &of_method)?);
            http_path(spec.path.as_ref(), dialect, &format!("{field}.path"))?
        }
        _ => {
            return Err(Fault::unsupported(
                field,
                "it has a field of another kind of route",
                "remove that",
            ));
        }
    };
    let headers = value_tests(&spec.headers, &format!("{field}.headers"), |name| name.parse().ok())?;
    let query = value_tests(&spec.query_params, &format!("{field}.queryParams"), |name| {
        Some(name.to_owned())
    })?;
    Ok(Tests {
        rank: Rank {
            path: path_rank,
            has_method: method.is_some(),
            // A GRPCRoute also tests the content type, so on a tie it takes the calls and an HTTPRoute the rest.
            headers: headers.len() + usize::from(is_grpc),
            parameters: query.len(),
        },
        path,
        method,
        headers,
        query,
    })
}

fn http_method(name: &str, field: &str) -> Result<Method, Fault> {
    let is_known = matches!(
        name,
        "GET" | "HEAD" | "POST" | "PUT" | "DELETE" | "OPTIONS" | "TRACE" | "PATCH"
    );
    let method = name.parse().ok().filter(|_| is_known);
    method.ok_or_else(|| {
        Fault::unsupported(
            field,
            format!("{name:?} is not supported"),
            "name a method in capitals, other than CONNECT",
        )
    })
}

fn rank(kind: PathKind, length: usize) -> PathRank {
    PathRank {
        kind,
        length,
        is_whole: true,
        method_length: 0,
    }
}

fn http_path(spec: Option<&PathMatch>, dialect: Dialect, field: &str) -> Result<(PathTest, PathRank), Fault> {
    let value = spec.and_then(|spec| spec.value.as_deref()).unwrap_or("/");
    // Requests are matched by their normalised paths.
    let normal = || {
        let not_a_path = |_| Fault::unsupported(field, format!("{value:?} is not a path"), "start it with a slash");
        normalise(value.as_bytes()).map_err(not_a_path)
    };
    match spec.and_then(|spec| spec.kind.as_deref()).unwrap_or("PathPrefix") {
        "Exact" => Ok((PathTest::Exact(normal()?.into()), rank(PathKind::Exact, 0))),
        "PathPrefix" => {
            let path = normal()?;
            let segments = path.strip_suffix(b"/").unwrap_or(&path);
            if dialect == Dialect::Ingress && !segments.is_empty() && segments.len() < path.len() {
                return Ok((
                    PathTest::Folder(path.as_ref().into()),
                    rank(PathKind::Prefix, path.len()),
                ));
            }
            Ok((PathTest::Prefix(segments.into()), rank(PathKind::Prefix, path.len())))
        }
        "RegularExpression" if dialect == Dialect::Ingress => {
            let pattern = Pattern::new(&format!("^{value}"), true)
                .map_err(|cause| Fault::unsupported(field, cause, "correct it"))?;
            Ok((
                PathTest::Regex(value.into(), pattern),
                rank(PathKind::Regex, value.len()),
            ))
        }
        "RegularExpression" => Ok((
            PathTest::Regex(value.into(), whole(value, field)?),
            rank(PathKind::Regex, value.len()),
        )),
        other => Err(unknown_type(other, field, "Exact, PathPrefix or RegularExpression")),
    }
}

/// A call's path is `/service/method`. The longer service ranks first, and then the longer method.
fn grpc_path(call: &GrpcMethod, field: &str) -> Result<(PathTest, PathRank), Fault> {
    let [service, method] = [&call.service, &call.method].map(|part| part.as_deref().filter(|part| !part.is_empty()));
    let regex = |service: &str, method: &str| {
        let source = format!("/(?:{service})/(?:{method})");
        Ok(PathTest::Regex(source.as_str().into(), whole(&source, field)?))
    };
    match (call.kind.as_deref().unwrap_or("Exact"), service, method) {
        ("Exact" | "RegularExpression", None, None) => Ok((PathTest::Prefix([].into()), rank(PathKind::Prefix, 1))),
        ("Exact", Some(service), Some(method)) => Ok((
            PathTest::Exact(format!("/{service}/{method}").into_bytes().into()),
            rank(PathKind::Exact, 0),
        )),
        ("Exact", Some(service), None) => Ok((
            PathTest::Prefix(format!("/{service}").into_bytes().into()),
            rank(PathKind::Prefix, service.len() + 1),
        )),
        ("Exact", None, Some(method)) => {
            let in_any_service = PathRank {
                method_length: method.len(),
                ..rank(PathKind::Prefix, 1)
            };
            Ok((regex("[^/]+", &regex::escape(method))?, in_any_service))
        }
        ("RegularExpression", ..) => {
            let length = |part: Option<&str>| part.map_or(0, str::len);
            let by_lengths = PathRank {
                method_length: length(method),
                ..rank(PathKind::Regex, length(service))
            };
            Ok((
                regex(service.unwrap_or("[^/]+"), method.unwrap_or("[^/]+"))?,
                by_lengths,
            ))
        }
        (other, ..) => Err(unknown_type(other, field, "Exact or RegularExpression")),
    }
}

/// Of two entries with one name, the first counts.
fn value_tests<N: PartialEq>(
    specs: &[ValueMatch],
    field: &str,
    parse_name: impl Fn(&str) -> Option<N>,
) -> Result<Vec<(N, ValueTest)>, Fault> {
    let mut tests: Vec<(N, ValueTest)> = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        let field = format!("{field}[{index}]");
        let name = parse_name(&spec.name)
            .ok_or_else(|| Fault::unsupported(&field, format!("{:?} is not a name", spec.name), "correct it"))?;
        let test = match spec.kind.as_deref().unwrap_or("Exact") {
            "Exact" => ValueTest::Equals(spec.value.clone()),
            "RegularExpression" => ValueTest::Matches(whole(&spec.value, &field)?),
            other => return Err(unknown_type(other, &field, "Exact or RegularExpression")),
        };
        if tests.iter().all(|(earlier, _)| *earlier != name) {
            tests.push((name, test));
        }
    }
    Ok(tests)
}

/// A regex matches a whole value, as in most implementations. Its dot takes line breaks too, or `%0A` would evade it.
fn whole(source: &str, field: &str) -> Result<Pattern, Fault> {
    // By itself first, or `a)|(b` would slip out of its group.
    let pattern = Pattern::new(source, false).and_then(|_| Pattern::new(&format!(r"\A(?s:{source})\z"), false));
    pattern.map_err(|cause| Fault::unsupported(field, cause, "correct it"))
}

fn unknown_type(kind: &str, field: &str, known: &str) -> Fault {
    Fault::unsupported(
        &format!("{field}.type"),
        format!("{kind:?} is not supported"),
        format!("write {known}"),
    )
}
