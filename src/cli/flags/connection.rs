//! The flags that lead to the API server.

use clap::Args;

use super::values::given;
use crate::sources::cluster::Connection;

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ConnectionFlags {
    /// A kubeconfig file. Without it, the first of these is used: the pod's service account, the file that KUBECONFIG
    /// names, --apiserver-host.
    #[arg(long, env = "TIDEGATE_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The context of the kubeconfig, in place of its current one.
    #[arg(long, env = "TIDEGATE_CONTEXT", value_name = "NAME")]
    context: Option<String>,
    /// The API server's URL. With --kubeconfig or in a pod, it replaces only the address.
    #[arg(long, env = "TIDEGATE_APISERVER_HOST", value_name = "URL")]
    apiserver_host: Option<String>,
    /// A bearer token for --apiserver-host, or a file that holds one.
    #[arg(long, env = "TIDEGATE_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The PEM certificate of the authority that signed that of --apiserver-host.
    #[arg(long, env = "TIDEGATE_CERTIFICATE_AUTHORITY", value_name = "FILE")]
    certificate_authority: Option<String>,
}

impl ConnectionFlags {
    pub fn for_user(&self) -> Connection {
        Connection {
            is_for_user: true,
            ..self.connection()
        }
    }

    pub fn connection(&self) -> Connection {
        Connection {
            kubeconfig: given(&self.kubeconfig).map(Into::into),
            context: given(&self.context).map(Into::into),
            is_for_user: false,
            host: given(&self.apiserver_host).map(Into::into),
            token: given(&self.token).map(Into::into),
            authority: given(&self.certificate_authority).map(Into::into),
        }
    }
}
