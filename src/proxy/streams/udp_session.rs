//! The datagrams between one client and one endpoint, until each has had its replies (`ngx_stream_proxy_module.c`).

use std::io::{self, Read};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep_until;

use super::datagrams::Flow;
use super::udp::{Datagram, Front};
use super::{Open, rotation};
use crate::model::backend::{BackendKey, Endpoints};
use crate::model::stream_log::{Session, Status};
use crate::proxy::listener::new_connection;

/// A refusal that comes this soon, and before any reply, means that nothing was delivered.
const EARLY_REFUSAL: Duration = Duration::from_secs(5);
/// What is kept to be sent to another endpoint, besides the first datagram.
const MOST_KEPT_BYTES: usize = 2048;
const MOST_KEPT: usize = 8;
/// During a drain, the silence that ends a session.
const LAST_CALL: Duration = Duration::from_secs(5);

struct Relay<'a> {
    front: &'a Front,
    flow: Flow,
    backend: &'a BackendKey,
    inbox: &'a mut UnboundedReceiver<Datagram>,
    open: Open,
    /// Emptied by the first reply.
    kept: Vec<Vec<u8>>,
    requests: u64,
    replies: u64,
    /// A datagram that found its endpoint gone.
    unsent: Option<Datagram>,
}

pub async fn run(front: &Front, flow: Flow, first: Datagram, inbox: &mut UnboundedReceiver<Datagram>) {
    let mut next = Some(first);
    while let Some(first) = next {
        next = run_once(front, flow, first, inbox).await;
    }
}

/// Returns a datagram that needs a session with another endpoint.
async fn run_once(
    front: &Front,
    flow: Flow,
    first: Datagram,
    inbox: &mut UnboundedReceiver<Datagram>,
) -> Option<Datagram> {
    let (service, last_start) = {
        let streams = &front.worker.shared.snapshot.load().global.streams;
        (streams.services.get(&front.port)?.clone(), Instant::now() + streams.retry_timeout)
    };
    let connection = new_connection(flow.peer, SocketAddr::new(flow.local, front.port.number));
    let mut open = Open::new(Session::new(front.port.transport, connection), front.worker.clone());
    open.bytes_received = first.bytes.len() as u64;
    let endpoints = rotation::endpoints(&mut open, &service.backend, &service.rotation).await;
    let (backend, kept) = (&service.backend, vec![first.into_bytes()]);
    let mut relay = Relay { front, flow, backend, inbox, open, kept, requests: 0, replies: 0, unsent: None };
    for endpoint in endpoints {
        match relay.with(endpoint).await {
            Ok(status) => {
                relay.open.status = status;
                break;
            }
            Err(error) => {
                tracing::warn!(upstream = relay.open.upstream_name, %endpoint, %error, "cannot relay datagrams")
            }
        }
        if relay.kept.is_empty() || relay.open.dialled.elapsed() > EARLY_REFUSAL || Instant::now() >= last_start {
            break;
        }
    }
    relay.unsent
}

async fn dial(endpoint: SocketAddr) -> io::Result<UdpSocket> {
    let any = if endpoint.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind(SocketAddr::new(any, 0)).await?;
    socket.connect(endpoint).await.map(|()| socket)
}

impl Relay<'_> {
    async fn with(&mut self, endpoint: SocketAddr) -> io::Result<Status> {
        self.open.dial(endpoint);
        let upstream = dial(endpoint).await?;
        self.open.connected = Some(self.open.dialled.elapsed());
        for datagram in &self.kept {
            upstream.send(datagram).await?;
        }
        self.requests = self.kept.len() as u64;
        if self.kept.iter().map(Vec::len).sum::<usize>() > MOST_KEPT_BYTES {
            self.kept.clear();
        }
        let (front, worker) = (self.front, &self.front.worker);
        loop {
            let (responses, idle_timeout) = {
                let streams = &worker.shared.snapshot.load().global.streams;
                (streams.responses, streams.idle_timeout)
            };
            let is_answered = self.replies >= self.requests.saturating_mul(responses);
            if is_answered && self.inbox.is_empty() {
                return Ok(Status::Finished);
            }
            let last_moved = Instant::now();
            let silence = async {
                if worker.draining.run_until_cancelled(sleep_until((last_moved + idle_timeout).into())).await.is_none()
                {
                    sleep_until((last_moved + idle_timeout.min(LAST_CALL)).into()).await;
                }
            };
            let flow = self.flow;
            // A refusal is an error on the socket, and does not make it readable.
            let reply = upstream.async_io(Interest::READABLE | Interest::ERROR, || {
                let mut scratch = front.scratch.borrow_mut();
                let length = (&*SockRef::from(&upstream)).read(&mut scratch)?;
                let sent = front.socket.reply(flow, &scratch[..length]);
                Ok(sent.inspect_err(|_| worker.recorder.datagram_dropped(front.port)).unwrap_or(0))
            });
            tokio::select! {
                sent = reply => self.note_reply(sent?),
                datagram = self.inbox.recv() => match datagram {
                    Some(datagram) if self.still_leads_to(endpoint) => self.send(datagram, &upstream).await?,
                    unsent => {
                        self.unsent = unsent;
                        return Ok(Status::Finished);
                    }
                },
                () = silence => return Ok(Status::BadGateway),
            }
        }
    }

    fn note_reply(&mut self, length: usize) {
        self.replies += 1;
        self.kept = Vec::new();
        let session = &mut *self.open;
        session.first_byte.get_or_insert_with(|| session.dialled.elapsed());
        session.bytes_sent += length as u64;
    }

    async fn send(&mut self, datagram: Datagram, upstream: &UdpSocket) -> io::Result<()> {
        self.requests += 1;
        self.open.bytes_received += datagram.bytes.len() as u64;
        let sent = upstream.send(&datagram.bytes).await;
        let size = self.kept.iter().chain([&datagram.bytes]).map(Vec::len).sum::<usize>();
        if (1..MOST_KEPT).contains(&self.kept.len()) && size <= MOST_KEPT_BYTES {
            self.kept.push(datagram.into_bytes());
        }
        sent.map(drop)
    }

    /// Nothing tells a client that its pod has gone, and one that keeps sending would never time out.
    fn still_leads_to(&self, endpoint: SocketAddr) -> bool {
        let snapshot = self.front.worker.shared.snapshot.load();
        let service = snapshot.global.streams.services.get(&self.front.port);
        let backend = snapshot.backends.get(self.backend.id());
        service.is_some_and(|service| service.backend == *self.backend)
            && backend.is_some_and(|backend| match &backend.endpoints {
                Endpoints::Pods { ready, draining } => {
                    ready.binary_search(&endpoint).is_ok() || draining.contains(&endpoint)
                }
                Endpoints::External { .. } => true,
            })
    }
}
