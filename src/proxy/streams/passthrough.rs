//! A connection on a TLS port that is relayed by its server name: to a pod that ends its TLS, or once that is ended here.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use super::OpenSession;
use super::connect::{admit, choose_target, connect, connect_to_target};
use super::hello::{Hello, Progress};
use super::relay::{self, Idle};
use super::rotation::Turn;
use crate::engine::connection::Connection;
use crate::engine::session::{Session, Status};
use crate::model::gateway::listener::Handling;
use crate::model::listener::ListenerId;
use crate::model::relay::Relay;
use crate::model::snapshot::Snapshot;
use crate::model::streams::{Passthrough, Transport};
use crate::proxy::budgets::Claim;
use crate::proxy::downstream::{TLS_COST, report_failure, tls, until};
use crate::proxy::net::stream::Stream;
use crate::proxy::worker::Worker;
use crate::telemetry::refusals::Refusal;

pub struct Chosen {
    name: String,
    way: Way,
}

enum Way {
    Ingress(Arc<Passthrough>),
    /// A TLS listener of a Gateway. Without a route for the name, the connection is closed.
    Gateway(Handling, Option<Arc<Relay>>),
}

/// Whether any name of the listener is relayed.
pub fn is_possible(worker: &Worker, listener: ListenerId) -> bool {
    let snapshot = worker.shared.snapshot.load();
    !snapshot.hosts(listener).passthrough.is_empty()
        || snapshot.gateway_port(listener).is_some_and(|port| port.relays_tls())
}

/// Finds out whether the name in the ClientHello is relayed. It only reads ahead, and takes nothing from the stream.
pub async fn choose(worker: &Worker, listener: ListenerId, stream: &mut Stream) -> io::Result<Option<Chosen>> {
    let mut hello = Hello::default();
    let name = loop {
        match hello.advance(stream.peeked())? {
            Progress::Incomplete => stream.peek_more().await?,
            Progress::Nameless => break String::new(),
            Progress::Named(name) => break name,
        }
    };
    Ok(way_of(&worker.shared.snapshot.load(), listener, &name).map(|way| Chosen { name, way }))
}

fn way_of(snapshot: &Snapshot, listener: ListenerId, name: &str) -> Option<Way> {
    if let Some(host) = snapshot.hosts(listener).passthrough.get(name) {
        return Some(Way::Ingress(host.clone()));
    }
    let gateway = snapshot.handshake_host(listener, name).gateway.as_ref()?;
    let handling = gateway.listener.handling;
    let is_admitted = |relay: &&Arc<Relay>| {
        let owners = &snapshot.hosts(listener).owners;
        relay
            .owner()
            .is_none_or(|route| owners.admits(name, &route.key.namespace))
    };
    (handling != Handling::Http).then(|| Way::Gateway(handling, gateway.relay.as_ref().filter(is_admitted).cloned()))
}

/// `deadline` is for the handshake, where that is made here.
pub async fn serve(
    worker: Rc<Worker>,
    connection: Connection,
    downstream: Stream,
    of_client: &Claim,
    Chosen { name, way }: Chosen,
    deadline: Instant,
) {
    let session = Session {
        client: worker.shared.snapshot.load().global.trust.sender(&connection),
        server_name: Some(name),
        ..Session::new(Transport::Tcp, connection)
    };
    let mut open = OpenSession::new(session, worker);
    match way {
        Way::Ingress(host) => to_ingress(open, downstream, of_client, &host).await,
        Way::Gateway(_, None) => open.status = Status::Closed,
        Way::Gateway(handling, Some(relay)) => {
            let handshake_deadline = (handling == Handling::Terminate).then_some(deadline);
            to_route(open, downstream, of_client, &relay, handshake_deadline).await;
        }
    }
}

async fn to_ingress(mut open: OpenSession, downstream: Stream, of_client: &Claim, host: &Passthrough) {
    let is_admitted = (host.access).admits_stream(open.client.ip(), &open.worker.shared.snapshot.load().global.trust);
    open.logged = host.logged;
    match &host.backend {
        None => open.status = Status::Closed,
        Some(_) if !is_admitted => open.status = Status::Forbidden,
        Some(backend) => {
            let Some(claim) = admit(&mut open, backend, of_client) else {
                return;
            };
            let turn = Turn::take(&mut open, backend, &host.rotation).await;
            if let Some(upstream) = Box::pin(connect(&mut open, &turn, &claim, host.connect_timeout)).await {
                relay::run(&mut open, downstream, &claim, upstream, Idle::OnceHalfClosed).await;
            }
        }
    }
}

async fn to_route(
    mut open: OpenSession,
    mut downstream: Stream,
    of_client: &Claim,
    relay: &Relay,
    handshake_deadline: Option<Instant>,
) -> Option<()> {
    let target = choose_target(&mut open, relay)?;
    if let Some(deadline) = handshake_deadline {
        of_client.add_to_base(TLS_COST);
        let secured = until(
            deadline,
            tls::accept(downstream, open.connection.listener, &open.worker.shared),
        )
        .await;
        report_failure(&open.worker, &open.connection, Refusal::HandshakeFailed, &secured);
        downstream = secured.ok()?.stream;
    }
    let claim = admit(&mut open, &target.backend, of_client)?;
    let upstream = Box::pin(connect_to_target(&mut open, target, &claim)).await?;
    relay::run(&mut open, downstream, &claim, upstream, Idle::OnceHalfClosed).await;
    Some(())
}
