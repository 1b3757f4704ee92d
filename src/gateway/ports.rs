//! The ledger of ports: which port of the replicas stands for each port of each Gateway.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};

use crate::model::streams::{Port, Transport};

/// How long a port that was freed goes to no other Gateway. A node that lags may still send the old one's traffic there.
const REST: SignedDuration = SignedDuration::from_hours(1);

/// A port of one Gateway. The UID tells it from a later Gateway of the same name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Holder {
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

    /// Enters a port that is known to be in use, unless the ledger has that number or that port.
    pub fn restore(&mut self, number: u16, holder: Holder) {
        if self.0.values().all(|entry| entry.holder != holder) {
            self.0.entry(number).or_insert(Entry { holder, freed: None });
        }
    }

    /// Frees what is no longer wanted, and gives a number to each port that lacks one, as far as its range has any.
    pub fn settle(&mut self, demand: &Demand, now: Timestamp) {
        let mut open: HashMap<_, _> = demand.wanted.iter().map(|(holder, range)| (holder, range)).collect();
        self.0
            .retain(|_, entry| entry.freed.is_none_or(|freed| now.duration_since(freed) < REST));
        // The numbers in use come first, so that none is given up for one that rests.
        let mut entries = Vec::from_iter(&mut self.0);
        entries.sort_by_key(|(_, entry)| entry.freed.is_some());
        for (number, entry) in entries {
            let fits = open.get(&entry.holder).is_some_and(|range| range.contains(number))
                && !demand.reserved.contains(number);
            if fits {
                open.remove(&entry.holder);
                entry.freed = None;
            } else if !demand.dormant.contains(&entry.holder.uid) {
                entry.freed.get_or_insert(now);
            }
        }
        let mut unused = HashMap::new();
        for (holder, range) in demand.wanted.iter().filter(|(holder, _)| open.contains_key(holder)) {
            let candidates = unused.entry(range).or_insert_with(|| range.clone());
            if let Some(number) = candidates.find(|each| !self.0.contains_key(each) && !demand.reserved.contains(each))
            {
                self.0.insert(
                    number,
                    Entry {
                        holder: holder.clone(),
                        freed: None,
                    },
                );
            }
        }
    }
}

/// One line for each port: the replicas' number, the Gateway's port, its UID, and when it was freed.
impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, Entry { holder, freed }) in &self.0 {
            write!(f, "{number} {} {}", port_name(holder.port), holder.uid)?;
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

    fn settled(before: &str, wanted: &[&str], dormant: &[&str], time: &str) -> String {
        let holder = |uid: &&str| {
            (
                Holder {
                    uid: (*uid).into(),
                    port: port_of_name("tcp-80").unwrap(),
                },
                20000..=20002,
            )
        };
        let demand = Demand {
            wanted: wanted.iter().map(holder).collect(),
            dormant: dormant.iter().map(|uid| (*uid).into()).collect(),
            reserved: [20001].into(),
        };
        let mut ledger = Ledger::parse(before);
        ledger.settle(&demand, format!("2027-01-01T{time}:00Z").parse().unwrap());
        ledger.to_string()
    }

    #[test]
    fn a_freed_port_rests_for_an_hour_unless_its_gateway_wants_it_back() {
        let full = settled("", &["a", "b", "c"], &[], "00:00");
        assert_eq!(full, "20000 tcp-80 a\n20002 tcp-80 b\n");
        let resting = settled(&full, &["b", "c"], &[], "00:00");
        assert_eq!(resting, "20000 tcp-80 a 2027-01-01T00:00:00Z\n20002 tcp-80 b\n");
        assert_eq!(settled(&resting, &["b", "c"], &[], "00:59"), resting);
        assert_eq!(settled(&resting, &["a", "b"], &[], "00:59"), full);
        assert_eq!(
            settled(&resting, &["b", "c"], &[], "01:00"),
            "20000 tcp-80 c\n20002 tcp-80 b\n"
        );
    }

    #[test]
    fn a_dormant_gateway_keeps_its_ports_and_a_reserved_one_is_given_up() {
        assert_eq!(settled("20000 tcp-80 a\n", &[], &["a"], "00:00"), "20000 tcp-80 a\n");
        assert_eq!(
            settled("20001 tcp-80 a\njunk\n", &["a"], &[], "00:00"),
            "20000 tcp-80 a\n20001 tcp-80 a 2027-01-01T00:00:00Z\n"
        );
    }
}
