//! Sends the same requests to two proxies, and finds where their answers differ.

mod address;
mod client;
mod findings;
mod observation;

use std::collections::BTreeSet;

use futures::{StreamExt, stream};

pub use address::Address;
pub use client::Client;
pub use findings::Report;

use crate::report::Target;
use findings::{Difference, Outcome};
use observation::{Observation, STATUS};

const TARGETS_AT_ONCE: usize = 8;
/// A difference has to show this often. Pods that answer differently, or a clock that ticks, could fake it once.
const ROUNDS: usize = 4;
/// With this many requests unanswered and none answered, the address is wrong.
const MAX_UNANSWERED: usize = 16;

pub struct Comparison {
    pub old: Address,
    pub new: Address,
    pub client: Client,
    /// The names of the headers that are not compared, in lower case.
    pub ignored: Vec<String>,
}

impl Comparison {
    /// Whether both addresses have a port for the request's scheme.
    pub fn can_send(&self, target: &Target) -> bool {
        self.old.place(&target.url).is_some() && self.new.place(&target.url).is_some()
    }

    pub async fn run(&self, targets: Vec<Target>, stage: &dyn Fn(String)) -> anyhow::Result<Report> {
        let (mut report, total) = (Report::default(), targets.len());
        let mut outcomes = stream::iter(targets)
            .map(|target| self.compare(target))
            .buffered(TARGETS_AT_ONCE);
        // For each side, why it has answered nothing so far.
        let mut silences = [Some(String::new()), Some(String::new())];
        while let Some((outcome, failures)) = outcomes.next().await {
            report.add(outcome);
            stage(format!(
                "request {} of {total}; {} differ",
                report.totals.requests, report.totals.different
            ));
            for (silence, failure) in silences.iter_mut().zip(failures) {
                *silence = silence.take().and(failure);
            }
            for (address, silence) in [&self.old, &self.new].into_iter().zip(&silences) {
                if let Some(cause) = silence
                    .as_ref()
                    .filter(|_| report.totals.requests == total.min(MAX_UNANSWERED))
                {
                    anyhow::bail!("{address} answers nothing: {cause}");
                }
            }
        }
        Ok(report)
    }

    /// Asks the old proxy before and after each call to the new one. Also returns why a side gave no first answer.
    async fn compare(&self, target: Target) -> (Outcome, [Option<String>; 2]) {
        let mut old = vec![self.client.observe(&self.old, &target).await];
        let mut new = Vec::new();
        let mut differences = Vec::new();
        for _ in 0..ROUNDS {
            new.push(self.client.observe(&self.new, &target).await);
            old.push(self.client.observe(&self.old, &target).await);
            differences = self.differences(&old, &new);
            if differences.is_empty() {
                break;
            }
        }
        let failures = [&old, &new].map(|side| side[0].failure.clone());
        let is_unsteady = values(&old, STATUS).len() > 1 || failures.iter().all(Option::is_some);
        (
            Outcome {
                target,
                differences,
                is_unsteady,
            },
            failures,
        )
    }

    fn differences(&self, old: &[Observation], new: &[Observation]) -> Vec<Difference> {
        let aspects: BTreeSet<_> = old.iter().chain(new).flat_map(|each| each.aspects.keys()).collect();
        let compared = aspects
            .into_iter()
            .filter(|aspect| !self.ignored.iter().any(|name| aspect.is_header(name)));
        let mut differences: Vec<_> = compared
            .filter_map(|aspect| {
                let (before, after) = (values(old, aspect), values(new, aspect));
                // What varies between calls to the old proxy can only be missed altogether.
                let is_comparable = before.len() == 1 || after.iter().all(Option::is_none);
                (is_comparable && before.is_disjoint(&after)).then(|| Difference {
                    aspect: aspect.to_string(),
                    old: old[0].aspects.get(aspect).cloned(),
                    new: new[0].aspects.get(aspect).cloned(),
                })
            })
            .collect();
        // With another status, the headers and the body are another page's.
        if !values(old, STATUS).iter().eq(&values(new, STATUS)) {
            differences.retain(Difference::outlasts_status);
        }
        differences
    }
}

fn values<'a>(observations: &'a [Observation], aspect: &observation::Aspect) -> BTreeSet<Option<&'a String>> {
    observations.iter().map(|each| each.aspects.get(aspect)).collect()
}
