//! What a request keeps of the configuration while it waits.
//!
//! A request can last for days, and every change makes a new snapshot. So before it waits it lets go of its snapshot and
//! its host, and keeps their stubs, its route and its backend. If it has to be routed again, as for an error page, it
//! goes on in the snapshot that is current then.

use std::sync::Arc;

use super::exchange::Exchange;
use super::local_reply::LocalReply;
use crate::base::local::Local;
use crate::model::backend::{Backend, BackendKey};
use crate::model::hosts::table::CATCH_ALL;
use crate::model::reason::Reason;
use crate::model::route::access::AuthTarget;
use crate::model::route::proxying::Destination;
use crate::model::snapshot::Snapshot;

impl Exchange {
    /// Lets go of all hosts, locations and backends but the request's own.
    pub(super) fn release_snapshot(&mut self) {
        // `explain` never waits, and reads the snapshot afterwards.
        if self.trail.is_some() {
            return;
        }
        if !self.has_snapshot_stub {
            self.snapshot = Local::of(self.snapshot.shared().stub());
            self.has_snapshot_stub = true;
        }
        if !self.has_host_stub && !self.keeps_host {
            self.host = Local::of(self.host.shared().stub());
            self.has_host_stub = true;
        }
    }

    /// Keeps the host for now, if the route's auth subrequest is for one of its paths.
    pub(super) fn keep_host_for_auth(&mut self) {
        let auth = self.route.access.external.as_ref();
        self.keeps_host = auth.is_some_and(|auth| matches!(auth.target, AuthTarget::Path(_)));
    }

    /// Lets go of the snapshot and of a host that was kept.
    pub(super) fn release_all(&mut self) {
        self.keeps_host = false;
        self.release_snapshot();
    }

    /// Lets go of the snapshot, for a request that has yet to choose its backend. It keeps that of its route, which a
    /// later snapshot may lack.
    pub(super) fn release_snapshot_early(&mut self) {
        if let Some(Destination::Backend { key, .. }) = self.route.proxies_to() {
            self.kept_backend = self.backend(key).cloned();
        }
        self.release_snapshot();
    }

    /// Takes up the current snapshot, if the request has let go of its own.
    pub fn resume(&mut self, current: Arc<Snapshot>) {
        if self.has_snapshot_stub {
            self.snapshot = Local::of(&current);
            self.has_snapshot_stub = false;
        }
    }

    pub(super) fn backend(&self, key: &BackendKey) -> Option<&Arc<Backend>> {
        let kept = || self.kept_backend.as_ref().filter(|backend| backend.key == *key);
        self.snapshot.backends.get(key).or_else(kept)
    }

    /// Takes up the present version of the request's host, to choose a route again. A host that has gone to another
    /// namespace has none for it.
    pub(super) fn resume_host(&mut self) -> Result<(), LocalReply> {
        if !self.has_host_stub {
            return Ok(());
        }
        let (table, name) = (self.hosts(), &*self.host.name);
        let current = self.snapshot.host(self.connection.listener, &self.hostname);
        // Its Ingresses may have handed the host over to routes, or taken it back.
        let has_changed_sides = current.gateway.is_some() != self.host.gateway.is_some();
        let host = if has_changed_sides && [name, &self.hostname].contains(&&*current.name) {
            Some(current)
        } else if let Some(gateway) = &self.host.gateway {
            gateway.shares_listener_with(current).then_some(current)
        } else if name == CATCH_ALL {
            Some(&table.catch_all)
        } else {
            table.hosts.get(name)
        };
        let is_admitted = self
            .owner()
            .is_none_or(|owner| table.owners.admits(name, &owner.key.namespace));
        self.host = Local::of(host.filter(|_| is_admitted).ok_or(Reason::NoRoute)?);
        self.has_host_stub = false;
        // The host may want another certificate by now. For an error page, the guards see to that.
        if self.error_status.is_none() {
            self.check_client_certificate()?;
        }
        Ok(())
    }
}
