//! The listeners behind every Service, and the DNS server that names them.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use super::case::{ScriptedReply, content};
use crate::support::{Backend, Message, Reply, network};

/// Where every name outside the cluster leads.
pub const OUTSIDE: Ipv4Addr = Ipv4Addr::new(198, 18, 255, 1);

pub struct Seen {
    pub service: String,
    pub pod: usize,
    pub request: Message,
}

#[derive(Default)]
struct Script {
    replies: BTreeMap<String, ScriptedReply>,
    seen: Vec<Seen>,
}

pub struct Pods {
    script: Arc<Mutex<Script>>,
    names: Arc<Mutex<HashMap<String, IpAddr>>>,
    listeners: Vec<Backend>,
    _resolv_conf: NamedTempFile,
}

impl Pods {
    pub fn start() -> Self {
        let resolv_conf = NamedTempFile::new().unwrap();
        fs::write(&resolv_conf, "nameserver 127.0.0.1\n").unwrap();
        network::mount(&["--bind", resolv_conf.path().to_str().unwrap(), "/etc/resolv.conf"]);
        let names = Arc::<Mutex<HashMap<_, _>>>::default();
        let (socket, known) = (UdpSocket::bind("127.0.0.1:53").unwrap(), names.clone());
        thread::spawn(move || {
            let mut query = [0; 1500];
            while let Ok((length, client)) = socket.recv_from(&mut query) {
                socket.send_to(&answer(&query[..length], &known.lock()), client).unwrap();
            }
        });
        Self { script: Arc::default(), names, listeners: Vec::new(), _resolv_conf: resolv_conf }
    }

    pub fn listen(&mut self, address: impl Into<IpAddr>, port: u16, service: &str, pod: usize) {
        let (script, service) = (self.script.clone(), service.to_owned());
        self.listeners.push(Backend::replying_at((address, port).into(), move |request| {
            let mut script = script.lock();
            script.seen.push(Seen { service: service.clone(), pod, request: request.clone() });
            let name = service.trim_end_matches("@cluster-ip");
            let scripted = script.replies.get(&format!("{name}.{pod}")).or(script.replies.get(name));
            reply(&scripted.cloned().unwrap_or_default(), name)
        }));
    }

    /// Makes names that begin with `SERVICE.NAMESPACE` resolve to `address`.
    pub fn name(&self, name: String, address: impl Into<IpAddr>) {
        self.names.lock().insert(name, address.into());
    }

    pub fn answer_with(&self, replies: &BTreeMap<String, ScriptedReply>) {
        *self.script.lock() = Script { replies: replies.clone(), seen: Vec::new() };
    }

    pub fn take_seen(&self) -> Vec<Seen> {
        std::mem::take(&mut self.script.lock().seen)
    }

    pub fn clear(&mut self) {
        self.listeners.clear();
        self.names.lock().clear();
    }
}

fn reply(scripted: &ScriptedReply, service: &str) -> Reply {
    let reply = if scripted.close { Reply::hang_up() } else { Reply::status(scripted.status.unwrap_or(200)) };
    let reply = scripted.headers.0.iter().fold(reply, |reply, (name, value)| reply.header(name, value));
    let body = content(scripted.size, scripted.body.as_deref(), &format!("from {service}"));
    reply.body(body).after(Duration::from_secs_f64(scripted.delay))
}

/// A Service resolves to its cluster address, `*.invalid` to nothing, and any other name to [`OUTSIDE`].
fn answer(query: &[u8], names: &HashMap<String, IpAddr>) -> Vec<u8> {
    const HEADER: usize = 12;
    const NO_ERROR: u8 = 0x80;
    const NO_SUCH_NAME: u8 = 0x83;
    const TYPE_A: u8 = 1;
    const TYPE_AAAA: u8 = 28;

    let (mut labels, mut at) = (Vec::new(), HEADER);
    while let length @ 1.. = usize::from(query[at]) {
        labels.push(String::from_utf8_lossy(&query[at + 1..][..length]).to_lowercase());
        at += length + 1;
    }
    let exists = labels.last().is_none_or(|label| label != "invalid");
    labels.truncate(2);
    let (kind, address) = match names.get(&labels.join(".")).unwrap_or(&OUTSIDE.into()) {
        IpAddr::V4(address) => (TYPE_A, address.octets().to_vec()),
        IpAddr::V6(address) => (TYPE_AAAA, address.octets().to_vec()),
    };
    let answered = exists && query[at + 1..at + 3] == [0, kind];
    let header = [0x81, if exists { NO_ERROR } else { NO_SUCH_NAME }, 0, 1, 0, answered.into(), 0, 0, 0, 0];
    // A pointer to the question's name, the type, class IN, one second to live, and the address's length.
    let record = [&[0xc0, HEADER as u8, 0, kind, 0, 1, 0, 0, 0, 1, 0, address.len() as u8], &address[..]].concat();
    [&query[..2], &header, &query[HEADER..at + 5], if answered { &record } else { &[] }].concat()
}
