//! Makes a `ProxyConfig`, flags and values for the chart from the settings of ingress-nginx or Traefik.

pub mod cluster;
mod input;
mod install;
mod migration;
mod nginx;
pub mod nginx_flags;
mod traefik;
mod trust;
mod workload;

use crate::base::key::Key;
use crate::sources::manifest::Document;
use input::Input;
pub use migration::{Loss, Migration, Note};
pub use nginx::version::Version;

/// What the user says of the controller, where the input has several or leaves something open.
#[derive(Default)]
pub struct Choice {
    pub workload: Option<Key>,
    pub config_map: Option<Key>,
    pub namespace: Option<String>,
    pub version: Option<Version>,
    /// The name to give the `ProxyConfig`.
    pub name: Option<String>,
}

pub fn migrate(documents: &[Document], arguments: &[String], choice: &Choice) -> Result<Migration, String> {
    let input = Input::gather(documents, arguments, choice)?;
    let traefik = traefik::Settings::read(&input);
    let mut migration = match (traefik.has_provider(), nginx::has_own_settings(&input)) {
        (true, true) => Err("the input has settings of both ingress-nginx and Traefik; give one at a time".into()),
        (true, false) => Ok(traefik.migrate()),
        (false, false) if traefik.is_recognised() => {
            Err("these settings of Traefik do not turn on providers.kubernetesIngressNGINX".into())
        }
        (false, _) => nginx::migrate(&input, choice),
    }?;
    for values in &input.missing_values {
        let reason = format!("{values} is not in the input, and may hold guards; add its values");
        migration.note(Loss::Guard, "the release's values", reason);
    }
    if input.lacks_patches {
        let reason = "they may add guards; give the output of `helm get manifest`, or let migrate read the cluster";
        migration.note(Loss::Guard, "the release's postRenderers", reason);
    }
    migration.set_name(choice.name.as_deref());
    install::carry(&mut migration, &input);
    migration.check_as_a_whole();
    Ok(migration)
}
