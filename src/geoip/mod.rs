//! MaxMind's databases, read from mounted files and again when those change.

mod editions;

use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use maxminddb::{PathElement, Reader};
use parking_lot::Mutex;
use serde_json::Value as Json;

use self::editions::Variable;

const MAX_FILE_SIZE: u64 = 1 << 30;

/// Where ingress-nginx keeps the databases, and those that it reads unless it is told others.
pub const USUAL_FOLDER: &str = "/etc/ingress-controller/geoip";
pub const USUAL_EDITIONS: &str = "GeoLite2-City,GeoLite2-ASN";

#[derive(Default)]
pub struct Databases(Vec<Database>);

struct Database {
    path: PathBuf,
    variables: &'static [Variable],
    /// The last version that could be read.
    reader: ArcSwapOption<Reader<Vec<u8>>>,
    last_read: Mutex<LastRead>,
}

#[derive(Default)]
struct LastRead {
    version: Option<Result<FileVersion, String>>,
    problem: Option<String>,
}

/// Inode, size and time of change. A Kubernetes volume swaps a link, which shows as another inode.
type FileVersion = (u64, u64, i64, i64);

/// The variable's database has never been read.
pub struct Missing;

impl std::fmt::Debug for Databases {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list()
            .entries(self.0.iter().map(|database| &database.path))
            .finish()
    }
}

impl Databases {
    /// A file that cannot be read is one of the [`problems`](Self::problems).
    pub fn open(folder: &Path, editions: &str) -> Result<Self, String> {
        let database = |edition: &str| {
            Ok(Database {
                path: folder.join(format!("{edition}.mmdb")),
                variables: editions::variables(edition)?,
                reader: ArcSwapOption::empty(),
                last_read: Mutex::default(),
            })
        };
        let editions = editions.split([',', ' ']).filter(|edition| !edition.is_empty());
        let databases = Self(editions.map(database).collect::<Result<_, String>>()?);
        databases.refresh();
        Ok(databases)
    }

    /// It blocks. Returns whether any file has changed.
    pub fn refresh(&self) -> bool {
        let mut any_changed = false;
        for database in &self.0 {
            any_changed |= database.refresh();
        }
        any_changed
    }

    pub fn problems(&self) -> Vec<String> {
        self.0
            .iter()
            .filter_map(|database| database.last_read.lock().problem.clone())
            .collect()
    }

    pub fn variables(&self) -> impl Iterator<Item = &'static str> {
        self.0
            .iter()
            .flat_map(|database| database.variables)
            .map(|variable| variable.name)
    }

    /// `None` for a name that no database has.
    pub fn value(&self, name: &str, address: IpAddr) -> Option<Result<String, Missing>> {
        // As in nginx, the last edition that has the variable counts.
        let mut variables = self
            .0
            .iter()
            .rev()
            .flat_map(|each| each.variables.iter().map(move |it| (each, it)));
        let (database, variable) = variables.find(|(_, variable)| variable.name == name)?;
        let loaded = database.reader.load();
        let Some(reader) = loaded.as_ref() else {
            return Some(Err(Missing));
        };
        let found = look_up(reader, variable, address);
        Some(Ok(found.unwrap_or_else(|| variable.default.into())))
    }
}

impl Database {
    fn refresh(&self) -> bool {
        let metadata = self.path.metadata().map_err(|error| error.to_string());
        let version = metadata.map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()));
        if self.last_read.lock().version.as_ref() == Some(&version) {
            return false;
        }
        let read = version.clone().and_then(|(_, size, ..)| {
            if size > MAX_FILE_SIZE {
                Err(format!("it has more than {MAX_FILE_SIZE} bytes"))
            } else {
                Reader::open_readfile(&self.path).map_err(|error| error.to_string())
            }
        });
        let problem = match read {
            Ok(reader) => {
                self.reader.store(Some(Arc::new(reader)));
                None
            }
            Err(cause) => {
                let effect = if self.reader.load().is_some() {
                    "the version before stays in use"
                } else {
                    "a script that reads its variables answers 503"
                };
                Some(format!("{} cannot be read, so {effect}: {cause}", self.path.display()))
            }
        };
        *self.last_read.lock() = LastRead {
            version: Some(version),
            problem,
        };
        true
    }
}

fn look_up(reader: &Reader<Vec<u8>>, variable: &Variable, address: IpAddr) -> Option<String> {
    let steps = variable
        .path
        .split(' ')
        .map(|step| step.parse().map_or(PathElement::Key(step), PathElement::Index));
    let found = reader
        .lookup(address)
        .ok()?
        .decode_path(&steps.collect::<Vec<_>>())
        .ok()??;
    match found {
        Json::String(text) => Some(text),
        Json::Bool(is_so) => Some(u8::from(is_so).to_string()),
        Json::Number(number) if number.is_f64() => Some(format!("{:.5}", number.as_f64()?)),
        Json::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
