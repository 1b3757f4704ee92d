//! HTTP/1 as it is on the wire, with no library between a test and the bytes.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustls::{ClientConnection, ServerConnection, StreamOwned};

use super::{Handshake, TlsOptions, tls};

/// A request or a response. Header names are in lower case.
#[derive(Clone, Debug, Default)]
pub struct Message {
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub trailers: Vec<(String, String)>,
    /// The handshake of the connection that it came on.
    pub tls: Option<Handshake>,
}

impl Message {
    /// A response's status, or 0 when the line has none.
    pub fn status(&self) -> u16 {
        self.target().parse().unwrap_or(0)
    }

    pub fn method(&self) -> &str {
        self.line.split(' ').next().unwrap_or_default()
    }

    pub fn target(&self) -> &str {
        self.line.split(' ').nth(1).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.header_values(name).first().copied()
    }

    pub fn header_values(&self, name: &str) -> Vec<&str> {
        self.headers
            .iter()
            .filter(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| &**value)
            .collect()
    }

    pub fn header_has(&self, name: &str, token: &str) -> bool {
        self.header_values(name)
            .iter()
            .any(|value| value.to_ascii_lowercase().contains(token))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The name on the peer's certificate.
    pub fn certificate(&self) -> Option<&str> {
        self.tls.as_ref()?.peer.as_deref()
    }
}

/// A start line and headers, ready to send.
pub fn head(line: &str, headers: &[(impl AsRef<str>, impl AsRef<str>)]) -> Vec<u8> {
    let mut text = format!("{line}\r\n");
    for (name, value) in headers {
        text.extend([name.as_ref(), ": ", value.as_ref(), "\r\n"]);
    }
    (text + "\r\n").into_bytes()
}

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// One side of a connection, with or without TLS.
pub struct Wire {
    stream: BufReader<Box<dyn Stream>>,
    pub socket: TcpStream,
    pub tls: Option<Handshake>,
}

impl Wire {
    pub fn plain(socket: TcpStream) -> io::Result<Self> {
        Ok(Self {
            stream: BufReader::new(Box::new(socket.try_clone()?)),
            socket,
            tls: None,
        })
    }

    pub fn tls_client(mut socket: TcpStream, options: &TlsOptions, host: &str) -> io::Result<Self> {
        let (config, name) = options.client(host);
        let mut session = ClientConnection::new(config, name).map_err(io::Error::other)?;
        while session.is_handshaking() {
            session.complete_io(&mut socket)?;
        }
        let tls = Some(Handshake::of(&session, None));
        Ok(Self {
            stream: BufReader::new(Box::new(StreamOwned::new(session, socket.try_clone()?))),
            socket,
            tls,
        })
    }

    /// A backend's side, which speaks TLS if the client begins to.
    pub fn accepted(mut socket: TcpStream) -> io::Result<Self> {
        const TLS_HANDSHAKE: u8 = 0x16;
        let mut first = [0];
        if socket.peek(&mut first)? == 0 || first[0] != TLS_HANDSHAKE {
            return Self::plain(socket);
        }
        let mut session = ServerConnection::new(tls::backend_config()).map_err(io::Error::other)?;
        while session.is_handshaking() {
            session.complete_io(&mut socket)?;
        }
        let tls = Some(Handshake::of(&session, session.server_name()));
        Ok(Self {
            stream: BufReader::new(Box::new(StreamOwned::new(session, socket.try_clone()?))),
            socket,
            tls,
        })
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.write_all(bytes.as_ref())?;
        self.flush()
    }

    pub fn send_chunk(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        let bytes = bytes.as_ref();
        self.send([format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
    }

    /// The start line and headers. The end of the stream is an error.
    pub fn read_head(&mut self) -> io::Result<Message> {
        let (line, headers) = (self.line()?, self.fields()?);
        Ok(Message {
            line,
            headers,
            tls: self.tls.clone(),
            ..Message::default()
        })
    }

    /// Reads the body that `message` announces. One that is cut short is an error.
    pub fn read_body(&mut self, message: &mut Message) -> io::Result<()> {
        if message.header_has("transfer-encoding", "chunked") {
            while let chunk @ [_, ..] = &*self.read_chunk()? {
                message.body.extend_from_slice(chunk);
            }
            message.trailers = self.fields()?;
        } else if let Some(length) = message.header("content-length") {
            message.body = self.read_bytes(length.parse().map_err(io::Error::other)?)?;
        } else if message.line.starts_with("HTTP/") {
            match self.read_to_end(&mut message.body) {
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// One chunk. The last is empty, and its trailers stay unread.
    pub fn read_chunk(&mut self) -> io::Result<Vec<u8>> {
        let line = self.line()?;
        let size = usize::from_str_radix(line.split(';').next().unwrap_or_default(), 16).map_err(io::Error::other)?;
        let chunk = self.read_bytes(size)?;
        if size > 0 {
            self.line()?;
        }
        Ok(chunk)
    }

    pub fn read_bytes(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.read_exact(&mut bytes).map(|()| bytes)
    }

    pub fn read_request(&mut self) -> io::Result<Message> {
        let mut request = self.read_head()?;
        if request.header_has("expect", "100-continue") {
            self.send("HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        self.read_body(&mut request).map(|()| request)
    }

    /// The final response to a request with this method.
    pub fn read_response(&mut self, method: &str) -> io::Result<Message> {
        let mut response = self.read_head()?;
        while matches!(response.status(), 100 | 102 | 103) {
            response = self.read_head()?;
        }
        if method != "HEAD" && !matches!(response.status(), 101 | 204 | 304) {
            self.read_body(&mut response)?;
        }
        Ok(response)
    }

    /// Whether a tunnel to an echoing backend works.
    pub fn echoes(&mut self) -> bool {
        self.send("ping")
            .and_then(|()| self.read_bytes(4))
            .is_ok_and(|bytes| bytes == b"ping")
    }

    /// Whether the peer closes the connection within `limit`. What it sends first is dropped.
    pub fn closes_within(&mut self, limit: Duration) -> bool {
        let before = self.socket.read_timeout().unwrap();
        self.socket.set_read_timeout(Some(limit)).unwrap();
        let outcome = io::copy(self, &mut io::sink());
        self.socket.set_read_timeout(before).unwrap();
        !outcome.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    fn line(&mut self) -> io::Result<String> {
        let mut bytes = Vec::new();
        if self.stream.read_until(b'\n', &mut bytes)? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes.trim_ascii_end().iter().copied().map(char::from).collect())
    }

    fn fields(&mut self) -> io::Result<Vec<(String, String)>> {
        let mut fields = Vec::new();
        loop {
            let line = self.line()?;
            if line.is_empty() {
                return Ok(fields);
            }
            let (name, value) = line.split_once(':').unwrap_or((&line, ""));
            fields.push((name.to_ascii_lowercase(), value.trim_ascii().to_owned()));
        }
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.get_mut().flush()
    }
}
