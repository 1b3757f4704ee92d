//! A connection to one of `tcpServices`.

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::OpenSession;
use super::connect::{admit, connect};
use super::relay::{self, Idle};
use super::rotation::Turn;
use crate::engine::session::{Session, Status};
use crate::model::streams::StreamService;
use crate::proxy::budgets::Claim;
use crate::proxy::downstream::listener::{Accepted, new_connection};
use crate::proxy::net::proxy_protocol;
use crate::proxy::net::stream::Stream;
use crate::proxy::worker::Worker;

pub async fn serve(worker: Rc<Worker>, accepted: Accepted, service: Arc<StreamService>, of_client: Rc<Claim>) {
    let (peer, port) = (accepted.peer, service.port);
    if let Err(error) = try_serve(worker, accepted, service, of_client).await {
        tracing::debug!(%peer, %port, %error, "a connection ended before it was relayed");
    }
}

async fn try_serve(
    worker: Rc<Worker>,
    accepted: Accepted,
    service: Arc<StreamService>,
    of_client: Rc<Claim>,
) -> io::Result<()> {
    let global = worker.shared.snapshot.load().global.clone();
    let connection = new_connection(accepted.listener, accepted.peer, accepted.stream.local_addr()?);
    let activity = of_client.connection.activity.clone();
    let mut downstream = Stream::watched(TcpStream::from_std(accepted.stream)?, activity);
    let mut open = OpenSession::new(Session::new(service.port.transport, connection), worker);
    if service.accepts_proxy_header {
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
    let connect_timeout = global.streams.connect_timeout;
    // A connection may last for days, and must not keep settings alive that have been replaced.
    drop(global);

    let claim = admit(&mut open, &service.backend, &of_client).ok_or(io::ErrorKind::OutOfMemory)?;
    let turn = Turn::take(&mut open, &service.backend, &service.rotation).await;
    let mut upstream = Box::pin(connect(&mut open, &turn, &claim, connect_timeout))
        .await
        .ok_or(io::ErrorKind::NotConnected)?;
    if service.sends_proxy_header {
        upstream
            .write_all(proxy_protocol::line(ends.0, ends.1).as_bytes())
            .await?;
    }
    relay::run(&mut open, downstream, &claim, upstream, Idle::Always).await;
    Ok(())
}
