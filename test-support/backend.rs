//! Pods: listeners that speak HTTP/1, with or without TLS, as a test scripts them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};

use super::{Message, Wire, head, network};

/// What a backend answers. Status 101 makes the connection echo, and [`Reply::hang_up`] answers nothing.
#[derive(Clone)]
pub struct Reply {
    status: Option<u16>,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    delay: Duration,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self {
            status: Some(status),
            ..Self::hang_up()
        }
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::status(200).body(body)
    }

    pub fn hang_up() -> Self {
        Self {
            status: None,
            headers: Vec::new(),
            body: Vec::new(),
            delay: Duration::ZERO,
        }
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: body.into(),
            ..self
        }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Returns whether the connection can take another request.
    pub fn send(mut self, request: &Message, wire: &mut Wire) -> io::Result<bool> {
        thread::sleep(self.delay);
        let Some(status) = self.status else { return Ok(false) };
        if status == 101 {
            wire.send(head("HTTP/1.1 101 Switching Protocols", &self.headers))?;
            let mut buffer = [0; 16384];
            while let count @ 1.. = wire.read(&mut buffer)? {
                wire.send(&buffer[..count])?;
            }
            return Ok(false);
        }
        if !self
            .headers
            .iter()
            .any(|(name, _)| name.eq_ignore_ascii_case("content-type"))
        {
            self = self.header("Content-Type", "text/plain");
        }
        let bodiless = matches!(status, 204 | 304);
        if !bodiless {
            self.headers
                .push(("Content-Length".to_owned(), self.body.len().to_string()));
        }
        let body = if bodiless || request.method() == "HEAD" {
            &[][..]
        } else {
            &self.body
        };
        wire.send([&head(&format!("HTTP/1.1 {status} Reply"), &self.headers), body].concat())?;
        Ok(request.line.ends_with("1.1") && !request.header_has("connection", "close"))
    }
}

/// A listening pod. Dropping it closes every connection, as the death of a process does.
pub struct Backend {
    pub address: SocketAddr,
    listener: Arc<Socket>,
    acceptor: Option<JoinHandle<()>>,
    /// One entry for each connection ever accepted, emptied when it ends.
    connections: Arc<Mutex<Vec<Option<TcpStream>>>>,
    received: Arc<Mutex<Vec<Message>>>,
}

impl Backend {
    /// Answers `from NAME`, and echoes on a connection that asks for an upgrade.
    pub fn named(name: &str) -> Self {
        let body = format!("from {name}");
        Self::replying(move |request| match request.header("upgrade") {
            Some(protocol) => Reply::status(101)
                .header("Connection", "Upgrade")
                .header("Upgrade", protocol),
            None => Reply::ok(body.clone()),
        })
    }

    pub fn always(reply: Reply) -> Self {
        Self::replying(move |_| reply.clone())
    }

    pub fn replying(reply: impl Fn(&Message) -> Reply + Send + Sync + 'static) -> Self {
        Self::replying_at(network::pod_address(), reply)
    }

    pub fn replying_at(address: SocketAddr, reply: impl Fn(&Message) -> Reply + Send + Sync + 'static) -> Self {
        let received = Arc::<Mutex<Vec<Message>>>::default();
        let log = received.clone();
        let mut backend = Self::scripted_at(address, move |wire| {
            loop {
                let request = wire.read_request()?;
                log.lock().push(request.clone());
                if !reply(&request).send(&request, wire)? {
                    return Ok(());
                }
            }
        });
        backend.received = received;
        backend
    }

    /// Runs `script` on each connection once its first byte is in, then closes it. No request is noted.
    pub fn scripted(script: impl Fn(&mut Wire) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self::scripted_at(network::pod_address(), script)
    }

    pub fn scripted_at(
        address: SocketAddr,
        script: impl Fn(&mut Wire) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let mut backend = Self::bound(address);
        backend.run(script);
        backend
    }

    /// Starts to accept, which also revives a pod that was [`dead`](Self::dead) or [`unreachable`](Self::unreachable).
    pub fn run(&mut self, script: impl Fn(&mut Wire) -> io::Result<()> + Send + Sync + 'static) {
        self.listener.listen(512).unwrap();
        let (listener, connections, script) = (self.listener.clone(), self.connections.clone(), Arc::new(script));
        self.acceptor = Some(thread::spawn(move || {
            while let Ok((socket, _)) = listener.accept() {
                let (socket, connections, script) = (TcpStream::from(socket), connections.clone(), script.clone());
                let index = connections.lock().len();
                connections.lock().push(socket.try_clone().ok());
                thread::spawn(move || {
                    // The proxy may end a connection at any point, so an error here is no failure.
                    let _ = socket
                        .set_nodelay(true)
                        .and_then(|()| script(&mut Wire::accepted(socket)?));
                    connections.lock()[index] = None;
                });
            }
        }));
    }

    /// Refuses every connection.
    pub fn dead() -> Self {
        Self::bound(network::pod_address())
    }

    /// Never completes a connection.
    pub fn unreachable() -> Self {
        let backend = Self::dead();
        backend.drop_packets();
        backend
    }

    /// Fills the queue of a [`dead`](Self::dead) pod, so that the kernel drops each SYN.
    pub fn drop_packets(&self) {
        self.listener.listen(0).unwrap();
        self.connections
            .lock()
            .push(Some(TcpStream::connect(self.address).unwrap()));
    }

    /// Drops every packet from now on, on its open connections too, as a pod on a lost node does.
    pub fn lose(&self) {
        assert!(
            super::network::is_private(),
            "only the root of a network may filter its TCP sockets"
        );
        const RETURN: u16 = 6;
        let take_nothing = [socket2::SockFilter::new(RETURN, 0, 0, 0)];
        self.listener.attach_filter(&take_nothing).unwrap();
        for connection in self.connections.lock().iter().flatten() {
            socket2::SockRef::from(connection).attach_filter(&take_nothing).unwrap();
        }
    }

    pub fn received(&self) -> Vec<Message> {
        self.received.lock().clone()
    }

    #[track_caller]
    pub fn last(&self) -> Message {
        self.received
            .lock()
            .last()
            .expect("the backend received no request")
            .clone()
    }

    pub fn requests(&self) -> usize {
        self.received.lock().len()
    }

    /// How many connections it has ever accepted.
    pub fn connections(&self) -> usize {
        self.connections.lock().len()
    }

    pub fn open_connections(&self) -> usize {
        self.connections.lock().iter().flatten().count()
    }

    pub fn close_connections(&self) {
        for socket in self.connections.lock().iter().flatten() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    fn bound(address: SocketAddr) -> Self {
        let listener = Socket::new(Domain::for_address(address), Type::STREAM, None).unwrap();
        listener.set_reuse_address(address.port() != 0).unwrap();
        listener
            .bind(&address.into())
            .unwrap_or_else(|error| panic!("cannot bind {address}: {error}"));
        Self {
            address: listener.local_addr().unwrap().as_socket().unwrap(),
            listener: Arc::new(listener),
            acceptor: None,
            connections: Arc::default(),
            received: Arc::default(),
        }
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        let _ = self.listener.shutdown(Shutdown::Both);
        if let Some(acceptor) = self.acceptor.take() {
            let _ = acceptor.join();
        }
        self.close_connections();
        if !network::is_private() {
            reserve(self.address, self.listener.clone());
        }
    }
}

/// Holds a dead pod's port until the test ends. Another test could be given it, and would get the pod's requests.
fn reserve(address: SocketAddr, listener: Arc<Socket>) {
    const MOST_RESERVED: usize = 64;
    thread_local!(static RESERVED: RefCell<VecDeque<Arc<Socket>>> = RefCell::default());

    // A socket that listened gave its port up when it was shut down. One that never did still has it.
    let bind = |socket: Socket| {
        socket
            .set_reuse_address(true)
            .and(socket.bind(&address.into()))
            .map(|()| socket)
    };
    let holder = Socket::new(Domain::for_address(address), Type::STREAM, None)
        .and_then(bind)
        .map_or(listener, Arc::new);
    RESERVED.with_borrow_mut(|reserved| {
        reserved.push_front(holder);
        reserved.truncate(MOST_RESERVED);
    });
}
