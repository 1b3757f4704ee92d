//! The text of a namespace's record of hosts: one host on each line, with the end of its claim if it has one.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

/// The most text in a record of claims. A ConfigMap holds 1 MiB.
const MAX_HOST_BYTES: usize = 1_000_000;

/// The hosts of one namespace. One that no Ingress uses has the time at which its claim ends.
pub type ClaimedHosts = BTreeMap<Arc<str>, Option<Timestamp>>;

/// A record as the cluster has it. It stays text, since all of it comes again whenever one of its hosts changes.
#[derive(Default)]
pub struct RecordedHosts {
    pub text: String,
    ends: HashMap<String, Timestamp>,
}

impl RecordedHosts {
    pub fn new(text: &str) -> Self {
        let mut ends = HashMap::new();
        for (host, end) in lines(text) {
            match end {
                Some(end) => ends.insert(host.into(), end),
                None => ends.remove(host),
            };
        }
        Self {
            text: text.into(),
            ends,
        }
    }

    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        lines(&self.text).map(|(host, _)| host)
    }

    /// When the claim on the host ends, if the record says so.
    pub fn end_of(&self, host: &str) -> Option<Timestamp> {
        self.ends.get(host).copied()
    }

    /// The hosts that are listed otherwise than `before`, each with whether it is listed at all now.
    pub fn changes_since<'a>(&'a self, before: &'a Self) -> Vec<(&'a str, bool)> {
        let mut earlier = before.hosts_in_order().into_iter().peekable();
        let mut changes = Vec::new();
        for host in self.hosts_in_order() {
            while let Some(gone) = earlier.next_if(|each| *each < host) {
                changes.push((gone, false));
            }
            if earlier.next_if_eq(&host).is_none() || before.end_of(host) != self.end_of(host) {
                changes.push((host, true));
            }
        }
        changes.extend(earlier.map(|gone| (gone, false)));
        changes
    }

    fn hosts_in_order(&self) -> Vec<&str> {
        let mut hosts = Vec::from_iter(self.hosts());
        hosts.sort();
        hosts.dedup();
        hosts
    }
}

/// Each host, with the end of its claim. Somebody may have edited the text, and then the last line for a host counts.
fn lines(text: &str) -> impl Iterator<Item = (&str, Option<Timestamp>)> {
    text.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        Some((words.next()?, words.next().and_then(|end| end.parse().ok())))
    })
}

/// Writes a record. The hosts in use come first, in case not all fit.
pub fn write_hosts(namespace: &str, hosts: &ClaimedHosts) -> String {
    let in_use = hosts.iter().filter(|(_, end)| end.is_none());
    let ending = hosts.iter().filter(|(_, end)| end.is_some());
    let mut text = String::new();
    for (host, end) in in_use.chain(ending) {
        if text.len() + host.len() > MAX_HOST_BYTES {
            tracing::warn!(
                namespace,
                "its hosts do not fit in one record, so the claims on some end with a restart"
            );
            break;
        }
        text.push_str(host);
        if let Some(end) = end {
            text.push_str(&format!(" {end}"));
        }
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_changes_are_the_hosts_that_two_sets_of_claims_differ_in() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut claims = || -> ClaimedHosts {
            let claim = |_| {
                let end = random.bool().then(|| Timestamp::from_second(random.i64(0..2)).unwrap());
                (format!("h{}", random.u8(..12)).into(), end)
            };
            (0..8).map(claim).collect()
        };
        for _ in 0..200 {
            let (before, now) = (claims(), claims());
            let [old, new] = [&before, &now].map(|each| RecordedHosts::new(&write_hosts("shop", each)));
            let differing = before
                .keys()
                .chain(now.keys())
                .filter(|host| before.get(*host) != now.get(*host));
            let expected = BTreeSet::from_iter(differing.map(|host| (&**host, now.contains_key(host))));
            assert_eq!(new.changes_since(&old), Vec::from_iter(expected));
            assert!(now.iter().all(|(host, end)| new.end_of(host) == *end));
        }
    }

    #[test]
    fn a_record_that_was_edited_by_hand_lists_what_it_seems_to() {
        let written = RecordedHosts::new("a\nb\nc 2026-01-01T00:00:00Z\n");
        let edited = RecordedHosts::new("b 2026-01-01T00:00:00Z\r\n\n  c\t2026-01-01T00:00:00Z\r\nb\r\nb");
        assert_eq!(edited.changes_since(&written), [("a", false)]);
    }
}
