//! The next snapshot, while it is being compiled.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::attached::Attached;
use crate::base::sharded::Sharded;
use crate::config::redirect_port::RedirectPort;
use crate::model::backend::{Backend, BackendKey};
use crate::model::global::Global;
use crate::model::hosts::table::HostTable;
use crate::model::listener::{Listener, ListenerId};
use crate::model::snapshot::Snapshot;
use crate::model::streams::StreamService;

/// The parts of the next snapshot, which the compiler edits in place.
#[derive(Debug, Default)]
pub struct Draft {
    pub global: Arc<Global>,
    /// The hosts of all Ingresses, which the HTTP and HTTPS listeners share.
    pub table: HostTable,
    pub stream_services: Vec<Arc<StreamService>>,
    pub redirect_port: Option<RedirectPort>,
    pub backends: Sharded<Arc<Backend>, BackendKey>,
}

impl Draft {
    pub fn snapshot(&self) -> Snapshot {
        let hosts = Arc::new(self.table.clone());
        let mut listeners = BTreeMap::from([
            (
                ListenerId::Http,
                Listener::Http {
                    hosts: hosts.clone(),
                    is_tls: false,
                },
            ),
            (ListenerId::Https, Listener::Http { hosts, is_tls: true }),
        ]);
        for service in &self.stream_services {
            listeners.insert(ListenerId::Port(service.port), Listener::Relay(service.clone()));
        }
        if let Some(RedirectPort { port, hosts }) = self.redirect_port.clone() {
            listeners.insert(ListenerId::Port(port), Listener::Http { hosts, is_tls: false });
        }
        Snapshot {
            global: self.global.clone(),
            listeners,
            backends: self.backends.clone(),
            stub: Attached::default(),
        }
    }
}
