//! Listening sockets. One task accepts for all workers, which spreads connections evenly and lets it empty the
//! queue before a socket closes. With `SO_REUSEPORT`, closing one socket would reset what waits on it.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::net::{SocketFlags, acceptfrom_with};
use socket2::{Domain, Socket, TcpKeepalive, Type};
use tokio::io::Interest;
use tokio_util::sync::CancellationToken;

use crate::engine::connection::Connection;
use crate::model::listener::ListenerId;
use crate::model::streams::Port;
use crate::panics;
use crate::proxy::Shared;
use crate::proxy::budgets::descriptors;
use crate::proxy::net::socket::MAX_UNSENT_IN_KERNEL;
use crate::proxy::worker::Worker;

/// The length of the accept queue. The kernel cuts it to `somaxconn`.
const BACKLOG: i32 = 65_535;
/// The pause after a failed accept. Without descriptors, accepting again at once would spin.
pub const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// TCP keepalive. Where a stream has no idle limit, only this finds that its client has gone.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(120))
    .with_interval(Duration::from_secs(15));

/// A listening socket. A listener of the snapshot has one for each of its addresses.
pub struct ListenSocket {
    socket: Socket,
    pub address: SocketAddr,
    pub listener: ListenerId,
}

pub struct Accepted {
    pub stream: TcpStream,
    pub peer: SocketAddr,
    pub listener: ListenerId,
}

/// Describes a connection that has just come. It fails for one that the replica has made to a Gateway's own port: with
/// an auth URL or a mirror, a tenant could otherwise get past that Gateway's load balancer.
pub fn new_connection(
    worker: &Worker,
    listener: ListenerId,
    peer: SocketAddr,
    local: SocketAddr,
) -> io::Result<Connection> {
    static CONNECTIONS: AtomicU64 = AtomicU64::new(1);
    let connection = Connection::new(CONNECTIONS.fetch_add(1, Ordering::Relaxed), listener, peer, local);
    let Some(port) = worker.shared.snapshot.load().public_port(listener) else {
        return Ok(connection);
    };
    let is_own = connection.peer.ip() == connection.local.ip() && !connection.local.ip().is_loopback();
    if is_own && port != local.port() {
        return Err(io::Error::other(
            "it comes from this replica, to the internal port of a Gateway",
        ));
    }
    Ok(connection.at_public_port(port))
}

fn bind_exactly(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    // Accepted sockets inherit both.
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_notsent_lowat(MAX_UNSENT_IN_KERNEL)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

/// Binds an address. `[::]` takes both families, or IPv4 alone on a machine without IPv6.
pub fn or_ipv4<T>(address: SocketAddr, bind: fn(SocketAddr) -> io::Result<T>) -> io::Result<T> {
    bind(address).or_else(|error| {
        if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != io::ErrorKind::AddrInUse {
            bind((Ipv4Addr::UNSPECIFIED, address.port()).into())
        } else {
            Err(error)
        }
    })
}

/// A non-blocking listener for the servers beside the proxy.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = or_ipv4(address, bind_exactly)?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

impl ListenSocket {
    /// Takes the address. Connections are refused until [`Self::open`].
    pub fn bind(address: SocketAddr, listener: ListenerId) -> io::Result<Self> {
        let socket = or_ipv4(address, bind_exactly)?;
        let secure = listener == ListenerId::Https;
        if secure {
            // Accepted sockets inherit it.
            socket.set_tcp_keepalive(&KEEPALIVE)?;
        }
        let address = socket.local_addr()?.as_socket().unwrap_or(address);
        tracing::info!(listener = if secure { "https" } else { "http" }, %address, "listening");
        Ok(Self {
            socket,
            address,
            listener,
        })
    }

    /// Takes the address of a TCP service, and listens at once.
    pub fn of_service(address: SocketAddr, port: Port) -> io::Result<Self> {
        let socket = Socket::from(listen(address)?);
        socket.set_tcp_keepalive(&KEEPALIVE)?;
        Ok(Self {
            socket,
            address,
            listener: ListenerId::Port(port),
        })
    }

    pub fn open(&self) {
        if let Err(error) = self.socket.listen(BACKLOG) {
            // Another process took the port since it was bound. A replica that cannot serve must not look ready.
            tracing::error!(address = %self.address, %error, "cannot listen");
            std::process::exit(1);
        }
    }

    fn accept(&self) -> io::Result<Accepted> {
        let (stream, peer) = acceptfrom_with(&self.socket, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC)?;
        let peer = SocketAddr::try_from(peer.ok_or(io::ErrorKind::ConnectionAborted)?)?;
        panics::tripwire("accepting", peer.ip());
        Ok(Accepted {
            stream: stream.into(),
            peer,
            listener: self.listener,
        })
    }

    /// Accepts connections until `closing`, and then those that are still in the queue.
    pub async fn run(
        &self,
        shared: &Shared,
        closing: &CancellationToken,
        hand_over: impl Fn(Accepted),
    ) -> io::Result<()> {
        shared.serving.cancelled().await;
        // tokio's own listener would register each connection with this thread, only for it to be taken out again. A
        // stream is the safe way to wait until any socket is readable.
        let listener = tokio::net::TcpStream::from_std(self.socket.try_clone()?.into())?;
        while let Some(accepted) = closing
            .run_until_cancelled(listener.async_io(Interest::READABLE, || self.accept()))
            .await
        {
            match accepted {
                Ok(accepted) => match descriptors::admit_client(&shared.budgets, &accepted.stream) {
                    Ok(()) => hand_over(accepted),
                    Err(error) => descriptors::log_refusal(&error),
                },
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    descriptors::log_refusal(&error);
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
        while let Ok(accepted) = self.accept() {
            hand_over(accepted);
        }
        self.socket.shutdown(Shutdown::Read)
    }
}
