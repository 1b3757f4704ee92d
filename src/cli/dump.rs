//! `tidegate dump`: what a running replica serves.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use clap::Args;
use http::{Request, header};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::net::TcpStream;

use crate::telemetry::admin::DUMP_PATH;

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Args, Debug)]
pub struct Dump {
    /// The replica's admin address, which answers only on loopback
    #[arg(
        long,
        env = "TIDEGATE_ADMIN_LISTEN",
        value_name = "ADDRESS:PORT",
        default_value = "127.0.0.1:10254"
    )]
    admin_listen: SocketAddr,

    /// Prints only what serves requests for this host name
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
}

pub fn run(dump: Dump) -> anyhow::Result<()> {
    let mut address = dump.admin_listen;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let query = dump
        .host
        .map(|host| format!("?host={}", utf8_percent_encode(&host, NON_ALPHANUMERIC)));
    let target = format!("{DUMP_PATH}{}", query.unwrap_or_default());
    let text = super::runtime()?
        .block_on(async { tokio::time::timeout(TIMEOUT, fetch(address, &target)).await? })
        .with_context(|| format!("no dump from {address}; run this beside a replica, with its --admin-listen"))?;
    Ok(super::print(&text)?)
}

async fn fetch(address: SocketAddr, target: &str) -> anyhow::Result<String> {
    let stream = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let request = Request::get(target)
        .header(header::HOST, address.to_string())
        .body(Empty::<Bytes>::new())?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = String::from_utf8(body.collect().await?.to_bytes().into())?;
    ensure!(head.status.is_success(), "{}: {}", head.status, body.trim());
    Ok(body)
}
