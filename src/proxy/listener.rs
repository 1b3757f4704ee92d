//! Listening sockets. One task accepts for all workers, which spreads connections evenly and lets it empty the
//! queue before a socket closes. With `SO_REUSEPORT`, closing one socket would reset what waits on it.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::Shared;

/// The kernel cuts it to `somaxconn`.
const BACKLOG: i32 = 65_535;
/// Without descriptors, accepting again at once would spin.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

pub struct Listener {
    socket: Socket,
    pub address: SocketAddr,
    pub secure: bool,
}

pub struct Accepted {
    pub stream: TcpStream,
    pub peer: SocketAddr,
    pub secure: bool,
}

fn bind_exactly(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    // Accepted sockets inherit it.
    socket.set_tcp_nodelay(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

/// `[::]` takes both families, or IPv4 alone on a machine without IPv6.
fn bind(address: SocketAddr) -> io::Result<Socket> {
    bind_exactly(address).or_else(|error| match address.ip() == Ipv6Addr::UNSPECIFIED {
        true => bind_exactly((Ipv4Addr::UNSPECIFIED, address.port()).into()),
        false => Err(error),
    })
}

/// A non-blocking listener for the servers beside the proxy.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = bind(address)?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

impl Listener {
    pub fn bind(address: SocketAddr, secure: bool) -> io::Result<Self> {
        let socket = bind(address)?;
        let address = socket.local_addr()?.as_socket().unwrap_or(address);
        tracing::info!(listener = if secure { "https" } else { "http" }, %address, "listening");
        Ok(Self { socket, address, secure })
    }

    pub fn open(&self) {
        if let Err(error) = self.socket.listen(BACKLOG) {
            // Another process took the port since it was bound. A replica that cannot serve must not look ready.
            tracing::error!(address = %self.address, %error, "cannot listen");
            std::process::exit(1);
        }
    }

    fn accepted(&self, stream: TcpStream, peer: SocketAddr) -> Accepted {
        Accepted { stream, peer, secure: self.secure }
    }

    pub async fn run(&self, shared: &Shared, hand_over: impl Fn(Accepted)) -> io::Result<()> {
        shared.serving.cancelled().await;
        let listener = tokio::net::TcpListener::from_std(self.socket.try_clone()?.into())?;
        while let Some(accepted) = shared.draining.run_until_cancelled(listener.accept()).await {
            match accepted.and_then(|(stream, peer)| Ok(self.accepted(stream.into_std()?, peer))) {
                Ok(accepted) => hand_over(accepted),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::error!(address = %self.address, %error, "cannot accept a connection");
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
        let listener = listener.into_std()?;
        while let Ok((stream, peer)) = listener.accept() {
            stream.set_nonblocking(true)?;
            hand_over(self.accepted(stream, peer));
        }
        self.socket.shutdown(Shutdown::Read)
    }
}
