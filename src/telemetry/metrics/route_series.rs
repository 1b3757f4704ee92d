//! Where one route's requests are counted: in a worker's own copy of a series, in the series that all workers share, or
//! past the caps in a folded series of its Ingress.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::caps::Share;
use super::series::{HistogramLayout, Labels, Series};
use crate::base::budget::Charge;
use crate::base::stripes::Stripe;

/// Workers get their own copies of a series once it has counted this many requests.
const BUSY: u64 = 64;

/// A route's host, namespace, Ingress, Service and path.
pub type Name<T> = [T; 5];

/// What the routes of one Ingress have in common.
pub struct IngressSeries {
    /// The name of its folded series.
    pub name: Name<String>,
    pub series: Share,
    pub copies: Share,
    /// At most two for each class of status: one for canaries, and one for the rest.
    pub folded: Mutex<Vec<Series>>,
}

pub struct RouteSeries {
    pub name: Name<String>,
    pub ingress: Arc<IngressSeries>,
    shared: List,
    /// The copies of each worker. A quiet route has none.
    shards: OnceLock<Box<[Shard]>>,
    /// What the series that are gone had counted. It stays in the [sum](Self::sum), which must not fall.
    retired: Mutex<Option<Box<Series>>>,
}

/// Series, each with its place under a cap.
type List = Mutex<Vec<(Series, Charge)>>;

/// One worker's copies. Only a scrape competes for the lock.
type Shard = Stripe<Vec<(Series, Charge)>>;

/// The worker that counts, and the number of shards that a busy route has.
#[derive(Clone, Copy)]
pub struct Counter {
    pub shard: usize,
    pub shards: usize,
}

impl RouteSeries {
    pub fn new(name: Name<String>, ingress: Arc<IngressSeries>) -> Self {
        Self {
            name,
            ingress,
            shared: List::default(),
            shards: OnceLock::new(),
            retired: Mutex::default(),
        }
    }

    /// Calls `record` on the series that counts a request with these labels.
    pub fn count(&self, by: Counter, labels: Labels, layouts: &[HistogramLayout], record: impl Fn(&mut Series)) {
        if let Some(shards) = self.shards.get()
            && let Some(copy) = find(&mut shards[by.shard].0.lock(), labels)
        {
            return record(copy);
        }
        let mut shared = self.shared.lock();
        if let Some(series) = find(&mut shared, labels) {
            record(series);
            if series.requests >= BUSY
                && let Some(place) = self.ingress.copies.place()
            {
                let shards = self
                    .shards
                    .get_or_init(|| (0..by.shards).map(|_| Shard::default()).collect());
                push(&mut shards[by.shard].0.lock(), Series::new(labels, layouts), place);
            }
        } else if let Some(place) = self.ingress.series.place() {
            let mut series = Series::new(labels, layouts);
            record(&mut series);
            push(&mut shared, series, place);
        } else {
            drop(shared);
            self.ingress.count_folded(labels, layouts, record);
        }
    }

    fn copies(&self) -> impl Iterator<Item = &List> {
        self.shards.get().into_iter().flatten().map(|shard| &shard.0)
    }

    pub fn retain(&self, is_kept: impl Fn(&Series) -> bool) {
        let mut retired = self.retired.lock();
        for list in self.copies().chain([&self.shared]) {
            let mut list = list.lock();
            for (series, _) in list.extract_if(.., |(series, _)| !is_kept(series)) {
                match &mut *retired {
                    Some(sum) => sum.add(&series),
                    None => *retired = Some(series.into()),
                }
            }
            list.shrink_to_fit();
        }
    }

    /// All that its Ingress has counted, as one series. It is for a route that stands for the whole Ingress.
    pub fn sum(&self) -> Option<Series> {
        let retired = self.retired.lock();
        let live = self.totals().into_iter().chain(self.ingress.folded.lock().clone());
        let mut all = live.chain(retired.as_deref().cloned());
        let mut sum = all.next()?;
        for series in all {
            sum.add(&series);
        }
        Some(sum)
    }

    /// Each series, with what its copies have counted.
    pub fn totals(&self) -> Vec<Series> {
        let mut totals: Vec<Series> = self.shared.lock().iter().map(|(series, _)| series.clone()).collect();
        for list in self.copies() {
            for (copy, _) in list.lock().iter() {
                if let Some(total) = totals.iter_mut().find(|total| total.labels() == copy.labels()) {
                    total.add(copy);
                }
            }
        }
        totals
    }
}

impl IngressSeries {
    fn count_folded(&self, labels: Labels, layouts: &[HistogramLayout], record: impl Fn(&mut Series)) {
        let [_, namespace, ingress, ..] = &self.name;
        self.series.note_folded(namespace, ingress);
        let labels = labels.folded();
        let mut folded = self.folded.lock();
        let at = folded.iter().position(|series| series.labels() == labels);
        let at = at.unwrap_or_else(|| {
            folded.push(Series::new(labels, layouts));
            folded.len() - 1
        });
        record(&mut folded[at]);
    }
}

fn find<'a>(list: &'a mut [(Series, Charge)], labels: Labels) -> Option<&'a mut Series> {
    list.iter_mut()
        .map(|(series, _)| series)
        .find(|series| series.labels() == labels)
}

/// Most routes have one or two series, so a list has no spare room.
fn push(list: &mut Vec<(Series, Charge)>, series: Series, place: Charge) {
    list.reserve_exact(1);
    list.push((series, place));
}
