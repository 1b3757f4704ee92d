//! Reads YAML and JSON files as people have them, and remembers the line of everything in them.

mod objects;
mod paths;
mod tree;
mod yaml;

use std::fmt;
use std::sync::Arc;

use serde_json::Value as Json;

pub use paths::{find, read_file};
use tree::Lines;

use crate::model::key::Key;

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
}

impl Document {
    pub fn kind(&self) -> &str {
        self.json["kind"].as_str().unwrap_or_default()
    }

    /// The key that it has if its kind is namespaced.
    pub fn key(&self) -> Key {
        let field = |name| self.json["metadata"][name].as_str().filter(|text| !text.is_empty());
        Key::new(field("namespace").unwrap_or("default"), field("name").unwrap_or_default())
    }

    /// The line of the field at `path`, or else of the nearest one above it. An index is written in digits.
    pub fn line(&self, path: &[&str]) -> u64 {
        self.lines.find(path)
    }

    pub fn problem(&self, path: &[&str], cause: impl Into<String>) -> Problem {
        Problem { file: self.file.clone(), line: Some(self.line(path)), cause: cause.into() }
    }
}

impl Problem {
    pub fn of_file(file: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { file: file.to_string().into(), line: None, cause: cause.to_string() }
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
        yaml::parse(file.into(), text)
    }
}
