//! The flags that say where to listen.

use std::net::SocketAddr;

use clap::Args;

use super::values::{given, listen_address};

#[derive(Args)]
#[command(next_help_heading = "Listeners")]
pub struct ListenFlags {
    /// Where plain HTTP is served. Commas separate several; `:80` is every address of IPv4 and IPv6. TCP and UDP
    /// services listen on the same addresses.
    #[arg(
        long,
        env = "TIDEGATE_HTTP_LISTEN",
        value_name = "ADDRESS:PORT",
        default_value = ":80"
    )]
    #[arg(value_delimiter = ',', value_parser = listen_address)]
    http_listen: Vec<SocketAddr>,
    /// Where HTTPS is served.
    #[arg(
        long,
        env = "TIDEGATE_HTTPS_LISTEN",
        value_name = "ADDRESS:PORT",
        default_value = ":443"
    )]
    #[arg(value_delimiter = ',', value_parser = listen_address)]
    https_listen: Vec<SocketAddr>,
    /// Where /healthz, /readyz and /metrics are served.
    #[arg(
        long,
        env = "TIDEGATE_ADMIN_LISTEN",
        value_name = "ADDRESS:PORT",
        default_value = ":10254"
    )]
    #[arg(value_delimiter = ',', value_parser = listen_address)]
    admin_listen: Vec<SocketAddr>,
    /// Start a backend here that answers with the request that it got, for trying things out.
    #[arg(long, env = "TIDEGATE_ECHO_LISTEN", value_name = "ADDRESS:PORT")]
    #[arg(value_delimiter = ',', value_parser = listen_address)]
    pub echo_listen: Vec<SocketAddr>,
    /// Replaces the port of --http-listen.
    #[arg(long, env = "TIDEGATE_HTTP_PORT", value_name = "PORT")]
    http_port: Option<u16>,
    /// Replaces the port of --https-listen.
    #[arg(long, env = "TIDEGATE_HTTPS_PORT", value_name = "PORT")]
    https_port: Option<u16>,
    /// Replaces the port of --admin-listen.
    #[arg(long, env = "TIDEGATE_HEALTHZ_PORT", value_name = "PORT")]
    healthz_port: Option<u16>,
    /// Replaces the address of --admin-listen.
    #[arg(long, env = "TIDEGATE_HEALTHZ_HOST", value_name = "ADDRESS")]
    healthz_host: Option<String>,
}

impl ListenFlags {
    pub fn http(&self) -> Vec<SocketAddr> {
        with_port(&self.http_listen, self.http_port)
    }

    pub fn https(&self) -> Vec<SocketAddr> {
        with_port(&self.https_listen, self.https_port)
    }

    pub fn admin(&self) -> anyhow::Result<Vec<SocketAddr>> {
        let mut addresses = with_port(&self.admin_listen, self.healthz_port);
        if let Some(host) = given(&self.healthz_host) {
            let ip = host
                .parse()
                .or_else(|_| listen_address(&format!("{host}:0")).map(|address| address.ip()));
            let ip = ip.map_err(|_| anyhow::anyhow!("--healthz-host: {host:?} is not an address"))?;
            for address in addresses.iter_mut() {
                address.set_ip(ip);
            }
            addresses.dedup();
        }
        Ok(addresses)
    }
}

fn with_port(addresses: &[SocketAddr], port: Option<u16>) -> Vec<SocketAddr> {
    let replace = |address: &SocketAddr| port.map_or(*address, |port| SocketAddr::new(address.ip(), port));
    addresses.iter().map(replace).collect()
}
