//! A connection to one of `tcpServices`.

use std::io;
use std::rc::Rc;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::relay::{self, Idle};
use super::{Open, rotation};
use crate::model::stream_log::{Session, Status};
use crate::model::streams::Port;
use crate::proxy::listener::{Accepted, new_connection};
use crate::proxy::preamble;
use crate::proxy::socket::Activity;
use crate::proxy::stream::Stream;
use crate::proxy::worker::Worker;

pub async fn serve(worker: Rc<Worker>, accepted: Accepted, port: Port) {
    let peer = accepted.peer;
    if let Err(error) = try_serve(worker, accepted, port).await {
        tracing::debug!(%peer, %port, %error, "a connection ended before it was relayed");
    }
}

async fn try_serve(worker: Rc<Worker>, accepted: Accepted, port: Port) -> io::Result<()> {
    let global = worker.shared.snapshot.load().global.clone();
    let service = global.streams.services.get(&port).ok_or(io::ErrorKind::NotFound)?.clone();
    let connection = new_connection(accepted.peer, accepted.stream.local_addr()?);
    let mut downstream = Stream::watched(TcpStream::from_std(accepted.stream)?, Activity::new());
    let mut open = Open::new(Session::new(port.transport, connection), worker);
    if service.accepts_proxy_header {
        open.status = Status::BadHeader;
        open.connection.proxied =
            timeout(global.streams.proxy_header_timeout, preamble::read(&mut downstream)).await??;
        open.status = Status::BadGateway;
    }
    let ends = global.trust.proxied(&open.connection).unwrap_or((open.connection.peer, open.connection.local));
    open.client = ends.0;
    let patience = global.streams.connect_timeout;
    // A connection may last for days, and must not keep settings alive that have been replaced.
    drop(global);

    let endpoints = rotation::endpoints(&mut open, &service.backend, &service.rotation).await;
    let mut upstream = relay::connect(&mut open, endpoints, patience).await.ok_or(io::ErrorKind::NotConnected)?;
    if service.sends_proxy_header {
        upstream.write_all(ppp::v1::Addresses::from(ends).to_string().as_bytes()).await?;
    }
    relay::run(&mut open, downstream, upstream, Idle::Always).await;
    Ok(())
}
