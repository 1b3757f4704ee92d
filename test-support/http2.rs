//! A blocking HTTP/2 client, on one TLS connection.

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::{Error, SendStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;

use super::{Message, PATIENCE, Request, TlsOptions};

pub struct Http2 {
    sender: SendRequest<Bytes>,
    runtime: Runtime,
}

impl Http2 {
    #[track_caller]
    pub fn connect(request: &Request) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let options = TlsOptions {
            alpn: vec!["h2"],
            ..request.tls.clone().unwrap_or_default()
        };
        let ((config, name), socket) = (options.client(&request.host), request.dial().unwrap());
        socket.set_nonblocking(true).unwrap();
        let sender = runtime.block_on(async {
            let socket = tokio::net::TcpStream::from_std(socket).unwrap();
            let stream = TlsConnector::from(config).connect(name, socket).await.unwrap();
            let (sender, connection) = h2::client::handshake(stream).await.unwrap();
            tokio::spawn(connection);
            sender
        });
        Self { sender, runtime }
    }

    /// Sends the head alone. The caller sends the body, and ends it.
    pub fn open(&self, request: &Request, has_body: bool) -> Result<(ResponseFuture, SendStream<Bytes>), Error> {
        let head = http::Request::builder()
            .method(&*request.method)
            .uri(format!("https://{}{}", request.host, request.target));
        let head = request
            .headers
            .iter()
            .fold(head, |head, (name, value)| head.header(name, value));
        self.runtime
            .block_on(self.sender.clone().ready())?
            .send_request(head.body(()).unwrap(), !has_body)
    }

    /// Sends the request, with no `content-length` of its own, and leaves the response unread.
    pub fn begin(&self, request: &Request) -> Result<ResponseFuture, Error> {
        let (response, mut body) = self.open(request, !request.body.is_empty())?;
        if !request.body.is_empty() {
            body.send_data(request.body.clone().into(), true)?;
        }
        Ok(response)
    }

    pub fn finish(&self, response: ResponseFuture) -> Result<Message, Error> {
        let read = async {
            let (head, mut stream) = response.await?.into_parts();
            let mut body = Vec::new();
            while let Some(data) = stream.data().await.transpose()? {
                stream.flow_control().release_capacity(data.len())?;
                body.extend_from_slice(&data);
            }
            let (headers, trailers) = (
                pairs(&head.headers),
                pairs(&stream.trailers().await?.unwrap_or_default()),
            );
            Ok(Message {
                line: format!("HTTP/2 {}", head.status.as_u16()),
                headers,
                body,
                trailers,
                tls: None,
            })
        };
        self.runtime
            .block_on(async { tokio::time::timeout(PATIENCE, read).await })
            .expect("no HTTP/2 response in time")
    }

    pub fn try_send(&self, request: &Request) -> Result<Message, Error> {
        self.finish(self.begin(request)?)
    }

    #[track_caller]
    pub fn send(&self, request: &Request) -> Message {
        self.try_send(request).unwrap()
    }

    /// The limit that the server has announced so far.
    pub fn max_streams(&self) -> usize {
        self.sender.current_max_send_streams()
    }
}

fn pairs(headers: &http::HeaderMap) -> Vec<(String, String)> {
    headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect()
}
