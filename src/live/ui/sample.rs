//! Keeps a recent sample of the replicas at hand, for as long as someone looks at the page.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::live::state::Route;
use crate::live::{Fleet, Install};

const MIN_PAUSE: Duration = Duration::from_secs(2);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// The pause is this many times as long as a sample took, so that a large install is asked less often.
const PAUSE_FACTOR: u32 = 5;

pub struct Sample {
    pub fleet: Fleet,
    pub time: Timestamp,
    pub conditions: Vec<Condition>,
    /// Since the sample before, for the routes that had requests.
    pub rates: BTreeMap<Route, Rate>,
    /// The first sample has no rates, and neither has an install with its metrics off.
    pub has_rates: bool,
}

/// For a second.
#[derive(Clone, Copy, Default)]
pub struct Rate {
    pub requests: f64,
    pub errors: f64,
}

pub struct Sampler {
    pub install: Install,
    /// With why the try after it failed, if it did.
    latest: Mutex<(Arc<Sample>, Option<String>)>,
    wanted: Notify,
}

impl Sampler {
    pub async fn start(install: Install) -> anyhow::Result<Arc<Self>> {
        let first = Sample::take(&install, None).await?;
        let sampler = Arc::new(Self {
            install,
            latest: Mutex::new((first.into(), None)),
            wanted: Notify::new(),
        });
        tokio::spawn(sampler.clone().keep_fresh());
        Ok(sampler)
    }

    /// It never waits, so a search is as quick with many Ingresses as with few.
    pub fn latest(&self) -> (Arc<Sample>, Option<String>) {
        self.wanted.notify_one();
        self.latest.lock().clone()
    }

    async fn keep_fresh(self: Arc<Self>) {
        let mut pause = MIN_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            self.wanted.notified().await;
            let (began, before) = (Instant::now(), self.latest.lock().0.clone());
            (*self.latest.lock(), pause) = match Sample::take(&self.install, Some(&before.fleet)).await {
                Ok(sample) => (
                    (sample.into(), None),
                    MIN_PAUSE.max(began.elapsed() * PAUSE_FACTOR).min(MAX_PAUSE),
                ),
                Err(error) => ((before, Some(format!("{error:#}"))), MIN_PAUSE),
            };
        }
    }
}

impl Sample {
    async fn take(install: &Install, before: Option<&Fleet>) -> anyhow::Result<Self> {
        let fleet = Fleet::fetch(install).await?;
        let statuses = fleet.members.iter().filter_map(|(_, status)| status.as_ref().ok());
        let config = statuses.map(|status| &status.config).find(|name| !name.is_empty());
        Ok(Self {
            conditions: install.conditions(config.map_or("default", String::as_str)).await,
            rates: before.map(|before| rates(before, &fleet)).unwrap_or_default(),
            has_rates: before.is_some() && fleet.has_traffic(),
            time: Timestamp::now(),
            fleet,
        })
    }
}

/// Each replica is compared with itself, since replicas come and go, and a restart resets their counts.
fn rates(before: &Fleet, now: &Fleet) -> BTreeMap<Route, Rate> {
    let seconds = (now.time - before.time).as_secs_f64();
    let earlier: HashMap<_, _> = before
        .members
        .iter()
        .enumerate()
        .map(|(index, (replica, _))| (replica.name(), index))
        .collect();
    let places: Vec<_> = now
        .members
        .iter()
        .map(|(replica, _)| earlier.get(&replica.name()))
        .collect();
    let mut rates = BTreeMap::new();
    for (route, seen) in &now.routes {
        let mut rate = Rate::default();
        for (member, traffic) in seen {
            let mut of_before = before.routes.get(route).into_iter().flatten();
            if let Some((_, old)) = of_before.find(|(index, _)| Some(index) == places[*member]) {
                rate.requests += traffic.requests.saturating_sub(old.requests) as f64 / seconds;
                rate.errors += traffic.errors.saturating_sub(old.errors) as f64 / seconds;
            }
        }
        if rate.requests > 0.0 {
            rates.insert(route.clone(), rate);
        }
    }
    rates
}
