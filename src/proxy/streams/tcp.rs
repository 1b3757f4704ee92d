//! A connection to a port that is relayed whole: one of `tcpServices`, or a TCP listener of a Gateway.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::OpenSession;
use super::connect::{admit, choose_target, connect_to_target};
use super::relay::{self, Idle};
use crate::engine::session::{Session, Status};
use crate::model::relay::Relay;
use crate::model::streams::Transport;
use crate::proxy::budgets::Claim;
use crate::proxy::downstream::listener::{Accepted, new_connection};
use crate::proxy::net::proxy_protocol;
use crate::proxy::net::stream::Stream;
use crate::proxy::worker::Worker;

pub async fn serve(worker: Rc<Worker>, accepted: Accepted, relay: Arc<Relay>, of_client: Rc<Claim>) {
    let (peer, listener) = (accepted.peer, accepted.listener);
    if let Err(error) = try_serve(worker, accepted, &relay, of_client).await {
        tracing::debug!(%peer, ?listener, %error, "a connection ended before it was relayed");
    }
}

async fn try_serve(worker: Rc<Worker>, accepted: Accepted, relay: &Relay, of_client: Rc<Claim>) -> io::Result<()> {
    let global = worker.shared.snapshot.load().global.clone();
    let connection = new_connection(&worker, accepted.listener, accepted.peer, accepted.stream.local_addr()?)?;
    let activity = of_client.connection.activity.clone();
    let mut downstream = Stream::watched(TcpStream::from_std(accepted.stream)?, activity);
    let mut open = OpenSession::new(Session::new(Transport::Tcp, connection), worker);
    // All the listeners of a Gateway are behind one load balancer.
    let (accepts_proxy_header, sends_proxy_header) = match relay.service() {
        Some(service) => (service.accepts_proxy_header, service.sends_proxy_header),
        None => (global.trust.proxy_protocol.is_some(), false),
    };
    if accepts_proxy_header {
        open.status = Status::BadHeader;
        open.connection.proxied = timeout(
            global.streams.proxy_header_timeout,
            proxy_protocol::read(&mut downstream),
        )
        .await??;
        open.status = Status::BadGateway;
    }
    let ends = global
        .trust
        .proxied(&open.connection)
        .unwrap_or((open.connection.peer, open.connection.local));
    open.client = ends.0;
    // A connection may last for days, and must not keep settings alive that have been replaced.
    drop(global);

    let target = choose_target(&mut open, relay).ok_or(io::ErrorKind::ConnectionRefused)?;
    let claim = admit(&mut open, &target.backend, &of_client).ok_or(io::ErrorKind::OutOfMemory)?;
    let mut upstream = Box::pin(connect_to_target(&mut open, target, &claim))
        .await
        .ok_or(io::ErrorKind::NotConnected)?;
    if sends_proxy_header {
        upstream
            .write_all(proxy_protocol::line(ends.0, ends.1).as_bytes())
            .await?;
    }
    relay::run(&mut open, downstream, &claim, upstream, Idle::Always).await;
    Ok(())
}
