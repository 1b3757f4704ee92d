//! Finding files, and getting their text.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::Problem;

pub const MAX_FILE_SIZE: u64 = 128 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Each path that is not a folder, and the YAML and JSON files under each that is. Hidden ones are left out.
pub fn find(paths: &[PathBuf]) -> (Vec<PathBuf>, Vec<Problem>) {
    let (mut files, mut problems) = (Vec::new(), Vec::new());
    for root in paths {
        if root == Path::new("-") {
            files.push(root.clone());
            continue;
        }
        let is_visible =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in WalkDir::new(root)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_visible)
        {
            match entry {
                Ok(entry) if is_wanted(&entry) => files.push(entry.into_path()),
                Ok(_) => {}
                // A link to nothing hides nothing, unless it has the name of a manifest.
                Err(error) if error.depth() > 0 && is_dangling(&error) => {}
                // Nor does a link back to a folder above, since that folder is being read.
                Err(error) => problems.extend(
                    error
                        .io_error()
                        .map(|cause| Problem::of_file(error.path().unwrap_or(root).display(), cause)),
                ),
            }
        }
    }
    let mut seen = std::collections::HashSet::new();
    files.retain(|file| seen.insert(file.clone()));
    (files, problems)
}

fn is_dangling(error: &walkdir::Error) -> bool {
    let is_missing = error
        .io_error()
        .is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound);
    let is_hidden = |path: &Path| {
        path.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let may_be_manifest = error.path().is_some_and(|path| has_extension(path) && !is_hidden(path));
    is_missing && !may_be_manifest
}

fn has_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

fn is_wanted(entry: &DirEntry) -> bool {
    if entry.depth() == 0 {
        return !entry.file_type().is_dir();
    }
    entry.file_type().is_file() && has_extension(entry.path())
}

pub fn name(path: &Path) -> String {
    if path == Path::new("-") {
        "stdin".into()
    } else {
        path.display().to_string()
    }
}

/// Reads a file's text. `-` is standard input.
pub fn read_file(path: &Path) -> Result<String, Problem> {
    let bytes = if path == Path::new("-") {
        read_limited(io::stdin(), 0)
    } else {
        read_path(path)
    };
    let bytes = bytes.map_err(|cause| Problem::of_file(name(path), cause))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER));
            let problem = Problem::of_file(name(path), "this is neither UTF-8 nor UTF-16 with a byte order mark");
            Err(Problem {
                line: line.map(|index| index as u64 + 1),
                ..problem
            })
        }
    }
}

fn read_path(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    read_limited(&file, file.metadata()?.len())
}

fn read_limited(reader: impl Read, known_size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if known_size > MAX_FILE_SIZE || reader.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_SIZE {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {} MiB",
            MAX_FILE_SIZE >> 20
        )));
    }
    Ok(bytes)
}
