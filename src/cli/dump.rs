//! `tidegate dump`: what a running replica serves.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use clap::Args;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::live::Replica;
use crate::telemetry::admin::DUMP_PATH;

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
        .block_on(Replica::Address(address).get(&target))
        .with_context(|| format!("no dump from {address}; run this beside a replica, with its --admin-listen"))?;
    Ok(super::print(&String::from_utf8(text)?)?)
}
