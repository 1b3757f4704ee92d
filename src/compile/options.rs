//! The compiler's settings that come from flags.

use super::state::services::Locality;
use crate::config::environment::Environment;
use crate::families::options::Options as IngressOptions;
use crate::gateway::classes::USUAL_CONTROLLER;
use crate::ingress::classes::Selection;
use crate::settings::Values;

#[derive(Clone, Default)]
pub struct Options {
    pub selection: Selection,
    /// The name of the controller's `ProxyConfig`, which must then exist. Without it, `default` is used if it does.
    pub config: Option<String>,
    pub watch_namespace: Option<String>,
    /// Only the namespaces that are given as objects count.
    pub select_namespaces: bool,
    /// Every object is given, and `ingress_class` needs no IngressClass.
    pub from_files: bool,
    /// A claim on a host holds before it is recorded, and outlasts its Ingresses. Otherwise records and age decide.
    pub remembers_claims: bool,
    pub ingress: IngressOptions,
    pub environment: Environment,
    pub locality: Locality,
    pub gateways: GatewayOptions,
    /// The settings that flags give. A field of the `ProxyConfig` beats them.
    pub flag_settings: Values,
}

#[derive(Clone)]
pub struct GatewayOptions {
    /// The `controllerName` of our GatewayClasses.
    pub controller: String,
    /// Every Gateway is on the address of the Ingresses, whatever its class says.
    pub are_all_shared: bool,
    pub ports: PortSource,
    /// The TCP ports of the replica's own listeners.
    pub reserved_ports: Vec<u16>,
}

/// What decides the socket for each port of a Gateway with an address of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum PortSource {
    /// The ledger in the cluster.
    Ledger,
    /// The listener's own port, as when files are served. The oldest Gateway gets it.
    AsDeclared,
    /// Any that is free, for the commands that only look.
    Assumed,
}

impl Default for GatewayOptions {
    fn default() -> Self {
        Self {
            controller: USUAL_CONTROLLER.into(),
            are_all_shared: false,
            ports: PortSource::Assumed,
            reserved_ports: Vec::new(),
        }
    }
}
