//! Tells the differences between two proxies from what varies between any two calls.

use std::collections::BTreeSet;

use super::findings::Difference;
use super::observation::{Aspect, Observation, STATUS};

/// How much of two bodies is shown, before and from the first byte in which they differ.
const BEFORE: usize = 20;
const SHOWN: usize = 80;

/// The answers of both proxies to one request. Neither list is empty.
pub struct Answers {
    pub old: Vec<Observation>,
    pub new: Vec<Observation>,
}

impl Answers {
    /// `ignored` has the names of the headers that are not compared.
    pub fn differences(&self, ignored: &[String]) -> Vec<Difference> {
        let all = self.old.iter().chain(&self.new);
        let aspects: BTreeSet<_> = all.flat_map(|each| each.aspects.keys()).collect();
        // With another status, the headers and the body are another page's.
        let is_same_page = values(&self.old, STATUS) == values(&self.new, STATUS);
        aspects
            .into_iter()
            .filter(|aspect| is_same_page || matches!(aspect, Aspect::Status | Aspect::Redirect | Aspect::Certificate))
            .filter(|aspect| !ignored.iter().any(|name| aspect.is_header(name)))
            .filter(|aspect| self.differ_in(aspect))
            .map(|aspect| self.describe(aspect))
            .collect()
    }

    /// Why nothing can be said of the request.
    pub fn obstacle(&self) -> Option<String> {
        if let (Some(cause), Some(_)) = (&self.old[0].failure, &self.new[0].failure) {
            return Some(format!("neither proxy answers: {cause}"));
        }
        (values(&self.old, STATUS).len() > 1).then(|| format!("the old status varies: {}", statuses(&self.old)))
    }

    /// Whether the old proxy gave a status that usually means that no application was reached.
    pub fn is_failure(&self) -> bool {
        let status = statuses(&self.old);
        status == "429" || status.starts_with('5')
    }

    fn differ_in(&self, aspect: &Aspect) -> bool {
        let (before, after) = (values(&self.old, aspect), values(&self.new, aspect));
        if before.len() == 1 && aspect == STATUS {
            return before != after;
        }
        if !before.is_disjoint(&after) {
            return false;
        }
        if before.len() == 1 || after.iter().all(Option::is_none) {
            return true;
        }
        // The value varies between calls to the old proxy, so only its outline can be compared.
        if *aspect == Aspect::Body {
            let is_alike = |old: usize, new: usize| old <= 2 * new && new <= 2 * old;
            let has_like = |old: &Observation| self.new.iter().any(|new| is_alike(old.body.len(), new.body.len()));
            return !self.old.iter().any(has_like);
        }
        let [before, after] =
            [&self.old, &self.new].map(|side| BTreeSet::from_iter(side.iter().map(|each| each.outlines.get(aspect))));
        before.len() == 1 && before.is_disjoint(&after)
    }

    fn describe(&self, aspect: &Aspect) -> Difference {
        let [old, new] = [&self.old, &self.new].map(|side| match aspect {
            Aspect::Status => Some(statuses(side)),
            Aspect::Body => Some(format!(
                "{}, {}",
                side[0].aspects.get(aspect)?,
                self.excerpt(&side[0].body)
            )),
            _ => side[0].aspects.get(aspect).cloned(),
        });
        Difference {
            aspect: aspect.to_string(),
            old,
            new,
        }
    }

    fn excerpt(&self, body: &[u8]) -> String {
        let pairs = self.old[0].body.iter().zip(&self.new[0].body);
        let start = pairs.take_while(|(old, new)| old == new).count().saturating_sub(BEFORE);
        let shown = Vec::from_iter(body.iter().copied().skip(start).take(SHOWN));
        format!("from byte {start}: {:?}", String::from_utf8_lossy(&shown))
    }
}

fn values<'a>(side: &'a [Observation], aspect: &Aspect) -> BTreeSet<Option<&'a str>> {
    side.iter()
        .map(|each| each.aspects.get(aspect).map(String::as_str))
        .collect()
}

fn statuses(side: &[Observation]) -> String {
    Vec::from_iter(values(side, STATUS).into_iter().flatten()).join(" or ")
}
