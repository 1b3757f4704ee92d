//! How much of what was written to a TCP socket its peer has yet to acknowledge.
//!
//! This asks the kernel as `ss` does, by sock_diag(7), which needs no privilege. `SIOCOUTQ` would need unsafe code.

use std::cell::RefCell;
use std::io::{self, Read};
use std::net::{IpAddr, SocketAddr};
use std::sync::Once;

use socket2::{Domain, Protocol, Socket, Type};
use tokio::net::TcpStream;

const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;
const AF_NETLINK: i32 = 16;
const NETLINK_SOCK_DIAG: i32 = 4;
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const IPPROTO_TCP: u8 = 6;
/// An `nlmsghdr` and an `inet_diag_req_v2`.
const REQUEST_SIZE: u32 = 72;

/// Where the answer, an `nlmsghdr` and an `inet_diag_msg`, has `nlmsg_type`, `idiag_state` and `idiag_wqueue`.
const KIND_AT: usize = 4;
const STATE_AT: usize = 17;
const QUEUE_AT: usize = 76;

const ESTABLISHED: u8 = 1;
const FIN_WAIT1: u8 = 4;
const CLOSE_WAIT: u8 = 8;
const LAST_ACK: u8 = 9;
const CLOSING: u8 = 11;

thread_local! {
    static KERNEL: RefCell<Option<Socket>> = const { RefCell::new(None) };
}

/// The bytes in the send queue. Zero for a connection that has ended, and where the kernel does not tell.
pub fn unacknowledged(tcp: &TcpStream) -> usize {
    let Ok(peer) = tcp.peer_addr() else { return 0 };
    match tcp.local_addr().and_then(|local| query(local, peer)) {
        Ok(count) => count,
        Err(_) if tcp.peer_addr().is_err() => 0,
        Err(error) => {
            static WARNING: Once = Once::new();
            WARNING.call_once(|| tracing::warn!(%error, "the kernel does not tell what a client has received"));
            0
        }
    }
}

fn query(local: SocketAddr, peer: SocketAddr) -> io::Result<usize> {
    let mut answer = [0; 512];
    KERNEL.with_borrow_mut(|kept| {
        let mut kernel = match kept.take() {
            Some(kernel) => kernel,
            None => Socket::new(
                Domain::from(AF_NETLINK),
                Type::DGRAM.nonblocking(),
                Some(Protocol::from(NETLINK_SOCK_DIAG)),
            )?,
        };
        // The kernel answers within this call.
        kernel.send(&request(local, peer))?;
        kernel.read(&mut answer).map(drop)?;
        // A socket that has failed is not kept.
        *kept = Some(kernel);
        io::Result::Ok(())
    })?;
    if answer[KIND_AT..KIND_AT + 2] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() {
        return Err(io::Error::other("sock_diag does not know the connection"));
    }
    let queue = u32::from_ne_bytes(std::array::from_fn(|index| answer[QUEUE_AT + index])) as usize;
    Ok(match answer[STATE_AT] {
        ESTABLISHED | CLOSE_WAIT => queue,
        // The FIN counts as a byte.
        FIN_WAIT1 | LAST_ACK | CLOSING => queue.saturating_sub(1),
        _ => 0,
    })
}

fn request(local: SocketAddr, peer: SocketAddr) -> Vec<u8> {
    let (family, interface) = match peer {
        SocketAddr::V4(_) => (AF_INET, 0),
        SocketAddr::V6(peer) => (AF_INET6, peer.scope_id()),
    };
    let (sequence_and_sender, any_state, any_cookie) = ([0; 8], [0xff; 4], [0xff; 8]);
    let fields: [&[u8]; 12] = [
        &REQUEST_SIZE.to_ne_bytes(),
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &sequence_and_sender,
        &[family, IPPROTO_TCP, 0, 0],
        &any_state,
        &local.port().to_be_bytes(),
        &peer.port().to_be_bytes(),
        &padded(local.ip()),
        &padded(peer.ip()),
        &interface.to_ne_bytes(),
        &any_cookie,
    ];
    fields.concat()
}

fn padded(address: IpAddr) -> [u8; 16] {
    match address {
        IpAddr::V4(address) => (u128::from(address.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(address) => address.octets(),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn it_falls_to_zero_as_the_peer_reads() {
        for (listening, dialled) in [
            ("127.0.0.1", "127.0.0.1"),
            ("::1", "::1"),
            ("::ffff:127.0.0.1", "127.0.0.1"),
        ] {
            let listener = TcpListener::bind((listening, 0)).await.unwrap();
            let mut peer = TcpStream::connect((dialled, listener.local_addr().unwrap().port()))
                .await
                .unwrap();
            let (mut tcp, mut written) = (listener.accept().await.unwrap().0, 0);
            assert_eq!(unacknowledged(&tcp), 0);
            tcp.writable().await.unwrap();
            while let Ok(count) = tcp.try_write(&[0; 1 << 16]) {
                written += count;
            }
            tcp.shutdown().await.unwrap();
            assert!((1..=written).contains(&unacknowledged(&tcp)), "{listening}");

            assert_eq!(peer.read_to_end(&mut Vec::new()).await.unwrap(), written);
            let emptied = async {
                while unacknowledged(&tcp) > 0 {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
            };
            tokio::time::timeout(Duration::from_secs(60), emptied).await.unwrap();
        }
    }
}
