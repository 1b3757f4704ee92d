//! Opening a TCP connection to an endpoint, at its backend's expense.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use socket2::SockRef;
use tokio::net::TcpSocket;

use super::client::Failure;
use crate::proxy::budgets::{Accounts, descriptors};
use crate::proxy::net::socket::{Activity, MAX_UNSENT_IN_KERNEL, Socket};
use crate::proxy::net::stream::Stream;
use crate::proxy::worker::Worker;

/// The descriptors of a backend at which half of the usual ephemeral ports to one of its pods may be in use. Each
/// destination has its own ports, but from here on the kernel may search for a free one for a millisecond.
const CROWDED: u64 = 24_000;

pub async fn connect(
    worker: &Worker,
    accounts: &Accounts,
    address: SocketAddr,
    activity: Rc<Activity>,
) -> Result<Stream, Failure> {
    let socket = new_socket(address).map_err(Failure::Connect)?;
    let charge = descriptors::admit_upstream(accounts, &socket).ok_or(Failure::OverShare)?;
    if accounts.connections.held() >= CROWDED {
        worker.turns.run(accounts, || ()).await;
    }
    let tcp = socket.connect(address).await.map_err(Failure::Connect)?;
    Ok(Stream::new(Socket::new(tcp, activity, Some(charge))))
}

fn new_socket(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()?
    } else {
        TcpSocket::new_v6()?
    };
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_notsent_lowat(MAX_UNSENT_IN_KERNEL)?;
    Ok(socket)
}
