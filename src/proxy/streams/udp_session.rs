//! The datagrams between one client and one endpoint, until each has had its replies (`ngx_stream_proxy_module.c`).

use std::io::{self, Read};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep_until;

use super::connect::choose_target;
use super::datagrams::Flow;
use super::udp::{Datagram, UdpListener};
use super::{OpenSession, rotation};
use crate::engine::session::{Session, Status};
use crate::model::backend::{BackendKey, Endpoints};
use crate::model::listener::ListenerId;
use crate::proxy::budgets::descriptors;
use crate::proxy::downstream::listener::new_connection;

/// A refusal that comes this soon, and before any reply, means that nothing was delivered.
const EARLY_REFUSAL: Duration = Duration::from_secs(5);
/// What is kept to be sent to another endpoint, besides the first datagram.
const MAX_KEPT_BYTES: usize = 2048;
const MAX_KEPT: usize = 8;
/// During a drain, the silence that ends a session.
const DRAIN_IDLE_TIMEOUT: Duration = Duration::from_secs(5);

struct Relay<'a> {
    listener: &'a UdpListener,
    flow: Flow,
    backend: &'a BackendKey,
    inbox: &'a mut UnboundedReceiver<Datagram>,
    open: OpenSession,
    /// The datagrams to send again if the endpoint refuses them. The first reply empties this.
    kept: Vec<Vec<u8>>,
    /// Whether `proxyStreamResponses` ends it, as in nginx. Otherwise only silence does.
    counts_replies: bool,
    requests: u64,
    replies: u64,
    /// A datagram that found its endpoint gone.
    unsent: Option<Datagram>,
}

pub async fn run(listener: &UdpListener, flow: Flow, first: Datagram, inbox: &mut UnboundedReceiver<Datagram>) {
    let mut next = Some(first);
    while let Some(first) = next {
        next = run_once(listener, flow, first, inbox).await;
    }
}

/// Runs one session. Returns a datagram that needs another, since the endpoint has gone.
async fn run_once(
    listener: &UdpListener,
    flow: Flow,
    first: Datagram,
    inbox: &mut UnboundedReceiver<Datagram>,
) -> Option<Datagram> {
    let (of_port, last_start) = {
        let snapshot = listener.worker.shared.snapshot.load();
        (
            snapshot.relay(listener.port)?.clone(),
            Instant::now() + snapshot.global.streams.retry_timeout,
        )
    };
    let connection = new_connection(
        &listener.worker,
        ListenerId::Port(listener.port),
        flow.peer,
        SocketAddr::new(flow.local, listener.port.number),
    )
    .ok()?;
    let mut open = OpenSession::new(
        Session::new(listener.port.transport, connection),
        listener.worker.clone(),
    );
    open.bytes_received = first.bytes.len() as u64;
    let target = choose_target(&mut open, &of_port)?;
    let endpoints = rotation::endpoints(&mut open, &target.backend, &target.rotation).await;
    let (backend, kept) = (&target.backend, vec![first.into_bytes()]);
    let mut relay = Relay {
        listener,
        flow,
        backend,
        inbox,
        open,
        kept,
        counts_replies: of_port.service().is_some(),
        requests: 0,
        replies: 0,
        unsent: None,
    };
    for endpoint in endpoints {
        match relay.run(endpoint).await {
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
    let any = if endpoint.is_ipv4() {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    };
    let socket = UdpSocket::bind(SocketAddr::new(any, 0)).await?;
    if descriptors::is_reserved(&socket) {
        return Err(io::Error::other("nearly all file descriptors are in use"));
    }
    socket.connect(endpoint).await.map(|()| socket)
}

impl Relay<'_> {
    /// Relays datagrams to and from one endpoint, until all are answered or both sides are silent.
    async fn run(&mut self, endpoint: SocketAddr) -> io::Result<Status> {
        self.open.dial(endpoint);
        let upstream = dial(endpoint).await?;
        self.open.connected = Some(self.open.dialled.elapsed());
        for datagram in &self.kept {
            upstream.send(datagram).await?;
        }
        self.requests = self.kept.len() as u64;
        if self.kept.iter().map(Vec::len).sum::<usize>() > MAX_KEPT_BYTES {
            self.kept.clear();
        }
        let (listener, worker) = (self.listener, &self.listener.worker);
        loop {
            let (responses, idle_timeout) = {
                let streams = &worker.shared.snapshot.load().global.streams;
                (streams.responses, streams.idle_timeout)
            };
            let is_answered = self.counts_replies && self.replies >= self.requests.saturating_mul(responses);
            if is_answered && self.inbox.is_empty() {
                return Ok(Status::Finished);
            }
            let last_moved = Instant::now();
            let silence = async {
                let idle = sleep_until((last_moved + idle_timeout).into());
                let is_draining = worker.draining.run_until_cancelled(idle).await.is_none();
                if is_draining {
                    sleep_until((last_moved + idle_timeout.min(DRAIN_IDLE_TIMEOUT)).into()).await;
                }
            };
            let flow = self.flow;
            // A refusal is an error on the socket, and does not make it readable.
            let reply = upstream.async_io(Interest::READABLE | Interest::ERROR, || {
                let mut scratch = listener.scratch.borrow_mut();
                let length = (&*SockRef::from(&upstream)).read(&mut scratch)?;
                match listener.socket.reply(flow, &scratch[..length]) {
                    Ok(sent) => Ok(sent),
                    Err(_) => {
                        worker.recorder.datagram_dropped(listener.port);
                        Ok(0)
                    }
                }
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
                () = silence => return Ok(if self.counts_replies { Status::BadGateway } else { Status::Finished }),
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
        if (1..MAX_KEPT).contains(&self.kept.len()) && size <= MAX_KEPT_BYTES {
            self.kept.push(datagram.into_bytes());
        }
        sent.map(drop)
    }

    /// Whether the port still leads to the endpoint. Nothing tells a client that its pod has gone, and one that keeps
    /// sending would never time out.
    fn still_leads_to(&self, endpoint: SocketAddr) -> bool {
        let snapshot = self.listener.worker.shared.snapshot.load();
        let of_port = snapshot.relay(self.listener.port);
        let backend = snapshot.backends.get(self.backend);
        of_port.is_some_and(|relay| relay.backends().any(|each| each == self.backend))
            && backend.is_some_and(|backend| match &backend.endpoints {
                Endpoints::Pods { ready, draining } => {
                    ready.binary_search(&endpoint).is_ok() || draining.contains(&endpoint)
                }
                Endpoints::External { .. } => true,
            })
    }
}
