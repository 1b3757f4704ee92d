//! The flags of `tidegate run`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, value_parser};

use super::compile::CompileFlags;
use super::connection::ConnectionFlags;
use super::listen::ListenFlags;
use super::nginx::UnhonouredFlags;
use super::operator::OperatorFlags;
use super::telemetry::TelemetryFlags;
use super::values::{Switch, duration};

const EXAMPLES: &str = "\
Everything about traffic is in the ProxyConfig; see `tidegate reference fields`.

Examples:
  tidegate run --publish-service ingress/tidegate
  tidegate run --kubeconfig ~/.kube/config --http-listen :8080 --https-listen :8443
  tidegate run --files examples/ --http-listen :8080 --https-listen :8443 --echo-listen 127.0.0.1:8081";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
pub struct RunFlags {
    /// Serve the objects in these files and folders, and follow their changes, with no cluster.
    #[arg(long, env = "TIDEGATE_FILES", value_name = "PATH", num_args = 1..)]
    pub files: Vec<PathBuf>,
    /// Threads that serve traffic. By default, one for each core that affinity and the cgroup's quota allow.
    #[arg(long, env = "TIDEGATE_WORKERS", value_name = "COUNT", value_parser = value_parser!(u16).range(1..=1024))]
    pub workers: Option<u16>,
    /// The folder for buffered bodies that are too large for memory. By default, the temporary folder.
    #[arg(long, env = "TIDEGATE_SPILL_DIR", value_name = "FOLDER")]
    pub spill_dir: Option<PathBuf>,
    /// Least time between two updates of the routes. Changes in between are merged, and the last always applies.
    #[arg(
        long,
        env = "TIDEGATE_THROTTLE_DURATION",
        value_name = "DURATION",
        default_value = "0s"
    )]
    #[arg(value_parser = duration)]
    pub throttle_duration: Duration,
    /// How long to go on accepting connections after SIGTERM, while unready, before draining. SIGINT skips it.
    #[arg(
        long,
        env = "TIDEGATE_SHUTDOWN_GRACE_PERIOD",
        value_name = "DURATION",
        default_value = "10s"
    )]
    #[arg(value_parser = duration)]
    pub shutdown_grace_period: Duration,
    /// Prefer the endpoints of this replica's zone or node, for Services that ask for it. It needs NODE_NAME and get on nodes.
    #[arg(long, env = "TIDEGATE_ENABLE_TOPOLOGY_AWARE_ROUTING", switch = false)]
    pub enable_topology_aware_routing: bool,
    /// 2 logs what changed, 3 adds the objects, without the data of Secrets and ConfigMaps, and 5 is for debugging.
    #[arg(short, long = "v", env = "TIDEGATE_V", value_name = "LEVEL", default_value_t = 0)]
    pub verbosity: u8,
    /// The form of the log on stderr: text or json.
    #[arg(long, env = "TIDEGATE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    #[arg(ignore_case = true, hide_possible_values = true)]
    pub log_format: LogFormat,
    /// Print the version and exit.
    #[arg(long, switch = false)]
    pub version: bool,
    #[command(flatten)]
    pub listen: ListenFlags,
    #[command(flatten)]
    pub connection: ConnectionFlags,
    #[command(flatten)]
    pub compile: CompileFlags,
    #[command(flatten)]
    pub operator: OperatorFlags,
    #[command(flatten)]
    pub telemetry: TelemetryFlags,
    #[command(flatten)]
    pub unhonoured: UnhonouredFlags,
}
