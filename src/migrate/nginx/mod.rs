//! From ingress-nginx: its ConfigMap, its arguments and its chart's values.

mod arguments;
mod config_map;
mod helm;
mod redirect_port;
pub mod streams;
pub mod version;
mod wire;

pub use config_map::{LUA_PLUGINS, named_config_maps};
pub use helm::{is_empty, is_setting};

use super::input::Input;
use super::{Choice, Loss, Migration};
use crate::settings::table::{self, Row};

pub const TEMPLATE: &str = "a custom nginx template is not carried over; compare it with the stock one, and write \
                        what it changes as fields or snippets";

/// Whether the input has more of ingress-nginx than a ConfigMap, which could be anyone's.
pub fn has_own_settings(input: &Input) -> bool {
    input.workload.as_ref().is_some_and(|workload| workload.is_nginx) || helm::is_recognised(&input.values)
}

pub fn migrate(input: &Input, choice: &Choice) -> Result<Migration, String> {
    let mut migration = Migration::default();
    for entry in table::settings() {
        if let Some(default) = entry.declaration().nginx_default {
            migration.carry(entry.declaration().key, Row::Honoured(entry), &default.into());
        }
    }
    let old_defaults = version::apply_defaults(&mut migration, input, choice.version);
    // A release without values runs on its chart's defaults.
    let has_values = helm::is_recognised(&input.values) || input.release.is_some();
    if has_values {
        helm::carry(&mut migration, input);
    }
    let of_arguments = arguments::carry(&mut migration, &input.arguments);
    let has_streams = streams::carry(&mut migration, input);

    let stands_alone = has_values || has_streams || input.workload.is_some() || !input.arguments.is_empty();
    let controller = match (&choice.config_map, of_arguments) {
        (Some(key), _) => {
            Some(config_map::find(&input.config_maps, key).ok_or_else(|| format!("the input has no ConfigMap {key}"))?)
        }
        (None, Some(name)) => {
            let found = config_map::find_by_argument(&input.config_maps, &name);
            if found.is_none() {
                let reason = format!("the ConfigMap {name} is not in the input, and may hold guards; add it");
                migration.note(Loss::Guard, "--configmap", reason);
            }
            found
        }
        (None, None) => {
            let others: Vec<_> = input
                .config_maps
                .iter()
                .copied()
                .filter(|map| !streams::lists_ports(map))
                .collect();
            config_map::guess(&others, stands_alone)?
        }
    };
    match controller {
        Some(controller) => config_map::carry(&mut migration, &controller.json["data"], "", &input.config_maps),
        None if stands_alone => {}
        None => return Err("the input has no ConfigMap, workload, Helm values or flags of a controller".into()),
    }
    migration.keep_trusted_proxies();
    redirect_port::carry(&mut migration);
    old_defaults.note(&mut migration);
    wire::note_differences(&mut migration);
    Ok(migration)
}
