//! A connection on the HTTPS port whose TLS ends at a pod.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use super::hello::{Hello, Progress};
use super::relay::{self, Idle};
use super::{Open, rotation};
use crate::model::exchange::Connection;
use crate::model::stream_log::{Session, Status};
use crate::model::streams::{Passthrough, Transport};
use crate::proxy::stream::Stream;
use crate::proxy::worker::Worker;

pub struct Chosen {
    name: String,
    host: Arc<Passthrough>,
}

/// Reads ahead to the end of the ClientHello, and takes nothing from the stream.
pub async fn choose(worker: &Worker, stream: &mut Stream) -> io::Result<Option<Chosen>> {
    let mut hello = Hello::default();
    loop {
        match hello.advance(stream.peeked())? {
            Progress::Incomplete => stream.peek_more().await?,
            Progress::Nameless => return Ok(None),
            Progress::Named(name) => {
                let host = worker.shared.snapshot.load().passthrough.get(&name).cloned();
                return Ok(host.map(|host| Chosen { name, host }));
            }
        }
    }
}

pub async fn serve(worker: Rc<Worker>, connection: Connection, downstream: Stream, Chosen { name, host }: Chosen) {
    let (client, is_admitted) = {
        let trust = &worker.shared.snapshot.load().global.trust;
        let client = trust.sender(&connection);
        (client, host.admits(client.ip(), trust))
    };
    let session = Session { client, server_name: Some(name), ..Session::new(Transport::Tcp, connection) };
    let mut open = Open::new(session, worker);
    open.logged = host.logged;
    match &host.backend {
        None => open.status = Status::Closed,
        Some(_) if !is_admitted => open.status = Status::Forbidden,
        Some(backend) => {
            let endpoints = rotation::endpoints(&mut open, backend, &host.rotation).await;
            if let Some(upstream) = relay::connect(&mut open, endpoints, host.connect_timeout).await {
                relay::run(&mut open, downstream, upstream, Idle::OnceHalfClosed).await;
            }
        }
    }
}
