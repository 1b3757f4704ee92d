//! Sends the same requests to two proxies, and finds where their answers differ.

mod address;
mod client;
mod differences;
mod findings;
mod observation;

use futures::{StreamExt, stream};

pub use address::Address;
pub use client::Client;
pub use findings::{Report, Totals};

use crate::report::Target;
use differences::Answers;
use findings::Outcome;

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
        let mut has_answered = [false; 2];
        while let Some((outcome, failures)) = outcomes.next().await {
            report.add(outcome);
            let Totals {
                requests, different, ..
            } = report.totals;
            stage(format!("request {requests} of {total}; {different} differ"));
            for (side, address) in [&self.old, &self.new].into_iter().enumerate() {
                match &failures[side] {
                    None => has_answered[side] = true,
                    Some(cause) if !has_answered[side] && requests == total.min(MAX_UNANSWERED) => {
                        anyhow::bail!("{address} answers nothing: {cause}")
                    }
                    Some(_) => {}
                }
            }
        }
        Ok(report)
    }

    /// Asks the old proxy before and after each call to the new one. Also returns why a side gave no first answer.
    async fn compare(&self, target: Target) -> (Outcome, [Option<String>; 2]) {
        let mut answers = Answers {
            old: vec![self.client.observe(&self.old, &target).await],
            new: Vec::new(),
        };
        let mut differences = Vec::new();
        for _ in 0..ROUNDS {
            answers.new.push(self.client.observe(&self.new, &target).await);
            answers.old.push(self.client.observe(&self.old, &target).await);
            differences = answers.differences(&self.ignored);
            if differences.is_empty() {
                break;
            }
        }
        let outcome = Outcome {
            target,
            differences,
            obstacle: answers.obstacle(),
            is_failure: answers.is_failure(),
        };
        (
            outcome,
            [&answers.old, &answers.new].map(|side| side[0].failure.clone()),
        )
    }
}
