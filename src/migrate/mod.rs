//! Makes a `ProxyConfig`, and flags, from the settings of ingress-nginx or Traefik.

pub mod cluster;
mod input;
mod migration;
mod nginx;
pub mod nginx_flags;
mod traefik;
mod trust;
mod workload;

use crate::base::key::Key;
use crate::sources::manifest::Document;
use input::Input;
pub use migration::{Loss, Migration};

/// Which controller is meant, where the input has several.
#[derive(Default)]
pub struct Choice {
    pub workload: Option<Key>,
    pub config_map: Option<Key>,
}

pub fn migrate(documents: &[Document], arguments: &[String], choice: &Choice) -> Result<Migration, String> {
    let input = Input::gather(documents, arguments, choice)?;
    let traefik = traefik::Settings::read(&input);
    match (traefik.has_provider(), nginx::has_own_settings(&input)) {
        (true, true) => Err("the input has settings of both ingress-nginx and Traefik; give one at a time".into()),
        (true, false) => Ok(traefik.migrate()),
        (false, false) if traefik.is_recognised() => {
            Err("these settings of Traefik do not turn on providers.kubernetesIngressNGINX".into())
        }
        (false, _) => nginx::migrate(&input, choice.config_map.as_ref()).map(Migration::check_as_a_whole),
    }
}
