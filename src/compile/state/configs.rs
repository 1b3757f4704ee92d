//! A `ProxyConfig`, and which of its specs is in use.

use serde_json::Value as Json;

use crate::base::diagnostic::Diagnostic;
use crate::base::pattern::with_compile_budget;
use crate::config::controller;
use crate::config::environment::Environment;
use crate::settings::crd::ProxyConfig;
use crate::settings::spec;
use crate::settings::spec::Spec;

/// What is kept of one `ProxyConfig`.
pub struct Config {
    pub uid: String,
    pub generation: i64,
    /// Why its latest spec is not accepted, if it is not.
    pub problems: Vec<Diagnostic>,
    /// The newest spec that was accepted.
    pub accepted: Option<Accepted>,
}

/// A spec that passed every check.
#[derive(Clone)]
pub struct Accepted {
    pub generation: i64,
    pub json: Json,
    pub spec: Spec,
}

impl Accepted {
    fn new(generation: Option<i64>, json: &Json, environment: &Environment) -> Result<Self, Vec<Diagnostic>> {
        let json = if json.is_null() {
            Json::Object(Default::default())
        } else {
            json.clone()
        };
        let (spec, problems) = with_compile_budget(|| {
            spec::parse(&json).map(|spec| {
                let problems = controller::problems(&spec.values, environment);
                (spec, problems)
            })
        })?;
        if problems.is_empty() {
            Ok(Self {
                generation: generation.unwrap_or(1),
                spec,
                json,
            })
        } else {
            Err(problems)
        }
    }
}

impl Config {
    /// Checks the object's spec. If that fails, the last accepted one stays, from its status or from `before`.
    pub fn new(object: &ProxyConfig, before: Option<&Self>, environment: &Environment) -> Self {
        let metadata = &object.metadata;
        let uid = metadata.uid.clone().unwrap_or_default();
        let (accepted, problems) = match Accepted::new(metadata.generation, &object.spec, environment) {
            Ok(accepted) => (Some(accepted), Vec::new()),
            Err(problems) => {
                let stored = &object.status["lastAccepted"];
                let stored = stored
                    .get("generation")
                    .and_then(|generation| Accepted::new(generation.as_i64(), &stored["spec"], environment).ok());
                // The leader may not have written the newest one yet.
                let remembered = before
                    .filter(|before| before.uid == uid)
                    .and_then(|before| before.accepted.clone());
                (
                    stored.into_iter().chain(remembered).max_by_key(|each| each.generation),
                    problems,
                )
            }
        };
        Self {
            uid,
            generation: metadata.generation.unwrap_or(1),
            problems,
            accepted,
        }
    }

    pub fn spec_json(&self) -> Option<&Json> {
        self.accepted.as_ref().map(|accepted| &accepted.json)
    }
}
