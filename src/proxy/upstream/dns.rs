//! The servers and the search list of `/etc/resolv.conf`.

use std::cell::OnceCell;
use std::net::IpAddr;
use std::time::Instant;

use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Hosts, TokioResolver, system_conf};

/// Where a name as it is written comes among the same name under each search domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Last, if it has fewer dots than `ndots`. So in a pod `web.dev` is a Service before it is a public host.
    ResolvConf,
    /// First, since nginx's own resolver asks for nothing else.
    AsWrittenFirst,
}

#[derive(Clone)]
pub struct Records {
    pub addresses: Vec<IpAddr>,
    pub valid_until: Instant,
}

pub trait Dns {
    /// The absolute names that `host` may stand for, the preferred one first.
    fn candidates(&self, host: &str, order: Order) -> Result<Vec<Name>, NetError>;

    /// `None` when DNS says that the name has no address.
    async fn look_up(&self, name: &Name, ipv6: bool) -> Result<Option<Records>, NetError>;
}

/// The system's resolver. Its files are read on first use.
#[derive(Default)]
pub struct SystemDns(OnceCell<Client>);

struct Client {
    resolver: TokioResolver,
    search: Vec<Name>,
    hosts: Hosts,
}

impl SystemDns {
    fn client(&self) -> Result<&Client, NetError> {
        if let Some(client) = self.0.get() {
            return Ok(client);
        }
        let (config, options) = system_conf::read_system_conf()?;
        let search = config.search.iter().chain(&config.domain).cloned().collect();
        let builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
        let resolver = builder.with_options(options).build()?;
        Ok(self.0.get_or_init(|| Client {
            resolver,
            search,
            hosts: Hosts::from_system().unwrap_or_default(),
        }))
    }
}

impl Dns for SystemDns {
    fn candidates(&self, host: &str, order: Order) -> Result<Vec<Name>, NetError> {
        let Client {
            resolver,
            search,
            hosts,
        } = self.client()?;
        let written = Name::from_str_relaxed(host)?;
        let absolute = written.clone().append_domain(&Name::root())?;
        let is_listed = |kind| {
            hosts
                .lookup_static_host(&Query::query(absolute.clone(), kind))
                .is_some()
        };
        if written.is_fqdn() || written.is_localhost() || is_listed(RecordType::A) || is_listed(RecordType::AAAA) {
            return Ok(vec![absolute]);
        }
        let mut names: Vec<_> = search
            .iter()
            .filter_map(|domain| written.clone().append_domain(domain).ok())
            .collect();
        let is_short = order == Order::ResolvConf && host.matches('.').count() < resolver.options().ndots;
        names.insert(if is_short { names.len() } else { 0 }, absolute);
        Ok(names)
    }

    /// hickory's own `lookup_ip` reports only its last error, which would turn an outage into "no such name".
    async fn look_up(&self, name: &Name, ipv6: bool) -> Result<Option<Records>, NetError> {
        let kinds: &[_] = if ipv6 {
            &[RecordType::A, RecordType::AAAA]
        } else {
            &[RecordType::A]
        };
        for &kind in kinds {
            let found = match self.client()?.resolver.lookup(name.clone(), kind).await {
                Err(error) if error.is_no_records_found() => continue,
                other => other?,
            };
            let addresses: Vec<_> = found
                .answers()
                .iter()
                .filter_map(|record| record.data.ip_addr())
                .collect();
            if !addresses.is_empty() {
                return Ok(Some(Records {
                    addresses,
                    valid_until: found.valid_until(),
                }));
            }
        }
        Ok(None)
    }
}
