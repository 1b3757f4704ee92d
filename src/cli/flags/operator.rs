//! The flags for status, election, Events and the webhook.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::compile::{CompileFlags, GATEWAY_API};
use super::values::{Switch, duration, given, listen_address};
use crate::operator::{AddressSource, Certificate, Election, Gateways, Options, Webhook};
use crate::sources::manifest::is_dns_name;

const ELECTION_TTLS: std::ops::RangeInclusive<Duration> = Duration::from_secs(3)..=Duration::from_secs(3600);

#[derive(Debug, Args)]
#[command(next_help_heading = "Status, election and webhook")]
pub struct OperatorFlags {
    /// The Service whose addresses go into the status of Ingresses. A bare name is in the pod's namespace. Without
    /// this or --publish-status-address, they are those of the nodes that run a ready replica.
    #[arg(long, env = "TIDEGATE_PUBLISH_SERVICE", value_name = "NAMESPACE/NAME")]
    publish_service: Option<String>,
    /// Fixed IP addresses and names for the status of Ingresses, separated by commas.
    #[arg(
        long,
        env = "TIDEGATE_PUBLISH_STATUS_ADDRESS",
        value_name = "ADDRESSES",
        value_delimiter = ','
    )]
    publish_status_address: Vec<String>,
    /// Publish a node's internal IP address even when it has an external one.
    #[arg(long, env = "TIDEGATE_REPORT_NODE_INTERNAL_IP_ADDRESS", switch = false)]
    report_node_internal_ip_address: bool,
    /// Write addresses into the status of Ingresses. Events and the ProxyConfig's status are written either way.
    #[arg(long, env = "TIDEGATE_UPDATE_STATUS", switch = true)]
    update_status: bool,
    /// Seconds between readings of the nodes' addresses, and between repairs of a status that another controller
    /// keeps changing. Less than 5 counts as 5.
    #[arg(
        long,
        env = "TIDEGATE_STATUS_UPDATE_INTERVAL",
        value_name = "SECONDS",
        default_value_t = 60
    )]
    status_update_interval: u32,
    /// The name of the election Lease, in the pod's namespace. By default `tidegate-` and the controller class, with
    /// `/` written as `-`.
    #[arg(long, env = "TIDEGATE_ELECTION_ID", value_name = "NAME")]
    election_id: Option<String>,
    /// How long a replica that stops renewing its Leases still counts as alive, and as leader. From 3s to 1h.
    #[arg(long, env = "TIDEGATE_ELECTION_TTL", value_name = "DURATION", default_value = "30s")]
    #[arg(value_parser = duration)]
    election_ttl: Duration,
    /// Hold no Lease, and so write no status, no Events and no record of who owns a host.
    #[arg(long, env = "TIDEGATE_DISABLE_LEADER_ELECTION", switch = false)]
    disable_leader_election: bool,
    /// Write no Normal `Sync` Events. Warnings are still written.
    #[arg(long, env = "TIDEGATE_DISABLE_SYNC_EVENTS", switch = false)]
    disable_sync_events: bool,
    /// Where the validating webhook listens. Empty is no webhook; the manifests set `:8443`.
    #[arg(long, env = "TIDEGATE_VALIDATING_WEBHOOK", value_name = "ADDRESS:PORT")]
    validating_webhook: Option<String>,
    /// A PEM certificate for the webhook, in place of the one that the replicas make. It is read again every 10s.
    #[arg(long, env = "TIDEGATE_VALIDATING_WEBHOOK_CERTIFICATE", value_name = "FILE")]
    validating_webhook_certificate: Option<String>,
    /// The PEM key of --validating-webhook-certificate.
    #[arg(long, env = "TIDEGATE_VALIDATING_WEBHOOK_KEY", value_name = "FILE")]
    validating_webhook_key: Option<String>,
    /// The Secret, in the pod's namespace, where the replicas keep the certificate that they make.
    #[arg(
        long,
        env = "TIDEGATE_VALIDATING_WEBHOOK_SECRET",
        value_name = "NAME",
        default_value = "tidegate-webhook"
    )]
    validating_webhook_secret: String,
    /// The ValidatingWebhookConfiguration whose `caBundle` is kept equal to that certificate.
    #[arg(long, env = "TIDEGATE_VALIDATING_WEBHOOK_CONFIGURATION", value_name = "NAME")]
    #[arg(default_value = "tidegate-webhook")]
    validating_webhook_configuration: String,
    /// The Service, in the pod's namespace, whose endpoints are the replicas. They are copied to each Gateway's Service.
    #[arg(long, env = "TIDEGATE_GATEWAY_REPLICAS_SERVICE", value_name = "NAME", help_heading = GATEWAY_API)]
    #[arg(default_value = "tidegate")]
    gateway_replicas_service: String,
}

impl OperatorFlags {
    /// Checks the flags, and binds the webhook's port.
    pub fn options(&self, compile: &CompileFlags) -> Result<Options, String> {
        if compile.gateway_api && self.disable_leader_election {
            return Err(
                "--gateway-api needs a leader to give out ports and write status; drop --disable-leader-election"
                    .into(),
            );
        }
        let gateways = Gateways {
            replicas_service: object_name("--gateway-replicas-service", &self.gateway_replicas_service)?,
            watch_namespace: compile.scope().namespace,
        };
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let pod_name = variable("POD_NAME");
        Ok(Options {
            election: self.election(&compile.controller_class, pod_name.as_deref())?,
            gateways: compile.gateway_api.then_some(gateways),
            pod_name,
            pod_namespace: variable("POD_NAMESPACE"),
            address: match self.address()? {
                address if self.update_status => Some(address),
                _ => None,
            },
            status_interval: Duration::from_secs(self.status_update_interval.max(5).into()),
            sync_events: !self.disable_sync_events,
            webhook: given(&self.validating_webhook)
                .map(|address| self.webhook(address))
                .transpose()?,
        })
    }

    fn election(&self, controller_class: &str, pod_name: Option<&str>) -> Result<Election, String> {
        let id = given(&self.election_id).map_or_else(|| default_election_id(controller_class), str::to_owned);
        if !ELECTION_TTLS.contains(&self.election_ttl) {
            return Err(format!(
                "--election-ttl is {:?}; it must be from 3s to 1h",
                self.election_ttl
            ));
        }
        Ok(Election {
            enabled: !self.disable_leader_election,
            id: object_name("--election-id", &id)?,
            identity: pod_name.map_or_else(|| format!("tidegate-{:08x}", fastrand::u32(..)), str::to_owned),
            // A Lease counts in whole seconds.
            ttl: Duration::from_secs(self.election_ttl.as_secs()),
        })
    }

    fn address(&self) -> Result<AddressSource, String> {
        let fixed = self
            .publish_status_address
            .iter()
            .map(|address| address.trim().to_lowercase());
        let fixed: Vec<_> = fixed.filter(|address| !address.is_empty()).collect();
        let is_address = |text: &str| text.parse::<IpAddr>().is_ok() || is_dns_name(text.trim_end_matches('.'));
        if let Some(bad) = fixed.iter().find(|address| !is_address(address)) {
            return Err(format!(
                "--publish-status-address: {bad:?} is neither an IP address nor a DNS name"
            ));
        }
        match (given(&self.publish_service), fixed.is_empty()) {
            (None, true) => Ok(AddressSource::Nodes {
                internal: self.report_node_internal_ip_address,
            }),
            (None, false) => Ok(AddressSource::Fixed(fixed)),
            (Some(_), false) => Err("give --publish-service or --publish-status-address, not both".into()),
            (Some(service), true) => {
                let checked = |part| object_name("--publish-service", part);
                let (namespace, name) = service.split_once('/').map_or((None, service), |(a, b)| (Some(a), b));
                Ok(AddressSource::Service {
                    namespace: namespace.map(checked).transpose()?,
                    name: checked(name)?,
                })
            }
        }
    }

    fn webhook(&self, address: &str) -> Result<Webhook, String> {
        let certificate = match (
            given(&self.validating_webhook_certificate),
            given(&self.validating_webhook_key),
        ) {
            (Some(certificate), Some(key)) => Certificate::Files {
                certificate: PathBuf::from(certificate),
                key: PathBuf::from(key),
            },
            (None, None) => Certificate::Managed {
                secret: object_name("--validating-webhook-secret", &self.validating_webhook_secret)?,
                configuration: object_name(
                    "--validating-webhook-configuration",
                    &self.validating_webhook_configuration,
                )?,
            },
            _ => return Err("give both --validating-webhook-certificate and --validating-webhook-key".into()),
        };
        let listener =
            listen_address(address).and_then(|at| crate::proxy::listen(at).map_err(|error| error.to_string()));
        let listener = listener.map_err(|cause| format!("--validating-webhook={address}: {cause}"))?;
        Ok(Webhook { listener, certificate })
    }
}

fn default_election_id(controller_class: &str) -> String {
    let class = controller_class
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    format!("tidegate-{class}")
}

fn object_name(flag: &str, name: &str) -> Result<String, String> {
    if !is_dns_name(name) {
        let rule = "use lower-case letters, digits, '-' and '.'";
        return Err(format!("{flag}: {name:?} is not a valid name; {rule}"));
    }
    Ok(name.to_owned())
}
