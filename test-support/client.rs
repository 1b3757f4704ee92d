//! A client that sends exactly what it is told to, and never retries.

use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::{Message, PATIENCE, TlsOptions, Wire, head};

#[derive(Clone)]
pub struct Request {
    pub address: SocketAddr,
    pub host: String,
    pub target: String,
    pub method: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    chunked: bool,
    source: Option<IpAddr>,
    preamble: Vec<u8>,
    pub tls: Option<TlsOptions>,
    timeout: Duration,
}

impl Request {
    /// A GET of `url`, sent to `address` whatever the URL's host is. The path goes out as written.
    pub fn new(address: SocketAddr, url: &str) -> Self {
        let (scheme, rest) = url.split_once("://").expect("a URL with a scheme");
        let (host, target) = rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash));
        Self {
            address,
            host: host.to_owned(),
            target: target.to_owned(),
            method: "GET".to_owned(),
            headers: Vec::new(),
            body: Vec::new(),
            chunked: false,
            source: None,
            preamble: Vec::new(),
            tls: (scheme == "https").then(TlsOptions::default),
            timeout: PATIENCE,
        }
    }

    pub fn method(self, method: &str) -> Self {
        Self {
            method: method.to_owned(),
            ..self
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

    pub fn post(self, body: impl Into<Vec<u8>>) -> Self {
        self.method("POST").body(body)
    }

    pub fn chunked(self) -> Self {
        Self { chunked: true, ..self }
    }

    /// The client's address: any of 127.0.0.0/8, or of the private network's ranges.
    pub fn from(self, address: &str) -> Self {
        Self {
            source: Some(address.parse().unwrap()),
            ..self
        }
    }

    /// Bytes that go before everything else, TLS included.
    pub fn preamble(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            preamble: bytes.into(),
            ..self
        }
    }

    pub fn tls(self, options: TlsOptions) -> Self {
        Self {
            tls: Some(options),
            ..self
        }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut headers = vec![("Host".to_owned(), self.host.clone())];
        headers.extend(self.headers.iter().cloned());
        let mut body = self.body.clone();
        if self.chunked {
            headers.push(("Transfer-Encoding".to_owned(), "chunked".to_owned()));
            body = [format!("{:x}\r\n", body.len()).as_bytes(), &body, b"\r\n0\r\n\r\n"].concat();
        } else if !body.is_empty() {
            headers.push(("Content-Length".to_owned(), body.len().to_string()));
        }
        [
            head(&format!("{} {} HTTP/1.1", self.method, self.target), &headers),
            body,
        ]
        .concat()
    }

    /// A connection on which only the preamble has been sent.
    pub fn dial(&self) -> io::Result<TcpStream> {
        let socket = Socket::new(Domain::for_address(self.address), Type::STREAM, None)?;
        if let Some(source) = self.source {
            socket.bind(&SocketAddr::new(source, 0).into())?;
        }
        socket.connect_timeout(&self.address.into(), self.timeout)?;
        let mut socket = TcpStream::from(socket);
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(self.timeout))?;
        socket.set_write_timeout(Some(self.timeout))?;
        socket.write_all(&self.preamble).map(|()| socket)
    }

    /// A connection that is ready for a request.
    pub fn connect(&self) -> io::Result<Wire> {
        match &self.tls {
            Some(options) => Wire::tls_client(self.dial()?, options, self.host.split(':').next().unwrap_or_default()),
            None => Wire::plain(self.dial()?),
        }
    }

    /// Sends the request on a new connection, and leaves the response unread.
    #[track_caller]
    pub fn begin(&self) -> Wire {
        let mut wire = self.connect().unwrap();
        wire.send(self.bytes()).unwrap();
        wire
    }

    pub fn send_on(&self, wire: &mut Wire) -> io::Result<Message> {
        // An early refusal may close the connection under a large body.
        let _ = wire.send(self.bytes());
        wire.read_response(&self.method)
    }

    pub fn try_send(&self) -> io::Result<Message> {
        self.send_on(&mut self.connect()?)
    }

    #[track_caller]
    pub fn send(&self) -> Message {
        match self.try_send() {
            Ok(response) => response,
            Err(error) => panic!("{} {}{}: {error}", self.method, self.host, self.target),
        }
    }

    /// The response's status, or 0 when there is no whole response.
    pub fn status(&self) -> u16 {
        self.try_send().map_or(0, |response| response.status())
    }

    /// Upgrades a new connection to a websocket.
    #[track_caller]
    pub fn upgrade(self) -> Wire {
        let mut wire = self
            .header("Connection", "Upgrade")
            .header("Upgrade", "websocket")
            .begin();
        assert_eq!(wire.read_response("GET").unwrap().status(), 101);
        wire
    }
}
