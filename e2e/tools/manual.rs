//! The examples and links of the manual.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::run;
use crate::support::*;

fn pages() -> Vec<(PathBuf, String)> {
    let top = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"].map(PathBuf::from);
    let docs = walkdir::WalkDir::new("docs")
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let pages = docs
        .filter(|path| path.extension().is_some_and(|each| each == "md"))
        .chain(top);
    pages
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

fn blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn every_example_is_served_without_a_warning() {
    let mut count = 0;
    for (path, text) in pages() {
        for section in text.split("\n## ") {
            let (values, objects): (Vec<_>, Vec<_>) = blocks(section, "yaml")
                .into_iter()
                .partition(|block| block.starts_with("# values.yaml"));
            for block in values {
                let file = NamedTempFile::new().unwrap();
                fs::write(&file, block).unwrap();
                stdout_of(
                    tool("helm")
                        .args(["template", "manifests/chart", "-f"])
                        .arg(file.path()),
                );
            }
            if objects.is_empty() {
                continue;
            }
            let is_whole = |block: &&str| block.contains("\nkind: ");
            assert!(
                objects.iter().all(is_whole),
                "{} has a fragment: {objects:?}",
                path.display()
            );
            let mut arguments = vec!["check", "--fail-on=warned", "--waf", "-"];
            if path.ends_with("two-installs.md") {
                arguments.extend(["--config=internal", "--ingress-class=internal"]);
            }
            let ran = run(&arguments, &[("-", objects.join("---\n"))]);
            assert_eq!(ran.code, 0, "{}:\n{}{}", path.display(), ran.stdout, ran.stderr);
            ran.says(&["0 ignored"]);
            count += 1;
        }
    }
    assert!(count >= 30, "only {count} sections have objects");
}

#[test]
fn the_commands_of_the_readme_work_as_typed() {
    let readme = fs::read_to_string("README.md").unwrap();
    let commands: Vec<_> = readme
        .lines()
        .filter_map(|line| line.strip_prefix("cargo run -q -- "))
        .collect();
    assert_eq!(commands.len(), 3);
    for command in commands {
        let words = command.split_whitespace().take_while(|word| *word != "#");
        assert!(!stdout_of(tidegate().args(words)).is_empty(), "{command}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    let link = regex::Regex::new(r"\]\(([\w./-]*)(?:#([\w-]+))?\)").unwrap();
    for (path, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() {
                path.clone()
            } else {
                path.parent().unwrap_or(Path::new("")).join(&found[1])
            };
            assert!(target.exists(), "{}: {}", path.display(), &found[0]);
            if let Some(wanted) = found.get(2) {
                let page = fs::read_to_string(target).unwrap();
                let is_it = |line: &str| line.starts_with('#') && anchor(line) == wanted.as_str();
                assert!(page.lines().any(is_it), "{}: {}", path.display(), &found[0]);
            }
        }
    }
}
