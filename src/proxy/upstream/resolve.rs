//! Names to addresses, for the destinations that a tenant names. Every answer is checked before it is dialled.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use hickory_resolver::TokioResolver;
use hickory_resolver::config::LookupIpStrategy;
use lru::LruCache;

use crate::model::global::Global;

const REMEMBERED_NAMES: NonZeroUsize = NonZeroUsize::MIN.saturating_add(1023);
const LONGEST_LOOKUP: Duration = Duration::from_secs(10);
/// How long a name that has resolved before waits for DNS, before its last answer is used.
const LONGEST_REFRESH: Duration = Duration::from_secs(1);
/// While DNS fails for such a name, one request waits for it this often, and the others do not.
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

pub trait Dns {
    async fn look_up(&self, name: &str, ipv6: bool) -> Result<Vec<IpAddr>, Unresolved>;
}

/// The servers of `/etc/resolv.conf`. One client is made on first use for each setting of `disableIPv6DNS`.
#[derive(Default)]
pub struct SystemDns([RefCell<Option<TokioResolver>>; 2]);

impl SystemDns {
    fn client(&self, ipv6: bool) -> Result<TokioResolver, hickory_resolver::net::NetError> {
        let mut held = self.0[usize::from(ipv6)].borrow_mut();
        if let Some(client) = &*held {
            return Ok(client.clone());
        }
        let mut builder = TokioResolver::builder_tokio()?;
        builder.options_mut().ip_strategy =
            if ipv6 { LookupIpStrategy::Ipv4thenIpv6 } else { LookupIpStrategy::Ipv4Only };
        // The name as it is comes first, and the search domains only after that.
        builder.options_mut().ndots = 0;
        Ok(held.insert(builder.build()?).clone())
    }
}

impl Dns for SystemDns {
    async fn look_up(&self, name: &str, ipv6: bool) -> Result<Vec<IpAddr>, Unresolved> {
        match async { self.client(ipv6)?.lookup_ip(name).await }.await {
            Ok(found) => Ok(found.iter().collect()),
            Err(error) if error.is_no_records_found() => Err(Unresolved::NoSuchName),
            Err(error) => Err(Unresolved::Unavailable(error.to_string())),
        }
    }
}

pub struct Resolver<D = SystemDns> {
    dns: D,
    last_answers: RefCell<LruCache<String, LastAnswer>>,
}

/// Serves through an outage of DNS.
#[derive(Clone)]
struct LastAnswer {
    addresses: Vec<IpAddr>,
    /// During one, when DNS is next asked.
    retry: Option<Instant>,
}

impl<D: Default> Default for Resolver<D> {
    fn default() -> Self {
        Self { dns: D::default(), last_answers: RefCell::new(LruCache::sparse(REMEMBERED_NAMES)) }
    }
}

impl<D: Dns> Resolver<D> {
    /// The addresses that may be dialled, sorted; never none.
    pub async fn resolve(&self, host: &str, port: u16, global: &Global) -> Result<Vec<SocketAddr>, Unresolved> {
        let found = match host.trim_matches(['[', ']']).parse() {
            Ok(address) => vec![address],
            Err(_) => self.look_up(host, global.resolve_ipv6).await?,
        };
        let permitted =
            found.into_iter().map(|ip| ip.to_canonical()).filter(|ip| !global.denied_upstreams.contains(*ip));
        let mut addresses: Vec<_> = permitted.map(|ip| SocketAddr::new(ip, port)).collect();
        addresses.sort_unstable();
        if addresses.is_empty() { Err(Unresolved::Denied) } else { Ok(addresses) }
    }

    async fn look_up(&self, host: &str, ipv6: bool) -> Result<Vec<IpAddr>, Unresolved> {
        let remember =
            |addresses, retry| self.last_answers.borrow_mut().put(host.into(), LastAnswer { addresses, retry });
        let last = self.last_answers.borrow_mut().get(host).cloned();
        if let Some(LastAnswer { addresses, retry: Some(retry) }) = &last {
            if Instant::now() < *retry {
                return Ok(addresses.clone());
            }
            remember(addresses.clone(), Some(Instant::now() + OUTAGE_RETRY));
        }
        let patience = if last.is_some() { LONGEST_REFRESH } else { LONGEST_LOOKUP };
        let answer = tokio::time::timeout(patience, self.dns.look_up(host, ipv6)).await;
        match (answer.unwrap_or_else(|_| Err(Unresolved::Unavailable("timed out".into()))), last) {
            (Err(error @ Unresolved::Unavailable(_)), Some(last)) => {
                let before = remember(last.addresses.clone(), Some(Instant::now() + OUTAGE_RETRY));
                if before.is_none_or(|before| before.retry.is_none()) {
                    tracing::warn!(name = host, %error, "an upstream name keeps its last addresses");
                }
                Ok(last.addresses)
            }
            (Ok(found), Some(last)) if last.retry.is_none() && last.addresses == found => Ok(found),
            (Ok(found), _) => {
                remember(found.clone(), None);
                Ok(found)
            }
            (Err(error), _) => {
                // A name that is known to be gone must not come back with the next outage.
                if error == Unresolved::NoSuchName {
                    self.last_answers.borrow_mut().pop(host);
                }
                Err(error)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::model::ranges::parse_range;

    /// A name is its addresses, with `+` between them.
    #[derive(Default)]
    struct Stub {
        down: Cell<bool>,
    }

    impl Dns for Stub {
        async fn look_up(&self, name: &str, _: bool) -> Result<Vec<IpAddr>, Unresolved> {
            if self.down.get() {
                return Err(Unresolved::Unavailable("down".into()));
            }
            Ok(name.trim_end_matches(".test").split('+').map(|address| address.parse().unwrap()).collect())
        }
    }

    fn global() -> Global {
        let denied = crate::model::global::DENIED_UPSTREAMS.split(',').map(|range| parse_range(range.trim()).unwrap());
        Global { denied_upstreams: denied.collect::<Vec<_>>().into(), ..Global::default() }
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
            for host in [address.to_owned(), format!("[{address}]"), format!("{address}.test")] {
                assert_eq!(resolver.resolve(&host, 80, &global()).await, Err(Unresolved::Denied), "{host}");
            }
        }
        let mixed = resolver.resolve("127.0.0.1+192.0.2.1.test", 80, &global()).await;
        assert_eq!(mixed, Ok(vec!["192.0.2.1:80".parse().unwrap()]));
    }

    #[tokio::test]
    async fn the_last_answer_serves_through_an_outage() {
        let resolver = Resolver::<Stub>::default();
        let before = resolver.resolve("192.0.2.1.test", 80, &global()).await.unwrap();
        resolver.dns.down.set(true);
        assert_eq!(resolver.resolve("192.0.2.1.test", 80, &global()).await, Ok(before));
        assert!(resolver.resolve("192.0.2.2.test", 80, &global()).await.is_err());
    }
}
