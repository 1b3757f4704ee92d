//! Works out a ProxyConfig's status. The same facts always give the same status, so an idle leader writes none.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::base::diagnostic::Verdict;
use crate::compile::{Compiler, ConfigReport};
use crate::model::limit_store::StoreState;
use crate::operator::leases::{Roster, behind};
use crate::operator::text;
use crate::settings::status::{IngressCounts, LastAccepted, Problem, ProxyConfigStatus};

/// How many problems and warnings a status lists.
const LISTED: usize = 10;

/// Whether a condition holds, its reason and its message.
type Finding = (bool, &'static str, String);

/// The status of a ProxyConfig that this install reads.
pub fn in_use(
    stored: &ProxyConfigStatus,
    report: &ConfigReport,
    roster: &Roster,
    compiler: &Compiler,
) -> ProxyConfigStatus {
    let behind = behind(roster, report);
    let [served, warned, closed, refused] = compiler.verdict_counts().map(|count| count as i64);
    let last_accepted = last_accepted(stored, report);
    let problems = problems(compiler);
    let mut findings = vec![
        ("Accepted", accepted(report)),
        ("ResolvedRefs", resolved_refs(report)),
        ("Ready", ready(report, last_accepted.as_ref(), &behind, roster)),
        ("Degraded", degraded(closed, refused, &problems)),
    ];
    if report.is_own {
        findings.push(("LimitsShared", limits_shared(roster)));
    }
    ProxyConfigStatus {
        observed_generation: Some(report.generation),
        conditions: findings
            .into_iter()
            .map(|(type_, finding)| condition(stored, report.generation, type_, finding))
            .collect(),
        controller: None,
        last_accepted,
        replicas: Some(roster.len() as i64),
        updated_replicas: Some((roster.len() - behind.len()) as i64),
        ingresses: Some(IngressCounts {
            served,
            warned,
            closed,
            refused,
            without_pods: compiler.count_without_pods() as i64,
        }),
        problems,
        warnings: report.warnings.iter().take(LISTED).map(text::message).collect(),
    }
}

/// The status that an install leaves on an object that it no longer reads, so that another may take it over.
pub fn unused(stored: &ProxyConfigStatus, generation: i64) -> ProxyConfigStatus {
    let finding = (
        false,
        "Unused",
        "No install names this ProxyConfig in --config or in an IngressClass.".into(),
    );
    ProxyConfigStatus {
        observed_generation: Some(generation),
        conditions: vec![condition(stored, generation, "Ready", finding)],
        last_accepted: stored.last_accepted.clone(),
        ..Default::default()
    }
}

/// The status that the last replica leaves as it stops.
pub fn without_replicas(stored: &ProxyConfigStatus) -> ProxyConfigStatus {
    let finding = (false, "NoReplicas", "The last replica has stopped.".into());
    let ready = condition(stored, stored.observed_generation.unwrap_or_default(), "Ready", finding);
    let mut status = ProxyConfigStatus {
        replicas: Some(0),
        updated_replicas: Some(0),
        ..stored.clone()
    };
    for condition in status.conditions.iter_mut().filter(|each| each.type_ == ready.type_) {
        *condition = ready.clone();
    }
    status
}

fn last_accepted(stored: &ProxyConfigStatus, report: &ConfigReport) -> Option<LastAccepted> {
    let serving = report.serving.as_ref().map(|(generation, spec)| LastAccepted {
        generation: *generation,
        spec: spec.as_object().cloned().unwrap_or_default(),
    });
    if report.problems.is_empty() {
        return serving;
    }
    // This replica may have missed a generation that an earlier leader accepted.
    serving
        .into_iter()
        .chain(stored.last_accepted.clone())
        .max_by_key(|accepted| accepted.generation)
}

fn problems(compiler: &Compiler) -> Vec<Problem> {
    let describe = |key| {
        let report = compiler.ingress(key)?;
        let (_, message) = text::findings(&report).next()?;
        let verdict = if report.verdict == Verdict::Closed {
            "Closed"
        } else {
            "Refused"
        };
        Some(Problem {
            ingress: key.to_string(),
            verdict: verdict.into(),
            message,
        })
    };
    compiler.problems().take(LISTED).filter_map(describe).collect()
}

fn accepted(report: &ConfigReport) -> Finding {
    match (&*report.problems, &*report.warnings) {
        ([], []) => (true, "Accepted", "The spec is valid.".into()),
        ([], warnings) => (true, "AcceptedWithWarnings", text::summary(warnings)),
        (problems, _) => (false, "InvalidSpec", text::summary(problems)),
    }
}

fn resolved_refs(report: &ConfigReport) -> Finding {
    match &*report.unresolved {
        [] => (
            true,
            "ResolvedRefs",
            "Everything that the spec in use names exists and is usable.".into(),
        ),
        unresolved => (false, "UnresolvedRefs", text::summary(unresolved)),
    }
}

fn ready(report: &ConfigReport, last_accepted: Option<&LastAccepted>, behind: &[&str], roster: &Roster) -> Finding {
    let mut failures = Vec::new();
    // Only the install's own ProxyConfig declares ports.
    if report.is_own {
        for (name, replica) in roster {
            for failure in &replica.unbound {
                failures.push(format!("{name} cannot listen on {failure}"));
            }
        }
    }
    let unbound = failures.join(" | ");
    match (report.problems.is_empty(), last_accepted) {
        (true, _) if behind.is_empty() && !unbound.is_empty() => (false, "PortsUnavailable", text::message(unbound)),
        (true, _) if behind.is_empty() => (true, "Ready", "Every live replica serves this generation.".into()),
        (true, _) => (
            false,
            "ReplicasBehind",
            text::message(format_args!("Waiting for {}.", behind.join(", "))),
        ),
        (false, Some(last)) => (
            false,
            "NotAccepted",
            format!("Generation {} is still served.", last.generation),
        ),
        (false, None) => (
            false,
            "NotAccepted",
            "No spec of this ProxyConfig has been accepted.".into(),
        ),
    }
}

fn degraded(closed: i64, refused: i64, problems: &[Problem]) -> Finding {
    let Some(Problem { ingress, message, .. }) = problems.first() else {
        return (false, "AllServed", "No Ingress is closed or refused.".into());
    };
    (
        true,
        "IngressProblems",
        format!("{closed} closed and {refused} refused. The first is {ingress}: {message}"),
    )
}

/// How the limits that count across replicas are enforced.
fn limits_shared(roster: &Roster) -> Finding {
    let share = format!("1/{} of each limit that counts across replicas", roster.len());
    if roster.values().all(|replica| replica.store == StoreState::Connected) {
        return (
            true,
            "SharedThroughStore",
            "Every live replica counts through rateLimitStore.".into(),
        );
    }
    if roster.values().all(|replica| replica.store == StoreState::Absent) {
        return (
            false,
            "NoStore",
            format!("No rateLimitStore is in use, so each replica enforces {share}."),
        );
    }
    let causes = roster.iter().filter_map(|(name, replica)| match &replica.store {
        StoreState::Connected => None,
        StoreState::Absent => Some(format!("{name}: it has none")),
        StoreState::Down(cause) => Some(format!("{name}: {cause}")),
    });
    let causes = Vec::from_iter(causes).join(" | ");
    (
        false,
        "StoreUnavailable",
        text::message(format_args!("Without the store, these enforce {share}. {causes}")),
    )
}

fn condition(stored: &ProxyConfigStatus, generation: i64, type_: &str, finding: Finding) -> Condition {
    let (holds, reason, message) = finding;
    let status = if holds { "True" } else { "False" };
    let unchanged = stored
        .conditions
        .iter()
        .find(|old| old.type_ == type_ && old.status == status);
    Condition {
        type_: type_.into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: Some(generation),
        last_transition_time: unchanged.map_or_else(|| Time(Timestamp::now()), |old| old.last_transition_time.clone()),
    }
}
