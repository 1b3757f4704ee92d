//! Reads the files of a repository, most of which hold nothing of tidegate's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::placeholders::{self, Variables};
use super::skipped::{self, Form, Skipped};
use crate::sources::manifest::{self, Contents, Document, Problem};

const FILES_AT_ONCE: usize = 256;

/// What was found in the paths.
#[derive(Default)]
pub struct Files {
    pub documents: Vec<Document>,
    pub leftovers: Leftovers,
}

/// What of the files takes no part in the compilation.
#[derive(Default)]
pub struct Leftovers {
    /// What cannot be read, and may hold an object of ours.
    pub problems: Vec<Problem>,
    /// What cannot be read, and is someone else's.
    pub passed_over: Vec<Problem>,
    pub skipped: Vec<Skipped>,
    /// Whether a whole folder was given, which is done in the belief that it holds Ingresses.
    pub has_folder: bool,
}

impl Files {
    pub fn read(paths: &[PathBuf], variables: &Variables, stage: &dyn Fn(String)) -> Self {
        let (files, problems) = manifest::find(paths);
        let mut all = Self::default();
        all.leftovers.problems = problems;
        for (index, some) in files.chunks(FILES_AT_ONCE).enumerate() {
            let number = index * FILES_AT_ONCE + 1;
            stage(format!(
                "reading file {number} of {}: {}",
                files.len(),
                some[0].display()
            ));
            for one in manifest::in_parallel(some, |file| Self::read_one(file, variables)) {
                all.documents.extend(one.documents);
                all.leftovers.problems.extend(one.leftovers.problems);
                all.leftovers.passed_over.extend(one.leftovers.passed_over);
                all.leftovers.skipped.extend(one.leftovers.skipped);
            }
        }
        let folders: Vec<_> = paths.iter().filter(|path| path.is_dir()).collect();
        all.leftovers.has_folder = !folders.is_empty();
        all.leftovers.skipped.extend(skipped::in_other_files(&folders, &files));
        all.skip_patches();
        all.skip_values();
        // What SOPS has encrypted is not what the cluster gets.
        all.documents
            .retain(|document| document.kind() == "Ingress" || document.json.get("sops").is_none());
        all.leftovers
            .skipped
            .sort_by(|a, b| (a.form, &a.file).cmp(&(b.form, &b.file)));
        all
    }

    fn read_one(file: &Path, variables: &Variables) -> Self {
        let (name, mut one) = (manifest::name(file), Self::default());
        let text = match manifest::read_file(file) {
            Ok(text) => text,
            Err(problem) => {
                // With a line, the fault is in the encoding, and the bytes can still be searched.
                let bytes = problem
                    .line
                    .filter(|_| file.is_file())
                    .and_then(|_| std::fs::read(file).ok());
                let is_ours = bytes.is_none_or(|mut bytes| {
                    bytes.retain(|byte| *byte != 0);
                    names_our_kind(&bytes)
                });
                one.leftovers.add(vec![problem], is_ours);
                return one;
            }
        };
        if skipped::is_template(file, &text) {
            one.leftovers
                .skipped
                .extend(Form::Template.skips(skipped::in_text(&text), &name));
            return one;
        }
        let contents = match placeholders::fill_in(&text, variables) {
            Ok(text) => Contents::parse(&name, &text),
            Err(cause) => Problem::of_file(&name, cause).into(),
        };
        one.documents = contents.documents;
        if !contents.problems.is_empty() {
            one.leftovers.add(contents.problems, names_our_kind(text.as_bytes()));
            if text.contains("{{") {
                let parsed = one.documents.iter().filter(|each| each.kind() == "Ingress").count();
                let unparsed = skipped::in_text(&text).saturating_sub(parsed);
                one.leftovers.skipped.extend(Form::Template.skips(unparsed, &name));
            }
        }
        one
    }

    fn skip_patches(&mut self) {
        let patches = skipped::patches(&self.documents);
        if patches.is_empty() {
            return;
        }
        let is_patch = |document: &mut Document| {
            Path::new(&*document.file)
                .canonicalize()
                .is_ok_and(|file| patches.contains(&file))
        };
        let mut counts = BTreeMap::<_, usize>::new();
        for patch in self.documents.extract_if(.., is_patch) {
            *counts.entry(patch.file.clone()).or_default() += usize::from(patch.kind() == "Ingress");
        }
        let skipped = counts
            .iter()
            .filter_map(|(file, count)| Form::Patch.skips(*count, file));
        self.leftovers.skipped.extend(skipped);
    }

    fn skip_values(&mut self) {
        let templates = self.leftovers.skipped.iter().filter(|each| each.form == Form::Template);
        let templates: Vec<_> = templates.map(|each| PathBuf::from(&each.file)).collect();
        let mut counts = BTreeMap::<_, usize>::new();
        for document in &self.documents {
            // The Ingresses that a chart's own values turn on have been counted as its templates.
            let is_of_chart = || {
                let folder = Path::new(&*document.file).with_file_name("templates");
                templates.iter().any(|template| template.starts_with(&folder))
            };
            let count = match document.kind() {
                "" if document.json.is_object() && !is_of_chart() => skipped::in_values(&document.json),
                _ => document
                    .releases()
                    .iter()
                    .map(|release| skipped::in_values(&release.values))
                    .sum(),
            };
            if count > 0 {
                *counts.entry(&document.file).or_default() += count;
            }
        }
        let skipped = counts
            .iter()
            .filter_map(|(file, count)| Form::HelmValues.skips(*count, file));
        self.leftovers.skipped.extend(skipped);
    }
}

impl Leftovers {
    fn add(&mut self, problems: Vec<Problem>, is_ours: bool) {
        if is_ours {
            self.problems.extend(problems);
        } else {
            self.passed_over.extend(problems);
        }
    }
}

/// Whether a text that cannot be parsed may hold an Ingress, an IngressClass or a `ProxyConfig`.
fn names_our_kind(text: &[u8]) -> bool {
    #[expect(clippy::expect_used, reason = "the pattern is a constant")]
    static KIND: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)\bkind\W{1,8}(ingress|ingressclass|proxyconfig)(list)?\b"#).expect("a constant")
    });
    KIND.is_match(text)
}
