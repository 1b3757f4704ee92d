//! The objects that are written in files, and what has become of each since the compiler was last told.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use smallvec::SmallVec;

use super::manifest::{Document, Problem};
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::compile::Event;

pub type Id = (Kind, Key);

/// An object as one file has it. It is kept as text, which takes a twentieth of the memory of a document.
pub struct Version {
    path: Arc<Path>,
    line: Option<u64>,
    json: Arc<str>,
}

impl Version {
    pub fn new(path: &Arc<Path>, document: &Document) -> Self {
        Self {
            path: path.clone(),
            line: document.line(""),
            json: document.json.to_string().into(),
        }
    }

    fn document(&self) -> Document {
        Document::without_lines(
            &self.path.to_string_lossy(),
            serde_json::from_str(&self.json).unwrap_or_default(),
        )
    }
}

#[derive(Default)]
pub struct Written {
    /// In the order of their files, of which the last counts.
    versions: BTreeMap<Id, SmallVec<[Version; 1]>>,
    /// The objects that may have changed, each with the text that the compiler has.
    touched: BTreeMap<Id, Option<Arc<str>>>,
}

impl Written {
    pub fn is_empty(&self) -> bool {
        self.versions.is_empty()
    }

    pub fn insert(&mut self, id: &Id, version: Version) {
        self.remove(id, &version.path);
        let all = self.versions.entry(id.clone()).or_default();
        all.insert(all.partition_point(|each| each.path < version.path), version);
    }

    pub fn remove(&mut self, id: &Id, path: &Path) {
        let all = self.versions.get_mut(id);
        let served = all.as_ref().and_then(|all| Some(all.last()?.json.clone()));
        self.touched.entry(id.clone()).or_insert(served);
        if let Some(all) = all {
            all.retain(|each| *each.path != *path);
            if all.is_empty() {
                self.versions.remove(id);
            }
        }
    }

    /// The events that bring the compiler up to date. It warns of each object that stands in two files.
    pub fn take_changes(&mut self) -> impl Iterator<Item = Event> {
        std::mem::take(&mut self.touched)
            .into_iter()
            .filter_map(|(id, served)| {
                let Some(all) = self.versions.get(&id) else {
                    return served.map(|_| Event::Deleted(id.0, id.1));
                };
                for [first, later] in all.array_windows() {
                    let problem = first.document().replaced_at(&later.path.to_string_lossy(), later.line);
                    tracing::warn!(
                        "{}",
                        Problem {
                            line: first.line,
                            ..problem
                        }
                    );
                }
                let last = all.last().filter(|last| Some(&last.json) != served.as_ref())?;
                last.document().object().ok()?.map(Event::Applied)
            })
    }
}
