//! A way to the API server on which watches can be made to stall while other calls go through.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::{RwLock, RwLockWriteGuard};

use crate::install::Install;
use crate::support::{Cluster, Process};

pub struct Relay {
    pub address: SocketAddr,
    gate: Arc<RwLock<()>>,
    /// Takes the TLS off, so that the relay can tell a watch from other calls.
    _kubectl: Process,
}

impl Relay {
    pub fn start(install: &Install) -> Self {
        let kubeconfig = install.kubeconfig_for(Cluster::ADDRESS, &install.account_token());
        let kubectl = Process::spawn(
            install
                .tool("kubectl")
                .env("KUBECONFIG", kubeconfig)
                .args(["proxy", "-p", "0"]),
        );
        let upstream: SocketAddr = kubectl.next_stdout_line().rsplit(' ').next().unwrap().parse().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            address: listener.local_addr().unwrap(),
            gate: Arc::default(),
            _kubectl: kubectl,
        };
        let gate = relay.gate.clone();
        thread::spawn(move || {
            listener
                .incoming()
                .try_for_each(|client| join(client?, upstream, gate.clone()))
        });
        relay
    }

    /// Holds back what every watch receives, until the guard is dropped.
    pub fn stall_watches(&self) -> RwLockWriteGuard<'_, ()> {
        self.gate.write()
    }
}

fn join(client: TcpStream, upstream: SocketAddr, gate: Arc<RwLock<()>>) -> io::Result<()> {
    let server = TcpStream::connect(upstream)?;
    let is_watch = Arc::new(AtomicBool::new(false));
    let seen = is_watch.clone();
    pump(client.try_clone()?, server.try_clone()?, move |request| {
        seen.store(
            String::from_utf8_lossy(request).contains("watch=true"),
            Ordering::SeqCst,
        );
    });
    pump(server, client, move |_| {
        drop(is_watch.load(Ordering::SeqCst).then(|| gate.read()))
    });
    Ok(())
}

fn pump(mut from: TcpStream, mut to: TcpStream, before_sending: impl Fn(&[u8]) + Send + 'static) {
    thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            before_sending(&buffer[..length]);
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Write)
    });
}
