//! A connection on the HTTPS port whose TLS ends at a pod.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use super::OpenSession;
use super::connect::{admit, connect};
use super::hello::{Hello, Progress};
use super::relay::{self, Idle};
use super::rotation::Turn;
use crate::engine::connection::Connection;
use crate::engine::session::{Session, Status};
use crate::model::listener::ListenerId;
use crate::model::streams::{Passthrough, Transport};
use crate::proxy::budgets::Claim;
use crate::proxy::net::stream::Stream;
use crate::proxy::worker::Worker;

pub struct Chosen {
    name: String,
    host: Arc<Passthrough>,
}

/// Finds the passthrough host that the ClientHello names. It only reads ahead, and takes nothing from the stream.
pub async fn choose(worker: &Worker, listener: ListenerId, stream: &mut Stream) -> io::Result<Option<Chosen>> {
    let mut hello = Hello::default();
    loop {
        match hello.advance(stream.peeked())? {
            Progress::Incomplete => stream.peek_more().await?,
            Progress::Nameless => return Ok(None),
            Progress::Named(name) => {
                let snapshot = worker.shared.snapshot.load();
                let host = snapshot.hosts(listener).passthrough.get(&name).cloned();
                return Ok(host.map(|host| Chosen { name, host }));
            }
        }
    }
}

pub async fn serve(
    worker: Rc<Worker>,
    connection: Connection,
    downstream: Stream,
    of_client: &Claim,
    Chosen { name, host }: Chosen,
) {
    let (client, is_admitted) = {
        let trust = &worker.shared.snapshot.load().global.trust;
        let client = trust.sender(&connection);
        (client, host.admits(client.ip(), trust))
    };
    let session = Session {
        client,
        server_name: Some(name),
        ..Session::new(Transport::Tcp, connection)
    };
    let mut open = OpenSession::new(session, worker);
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
