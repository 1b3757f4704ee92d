//! Documents as the compiler's objects.

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::{Document, Problem};
use crate::compile::{Object, Visitor, Watched, visit_kinds};
use crate::gateway::api as gateway_api;

const INGRESS_API: &str = "networking.k8s.io/v1";

/// Why Kubernetes would not take a document.
pub struct Fault {
    /// An annotation, or a field such as `spec.rules[0].host`.
    pub subject: String,
    pub cause: String,
    pub fix: String,
}

impl Fault {
    pub fn new(subject: impl Into<String>, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            subject: subject.into(),
            cause: cause.into(),
            fix: fix.into(),
        }
    }
}

/// Parses a document as the watched kind that it names, if any.
struct Parser<'a> {
    document: &'a Document,
    parsed: Option<Result<Object, Fault>>,
}

impl Visitor for Parser<'_> {
    fn visit<K: Watched>(&mut self) {
        let document = self.document;
        let api = document.json["apiVersion"].as_str().unwrap_or_default();
        // What is read of a kind of Gateway API is the same in all its versions.
        let is_of_gateway_api = K::group(&()) == gateway_api::GROUP && is_gateway_api(api);
        if document.kind() != K::kind(&()) || (api != K::api_version(&()) && !is_of_gateway_api) {
            return;
        }
        self.parsed = Some(document.typed::<K>().map(|mut object| {
            object.meta_mut().namespace = if K::IS_NAMESPACED {
                Some(document.key().namespace.clone())
            } else {
                None
            };
            object.into()
        }));
    }
}

impl Document {
    /// The compiler's object for the document, or `None` for a kind that has no bearing on routes.
    pub fn object(&self) -> Result<Option<Object>, Fault> {
        let api = self.json["apiVersion"].as_str().unwrap_or_default();
        let wrong_api = |right| {
            Fault::new(
                "apiVersion",
                format!("{api:?} has no such kind"),
                format!("write {right}"),
            )
        };
        let mut parser = Parser {
            document: self,
            parsed: None,
        };
        visit_kinds(&mut parser);
        if let Some(parsed) = parser.parsed {
            return parsed.map(Some);
        }
        match (api, self.kind()) {
            ("extensions/v1beta1" | "networking.k8s.io/v1beta1", "Ingress" | "IngressClass") => {
                let cause = format!("{api} was removed in Kubernetes 1.22");
                Err(Fault::new("apiVersion", cause, format!("convert it to {INGRESS_API}")))
            }
            (_, "Ingress") if is_group_among(api, &["networking.k8s.io", "extensions"]) => Err(wrong_api(INGRESS_API)),
            (_, "ProxyConfig") if is_group_among(api, &["tidegate.dev"]) => Err(wrong_api("tidegate.dev/v1")),
            (_, "RoutePolicy") if is_group_among(api, &["tidegate.dev", gateway_api::GROUP]) => {
                Err(wrong_api("tidegate.dev/v1"))
            }
            (_, kind)
                if is_group_among(api, &[gateway_api::GROUP])
                    && kind.parse().is_ok_and(|kind| gateway_api::KINDS.contains(&kind)) =>
            {
                Err(wrong_api("gateway.networking.k8s.io/v1"))
            }
            (_, "") if self.is_like_ours(api) => Err(Fault::new("kind", "it is missing", "")),
            (_, kind) if !kind.ends_with("List") && self.is_like_ours(api) => Err(Fault::new(
                "kind",
                format!("{api:?} has no kind {kind:?}"),
                "correct its spelling",
            )),
            _ => Ok(None),
        }
    }

    /// Makes text of each annotation that is not, and returns what Kubernetes would have said of it.
    pub fn quote_annotations(&mut self) -> Vec<Fault> {
        let faults: Vec<_> = self.unquoted_annotations().collect();
        for fault in &faults {
            let value = &mut self.json["metadata"]["annotations"][&fault.subject];
            *value = Json::String(value.to_string());
        }
        faults
    }

    pub fn problem(&self, Fault { subject, cause, fix }: Fault) -> Problem {
        let separator = if fix.is_empty() { "" } else { "; " };
        let cause = format!(
            "{} {}: {subject}: {cause}{separator}{fix}",
            self.kind(),
            self.key().name
        );
        Problem {
            file: self.file.clone(),
            line: self.line(&subject),
            cause,
        }
    }

    pub fn replaced_by(&self, later: &Self) -> Problem {
        self.replaced_at(&later.file, later.line(""))
    }

    pub fn replaced_at(&self, file: &str, line: Option<u64>) -> Problem {
        let place = format!("{file}:{}", line.unwrap_or(1));
        self.problem(Fault::new(
            "metadata.name",
            format!("the one at {place} has the same name, and replaces it"),
            "if they are for different clusters, check each folder alone",
        ))
    }

    fn typed<K: DeserializeOwned>(&self) -> Result<K, Fault> {
        self.check_metadata()?;
        serde_path_to_error::deserialize(&self.json).map_err(|error| {
            let subject = error.path().to_string();
            // serde quotes the value.
            let cause = match self.kind() {
                "Secret" if subject.starts_with("data") => "it is not text in base64".into(),
                "Secret" if subject.starts_with("stringData") => "it is not text".into(),
                _ => error.inner().to_string(),
            };
            Fault::new(subject, cause, "")
        })
    }

    /// An Ingress, a route or a `ProxyConfig` whose kind is mistyped must not pass for someone else's object.
    fn is_like_ours(&self, api: &str) -> bool {
        let has_rules = self.json["spec"].get("rules").is_some() || self.json["spec"].get("defaultBackend").is_some();
        api.starts_with("tidegate.dev/")
            || (has_rules && (is_gateway_api(api) || is_group_among(api, &["networking.k8s.io"])))
    }

    fn check_metadata(&self) -> Result<(), Fault> {
        if self.key().name.is_empty() {
            return Err(Fault::new("metadata.name", "it is missing, or is not text", ""));
        }
        self.unquoted_annotations().next().map_or(Ok(()), Err)
    }

    fn unquoted_annotations(&self) -> impl Iterator<Item = Fault> {
        self.annotations()
            .filter(|(_, value)| !value.is_string())
            .map(|(name, value)| {
                let what = match value {
                    Json::Number(number) => format!("the number {number}"),
                    Json::Bool(_) => "a boolean".into(),
                    _ => "a list or a map".into(),
                };
                Fault::new(
                    name,
                    format!("YAML reads it as {what}, and Kubernetes takes only text"),
                    "put it in quotes",
                )
            })
    }
}

/// Other projects have kinds of the same names, in groups of their own.
fn is_group_among(api: &str, groups: &[&str]) -> bool {
    api.split_once('/').is_none_or(|(group, _)| groups.contains(&group))
}

fn is_gateway_api(api: &str) -> bool {
    matches!(
        api.split_once('/'),
        Some((gateway_api::GROUP, "v1" | "v1beta1" | "v1alpha2" | "v1alpha3"))
    )
}
