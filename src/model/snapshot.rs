//! One consistent configuration. A request is routed by the snapshot that was current when it arrived.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use super::backend::{Backend, BackendKey};
use super::global::Global;
use super::hosts::table::HostTable;
use super::listener::{Listener, ListenerId};
use super::streams::{Port, StreamService};
use crate::base::attached::Attached;
use crate::base::sharded::Sharded;

/// Everything that the proxy serves at one moment.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub global: Arc<Global>,
    pub listeners: BTreeMap<ListenerId, Listener>,
    pub backends: Sharded<Arc<Backend>, BackendKey>,
    pub stub: Attached,
}

impl Snapshot {
    /// This snapshot's global settings alone, for a request that waits and must not keep the rest alive.
    pub fn stub(self: &Arc<Self>) -> &Arc<Self> {
        static EMPTY: LazyLock<Snapshot> = LazyLock::new(Snapshot::default);
        let make = || {
            Arc::new(Self {
                global: self.global.clone(),
                ..EMPTY.clone()
            })
        };
        self.stub.get_or_init(make).unwrap_or(self)
    }

    /// The hosts of a listener. One that is gone has none, so its open connections get 404.
    pub fn hosts(&self, listener: ListenerId) -> &HostTable {
        static NONE: LazyLock<HostTable> = LazyLock::new(HostTable::default);
        match self.listeners.get(&listener) {
            Some(Listener::Http { hosts, .. }) => hosts,
            Some(Listener::Relay(_)) | None => &NONE,
        }
    }

    /// The host tables of all listeners. A table that several share comes once.
    pub fn host_tables(&self) -> impl Iterator<Item = &HostTable> {
        let mut tables = BTreeMap::new();
        for listener in self.listeners.values() {
            if let Listener::Http { hosts, .. } = listener {
                tables.insert(Arc::as_ptr(hosts), &**hosts);
            }
        }
        tables.into_values()
    }

    pub fn stream_service(&self, port: Port) -> Option<&Arc<StreamService>> {
        self.listeners.get(&ListenerId::Port(port))?.stream_service()
    }

    pub fn stream_services(&self) -> impl Iterator<Item = &Arc<StreamService>> {
        self.listeners.values().filter_map(Listener::stream_service)
    }
}
