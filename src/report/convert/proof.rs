//! Runs the requests of a host through both compiled forms, and names what differs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::observation::{ANSWER, Observer, Seen};
use super::requests;
use super::source::Source;
use crate::model::snapshot::Snapshot;
use crate::report::explain::Request;

/// `beside` has the routes beside the Ingresses, and `after` has the routes alone. Each aspect is named once, with the
/// first request that shows it.
pub fn differences(
    source: &Source,
    before: &Arc<Snapshot>,
    beside: &Arc<Snapshot>,
    after: &Arc<Snapshot>,
) -> Vec<String> {
    let (mut observer, mut found) = (Observer::default(), BTreeMap::new());
    for request in requests::of_host(source, before) {
        let old = observer.observe(before, &request);
        for (snapshot, when) in [(after, "after the hand-over"), (beside, "beside the routes")] {
            let new = observer.observe(snapshot, &request);
            if new == old {
                continue;
            }
            // What differs between two runs of one form, such as a time, is no difference between the forms.
            let again = observer.observe(before, &request);
            let mut aspects = BTreeSet::from_iter(old.keys().chain(new.keys()));
            // Everything else follows from another answer.
            if old.get(ANSWER) != new.get(ANSWER) && old.get(ANSWER) == again.get(ANSWER) {
                aspects.retain(|aspect| *aspect == ANSWER);
            }
            for aspect in aspects {
                let (was, is) = (old.get(aspect), new.get(aspect));
                if was != is && was == again.get(aspect) && !found.contains_key(aspect) {
                    found.insert(
                        aspect.clone(),
                        format!("{}: {when}, {}", describe(&request), contrast(aspect, was, is)),
                    );
                }
            }
        }
    }
    found.into_values().collect()
}

fn describe(request: &Request) -> String {
    let headers = request.headers.iter().filter(|(name, _)| *name != "x-request-id");
    let headers = headers.map(|(name, value)| format!(" with {name}: {}", String::from_utf8_lossy(value.as_bytes())));
    format!("{} {}{}", request.method, request.url, String::from_iter(headers))
}

fn contrast(aspect: &str, was: Option<&Seen>, is: Option<&Seen>) -> String {
    match [was, is].map(|seen| seen.map_or(Some("none"), Seen::text)) {
        [Some(was), Some(is)] => format!("{aspect} would be {is:.200} and not {was:.200}"),
        _ if aspect.starts_with("the balancing") => format!(
            "{aspect} would differ; give every Ingress of that Service the same affinity, hashing and load-balance annotations"
        ),
        _ => format!("{aspect} would differ"),
    }
}
