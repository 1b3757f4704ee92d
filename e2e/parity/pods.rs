//! The listeners behind every Service, and the DNS server that names them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::case::{ScriptedReply, content};
pub use crate::support::dns::OUTSIDE;
use crate::support::{Backend, Dns, Message, Reply};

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
    dns: Dns,
    listeners: Vec<Backend>,
}

impl Pods {
    pub fn start() -> Self {
        Self {
            script: Arc::default(),
            dns: Dns::start(),
            listeners: Vec::new(),
        }
    }

    pub fn listen(&mut self, address: impl Into<IpAddr>, port: u16, service: &str, pod: usize) {
        let (script, service) = (self.script.clone(), service.to_owned());
        self.listeners
            .push(Backend::replying_at((address, port).into(), move |request| {
                let mut script = script.lock();
                script.seen.push(Seen {
                    service: service.clone(),
                    pod,
                    request: request.clone(),
                });
                let name = service.trim_end_matches("@cluster-ip");
                let scripted = script
                    .replies
                    .get(&format!("{name}.{pod}"))
                    .or(script.replies.get(name));
                reply(&scripted.cloned().unwrap_or_default(), name)
            }));
    }

    /// Makes a whole name resolve to `address`.
    pub fn name(&self, name: String, address: impl Into<IpAddr>) {
        self.dns.name(name, address);
    }

    pub fn answer_with(&self, replies: &BTreeMap<String, ScriptedReply>) {
        *self.script.lock() = Script {
            replies: replies.clone(),
            seen: Vec::new(),
        };
    }

    pub fn take_seen(&self) -> Vec<Seen> {
        std::mem::take(&mut self.script.lock().seen)
    }

    pub fn clear(&mut self) {
        self.listeners.clear();
        self.dns.clear();
    }
}

fn reply(scripted: &ScriptedReply, service: &str) -> Reply {
    let reply = if scripted.close {
        Reply::hang_up()
    } else {
        Reply::status(scripted.status.unwrap_or(200))
    };
    let reply = scripted
        .headers
        .0
        .iter()
        .fold(reply, |reply, (name, value)| reply.header(name, value));
    let body = content(scripted.size, scripted.body.as_deref(), &format!("from {service}"));
    reply.body(body).after(Duration::from_secs_f64(scripted.delay))
}
