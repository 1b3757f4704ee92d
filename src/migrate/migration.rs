//! The result of a migration, and the one way in which a value gets into it.

use serde::Serialize;
use serde_json::{Map, Value as Json, json};

use crate::config::controller;
use crate::config::environment::Environment;
use crate::geoip;
use crate::settings::declaration::scalar_text;
use crate::settings::table::Row;
use crate::settings::table::telemetry::LOG_FORMAT_UPSTREAM;
use crate::settings::{Entry, spec};

#[derive(Default)]
pub struct Migration {
    name: Option<String>,
    pub(super) spec: Map<String, Json>,
    /// For `tidegate run`.
    pub flags: Vec<String>,
    /// For tidegate's chart. They include the flags.
    pub(super) chart_values: Json,
    /// What is lost too, unless the chart's values are written.
    pub(super) only_in_chart_values: Vec<Note>,
    /// Says which version's defaults were applied, and why.
    pub version: Option<String>,
    pub notes: Vec<Note>,
}

pub struct Note {
    pub loss: Loss,
    pub setting: String,
    pub reason: String,
    /// A shell command that prevents the loss.
    pub command: Option<String>,
}

impl Note {
    pub fn new(loss: Loss, setting: &str, reason: impl Into<String>) -> Self {
        Self {
            loss,
            setting: setting.into(),
            reason: reason.into(),
            command: None,
        }
    }
}

/// What is lost of a setting, mildest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// It is carried over, and does not mean quite the same.
    Nuance,
    /// It is carried over, and lets in more than tidegate's default would.
    Opening,
    /// It is not carried over.
    Setting,
    /// It is an object that goes away with the old release or its namespace.
    Object,
    /// It is not carried over, and that would let someone in.
    Guard,
    /// The result would not be accepted.
    Refusal,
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
        let metadata = json!({"name": self.name.as_deref().unwrap_or("default")});
        let config = ProxyConfig {
            api_version: "tidegate.dev/v1",
            kind: "ProxyConfig",
            metadata,
            spec: &self.spec,
        };
        Ok(serde_saphyr::to_string(&config)?)
    }

    pub fn chart_values_as_yaml(&self) -> anyhow::Result<String> {
        Ok(serde_saphyr::to_string(&self.chart_values)?)
    }

    /// Notes what is lost when nobody takes the chart's values.
    pub fn drop_chart_values(&mut self) {
        self.notes.append(&mut self.only_in_chart_values);
    }

    /// Whether the result is unsafe or unusable as it stands.
    pub fn has_failed(&self) -> bool {
        self.notes.iter().any(|note| note.loss >= Loss::Guard)
    }

    pub fn note(&mut self, loss: Loss, setting: &str, reason: impl Into<String>) {
        self.notes.push(Note::new(loss, setting, reason));
    }

    pub(super) fn set_name(&mut self, name: Option<&str>) {
        self.name = name.map(Into::into);
        let is_second = self
            .flag_value("controller-class")
            .is_some_and(|class| class != "k8s.io/ingress-nginx");
        match name {
            Some("default") => {}
            Some(name) => self.flag("config", name),
            None if is_second => {
                let reason =
                    "it is default, which another controller's result would overwrite; give each its own --name";
                self.note(Loss::Nuance, "the name of the ProxyConfig", reason);
            }
            None => {}
        }
    }

    pub(super) fn flag_value(&self, name: &str) -> Option<&str> {
        self.flags
            .iter()
            .find_map(|flag| flag.strip_prefix("--")?.strip_prefix(name)?.strip_prefix('='))
    }

    /// Notes a setting that is not carried over.
    pub(super) fn leave(&mut self, setting: &str, reason: impl Into<String>) {
        self.note(Loss::Setting, setting, reason);
    }

    /// Adds a flag, in place of an earlier one of its name.
    pub(super) fn flag(&mut self, name: &str, value: &str) {
        let start = format!("--{name}=");
        self.flags.retain(|flag| !flag.starts_with(&start));
        self.flags.push(start + value);
    }

    /// Carries a setting over, or notes why not. `name` is what the user called it, and `value` is in ingress-nginx's
    /// spelling.
    pub(super) fn carry(&mut self, name: &str, row: Row, value: &Json) {
        let text = scalar_text(value);
        let is_blank = value.is_null() || text.as_ref().is_ok_and(|text| text.trim().is_empty());
        match row {
            Row::Honoured(entry) => match text.and_then(|text| self.field_value(name, entry, &text, value)) {
                Err(_) if is_blank => self.leave(name, "it is empty"),
                converted => self.set(name, entry, converted),
            },
            Row::Unsupported(declaration) => {
                let is_off = is_blank || matches!(text.as_deref(), Ok("false" | "0"));
                self.note(
                    Loss::of(declaration.guard && !is_off),
                    name,
                    declaration.unsupported.unwrap_or_default(),
                );
            }
        }
    }

    /// Takes a value in a `ProxyConfig`'s spelling, if the spec will be accepted with it.
    pub(super) fn set(&mut self, name: &str, entry: &dyn Entry, value: Result<Json, String>) {
        let declaration = entry.declaration();
        match (
            value.and_then(|value| entry.parse_field(&value).map(|_| value)),
            declaration.field,
        ) {
            (Ok(value), Some(field)) => drop(self.spec.insert(field.into(), value)),
            (Ok(_), None) => self.note(Loss::of(declaration.guard), name, "a ProxyConfig has no field for it"),
            (Err(cause), _) => self.note(Loss::of(declaration.guard), name, cause),
        }
    }

    /// Notes what is wrong only with the fields together. A faulty log format is dropped, since the spec can do without
    /// it.
    pub(super) fn check_as_a_whole(&mut self) {
        let mut problems = match spec::parse(&Json::Object(self.spec.clone())) {
            Ok(spec) => controller::problems(&spec.values, &self.environment()),
            Err(problems) => problems,
        };
        let format = &LOG_FORMAT_UPSTREAM.declaration;
        for problem in problems.extract_if(.., |each| each.field.to_string().strip_prefix("spec.") == format.field) {
            self.spec.retain(|field, _| Some(&**field) != format.field);
            self.leave(format.key, problem.cause);
        }
        for problem in &problems {
            self.note(
                Loss::Nuance,
                &problem.field.to_string(),
                format!("{}; {}", problem.cause, problem.fix),
            );
        }
        if !problems.is_empty() {
            let fields = Vec::from_iter(problems.iter().map(|problem| problem.field.to_string())).join(", ");
            self.note(
                Loss::Refusal,
                "the ProxyConfig",
                format!("correct {fields} first, as said above"),
            );
        }
    }

    /// What a replica with these flags would offer. Only the names of the databases matter here.
    fn environment(&self) -> Environment {
        let editions = self.flag_value("maxmind-edition-ids").unwrap_or(geoip::USUAL_EDITIONS);
        Environment {
            geoip: geoip::Databases::open(geoip::USUAL_FOLDER.as_ref(), editions)
                .unwrap_or_default()
                .into(),
            ..Environment::default()
        }
    }

    /// Converts a value to a `ProxyConfig`'s spelling. A list that is no guard keeps its good entries.
    fn field_value(&mut self, name: &str, entry: &dyn Entry, text: &str, value: &Json) -> Result<Json, String> {
        entry.to_field(text).or_else(|cause| {
            if entry.schema().get("items").is_some() && !entry.declaration().guard {
                let mut skip = |cause: &String| self.leave(name, format!("one entry: {cause}"));
                let good = text
                    .split(',')
                    .filter(|item| entry.to_field(item).inspect_err(&mut skip).is_ok());
                entry.to_field(&good.collect::<Vec<_>>().join(","))
            } else if value.is_boolean() && entry.parse_field(value).is_ok() {
                // YAML reads an unquoted `on` or `off` as a boolean.
                Ok(value.clone())
            } else {
                Err(cause)
            }
        })
    }
}

impl Loss {
    pub(super) fn of(is_guard: bool) -> Self {
        if is_guard { Self::Guard } else { Self::Setting }
    }
}
