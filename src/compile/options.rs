//! The compiler's settings that come from flags.

use super::state::services::Locality;
use crate::config::environment::Environment;
use crate::ingress::classes::Selection;
use crate::ingress::options::Options as IngressOptions;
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
    /// The settings that flags give. A field of the `ProxyConfig` beats them.
    pub flag_settings: Values,
}
