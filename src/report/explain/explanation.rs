//! What `explain` says. This is also the form of its JSON.

use http::StatusCode;

use serde::Serialize;

use crate::base::key::Key;
use crate::model::gateway::rules::Sources;
use crate::model::reason::Reason;
use crate::report::check::Finding;
use crate::report::printable;
use crate::report::provenance::Effective;

#[derive(Default, Serialize)]
pub struct Explanation {
    /// The Ingress that the request ends up with, as `namespace/name`, and its path. A route has its kind before its name.
    pub ingress: Option<String>,
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    pub gateway: Option<Key>,
    /// The policies of the rule that it matched.
    #[serde(skip)]
    pub sources: Sources,
    pub steps: Vec<Step>,
    /// One of these two is set, unless the connection is closed unanswered.
    pub answer: Option<Answer>,
    pub upstream: Option<Upstream>,
    /// What the request must also pass, which only sending it could tell.
    pub conditions: Vec<String>,
    /// What each of the conditions is about.
    #[serde(rename = "dependsOn")]
    pub depends_on: Vec<Dependency>,
    pub findings: Vec<Finding>,
    pub settings: Vec<Effective>,
}

/// Something that only a live request can tell.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Dependency {
    ProxyHeader,
    Firewall,
    Chance,
    Limits,
    DigestAuth,
    AuthServer,
    Cache,
}

#[derive(Serialize)]
pub struct Step {
    pub phase: &'static str,
    pub text: String,
}

/// A response of the proxy's own.
#[derive(Serialize)]
pub struct Answer {
    pub status: u16,
    pub reason: Reason,
    pub location: Option<String>,
    pub body: Option<String>,
}

#[derive(Serialize)]
pub struct Upstream {
    /// A Service and its port. `None` is a URL.
    pub backend: Option<String>,
    /// `None` when the input does not have them.
    pub endpoints: Option<Vec<String>>,
    pub protocol: String,
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
}

const MAX_ENDPOINTS: usize = 5;

impl Explanation {
    pub(super) fn step(&mut self, phase: &'static str, text: impl Into<String>) {
        self.steps.push(Step {
            phase,
            text: text.into(),
        });
    }

    pub(super) fn provided(&mut self, dependency: Dependency, condition: impl Into<String>) {
        self.depends_on.push(dependency);
        self.conditions.push(condition.into());
    }
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn as_text<S: serde::Serializer>(key: &Option<Key>, serializer: S) -> Result<S::Ok, S::Error> {
    key.as_ref().map(Key::to_string).serialize(serializer)
}

/// A label, which is empty on a line that goes on, and a text.
pub type Row = (String, String);

impl Explanation {
    /// The parts of the explanation, the outcome first. Settings at their defaults are only counted, unless asked for.
    pub fn sections(&self, with_defaults: bool) -> Vec<Vec<Row>> {
        let steps = self.steps.iter().map(|step| (step.phase.into(), step.text.clone()));
        let headers = self.upstream.iter().flat_map(|upstream| &upstream.headers);
        let headers = labelled("headers", headers.map(|(name, value)| format!("{name}: {value}")));
        let finding = |each: &Finding| (each.level.to_string(), format!("{}: {}", each.subject, each.cause));
        let findings = self.findings.iter().map(finding).collect();
        let mut sections = vec![
            self.outcome(),
            steps.collect(),
            findings,
            headers,
            self.settings(with_defaults),
        ];
        sections.retain(|section| !section.is_empty());
        sections
    }

    pub fn as_text(&self, with_defaults: bool) -> String {
        let line = |(label, text): &Row| format!("{}\n", format!("{label:12}{}", printable(text)).trim_end());
        let sections = self.sections(with_defaults).into_iter();
        Vec::from_iter(sections.map(|rows| rows.iter().map(line).collect::<String>())).join("\n")
    }

    fn outcome(&self) -> Vec<Row> {
        let mut rows = match (&self.answer, &self.upstream) {
            (Some(answer), _) => labelled("answer", answer.lines()),
            (None, Some(upstream)) => labelled("upstream", upstream.lines()),
            (None, None) => labelled("answer", ["none; the connection is closed".to_owned()]),
        };
        rows.extend(
            self.conditions
                .iter()
                .map(|condition| ("provided".into(), condition.clone())),
        );
        rows
    }

    fn settings(&self, with_defaults: bool) -> Vec<Row> {
        let (shown, hidden): (Vec<_>, Vec<_>) = self.settings.iter().partition(|each| with_defaults || each.is_set());
        let width = shown.iter().map(|setting| setting.name.len()).max().unwrap_or(0);
        let lines = shown
            .iter()
            .map(|Effective { name, value, place, .. }| format!("{name:width$}  {value:16}  {place}"));
        let rest =
            (!hidden.is_empty()).then(|| format!("{} are at their defaults; --defaults shows them", hidden.len()));
        labelled("settings", lines.chain(rest))
    }
}

fn labelled(label: &str, lines: impl IntoIterator<Item = String>) -> Vec<Row> {
    let labels = std::iter::once(label.to_owned()).chain(std::iter::repeat(String::new()));
    labels.zip(lines).collect()
}

impl Answer {
    fn lines(&self) -> Vec<String> {
        let status = StatusCode::from_u16(self.status).ok();
        let phrase = status.and_then(|status| status.canonical_reason()).unwrap_or_default();
        let first = format!(
            "{} {phrase}, from the proxy itself ({})",
            self.status,
            <&str>::from(self.reason)
        );
        let location = self.location.as_ref().map(|location| format!("location: {location}"));
        [first].into_iter().chain(location).chain(self.body.clone()).collect()
    }
}

impl Upstream {
    fn lines(&self) -> [String; 2] {
        let endpoints = match self
            .endpoints
            .as_deref()
            .map(|all| all.split_at(all.len().min(MAX_ENDPOINTS)))
        {
            None => "its endpoints are not in the input".into(),
            Some((all, [])) => format!("at {}", all.join(", ")),
            Some((first, rest)) => format!("at {} and {} more", first.join(", "), rest.len()),
        };
        let service = self
            .backend
            .as_ref()
            .map(|name| format!("Service {name}, "))
            .unwrap_or_default();
        let request = format!("{} {} {}", self.method, self.target, self.protocol);
        [service + &endpoints, request.trim_start().into()]
    }
}
