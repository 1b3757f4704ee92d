//! Reads the files of a repository, most of which hold nothing of tidegate's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::kustomize;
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
        all.leftovers.skipped.extend(kustomize::apply(&mut all.documents));
        all.skip_inner();
        all.skip_encrypted();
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
                one.leftovers.add(problem, is_ours);
                return one;
            }
        };
        if skipped::is_template(file, &text) {
            one.leftovers
                .skipped
                .extend(Form::Template.skips(skipped::in_text(&text) + skipped::in_text_of_values(&text), &name));
            return one;
        }
        let contents = match placeholders::fill_in(&text, variables) {
            Ok(text) => Contents::parse(&name, &text),
            Err(cause) => Problem::of_file(&name, cause).into(),
        };
        one.documents = contents.documents;
        for problem in contents.problems {
            let broken = match problem.line {
                Some(line) if !contents.is_cut_short => manifest::document_at(&text, line),
                _ => &text,
            };
            one.leftovers.add(problem, names_our_kind(broken.as_bytes()));
            if !contents.is_cut_short {
                let in_templates = if broken.contains("{{") {
                    skipped::in_text(broken)
                } else {
                    0
                };
                one.leftovers.skipped.extend(Form::Template.skips(in_templates, &name));
                one.leftovers
                    .skipped
                    .extend(Form::HelmValues.skips(skipped::in_text_of_values(broken), &name));
            }
        }
        one
    }

    /// What SOPS has encrypted is not what the cluster gets.
    fn skip_encrypted(&mut self) {
        for document in self
            .documents
            .extract_if(.., |document| document.json.get("sops").is_some())
        {
            let count = usize::from(document.kind() == "Ingress");
            self.leftovers
                .skipped
                .extend(Form::Encrypted.skips(count, &document.file));
        }
    }

    /// Counts the Ingresses that stand inside Helm values and other objects.
    fn skip_inner(&mut self) {
        let templates = self.leftovers.skipped.iter().filter(|each| each.form == Form::Template);
        let templates: Vec<_> = templates.map(|each| PathBuf::from(&each.file)).collect();
        let mut counts = BTreeMap::<_, usize>::new();
        for document in &self.documents {
            // The Ingresses that a chart's own values turn on have been counted as its templates.
            let is_of_chart = || {
                let folder = Path::new(&*document.file).with_file_name("templates");
                templates.iter().any(|template| template.starts_with(&folder))
            };
            let releases = document.releases();
            let (form, count) = match document.kind() {
                _ if kustomize::is_kustomization(document) => continue,
                "Ingress" | "CustomResourceDefinition" => continue,
                "" if is_of_chart() => continue,
                "" if document.json.is_object() => (Form::HelmValues, skipped::in_values(&document.json)),
                _ if releases.is_empty() => (Form::Embedded, skipped::embedded(&document.json)),
                _ => (
                    Form::HelmValues,
                    releases.iter().map(|release| skipped::in_values(&release.values)).sum(),
                ),
            };
            if count > 0 {
                *counts.entry((form, &document.file)).or_default() += count;
            }
        }
        let skipped = counts
            .iter()
            .filter_map(|((form, file), count)| form.skips(*count, file));
        self.leftovers.skipped.extend(skipped);
    }
}

impl Leftovers {
    fn add(&mut self, problem: Problem, is_ours: bool) {
        if is_ours {
            self.problems.push(problem);
        } else {
            self.passed_over.push(problem);
        }
    }
}

/// Whether a text that cannot be parsed may hold an Ingress, an IngressClass, a `ProxyConfig` or a RoutePolicy.
fn names_our_kind(text: &[u8]) -> bool {
    #[expect(clippy::expect_used, reason = "the patterns are constants")]
    static KINDS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let ours = r"(?i-u)\bkind\W{1,8}(ingress|ingressclass|proxyconfig|routepolicy)(list)?([^\w-]|$)";
        [ours, r#"(?m-u)^kind: *["']?\w+\W?"#].map(|pattern| Regex::new(pattern).expect("a constant"))
    });
    let [ours, outermost] = &*KINDS;
    // An object of another kind may refer to an Ingress.
    let may_be_ours = |kind: &[u8]| ours.is_match(kind) || kind.windows(4).any(|word| word == b"List");
    let mut kinds = outermost.find_iter(text).peekable();
    ours.is_match(text) && (kinds.peek().is_none() || kinds.any(|kind| may_be_ours(kind.as_bytes())))
}
