//! What `explain` says. This is also the form of its JSON.

use std::fmt;

use serde::Serialize;

use crate::model::reason::Reason;
use crate::report::check::Finding;
use crate::report::printable;
use crate::report::provenance::Effective;

#[derive(Default, Serialize)]
pub struct Explanation {
    /// The Ingress that the request ends up with, as `namespace/name`, and its path.
    pub ingress: Option<String>,
    pub path: Option<String>,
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
#[derive(Clone, Copy, Serialize)]
pub enum Dependency {
    ProxyHeader,
    Firewall,
    Chance,
    Limits,
    DigestAuth,
    AuthServer,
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

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |label: &str, text: &str| writeln!(f, "{}", format!("{label:12}{}", printable(text)).trim_end());
        self.steps.iter().try_for_each(|step| row(step.phase, &step.text))?;
        self.conditions
            .iter()
            .try_for_each(|condition| row("provided", condition))?;
        if let Some(Answer {
            status, location, body, ..
        }) = &self.answer
        {
            let reason = http::StatusCode::from_u16(*status)
                .ok()
                .and_then(|status| status.canonical_reason());
            row("answer", &format!("{status} {}", reason.unwrap_or_default()))?;
            location
                .iter()
                .try_for_each(|location| row("", &format!("location: {location}")))?;
            body.iter().try_for_each(|body| row("", body))?;
        }
        if let Some(Upstream {
            backend,
            endpoints,
            protocol,
            method,
            target,
            headers,
        }) = &self.upstream
        {
            let endpoints = match endpoints
                .as_deref()
                .map(|all| all.split_at(all.len().min(MAX_ENDPOINTS)))
            {
                None => "its endpoints are not in the input".into(),
                Some((all, [])) => format!("at {}", all.join(", ")),
                Some((first, rest)) => format!("at {} and {} more", first.join(", "), rest.len()),
            };
            let service = backend
                .as_ref()
                .map(|name| format!("Service {name}, "))
                .unwrap_or_default();
            row("upstream", &format!("{service}{endpoints}"))?;
            row("", format!("{method} {target} {protocol}").trim_start())?;
            headers
                .iter()
                .try_for_each(|(name, value)| row("", &format!("{name}: {value}")))?;
        }
        for (
            index,
            Finding {
                level, subject, cause, ..
            },
        ) in self.findings.iter().enumerate()
        {
            if index == 0 {
                row("", "")?;
            }
            row(&level.to_string(), &format!("{subject}: {cause}"))?;
        }
        row("", "")?;
        let width = self
            .settings
            .iter()
            .map(|setting| setting.name.len())
            .max()
            .unwrap_or(0);
        for (index, Effective { name, value, place, .. }) in self.settings.iter().enumerate() {
            row(
                if index == 0 { "settings" } else { "" },
                &format!("{name:width$}  {value:16}  {place}"),
            )?;
        }
        Ok(())
    }
}
