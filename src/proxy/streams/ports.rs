//! The listening ports that follow the snapshot, such as those of TCP and UDP services. One that cannot be bound is
//! tried again.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{datagrams, udp};
use crate::model::listener::ListenerId;
use crate::model::streams::{Port, Transport};
use crate::proxy::Shared;
use crate::proxy::downstream::listener::{ListenSocket, or_ipv4};

const RETRY_EVERY: Duration = Duration::from_secs(1);

/// A socket on its way to a worker.
pub enum Bound {
    Tcp(Arc<ListenSocket>, CancellationToken),
    Udp(udp::Bound),
}

pub struct Ports {
    addresses: Vec<IpAddr>,
    /// The TCP ports of the replica's other listeners.
    reserved: Vec<u16>,
    /// Dropping a guard closes the port.
    open: Mutex<BTreeMap<Port, DropGuard>>,
    bound: mpsc::UnboundedSender<Bound>,
    /// A sentence for each port that is declared and not open.
    pub unbound: watch::Sender<Vec<String>>,
}

impl Ports {
    pub fn new(mut addresses: Vec<IpAddr>, reserved: Vec<u16>, bound: mpsc::UnboundedSender<Bound>) -> Self {
        addresses.sort_unstable();
        addresses.dedup();
        // A port cannot be bound both on every address and on one of them.
        let covers =
            |wide: &IpAddr, one: &IpAddr| wide != one && wide.is_unspecified() && (wide.is_ipv6() || one.is_ipv4());
        let widest = addresses
            .iter()
            .filter(|one| !addresses.iter().any(|wide| covers(wide, one)));

        Self {
            addresses: widest.copied().collect(),
            reserved,
            open: Mutex::default(),
            bound,
            unbound: watch::Sender::default(),
        }
    }

    /// Opens and closes ports to match the snapshot. They are bound by the time it returns.
    pub fn follow(&self, shared: &Shared) {
        let mut open = self.open.lock();
        let snapshot = shared.snapshot.load();
        open.retain(|port, _| snapshot.listeners.contains_key(&ListenerId::Port(*port)));
        let mut unbound = Vec::new();
        for listener in snapshot.listeners.keys() {
            if let ListenerId::Port(port) = listener
                && !open.contains_key(port)
                && !shared.draining.is_cancelled()
            {
                match self.bind(*port, shared) {
                    Ok(guard) => _ = open.insert(*port, guard),
                    Err(cause) => unbound.push(format!("{port}: {cause}")),
                }
            }
        }
        shared.telemetry.count_unbound_ports(unbound.len());
        self.unbound.send_if_modified(|before| {
            if *before == unbound {
                return false;
            }
            for failure in unbound.iter().filter(|failure| !before.contains(failure)) {
                tracing::error!("cannot listen on {failure}; retrying");
            }
            *before = unbound;
            true
        });
    }

    pub async fn retry(&self, shared: &Shared) {
        let mut unbound = self.unbound.subscribe();
        while unbound.wait_for(|failures| !failures.is_empty()).await.is_ok() {
            tokio::time::sleep(RETRY_EVERY).await;
            self.follow(shared);
        }
    }

    /// Binds the port on all of the addresses, or on none.
    fn bind(&self, port: Port, shared: &Shared) -> Result<DropGuard, String> {
        // A drain stops a TCP listener at once, while a UDP socket still has its sessions to serve.
        let removed = match port.transport {
            Transport::Tcp if self.reserved.contains(&port.number) => {
                return Err("it is reserved for one of tidegate's own listeners".into());
            }
            Transport::Tcp => shared.draining.child_token(),
            Transport::Udp => CancellationToken::new(),
        };
        let bind = |ip: &IpAddr| {
            let (address, removed) = (SocketAddr::new(*ip, port.number), removed.clone());
            match port.transport {
                Transport::Tcp => ListenSocket::of_service(address, port).map(|it| Bound::Tcp(Arc::new(it), removed)),
                Transport::Udp => {
                    or_ipv4(address, datagrams::bind).map(|socket| Bound::Udp(udp::Bound { socket, port, removed }))
                }
            }
        };
        let sockets = self
            .addresses
            .iter()
            .map(bind)
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| error.to_string())?;
        for socket in sockets {
            // This fails only during a drain, when nothing accepts any more.
            let _ = self.bound.send(socket);
        }
        tracing::info!("serving {port}");
        Ok(removed.drop_guard())
    }
}
