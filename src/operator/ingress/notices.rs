//! What there is to say about an Ingress in Events.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::base::diagnostic::{Severity, Verdict};
use crate::compile::IngressReport;
use crate::operator::event::SYNC;
use crate::operator::text;

/// How many of an Ingress's diagnostics become Events.
const LISTED: usize = 10;

pub struct Notice {
    pub reason: &'static str,
    pub note: String,
    /// A notice is news when its id is.
    pub id: u64,
}

impl Notice {
    pub fn is_sync(&self) -> bool {
        self.reason == SYNC
    }
}

pub fn notices(report: &IngressReport, sync_events: bool) -> Vec<Notice> {
    let metadata = &report.object.metadata;
    let warning = |reason, note: String| Notice {
        id: hash((&metadata.uid, reason, &note)),
        reason,
        note,
    };
    let mut notices = Vec::new();
    if sync_events && matches!(report.verdict, Verdict::Served | Verdict::Warned) {
        let note = if report.verdict == Verdict::Served {
            "Served."
        } else {
            "Served, with warnings."
        };
        // An edit of the annotations alone does not move the generation.
        let id = hash((&metadata.uid, metadata.generation, &metadata.annotations, note));
        notices.push(Notice {
            reason: SYNC,
            note: note.into(),
            id,
        });
    }
    notices.extend(
        text::findings(report)
            .take(LISTED)
            .map(|(diagnostic, note)| match diagnostic.severity {
                Severity::Refuses => warning("Refused", note),
                Severity::Closes => warning("Closed", note),
                Severity::Warning if diagnostic.code.is_about_reference() => warning("MissingReference", note),
                Severity::Warning => warning("NotApplied", note),
            }),
    );
    if !report.without_pods.is_empty() {
        let services = Vec::from_iter(report.without_pods.iter().map(ToString::to_string)).join(", ");
        let note =
            format_args!("no pod of Service {services} is ready; check its selector, and why its pods are not ready");
        notices.push(warning("NoReadyPods", text::message(note)));
    }
    if let Some(more @ 1..) = report.diagnostics.len().checked_sub(LISTED) {
        notices.push(warning(
            "MoreProblems",
            format!("{more} more are not shown; `tidegate check` lists them all."),
        ));
    }
    notices
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
