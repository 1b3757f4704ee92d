//! The format of `e2e/cases/`, which `docs/testing.md` describes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};
use walkdir::WalkDir;

pub type Fields = Map<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    pub name: String,
    pub config: BTreeMap<String, String>,
    pub flags: Vec<String>,
    pub spec: Fields,
    pub ingresses: Vec<Value>,
    pub services: Fields,
    pub secrets: Fields,
    pub config_maps: Fields,
    pub objects: Vec<Value>,
    pub aged: bool,
    pub fresh: bool,
    pub settle: Option<f64>,
    pub ready: Probe,
    pub probes: Vec<Probe>,
}

impl Case {
    /// Cases with equal settings share one proxy.
    pub fn settings(&self) -> String {
        serde_json::to_string(&(&self.config, &self.flags, &self.spec)).unwrap()
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Probe {
    pub url: Option<String>,
    pub method: Option<String>,
    pub headers: Headers,
    pub body: Option<String>,
    pub size: Option<usize>,
    pub chunked: bool,
    pub raw: Option<String>,
    pub from: Option<String>,
    pub to: Option<String>,
    pub timeout: Option<f64>,
    pub preamble: String,
    pub sni: Option<String>,
    pub tls_version: Option<String>,
    pub ciphers: Option<String>,
    pub client_cert: Option<ClientCertificate>,
    pub send_cookies: bool,
    pub replies: BTreeMap<String, ScriptedReply>,
    pub before: f64,
    pub after: f64,
    pub repeat: Option<usize>,
    pub parallel: Option<usize>,
    pub tolerance: u64,
    pub watch: Vec<String>,
    pub watch_body: bool,
    pub watch_version: bool,
    pub ignore: Vec<String>,
    pub expect: Value,
    pub differs: Option<String>,
}

impl Probe {
    pub fn url(&self) -> &str {
        self.url.as_deref().unwrap_or("http://app.example.com/")
    }

    pub fn method(&self) -> &str {
        self.method.as_deref().unwrap_or("GET")
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientCertificate {
    pub name: String,
    pub ca: Option<String>,
    #[serde(default)]
    pub expired: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScriptedReply {
    pub status: Option<u16>,
    pub headers: Headers,
    pub body: Option<String>,
    pub size: Option<usize>,
    pub delay: f64,
    pub close: bool,
}

/// Headers in the order written, where a list stands for a repeated header.
#[derive(Clone, Default)]
pub struct Headers(pub Vec<(String, String)>);

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> serde::de::Visitor<'de> for Headers {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("headers by name")
    }

    fn visit_map<A: serde::de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, Value>()? {
            for value in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
                self.0.push((
                    name.clone(),
                    value.as_str().map_or_else(|| value.to_string(), str::to_owned),
                ));
            }
        }
        Ok(self)
    }
}

pub fn content(size: Option<usize>, body: Option<&str>, default: &str) -> Vec<u8> {
    size.map_or_else(|| body.unwrap_or(default).into(), |size| vec![b'x'; size])
}

/// The items of a list, or none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Every case, named `folder/file/name`.
pub fn load() -> Vec<Case> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("e2e/cases");
    let mut cases = Vec::new();
    for entry in WalkDir::new(&root).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "yaml") {
            let file = path.strip_prefix(&root).unwrap().with_extension("");
            let parsed = serde_saphyr::from_multiple::<Case>(&fs::read_to_string(&path).unwrap());
            for case in parsed.unwrap_or_else(|error| panic!("{}: {error}", path.display())) {
                cases.push(Case {
                    name: format!("{}/{}", file.display(), case.name),
                    ..case
                });
            }
        }
    }
    cases
}
