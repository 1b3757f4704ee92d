//! A way to the API server that a test can cut, while its own way stays open.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use crate::support::{Cluster, Launch};

pub struct Relay {
    address: SocketAddr,
    /// `None` while it is cut.
    clients: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Relay {
    /// It starts out cut.
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            address: listener.local_addr().unwrap(),
            clients: Arc::default(),
        };
        let clients = relay.clients.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Some(clients) = &mut *clients.lock()
                    && let Ok(server) = TcpStream::connect(Cluster::ADDRESS)
                {
                    copy(&client, &server);
                    copy(&server, &client);
                    clients.push(client);
                }
            }
        });
        relay
    }

    pub fn launch(&self, cluster: &Cluster) -> Launch {
        let kubeconfig = cluster.kubeconfig_for(self.address, Cluster::ADMIN_TOKEN);
        Launch::new().flag(format!("--kubeconfig={}", kubeconfig.display()))
    }

    pub fn mend(&self) {
        self.clients.lock().get_or_insert_default();
    }

    pub fn cut(&self) {
        for client in self.clients.lock().take().into_iter().flatten() {
            let _ = client.shutdown(Shutdown::Both);
        }
    }
}

fn copy(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Both)
    });
}
