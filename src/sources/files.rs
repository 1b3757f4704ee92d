//! Objects from files, which are polled for changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::bail;
use tokio::sync::mpsc::unbounded_channel;
use tokio::sync::oneshot;

use super::manifest::{Contents, Problem};
use super::written::{Id, Version, Written};
use super::{Feed, manifest};

const POLL: Duration = Duration::from_millis(100);
/// With very many files the pause grows, so that looking at them takes one part in this many of the time.
const POLL_PARTS: u32 = 20;
/// A look that was held up must not put off the next for long.
const MAX_PAUSE: Duration = Duration::from_secs(2);
/// A file that is younger may be half written, and a further write may leave its time as it is.
const SETTLING: Duration = Duration::from_millis(15);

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
    /// The objects that it has.
    ids: Vec<Id>,
    problems: Vec<Problem>,
}

#[derive(Default)]
struct Files {
    roots: Vec<PathBuf>,
    files: BTreeMap<Arc<Path>, File>,
    written: Written,
    logged: BTreeSet<Problem>,
    pause: Duration,
}

pub fn watch(roots: Vec<PathBuf>) -> anyhow::Result<Feed> {
    if let Some((root, error)) = roots.iter().find_map(|root| Some((root, root.metadata().err()?))) {
        bail!("--files: {}: {error}", root.display());
    }
    let mut files = Files {
        roots,
        ..Files::default()
    };
    files.poll();
    if files.written.is_empty()
        && let Some(problem) = files.logged.first()
    {
        bail!("--files: no object can be read: {problem}");
    }
    let ((events, objects), (report, listed)) = (unbounded_channel(), oneshot::channel());
    thread::Builder::new().name("files".into()).spawn(move || {
        for event in files.written.take_changes() {
            let _ = events.send(vec![event]);
        }
        let _ = report.send(Ok(()));
        while !events.is_closed() {
            thread::sleep(files.pause);
            if files.poll() {
                let _ = events.send(files.written.take_changes().collect());
            }
        }
    })?;
    Ok(Feed {
        listed,
        objects,
        answers: unbounded_channel().1,
        ask: Box::new(drop),
    })
}

impl Files {
    /// Reads the files that have changed, and returns whether any has.
    fn poll(&mut self) -> bool {
        let began = Instant::now();
        let (paths, mut problems) = manifest::find(&self.roots);
        self.pause = (began.elapsed() * POLL_PARTS).clamp(POLL, MAX_PAUSE);
        // What cannot be looked at is not known to be gone.
        let found: BTreeSet<_> = paths.iter().map(PathBuf::as_path).collect();
        let is_gone = |path: &Arc<Path>, _: &mut File| {
            !found.contains(&**path) && !problems.iter().any(|each| path.starts_with(&*each.file))
        };
        let mut changed = false;
        for (path, file) in self.files.extract_if(.., is_gone) {
            changed = true;
            for id in &file.ids {
                self.written.remove(id, &path);
            }
        }
        for path in paths {
            let path = Arc::<Path>::from(path);
            changed |= self
                .files
                .entry(path.clone())
                .or_default()
                .refresh(&path, &mut self.written);
        }
        problems.extend(self.files.values().flat_map(|file| file.problems.iter().cloned()));
        self.log(problems.into_iter().collect());
        changed
    }

    fn log(&mut self, problems: BTreeSet<Problem>) {
        for problem in problems.difference(&self.logged) {
            tracing::warn!(file = &*problem.file, line = problem.line, "{problem}");
        }
        self.logged = problems;
    }
}

impl File {
    /// Reads the file again if it has changed, and returns whether it had. While it has a fault, the objects that it no
    /// longer shows are kept.
    fn refresh(&mut self, path: &Arc<Path>, written: &mut Written) -> bool {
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
        let (mut ids, mut faults) = (BTreeSet::new(), Vec::new());
        let take = |document: manifest::Document| match document.object() {
            Ok(Some(object)) => {
                let id = (object.kind(), object.key());
                written.insert(&id, Version::new(path, &document));
                ids.insert(id);
            }
            Ok(None) => {}
            Err(fault) => faults.push(document.problem(fault)),
        };
        self.problems = match manifest::read_file(path) {
            Ok(text) => Contents::parse_each(&path.to_string_lossy(), &text, take).problems,
            // The fault is not in the text and may pass, as a lack of descriptors does, so the file is tried again.
            Err(problem) if problem.line.is_none() => {
                self.problems = vec![problem];
                return false;
            }
            Err(problem) => vec![problem],
        };
        self.problems.extend(faults);
        self.stamp = Some(stamp(&metadata));
        for id in self.ids.drain(..) {
            if !self.problems.is_empty() {
                ids.insert(id);
            } else if !ids.contains(&id) {
                written.remove(&id, path);
            }
        }
        self.ids = ids.into_iter().collect();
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
