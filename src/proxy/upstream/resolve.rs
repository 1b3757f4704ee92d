//! Names to addresses, for the destinations that a tenant names. Every answer is checked before it is dialled.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hickory_resolver::net::NetError;
use hickory_resolver::proto::rr::Name;
use lru::LruCache;
use tokio::time::timeout;

use super::dns::{Dns, Order, Records, SystemDns};
use crate::model::global::Global;

const REMEMBERED_NAMES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(1023);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a name that has resolved before waits for DNS, before its last answer is used.
const MAX_REFRESH: Duration = Duration::from_secs(1);
/// One request waits for such a name, and the others do not. While DNS fails, one does so this often.
const OUTAGE_RETRY: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unresolved {
    #[error("the name has no address")]
    NoSuchName,
    #[error("DNS failed: {0}")]
    Unavailable(String),
    #[error("its addresses are in deniedUpstreamCIDRs")]
    Denied,
}

impl From<NetError> for Unresolved {
    fn from(error: NetError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

pub struct Resolver<D = SystemDns> {
    dns: D,
    last_answers: RefCell<LruCache<Question, LastAnswer>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Question {
    host: String,
    order: Order,
    ipv6: bool,
}

/// Serves until its records expire, and then through an outage of DNS.
#[derive(Clone)]
struct LastAnswer {
    records: Records,
    /// Which of the host's candidates has them.
    candidate: usize,
    in_outage: bool,
}

impl<D: Default> Default for Resolver<D> {
    fn default() -> Self {
        Self {
            dns: D::default(),
            last_answers: RefCell::new(LruCache::sparse(REMEMBERED_NAMES)),
        }
    }
}

impl<D: Dns> Resolver<D> {
    /// The addresses that may be dialled, sorted; never none.
    pub async fn resolve(
        &self,
        host: &str,
        port: u16,
        order: Order,
        global: &Global,
    ) -> Result<Vec<SocketAddr>, Unresolved> {
        let found = match host.trim_matches(['[', ']']).parse() {
            Ok(address) => vec![address],
            Err(_) => {
                self.look_up(Question {
                    host: host.into(),
                    order,
                    ipv6: global.resolve_ipv6,
                })
                .await?
            }
        };
        let permitted = found
            .into_iter()
            .map(|ip| ip.to_canonical())
            .filter(|ip| !global.denied_upstreams.contains(*ip));
        let mut addresses: Vec<_> = permitted.map(|ip| SocketAddr::new(ip, port)).collect();
        addresses.sort_unstable();
        if addresses.is_empty() {
            Err(Unresolved::Denied)
        } else {
            Ok(addresses)
        }
    }

    async fn look_up(&self, question: Question) -> Result<Vec<IpAddr>, Unresolved> {
        let remember = |answer: LastAnswer| {
            self.last_answers.borrow_mut().put(question.clone(), answer.clone());
            answer.records.addresses
        };
        let last = self.last_answers.borrow_mut().get(&question).cloned();
        if let Some(last) = last.as_ref().filter(|last| Instant::now() < last.records.valid_until) {
            return Ok(last.records.addresses.clone());
        }
        let names = self.dns.candidates(&question.host, question.order)?;
        if let Some(mut last) = last {
            last.records.valid_until = Instant::now() + OUTAGE_RETRY;
            remember(last.clone());
            // Later candidates are not asked: while the cluster's DNS fails, `web.dev` must not become the public host.
            let preferred = names.get(..=last.candidate).unwrap_or(&names);
            match self.search(preferred, question.ipv6, MAX_REFRESH).await {
                Ok(answer) => return Ok(remember(answer)),
                // A name that is known to be gone must not come back with the next outage.
                Err(Unresolved::NoSuchName) => drop(self.last_answers.borrow_mut().pop(&question)),
                Err(error) => {
                    if !last.in_outage {
                        tracing::warn!(name = question.host, %error, "an upstream name keeps its last addresses");
                    }
                    return Ok(remember(LastAnswer {
                        in_outage: true,
                        ..last
                    }));
                }
            }
        }
        self.search(&names, question.ipv6, LOOKUP_TIMEOUT).await.map(remember)
    }

    /// Asks for one name after another. One that is slow holds up the next only for its share of `time_limit`, and can
    /// still answer after that. There is no such name only if DNS says so of each.
    async fn search(&self, names: &[Name], ipv6: bool, time_limit: Duration) -> Result<LastAnswer, Unresolved> {
        let share = time_limit.div_f64(names.len() as f64 + 1.0);
        let mut unasked = names
            .iter()
            .enumerate()
            .map(async |(at, name)| (at, self.dns.look_up(name, ipv6).await));
        let (mut asked, mut failure) = (FuturesUnordered::new(), Unresolved::NoSuchName);
        let search = async {
            loop {
                asked.extend(unasked.next());
                match timeout(share, asked.next()).await {
                    Ok(Some((candidate, Ok(Some(records))))) => {
                        return Ok(LastAnswer {
                            records,
                            candidate,
                            in_outage: false,
                        });
                    }
                    Ok(Some((_, Err(error)))) => failure = error.into(),
                    Ok(Some((_, Ok(None)))) | Err(_) => {}
                    Ok(None) => return Err(failure),
                }
            }
        };
        timeout(time_limit, search)
            .await
            .unwrap_or_else(|_| Err(Unresolved::Unavailable("timed out".into())))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::base::ranges::parse_range;

    /// A host's candidates are `first.` and `second.`. Each has an address, or has none, or is missing and then fails.
    #[derive(Default)]
    struct Stub(RefCell<HashMap<String, Option<Vec<IpAddr>>>>);

    impl Stub {
        fn set(&self, answers: [&str; 2]) {
            let known = ["first.", "second."]
                .into_iter()
                .zip(answers)
                .filter(|(_, answer)| *answer != "fails");
            let addresses = |answer: &str| answer.split(' ').map(|address| address.parse().ok()).collect();
            self.0
                .replace(known.map(|(name, answer)| (name.into(), addresses(answer))).collect());
        }
    }

    impl Dns for Stub {
        fn candidates(&self, _: &str, _: Order) -> Result<Vec<Name>, NetError> {
            Ok(vec!["first.".parse()?, "second.".parse()?])
        }

        async fn look_up(&self, name: &Name, _: bool) -> Result<Option<Records>, NetError> {
            let addresses = self
                .0
                .borrow()
                .get(&name.to_string())
                .cloned()
                .ok_or(NetError::from("down"))?;
            Ok(addresses.map(|addresses| Records {
                addresses,
                valid_until: Instant::now(),
            }))
        }
    }

    async fn resolve(resolver: &Resolver<Stub>, host: &str) -> Result<Vec<SocketAddr>, Unresolved> {
        resolver.resolve(host, 80, Order::ResolvConf, &global()).await
    }

    fn global() -> Global {
        let denied = crate::model::global::DENIED_UPSTREAMS
            .split(',')
            .map(|range| parse_range(range.trim()).unwrap());
        Global {
            denied_upstreams: denied.collect::<Vec<_>>().into(),
            ..Global::default()
        }
    }

    #[tokio::test]
    async fn denied_ranges_hold_after_dns_and_in_mapped_form() {
        let resolver = Resolver::<Stub>::default();
        for address in [
            "127.0.0.1",
            "127.8.9.1",
            "169.254.1.1",
            "0.0.0.0",
            "::",
            "::1",
            "fe80::1",
            "::ffff:127.0.0.1",
            "::ffff:a9fe:101",
        ] {
            resolver.dns.set([address, "none"]);
            for host in [address, &format!("[{address}]"), "name"] {
                assert_eq!(resolve(&resolver, host).await, Err(Unresolved::Denied), "{host}");
            }
        }
        resolver.dns.set(["127.0.0.1 192.0.2.1", "none"]);
        assert_eq!(
            resolve(&resolver, "name").await,
            Ok(vec!["192.0.2.1:80".parse().unwrap()])
        );
    }

    #[tokio::test]
    async fn the_last_answer_serves_until_dns_says_otherwise() {
        let (one, two, down) = ("192.0.2.1", "192.0.2.2", "DNS failed: down");
        let resolver = Resolver::<Stub>::default();
        for (answers, expected) in [
            (["none", "none"], "the name has no address"),
            (["fails", "none"], down),
            (["fails", two], two),
            (["none", "fails"], two),
            ([one, two], one),
            (["fails", two], one),
            (["none", two], two),
            (["none", "none"], "the name has no address"),
            (["fails", "fails"], down),
        ] {
            resolver.dns.set(answers);
            for (_, last) in resolver.last_answers.borrow_mut().iter_mut() {
                last.records.valid_until = Instant::now();
            }
            let found = resolve(&resolver, "name").await;
            let found = found.map_or_else(|error| error.to_string(), |found| found[0].ip().to_string());
            assert_eq!(found, expected, "{answers:?}");
        }
    }
}
