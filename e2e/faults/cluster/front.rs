//! A way to the API server on which a test answers chosen requests itself.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::json;

use crate::support::*;

/// The API server without TLS, so that a [`Front`] can read the requests.
pub struct PlainApi {
    address: SocketAddr,
    _kubectl: Process,
}

pub struct Front(Backend);

impl PlainApi {
    pub fn of(cluster: &Cluster) -> Self {
        let kubectl = Process::spawn(cluster.tool("kubectl").args(["proxy", "-p", "0"]));
        Self {
            address: kubectl.next_stdout_line().rsplit(' ').next().unwrap().parse().unwrap(),
            _kubectl: kubectl,
        }
    }

    /// `fault` is given each request's path. What it has no reply for goes to the API server.
    pub fn front(&self, fault: impl Fn(&str) -> Option<Reply> + Send + Sync + 'static) -> Front {
        let server = self.address;
        Front(Backend::scripted_at("127.0.0.1:0".parse().unwrap(), move |wire| {
            let request = wire.read_request()?;
            match fault(request.target().split('?').next().unwrap()) {
                Some(reply) => reply.header("Connection", "close").send(&request, wire).map(drop),
                None => forward(&request, server, wire),
            }
        }))
    }
}

impl Front {
    pub fn flag(&self) -> String {
        format!("--apiserver-host=http://{}", self.0.address)
    }

    /// A replica that only reads. Does not wait for it to be ready.
    pub fn replica(&self) -> Proxy {
        Launch::new()
            .flag(self.flag())
            .flag("--disable-leader-election")
            .spawn()
    }

    /// Ends every watch.
    pub fn hang_up(&self) {
        self.0.close_connections();
    }
}

pub fn refusal(code: u16) -> Reply {
    let status =
        json!({"kind": "Status", "status": "Failure", "code": code, "message": format!("refused with {code}")});
    Reply::status(code).body(status.to_string())
}

fn forward(request: &Message, server: SocketAddr, client: &mut Wire) -> io::Result<()> {
    let accept = request.header("accept").unwrap_or("*/*");
    let mut server = TcpStream::connect(server)?;
    server.write_all(&head(
        &request.line,
        &[("Host", "localhost"), ("Accept", accept), ("Connection", "close")],
    ))?;
    let mut buffer = [0; 16 << 10];
    while let length @ 1.. = server.read(&mut buffer)? {
        client.send(&buffer[..length])?;
    }
    Ok(())
}
