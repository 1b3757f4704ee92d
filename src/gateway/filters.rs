//! The filters of a rule or of one of its backends.

use std::sync::Arc;

use http::{HeaderName, HeaderValue, header};

use super::api::references::Ref;
use super::api::routes::{CorsFilter, Filter, HeaderFilter, MirrorFilter, PathModifier, RedirectFilter};
use super::backends::{Backends, Resolved};
use super::certificates::wrong_kind;
use super::listeners::check_hostname;
use super::policy::parsed::Policy;
use super::standing::Fault;
use crate::base::diagnostic::{Code, Severity};
use crate::base::headers::frames_body;
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::base::path::{escape_target, normalise};
use crate::model::route::Route;
use crate::model::route::answer::{Answer, PathChange, Redirect};
use crate::model::route::cors::{Allowed, AllowedOrigin, Cors, split_origin};
use crate::model::route::proxying::Proxying;
use crate::model::route::request_headers::RequestHeaders;
use crate::model::route::response_headers::{EditMode, HeaderEdit};
use crate::model::route::steps::Step;
use crate::script::template::Template;
use crate::script::variable::Variable;
use crate::settings::crd;

const USUAL_MAX_AGE: u32 = 5;

/// A list of filters as it was read.
#[derive(Clone, Default)]
pub struct Filters {
    request_headers: Vec<HeaderChange>,
    response_headers: Vec<HeaderChange>,
    pub path: Option<PathChange>,
    cors: Option<Arc<Cors>>,
    pub redirect: Option<Arc<Answer>>,
    pub mirrors: Vec<Arc<Mirror>>,
    pub policies: Vec<Arc<Policy>>,
    /// A filter names something that does not resolve, so its requests must fail.
    pub is_unresolved: bool,
}

pub struct Mirror {
    pub backend: Resolved,
    /// Its share of the requests as a fraction, if that is not all.
    pub share: Option<(u32, u32)>,
}

#[derive(Clone)]
enum HeaderChange {
    Set(HeaderName, String),
    Add(HeaderName, String),
    Remove(HeaderName),
}

impl Filters {
    /// Adds a list to these filters. A backend's come after its rule's. `prefix` is that of the rule's only match.
    pub fn followed_by(
        mut self,
        list: &[Filter],
        prefix: Option<&[u8]>,
        field: &str,
        backends: &mut Backends<'_>,
    ) -> Result<Self, Fault> {
        let has = |kind: &str| list.iter().any(|each| each.kind == kind);
        if has("RequestRedirect") && has("URLRewrite") {
            let cause = "RequestRedirect and URLRewrite cannot be combined";
            return Err(Fault::new(
                "IncompatibleFilters",
                Code::InvalidValue,
                &format!("{field}.filters"),
                cause,
                "remove one",
            ));
        }
        for (index, filter) in list.iter().enumerate() {
            self.add(filter, prefix, &format!("{field}.filters[{index}]"), backends)?;
        }
        Ok(self)
    }

    fn add(
        &mut self,
        filter: &Filter,
        prefix: Option<&[u8]>,
        field: &str,
        backends: &mut Backends<'_>,
    ) -> Result<(), Fault> {
        match filter.kind.as_str() {
            "RequestHeaderModifier" if let Some(spec) = &filter.request_header_modifier => {
                self.request_headers.extend(request_header_changes(spec, field)?)
            }
            "ResponseHeaderModifier" if let Some(spec) = &filter.response_header_modifier => {
                self.response_headers.extend(header_changes(spec, field)?)
            }
            "RequestRedirect" if let Some(spec) = &filter.request_redirect => {
                self.redirect = Some(Arc::new(Answer::Redirect(redirect(spec, prefix, field)?)))
            }
            "URLRewrite" if let Some(spec) = &filter.url_rewrite => {
                if let Some(hostname) = &spec.hostname {
                    check_whole_name(hostname, field)?;
                    self.request_headers
                        .push(HeaderChange::Set(header::HOST, hostname.clone()));
                }
                if let Some(path) = &spec.path {
                    self.path = Some(path_change(path, prefix, field)?);
                }
            }
            "RequestMirror" if let Some(spec) = &filter.request_mirror => self.add_mirror(spec, field, backends),
            "CORS" if let Some(spec) = &filter.cors => self.cors = Some(Arc::new(cors(spec, field)?)),
            "ExtensionRef" if let Some(named) = &filter.extension_ref => match policy(named, field, backends) {
                Ok(policy) => self.policies.push(policy),
                Err(fault) => {
                    backends.standing.unresolve(fault);
                    self.is_unresolved = true;
                }
            },
            other => {
                let cause =
                    format!("the type {other:?} is not supported, or lacks its settings, so its requests get 500");
                return Err(Fault::unsupported(field, cause, "correct or remove the filter"));
            }
        }
        Ok(())
    }

    /// A mirror that does not resolve is left out, and fails no request.
    fn add_mirror(&mut self, spec: &MirrorFilter, field: &str, backends: &mut Backends<'_>) {
        let known = backends.standing.unresolved.len();
        let of_fraction = spec
            .fraction
            .as_ref()
            .map(|each| (each.numerator, each.denominator.unwrap_or(100)));
        let share = spec.percent.map(|percent| (percent, 100)).or(of_fraction);
        if share.is_some_and(|(taken, of)| taken > of) {
            backends.standing.warn(
                Code::InvalidValue,
                field,
                "its share is more than all requests",
                "lower it",
            );
        }
        let resolved = backends.resolve(&spec.backend_ref, &format!("{field}.requestMirror.backendRef"));
        self.mirrors
            .extend(resolved.map(|backend| Arc::new(Mirror { backend, share })));
        for fault in backends.standing.unresolved.iter_mut().skip(known) {
            fault.diagnostic.severity = Severity::Warning;
        }
    }

    /// Applies all but the redirect and the mirrors.
    pub fn apply(&self, route: &mut Route) {
        for change in &self.request_headers {
            change.apply_to_request(route.proxying_mut());
        }
        for change in &self.response_headers {
            route.response_headers.edit(change.as_edit());
        }
        if let Some(cors) = &self.cors {
            route.response_headers.cors = Some(cors.clone());
            route.script.push(Step::AnswerPreflight);
        }
        route
            .script
            .extend(self.path.clone().map(|change| Step::ChangePath(Box::new(change))));
    }
}

impl HeaderChange {
    /// Only what goes upstream changes. The guards see the client's own headers.
    fn apply_to_request(&self, proxying: &mut Proxying) {
        let headers: &mut RequestHeaders = &mut proxying.headers;
        match self {
            Self::Set(name, value) => headers.replace(name.clone(), Template::literal(value)),
            Self::Remove(name) => headers.replace(name.clone(), Template::default()),
            Self::Add(name, value) => {
                // A name that is listed does not pass from the client by itself.
                if headers.listed.iter().all(|listed| listed.name != name) {
                    headers.add(name.clone(), Variable::header(name.clone()).into());
                }
                headers.add(name.clone(), Template::literal(value));
            }
        }
    }

    fn as_edit(&self) -> HeaderEdit {
        match self {
            Self::Set(name, value) => HeaderEdit::set(name.clone(), Template::literal(value)),
            Self::Remove(name) => HeaderEdit::set(name.clone(), Template::default()),
            Self::Add(name, value) => HeaderEdit {
                mode: EditMode::Append,
                ..HeaderEdit::set(name.clone(), Template::literal(value))
            },
        }
    }
}

/// The policy that an `ExtensionRef` names, which is in the route's namespace.
fn policy(named: &Ref, field: &str, backends: &mut Backends<'_>) -> Result<Arc<Policy>, Fault> {
    if named.group.as_deref() != Some(crd::GROUP) || named.kind.as_deref() != Some(Kind::RoutePolicy.into()) {
        return Err(wrong_kind(
            "InvalidKind",
            named,
            field,
            "name a RoutePolicy of tidegate.dev",
        ));
    }
    let key = Key::new(&backends.route.key.namespace, &named.name);
    backends.named_policies.push(key.clone());
    backends.cluster.route_policy(&key).cloned().ok_or_else(|| {
        let cause = format!("RoutePolicy {key} does not exist, so the rule's requests get 500");
        let mut fault = Fault::new("PolicyNotFound", Code::RefNotFound, field, cause, "create it");
        fault.diagnostic.about = Some(ObjectRef::new(Kind::RoutePolicy, &key));
        fault
    })
}

/// A request has exactly one `Host`.
fn request_header_changes(spec: &HeaderFilter, field: &str) -> Result<Vec<HeaderChange>, Fault> {
    let changes = header_changes(spec, field)?;
    if changes
        .iter()
        .any(|each| matches!(each, HeaderChange::Add(name, _) | HeaderChange::Remove(name) if name == header::HOST))
    {
        return Err(Fault::unsupported(
            field,
            "Host can be neither added nor removed",
            "set it",
        ));
    }
    Ok(changes)
}

fn check_whole_name(hostname: &str, field: &str) -> Result<(), Fault> {
    if hostname.starts_with('*') {
        return Err(Fault::unsupported(
            field,
            format!("{hostname:?} is a wildcard"),
            "write a whole name",
        ));
    }
    check_hostname(hostname, field)
}

/// Removals come first, so that a name can be removed and then given anew.
fn header_changes(spec: &HeaderFilter, field: &str) -> Result<Vec<HeaderChange>, Fault> {
    let name = |text: &str| match text.parse::<HeaderName>() {
        Ok(name) if !frames_body(&name) => Ok(name),
        Ok(name) => Err(Fault::unsupported(
            field,
            format!("only the proxy sets {name}"),
            "remove it",
        )),
        Err(_) => Err(Fault::unsupported(
            field,
            format!("{text:?} is not a header name"),
            "correct it",
        )),
    };
    // The value is left out of the message, since it may be a token.
    let value = |name: &str, text: &String| match HeaderValue::from_str(text) {
        Ok(_) if !text.is_empty() => Ok(text.clone()),
        _ => Err(Fault::unsupported(
            field,
            format!("the value of {name} is empty or has a control character"),
            "correct it",
        )),
    };
    let mut changes = Vec::new();
    for text in &spec.remove {
        changes.push(HeaderChange::Remove(name(text)?));
    }
    for each in &spec.set {
        changes.push(HeaderChange::Set(name(&each.name)?, value(&each.name, &each.value)?));
    }
    for each in &spec.add {
        changes.push(HeaderChange::Add(name(&each.name)?, value(&each.name, &each.value)?));
    }
    Ok(changes)
}

fn redirect(spec: &RedirectFilter, prefix: Option<&[u8]>, field: &str) -> Result<Redirect, Fault> {
    if let Some(hostname) = &spec.hostname {
        check_whole_name(hostname, field)?;
    }
    if spec.port == Some(0) {
        return Err(Fault::unsupported(field, "0 is no port", "write one from 1 to 65535"));
    }
    Ok(Redirect {
        status: match spec.status_code.unwrap_or(302) {
            status @ (301..=303 | 307 | 308) => status,
            other => {
                return Err(Fault::unsupported(
                    field,
                    format!("{other} is not a redirect"),
                    "write 301, 302, 303, 307 or 308",
                ));
            }
        },
        scheme: match spec.scheme.as_deref() {
            None => None,
            Some("http") => Some("http"),
            Some("https") => Some("https"),
            Some(other) => {
                return Err(Fault::unsupported(
                    field,
                    format!("the scheme {other:?} is not supported"),
                    "write http or https",
                ));
            }
        },
        hostname: spec.hostname.clone(),
        port: spec.port,
        path: spec
            .path
            .as_ref()
            .map(|path| path_change(path, prefix, field))
            .transpose()?,
    })
}

fn path_change(spec: &PathModifier, prefix: Option<&[u8]>, field: &str) -> Result<PathChange, Fault> {
    let escaped = |text: &str| {
        let mut path = Vec::new();
        escape_target(if text.is_empty() { "/" } else { text }.as_bytes(), &mut path);
        if normalise(&path).is_err() || path.contains(&b'?') {
            return Err(Fault::unsupported(
                field,
                format!("{text:?} is not a path"),
                "start it with a slash, and leave the query out",
            ));
        }
        Ok(path)
    };
    match (
        spec.kind.as_str(),
        &spec.replace_full_path,
        &spec.replace_prefix_match,
        prefix,
    ) {
        ("ReplaceFullPath", Some(path), ..) => Ok(PathChange::Whole(escaped(path)?)),
        ("ReplacePrefixMatch", _, Some(path), Some(from)) => {
            let mut to = escaped(path)?;
            to.pop_if(|last| *last == b'/');
            Ok(PathChange::Prefix { from: from.into(), to })
        }
        ("ReplacePrefixMatch", _, Some(_), None) => Err(Fault::unsupported(
            field,
            "ReplacePrefixMatch needs exactly one match, of the type PathPrefix",
            "split the rule",
        )),
        (other, ..) => Err(Fault::unsupported(
            field,
            format!("the type {other:?} is not supported, or lacks its path"),
            "write ReplaceFullPath or ReplacePrefixMatch",
        )),
    }
}

fn cors(spec: &CorsFilter, field: &str) -> Result<Cors, Fault> {
    let origin = |text: &String| {
        if text == "*" {
            return Ok(AllowedOrigin::Any);
        }
        let not_an_origin = || {
            Fault::unsupported(
                field,
                format!("{text:?} is not an origin"),
                "write one such as https://*.example.com",
            )
        };
        let (is_https, mut hostname, port) = split_origin(text).ok_or_else(not_an_origin)?;
        if hostname == "*" {
            hostname.clear();
        } else {
            check_hostname(&hostname, field)?;
        }
        Ok(AllowedOrigin::Site {
            is_https,
            hostname,
            port,
        })
    };
    let allowed = |names: &[String]| match HeaderValue::try_from(names.join(", ")) {
        _ if names.is_empty() => Ok(Allowed::Nothing),
        _ if names.iter().any(|name| name == "*") => Ok(Allowed::All),
        Ok(list) => Ok(Allowed::Listed(list)),
        Err(_) => Err(Fault::unsupported(
            field,
            "a method or a header name has a control character",
            "correct it",
        )),
    };
    Ok(Cors {
        origins: spec.allow_origins.iter().map(origin).collect::<Result<_, _>>()?,
        credentials: spec.allow_credentials,
        methods: allowed(&spec.allow_methods)?,
        headers: allowed(&spec.allow_headers)?,
        exposed: allowed(&spec.expose_headers)?,
        max_age: spec.max_age.unwrap_or(USUAL_MAX_AGE),
    })
}
