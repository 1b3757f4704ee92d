//! Makes a `ProxyConfig` from the settings of another controller.

mod config_map;
pub mod nginx_flags;

use serde::Serialize;
use serde_json::{Map, Value as Json, json};

pub use config_map::from_config_maps;

#[derive(Default)]
pub struct Migration {
    spec: Map<String, Json>,
    pub notes: Vec<Note>,
}

/// A setting, or a part of one, that was not carried over.
pub struct Note {
    pub setting: String,
    pub reason: String,
    /// Its loss would let someone in.
    pub guard: bool,
}

impl Migration {
    pub fn yaml(&self) -> anyhow::Result<String> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct ProxyConfig<'a> {
            api_version: &'a str,
            kind: &'a str,
            metadata: Json,
            spec: &'a Map<String, Json>,
        }
        let metadata = json!({"name": "default"});
        let config = ProxyConfig { api_version: "tidegate.dev/v1", kind: "ProxyConfig", metadata, spec: &self.spec };
        Ok(serde_saphyr::to_string(&config)?)
    }

    pub fn lost_a_guard(&self) -> bool {
        self.notes.iter().any(|note| note.guard)
    }

    fn leave(&mut self, setting: &str, reason: impl Into<String>, guard: bool) {
        self.notes.push(Note { setting: setting.into(), reason: reason.into(), guard });
    }
}
