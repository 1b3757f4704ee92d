//! The ledger of ports: which port of the replicas stands for each port of each Gateway.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};

use crate::model::streams::{Port, Transport};

/// How long a port that was freed goes to no other Gateway. A node that lags may still send the old one's traffic there.
const REST: SignedDuration = SignedDuration::from_hours(1);
/// The same within its own namespace, once that can get no other port.
const SHORT_REST: SignedDuration = SignedDuration::from_mins(1);
/// The most ports, in use or resting, of one namespace, and of all. That many fit in a ConfigMap.
const MAX_OF_NAMESPACE: usize = 1000;
const MAX_ENTRIES: usize = 7000;

/// A port of one Gateway. The UID tells it from a later Gateway of the same name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Holder {
    pub namespace: String,
    pub uid: String,
    pub port: Port,
}

#[derive(Clone, Debug, PartialEq)]
struct Entry {
    holder: Holder,
    freed: Option<Timestamp>,
}

/// By the number of the replicas' port.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger(BTreeMap<u16, Entry>);

/// What the ledger should hold.
#[derive(Default)]
pub struct Demand {
    /// Each port with the range to take its number from, oldest Gateway first.
    pub wanted: Vec<(Holder, RangeInclusive<u16>)>,
    /// The Gateways that keep what they have. They serve nothing for now, but their Services still lead there.
    pub dormant: HashSet<String>,
    /// The only namespace whose Gateways can be seen. Those of others may still exist, so they keep what they have too.
    pub watched: Option<String>,
    /// The numbers that the replicas use for other things.
    pub reserved: HashSet<u16>,
}

impl Ledger {
    /// Reads what `Display` writes. A line that is malformed is left out.
    pub fn parse(text: &str) -> Self {
        let entry = |line: &str| {
            let mut words = line.split_whitespace();
            let number = words.next()?.parse().ok()?;
            let holder = Holder {
                port: port_of_name(words.next()?)?,
                namespace: words.next()?.into(),
                uid: words.next()?.into(),
            };
            Some((
                number,
                Entry {
                    holder,
                    freed: words.next().and_then(|time| time.parse().ok()),
                },
            ))
        };
        Self(text.lines().filter_map(entry).collect())
    }

    /// The number of each port that is in use.
    pub fn numbers(&self) -> HashMap<&Holder, u16> {
        let in_use = self.0.iter().filter(|(_, entry)| entry.freed.is_none());
        in_use.map(|(number, entry)| (&entry.holder, *number)).collect()
    }

    /// The numbers that have been freed, each with its last holder.
    pub fn resting(&self) -> impl Iterator<Item = (u16, &Holder)> {
        let freed = self.0.iter().filter(|(_, entry)| entry.freed.is_some());
        freed.map(|(number, entry)| (*number, &entry.holder))
    }

    pub fn has_gateway(&self, uid: &str) -> bool {
        self.0
            .values()
            .any(|entry| entry.freed.is_none() && entry.holder.uid == uid)
    }

    /// Enters a port that is known to be in use, unless the ledger has that number or that port.
    pub fn restore(&mut self, number: u16, holder: Holder) {
        if self.0.values().all(|entry| entry.holder != holder) {
            self.0.entry(number).or_insert(Entry { holder, freed: None });
        }
    }

    /// Gives a number to each port that lacks one in its range, as far as there are any, and frees what is not needed.
    pub fn settle(&mut self, demand: &Demand, now: Timestamp) {
        self.0
            .retain(|_, entry| entry.freed.is_none_or(|freed| now.duration_since(freed) < REST));
        let mut chosen = self.fitting(demand);
        let mut counts = HashMap::<String, usize>::new();
        for entry in self.0.values() {
            *counts.entry(entry.holder.namespace.clone()).or_default() += 1;
        }
        for number in chosen.values() {
            self.0.entry(*number).and_modify(|entry| entry.freed = None);
        }
        let (mut unused, mut without) = (HashMap::new(), HashSet::new());
        for (holder, range) in &demand.wanted {
            if chosen.contains_key(holder) || without.contains(&(&holder.namespace, range)) {
                continue;
            }
            let count = counts.entry(holder.namespace.clone()).or_default();
            let candidates = unused.entry(range).or_insert_with(|| range.clone());
            let has_room = *count < MAX_OF_NAMESPACE && self.0.len() < MAX_ENTRIES;
            let fresh = has_room
                .then(|| candidates.find(|each| !self.0.contains_key(each) && !demand.reserved.contains(each)))
                .flatten();
            *count += usize::from(fresh.is_some());
            match fresh.or_else(|| self.longest_rested(&holder.namespace, range, demand, now)) {
                Some(number) => {
                    self.0.insert(
                        number,
                        Entry {
                            holder: holder.clone(),
                            freed: None,
                        },
                    );
                    chosen.insert(holder, number);
                }
                None => _ = without.insert((&holder.namespace, range)),
            }
        }
        self.free_others(&chosen, demand, now);
    }

    /// The number that each wanted port has in its range already. One that is in use beats one that rests.
    fn fitting<'a>(&self, demand: &'a Demand) -> HashMap<&'a Holder, u16> {
        let ranges: HashMap<_, _> = demand.wanted.iter().map(|(holder, range)| (holder, range)).collect();
        let mut chosen = HashMap::new();
        for (number, entry) in &self.0 {
            if let Some((holder, range)) = ranges.get_key_value(&entry.holder)
                && range.contains(number)
                && !demand.reserved.contains(number)
                && (entry.freed.is_none() || !chosen.contains_key(holder))
            {
                chosen.insert(*holder, *number);
            }
        }
        chosen
    }

    fn longest_rested(
        &self,
        namespace: &str,
        range: &RangeInclusive<u16>,
        demand: &Demand,
        now: Timestamp,
    ) -> Option<u16> {
        let own = self
            .0
            .range(range.clone())
            .filter(|(number, entry)| entry.holder.namespace == namespace && !demand.reserved.contains(number));
        let (freed, number) = own.filter_map(|(number, entry)| Some((entry.freed?, *number))).min()?;
        (now.duration_since(freed) >= SHORT_REST).then_some(number)
    }

    /// A port that has got no number in its range keeps the one that it has, so that it is still served.
    fn free_others(&mut self, chosen: &HashMap<&Holder, u16>, demand: &Demand, now: Timestamp) {
        let wanted: HashSet<_> = demand.wanted.iter().map(|(holder, _)| holder).collect();
        for (number, Entry { holder, freed }) in &mut self.0 {
            let is_unseen = demand
                .watched
                .as_ref()
                .is_some_and(|watched| *watched != holder.namespace);
            let is_kept = match chosen.get(&*holder) {
                Some(chosen) => chosen == number,
                None => wanted.contains(&*holder) || demand.dormant.contains(&holder.uid) || is_unseen,
            };
            if !is_kept {
                freed.get_or_insert(now);
            }
        }
    }
}

/// One line for each port: the replicas' number, the Gateway's port, namespace and UID, and when it was freed.
impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, Entry { holder, freed }) in &self.0 {
            write!(
                f,
                "{number} {} {} {}",
                port_name(holder.port),
                holder.namespace,
                holder.uid
            )?;
            match freed {
                Some(time) => writeln!(f, " {time:.0}")?,
                None => writeln!(f)?,
            }
        }
        Ok(())
    }
}

/// The name of a port in the ledger and in a Service, such as `tcp-443`.
pub fn port_name(port: Port) -> String {
    format!("{}-{}", port.transport.in_lower_case(), port.number)
}

pub fn port_of_name(name: &str) -> Option<Port> {
    let (transport, number) = name.split_once('-')?;
    Some(Port {
        transport: Transport::ALL
            .into_iter()
            .find(|each| each.in_lower_case() == transport)?,
        number: number.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each Gateway is written as its namespace and its UID, and wants port 80.
    fn demand(gateways: &[&str], range: RangeInclusive<u16>) -> Demand {
        let wanted = |text: &&str| {
            let (namespace, uid) = text.split_once(' ').unwrap();
            (
                Holder {
                    namespace: namespace.into(),
                    uid: uid.into(),
                    port: port_of_name("tcp-80").unwrap(),
                },
                range.clone(),
            )
        };
        Demand {
            wanted: gateways.iter().map(wanted).collect(),
            reserved: [2].into(),
            ..Demand::default()
        }
    }

    fn settled(before: &str, demand: Demand, time: &str) -> String {
        let mut ledger = Ledger::parse(before);
        ledger.settle(&demand, format!("2027-01-01T{time}:00Z").parse().unwrap());
        ledger.to_string()
    }

    #[test]
    fn a_freed_port_rests_for_an_hour_unless_its_own_namespace_needs_it() {
        let full = settled("", demand(&["x a", "y b", "z c"], 1..=3), "00:00");
        assert_eq!(full, "1 tcp-80 x a\n3 tcp-80 y b\n");
        let resting = settled(&full, demand(&["y b", "z c"], 1..=3), "00:00");
        assert_eq!(resting, "1 tcp-80 x a 2027-01-01T00:00:00Z\n3 tcp-80 y b\n");
        let later = |gateway, time| settled(&resting, demand(&["y b", gateway], 1..=3), time);
        assert_eq!(
            [later("z c", "00:59"), later("x d", "00:00"), later("x a", "00:00")],
            [&*resting, &resting, &full]
        );
        assert_eq!(later("x d", "00:01"), "1 tcp-80 x d\n3 tcp-80 y b\n");
        assert_eq!(later("z c", "01:00"), "1 tcp-80 z c\n3 tcp-80 y b\n");
    }

    #[test]
    fn a_port_is_kept_while_its_gateway_is_dormant_or_unseen_or_gets_no_other() {
        let before = "1 tcp-80 x a\n3 tcp-80 y b\n";
        let quiet = Demand {
            dormant: ["a".into()].into(),
            watched: Some("x".into()),
            ..Demand::default()
        };
        assert_eq!(settled(&format!("{before}junk"), quiet, "00:00"), before);
        assert_eq!(
            settled(before, demand(&["x a", "y b"], 5..=5), "00:00"),
            "1 tcp-80 x a 2027-01-01T00:00:00Z\n3 tcp-80 y b\n5 tcp-80 x a\n"
        );
    }

    #[test]
    fn one_namespace_cannot_take_the_range_and_all_together_fit_a_config_map() {
        let many = |namespace: &str| Vec::from_iter((0..1500).map(|uid| format!("{namespace:n<63} {uid:036}")));
        let lines = |before: &str, gateways: &[String]| {
            settled(
                before,
                demand(&Vec::from_iter(gateways.iter().map(String::as_str)), 10000..=29999),
                "00:00",
            )
        };
        let greedy = lines("", &[many("x"), vec!["y b".into()]].concat());
        assert_eq!(
            (greedy.lines().count(), greedy.lines().last()),
            (MAX_OF_NAMESPACE + 1, Some("11000 tcp-80 y b"))
        );
        let all = lines("", &["a", "b", "c", "d", "e", "f", "g", "h"].map(many).concat());
        let resting = lines(&all, &[]);
        assert!(resting.lines().count() == MAX_ENTRIES && resting.len() < 1_000_000);
    }
}
