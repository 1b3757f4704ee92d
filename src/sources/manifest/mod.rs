//! Reads YAML and JSON files as people have them, and remembers the line of everything in them.

mod objects;
mod parallel;
mod paths;
mod release;
mod tree;
mod yaml;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::base::key::Key;
pub use objects::Fault;
pub use parallel::in_parallel;
pub use paths::{MAX_FILE_SIZE, find, name, read_file};
pub use release::{Elsewhere, Release, merge_values};
use tree::Lines;
pub use yaml::document_at;

/// A document of a file, or an item of a `List`.
pub struct Document {
    pub file: Arc<str>,
    pub json: Json,
    lines: Lines,
}

/// A file, or a part of one, that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub file: Arc<str>,
    pub line: Option<u64>,
    pub cause: String,
}

#[derive(Default)]
pub struct Contents {
    pub documents: Vec<Document>,
    pub problems: Vec<Problem>,
    /// The first key that stands twice in each document that was read all the same.
    pub repeats: Vec<Problem>,
    /// Whether there were so many problems that the rest was not read.
    pub is_cut_short: bool,
}

impl Document {
    /// The file is empty for an object of a cluster.
    pub fn without_lines(file: &str, json: Json) -> Self {
        Self {
            file: file.into(),
            json,
            lines: Lines::default(),
        }
    }

    pub fn kind(&self) -> &str {
        self.json["kind"].as_str().unwrap_or_default()
    }

    /// The key that it has if its kind is namespaced.
    pub fn key(&self) -> Key {
        let field = |name| self.json["metadata"][name].as_str().filter(|text| !text.is_empty());
        Key::new(
            field("namespace").unwrap_or("default"),
            field("name").unwrap_or_default(),
        )
    }

    pub fn annotations(&self) -> impl Iterator<Item = (&String, &Json)> {
        entries(&self.json["metadata"]["annotations"])
    }

    /// The line of an annotation, or of a field such as `spec.rules[0].host`, or else of the nearest field above it.
    pub fn line(&self, subject: &str) -> Option<u64> {
        let path = match self.json["metadata"]["annotations"].get(subject) {
            Some(_) => vec!["metadata", "annotations", subject],
            None => subject.split(['.', '[', ']']).filter(|part| !part.is_empty()).collect(),
        };
        Some(self.lines.find(&path)).filter(|line| *line > 0)
    }
}

impl Problem {
    pub fn of_file(file: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self {
            file: file.to_string().into(),
            line: None,
            cause: cause.to_string(),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

impl Contents {
    /// A document with a fault gives a problem, and the others are still read.
    pub fn parse(file: &str, text: &str) -> Self {
        let mut documents = Vec::new();
        let rest = Self::parse_each(file, text, |document| documents.push(document));
        Self { documents, ..rest }
    }

    /// The same, but each document goes to `take` and none is kept.
    pub fn parse_each(file: &str, text: &str, take: impl FnMut(Document)) -> Self {
        yaml::parse(file.into(), text, take)
    }

    pub fn read(path: &Path) -> Self {
        read_file(path).map_or_else(Self::from, |text| Self::parse(&paths::name(path), &text))
    }
}

impl From<Problem> for Contents {
    fn from(problem: Problem) -> Self {
        Self {
            problems: vec![problem],
            ..Self::default()
        }
    }
}

/// The items of a list. Anything else has none.
pub fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of a map. Anything else has none.
pub fn entries(map: &Json) -> impl Iterator<Item = (&String, &Json)> {
    map.as_object().into_iter().flatten()
}

/// What Kubernetes takes as the name of most objects, and as a host.
pub fn is_dns_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let is_plain = label
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        is_plain && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    name.len() <= 253 && name.split('.').all(is_label)
}
