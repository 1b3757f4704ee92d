//! A UDP socket that answers from the address that was asked. Bound to every address, a plain one answers from
//! whichever the routing table likes, and the client drops that.

use std::io::{self, IoSlice};
use std::net::{IpAddr, SocketAddr};

use socket_pktinfo::PktInfoUdpSocket;
use socket2::{Domain, MsgHdr, SockRef};
use tokio::io::Interest;
use tokio::net::UdpSocket;

/// Linux's levels and types of the control messages that name a source address.
const IP_PKTINFO: [i32; 2] = [0, 8];
const IPV6_PKTINFO: [i32; 2] = [41, 50];
/// Room for a burst. The kernel cuts it to `rmem_max`.
const RECEIVE_BUFFER: usize = 4 << 20;

/// The two ends of a flow, as the socket spells them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Flow {
    pub peer: SocketAddr,
    pub local: IpAddr,
}

pub fn bind(address: SocketAddr) -> io::Result<PktInfoUdpSocket> {
    let socket = PktInfoUdpSocket::new(Domain::for_address(address))?;
    let options = socket2::Socket::from(socket.try_clone_std()?);
    if address.is_ipv6() {
        options.set_only_v6(false)?;
    }
    options.set_recv_buffer_size(RECEIVE_BUFFER)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

pub struct Datagrams {
    reader: PktInfoUdpSocket,
    /// The same socket, which the runtime watches.
    watched: UdpSocket,
}

impl Datagrams {
    pub fn new(socket: PktInfoUdpSocket) -> io::Result<Self> {
        Ok(Self {
            watched: UdpSocket::from_std(socket.try_clone_std()?)?,
            reader: socket,
        })
    }

    /// Waits until `receive`, which calls [`Self::try_receive`], finds a datagram.
    pub async fn when_readable<T>(&self, receive: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        self.watched.async_io(Interest::READABLE, receive).await
    }

    pub fn try_receive(&self, buffer: &mut [u8]) -> io::Result<(usize, Flow)> {
        let (length, about) = self.reader.recv(buffer)?;
        Ok((
            length,
            Flow {
                peer: about.addr_src,
                local: about.addr_dst,
            },
        ))
    }

    /// Sends a datagram to the flow's client. It never waits: what the kernel has no room for is lost, as on any link.
    pub fn reply(&self, flow: Flow, datagram: &[u8]) -> io::Result<usize> {
        let (peer, buffers, source) = (flow.peer.into(), [IoSlice::new(datagram)], source_message(flow.local));
        let message = MsgHdr::new()
            .with_addr(&peer)
            .with_buffers(&buffers)
            .with_control(&source);
        SockRef::from(&self.watched).sendmsg(&message, 0)
    }
}

/// A `cmsghdr` and its `in_pktinfo` or `in6_pktinfo`, with no interface named.
fn source_message(address: IpAddr) -> Vec<u8> {
    let ([level, kind], info) = match address {
        IpAddr::V4(address) => (IP_PKTINFO, [[0; 4], address.octets(), [0; 4]].concat()),
        IpAddr::V6(address) => (IPV6_PKTINFO, [&address.octets()[..], &[0; 4]].concat()),
    };
    let length = size_of::<usize>() + size_of_val(&[level, kind]) + info.len();
    [
        &length.to_ne_bytes()[..],
        &level.to_ne_bytes(),
        &kind.to_ne_bytes(),
        &info,
    ]
    .concat()
}
