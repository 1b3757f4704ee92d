//! Which running replicas a command asks.

use std::net::SocketAddr;

use clap::Args;

use super::connection::ConnectionFlags;
use crate::live::Install;

#[derive(Args)]
pub struct InstallFlags {
    /// The install, where the cluster has several, or where you may list pods only in its namespace.
    #[arg(long, value_name = "NAMESPACE[/RELEASE]")]
    controller: Option<String>,
    /// The admin addresses of replicas on this machine, in place of a cluster.
    #[arg(
        long,
        value_name = "ADDRESS:PORT",
        value_delimiter = ',',
        value_parser = admin_address,
 conflicts_with = "controller"
    )]
    admin: Vec<SocketAddr>,
    #[command(flatten)]
    connection: ConnectionFlags,
}

fn admin_address(text: &str) -> Result<SocketAddr, std::net::AddrParseError> {
    text.replace("localhost:", "127.0.0.1:").parse()
}

impl InstallFlags {
    /// It must be called inside a runtime.
    pub fn install(&self) -> anyhow::Result<Install> {
        if !self.admin.is_empty() {
            return Ok(Install::Addresses(self.admin.clone()));
        }
        let connection = self.connection.for_user();
        Ok(Install::Pods {
            client: connection.client()?,
            cluster: connection.cluster_name(),
            choice: self.controller.clone(),
        })
    }
}
