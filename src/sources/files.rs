//! Objects from files, which are polled for changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::bail;
use tokio::sync::mpsc::unbounded_channel;

use super::manifest::{Contents, Document, Problem};
use super::{Feed, manifest};
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::compile::Event;

const POLL: Duration = Duration::from_millis(100);
/// A file that is younger may be half written, and a further write may leave its time as it is.
const SETTLING: Duration = Duration::from_millis(15);

type Documents = BTreeMap<(Kind, Key), Arc<Document>>;

/// What tells that a file has changed.
#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

#[derive(Default)]
struct File {
    stamp: Option<Stamp>,
    documents: Documents,
    problems: Vec<Problem>,
}

#[derive(Default)]
struct Files {
    roots: Vec<PathBuf>,
    files: BTreeMap<PathBuf, File>,
    served: Documents,
    logged: BTreeSet<Problem>,
}

pub fn watch(roots: Vec<PathBuf>) -> anyhow::Result<Feed> {
    if let Some((root, error)) = roots.iter().find_map(|root| Some((root, root.metadata().err()?))) {
        bail!("--files: {}: {error}", root.display());
    }
    let mut files = Files {
        roots,
        ..Files::default()
    };
    let first = files.poll().unwrap_or_default();
    if first.is_empty()
        && let Some(problem) = files.logged.first()
    {
        bail!("--files: no object can be read: {problem}");
    }
    let (events, objects) = unbounded_channel();
    let _ = events.send(first);
    thread::Builder::new().name("files".into()).spawn(move || {
        while !events.is_closed() {
            thread::sleep(POLL);
            if let Some(batch) = files.poll() {
                let _ = events.send(batch);
            }
        }
    })?;
    Ok(Feed {
        objects,
        answers: unbounded_channel().1,
        ask: Box::new(drop),
    })
}

impl Files {
    /// Reads the files that have changed, and returns the events for them. `None` when none has.
    fn poll(&mut self) -> Option<Vec<Event>> {
        let (paths, mut problems) = manifest::find(&self.roots);
        let before = self.files.len();
        // What cannot be looked at is not known to be gone.
        let found: BTreeSet<_> = paths.iter().collect();
        self.files
            .retain(|path, _| found.contains(path) || problems.iter().any(|each| path.starts_with(&*each.file)));
        let mut changed = self.files.len() != before;
        for path in paths {
            changed |= self.files.entry(path.clone()).or_default().refresh(&path);
        }

        problems.extend(self.files.values().flat_map(|file| file.problems.iter().cloned()));
        self.log(problems.into_iter().collect());
        if changed { Some(self.serve(self.merged())) } else { None }
    }

    fn merged(&self) -> Documents {
        let mut merged = Documents::new();
        for (id, document) in self.files.values().flat_map(|file| &file.documents) {
            if let Some(first) = merged.insert(id.clone(), document.clone()) {
                tracing::warn!("{}", first.replaced_by(document));
            }
        }
        merged
    }

    fn log(&mut self, problems: BTreeSet<Problem>) {
        for problem in problems.difference(&self.logged) {
            tracing::warn!(file = &*problem.file, line = problem.line, "{problem}");
        }
        self.logged = problems;
    }

    fn serve(&mut self, current: Documents) -> Vec<Event> {
        let before = std::mem::replace(&mut self.served, current);
        let gone = before.keys().filter(|id| !self.served.contains_key(id));
        let changed = self
            .served
            .iter()
            .filter(|(id, new)| before.get(id).is_none_or(|old| old.json != new.json));
        let applied = changed
            .filter_map(|(_, document)| document.object().ok()?)
            .map(Event::Applied);
        gone.map(|(kind, key)| Event::Deleted(*kind, key.clone()))
            .chain(applied)
            .collect()
    }
}

impl File {
    /// Reads the file again if it has changed, and returns whether it had. While it has a fault, the objects that it no
    /// longer shows are kept.
    fn refresh(&mut self, path: &Path) -> bool {
        let Ok(mut metadata) = path.metadata() else {
            return false;
        };
        if self.stamp == Some(stamp(&metadata)) {
            return false;
        }
        if metadata
            .modified()
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age < SETTLING))
        {
            thread::sleep(SETTLING);
            metadata = path.metadata().unwrap_or(metadata);
        }
        let Contents {
            documents,
            mut problems,
            ..
        } = match manifest::read_file(path) {
            Ok(text) => Contents::parse(&path.to_string_lossy(), &text),
            // The fault is not in the text and may pass, as a lack of descriptors does, so the file is tried again.
            Err(problem) if problem.line.is_none() => {
                self.problems = vec![problem];
                return false;
            }
            Err(problem) => problem.into(),
        };
        self.stamp = Some(stamp(&metadata));
        let mut read = Documents::new();
        for document in documents {
            match document.object() {
                Ok(object) => read.extend(object.map(|object| ((object.kind(), object.key()), Arc::new(document)))),
                Err(fault) => problems.push(document.problem(fault)),
            }
        }
        if problems.is_empty() {
            self.documents.clear();
        }
        self.documents.extend(read);
        self.problems = problems;
        true
    }
}

fn stamp(metadata: &Metadata) -> Stamp {
    Stamp {
        inode: metadata.ino(),
        size: metadata.len(),
        changed: (metadata.ctime(), metadata.ctime_nsec()),
    }
}
