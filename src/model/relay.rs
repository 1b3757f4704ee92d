//! Where the connections or datagrams of a port or a TLS name go.

use std::sync::Arc;

use super::backend::BackendKey;
use super::gateway::listener::GatewayListener;
use super::route::access::Access;
use super::route::split::Split;
use super::streams::StreamService;
use super::tls::UpstreamTls;
use crate::base::attached::Attached;
use crate::base::object::ObjectRef;

/// The backends that streams are relayed to.
#[derive(Clone, Debug)]
pub struct Relay {
    pub source: RelaySource,
    /// `None` stands for a reference that is not valid. Its share of the streams is closed.
    pub targets: Split<Option<RelayTarget>>,
    /// Only its address lists count.
    pub access: Access,
}

/// What declares a relay.
#[derive(Clone, Debug)]
pub enum RelaySource {
    Service(Arc<StreamService>),
    /// A listener of a Gateway, and the route that has it, if any does.
    Listener {
        listener: Arc<GatewayListener>,
        route: Option<ObjectRef>,
    },
}

/// One backend of a relay.
#[derive(Clone, Debug)]
pub struct RelayTarget {
    pub backend: BackendKey,
    pub tls: Option<Arc<UpstreamTls>>,
    pub rotation: Attached,
}

impl Relay {
    pub fn of_service(service: &Arc<StreamService>) -> Self {
        Self {
            source: RelaySource::Service(service.clone()),
            targets: Split::single(Some(RelayTarget {
                backend: service.backend.clone(),
                tls: None,
                rotation: Attached::default(),
            })),
            access: Access::default(),
        }
    }

    /// The entry of `tcpServices` or `udpServices` that it was made from.
    pub fn service(&self) -> Option<&Arc<StreamService>> {
        match &self.source {
            RelaySource::Service(service) => Some(service),
            RelaySource::Listener { .. } => None,
        }
    }

    pub fn listener(&self) -> Option<&Arc<GatewayListener>> {
        match &self.source {
            RelaySource::Service(_) => None,
            RelaySource::Listener { listener, .. } => Some(listener),
        }
    }

    pub fn owner(&self) -> Option<&ObjectRef> {
        match &self.source {
            RelaySource::Service(_) => None,
            RelaySource::Listener { route, .. } => route.as_ref(),
        }
    }

    pub fn backends(&self) -> impl Iterator<Item = &BackendKey> {
        self.targets.targets().flatten().map(|target| &target.backend)
    }
}
