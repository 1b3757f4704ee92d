//! The private network's DNS server, and a pod's `resolv.conf` that names it.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::sync::Arc;
use std::{fs, thread};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::network;

/// Where every name outside the cluster leads.
pub const OUTSIDE: Ipv4Addr = Ipv4Addr::new(198, 18, 255, 1);

const RESOLV_CONF: &str =
    "search tidegate.svc.cluster.local svc.cluster.local cluster.local\nnameserver 127.0.0.1\noptions ndots:5\n";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    #[default]
    Answering,
    Failing,
    Silent,
}

#[derive(Default)]
struct Zone {
    names: HashMap<String, IpAddr>,
    /// For the names under `cluster.local`.
    cluster: Health,
    /// For those that a cluster's DNS forwards.
    outside: Health,
}

pub struct Dns {
    zone: Arc<Mutex<Zone>>,
    _resolv_conf: NamedTempFile,
}

impl Dns {
    pub fn start() -> Self {
        let resolv_conf = NamedTempFile::new().unwrap();
        fs::write(&resolv_conf, RESOLV_CONF).unwrap();
        network::mount(&["--bind", resolv_conf.path().to_str().unwrap(), "/etc/resolv.conf"]);
        let dns = Self {
            zone: Arc::default(),
            _resolv_conf: resolv_conf,
        };
        let (socket, zone) = (UdpSocket::bind("127.0.0.1:53").unwrap(), dns.zone.clone());
        thread::spawn(move || {
            let mut query = [0; 1500];
            while let Ok((length, client)) = socket.recv_from(&mut query) {
                if let Some(answer) = answer(&query[..length], &zone.lock()) {
                    socket.send_to(&answer, client).unwrap();
                }
            }
        });
        dns
    }

    /// Makes a whole name, without its final dot, resolve to `address`.
    pub fn name(&self, name: impl Into<String>, address: impl Into<IpAddr>) {
        self.zone.lock().names.insert(name.into(), address.into());
    }

    pub fn clear(&self) {
        self.zone.lock().names.clear();
    }

    pub fn set_health(&self, health: Health) {
        self.set_health_apart(health, health);
    }

    pub fn set_health_apart(&self, cluster: Health, outside: Health) {
        let mut zone = self.zone.lock();
        (zone.cluster, zone.outside) = (cluster, outside);
    }
}

/// A known name resolves to its address. Any other resolves to [`OUTSIDE`], or to nothing if it ends in `.local`,
/// `.svc` or `.invalid`.
fn answer(query: &[u8], zone: &Zone) -> Option<Vec<u8>> {
    const HEADER: usize = 12;
    const NO_ERROR: u8 = 0x80;
    const SERVER_FAILURE: u8 = 0x82;
    const NO_SUCH_NAME: u8 = 0x83;
    const TYPE_A: u8 = 1;
    const TYPE_AAAA: u8 = 28;

    let (mut labels, mut at) = (Vec::new(), HEADER);
    while let length @ 1.. = usize::from(query[at]) {
        labels.push(String::from_utf8_lossy(&query[at + 1..][..length]).to_lowercase());
        at += length + 1;
    }
    let name = labels.join(".");
    let known = zone.names.get(&name);
    let exists = known.is_some() || ![".local", ".svc", ".invalid"].iter().any(|end| name.ends_with(end));
    let (kind, address) = match known.unwrap_or(&OUTSIDE.into()) {
        IpAddr::V4(address) => (TYPE_A, address.octets().to_vec()),
        IpAddr::V6(address) => (TYPE_AAAA, address.octets().to_vec()),
    };
    let code = match if name.ends_with(".cluster.local") {
        zone.cluster
    } else {
        zone.outside
    } {
        Health::Silent => return None,
        Health::Failing => SERVER_FAILURE,
        Health::Answering if exists => NO_ERROR,
        Health::Answering => NO_SUCH_NAME,
    };
    let answered = code == NO_ERROR && query[at + 1..at + 3] == [0, kind];
    let header = [0x81, code, 0, 1, 0, answered.into(), 0, 0, 0, 0];
    // A pointer to the question's name, the type, class IN, one second to live, and the address's length.
    let record = [
        &[0xc0, HEADER as u8, 0, kind, 0, 1, 0, 0, 0, 1, 0, address.len() as u8],
        &address[..],
    ]
    .concat();
    Some(
        [
            &query[..2],
            &header,
            &query[HEADER..at + 5],
            if answered { &record } else { &[] },
        ]
        .concat(),
    )
}
