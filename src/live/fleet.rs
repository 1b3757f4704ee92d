//! The states of all replicas, merged. What they agree on is one row.

use std::collections::BTreeMap;
use std::time::Instant;

use futures::{StreamExt, stream};

use super::replicas::{Install, Replica};
use super::state::{Backend, Certificate, Finding, Route, STATE_PATH, State, Status};
use crate::telemetry::{Answer, Counting, Traffic};

const REPLICAS_AT_ONCE: usize = 4;
const MAX_ANSWERS: usize = 200;

pub struct Fleet {
    pub time: Instant,
    /// Each replica, with its status or why it gave none.
    pub members: Vec<(Replica, Result<Status, String>)>,
    pub routes: BTreeMap<Route, Seen>,
    pub backends: BTreeMap<Backend, Seen>,
    pub certificates: BTreeMap<Certificate, Seen>,
    pub findings: BTreeMap<String, Vec<Finding>>,
    /// Newest first.
    pub answers: Vec<Answer>,
}

/// The replicas that have a row, by their places in `members`. For a route, each comes with its traffic.
pub type Seen = Vec<(usize, Traffic)>;

impl Fleet {
    /// Fails only if no replica answers.
    pub async fn fetch(install: &Install) -> anyhow::Result<Self> {
        let ask = async |replica: Replica| {
            let state = replica.get_json::<State>(STATE_PATH).await;
            (replica, state.map_err(|error| format!("{error:#}")))
        };
        let mut fleet = Self {
            time: Instant::now(),
            members: Vec::new(),
            routes: BTreeMap::new(),
            backends: BTreeMap::new(),
            certificates: BTreeMap::new(),
            findings: BTreeMap::new(),
            answers: Vec::new(),
        };
        let mut states = stream::iter(install.replicas().await?)
            .map(ask)
            .buffered(REPLICAS_AT_ONCE);
        while let Some((replica, state)) = states.next().await {
            let status = state.map(|state| fleet.merge(state));
            fleet.members.push((replica, status));
        }
        if let Some(failure) = fleet.failures().next().filter(|_| fleet.answering() == 0) {
            anyhow::bail!("{failure}");
        }
        fleet.answers.sort_by_key(|answer| std::cmp::Reverse(answer.time));
        fleet.answers.truncate(MAX_ANSWERS);
        Ok(fleet)
    }

    fn merge(&mut self, state: State) -> Status {
        let member = self.members.len();
        let note = |seen: &mut Seen, traffic| {
            if seen.last().is_none_or(|(last, _)| *last != member) {
                seen.push((member, traffic));
            }
        };
        for (route, traffic) in state.routes {
            note(self.routes.entry(route).or_default(), traffic);
        }
        for backend in state.backends {
            note(self.backends.entry(backend).or_default(), Traffic::default());
        }
        for certificate in state.certificates {
            note(self.certificates.entry(certificate).or_default(), Traffic::default());
        }
        self.findings.extend(state.findings);
        self.answers.extend(state.answers);
        state.status
    }

    pub fn answering(&self) -> usize {
        self.members.iter().filter(|(_, status)| status.is_ok()).count()
    }

    /// Whether any replica counts its requests.
    pub fn has_traffic(&self) -> bool {
        let mut statuses = self.members.iter().flat_map(|(_, status)| status);
        statuses.any(|status| status.counting != Counting::Off)
    }

    /// A sentence for each replica that did not answer.
    pub fn failures(&self) -> impl Iterator<Item = String> {
        let failure = |(replica, status): &(Replica, Result<_, String>)| {
            Some(format!("replica {}: {}", replica.name(), status.as_ref().err()?))
        };
        self.members.iter().filter_map(failure)
    }

    pub fn names(&self, seen: &Seen) -> Vec<String> {
        seen.iter().map(|(member, _)| self.members[*member].0.name()).collect()
    }

    /// How many of the replicas that answered have a row, as in `2/3`.
    pub fn share(&self, seen: &Seen) -> String {
        format!("{}/{}", seen.len(), self.answering())
    }

    /// Each backend by its name, in the version that the most replicas have.
    pub fn backends_by_name(&self) -> BTreeMap<&str, &Backend> {
        let mut all: Vec<_> = self.backends.iter().collect();
        all.sort_by_key(|(_, seen)| seen.len());
        all.into_iter()
            .map(|(backend, _)| (backend.name.as_str(), backend))
            .collect()
    }
}

pub fn total(seen: &Seen) -> Traffic {
    Traffic {
        requests: seen.iter().map(|(_, traffic)| traffic.requests).sum(),
        errors: seen.iter().map(|(_, traffic)| traffic.errors).sum(),
    }
}
