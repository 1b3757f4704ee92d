//! The files that ingress-nginx's image has under `/etc/nginx`, and what stands for each here.

use std::path::{Path, PathBuf};

use super::syntax::{self, Directive};

pub const BASE: &str = "modsecurity/modsecurity.conf";
pub const CORE_RULES: &str = "owasp-modsecurity-crs/nginx-modsecurity.conf";
const CORE_FOLDER: &str = "owasp-modsecurity-crs/";
const DEBIAN_RULES: &str = "/usr/share/modsecurity-crs";
const DEBIAN_SETUP: &str = "/etc/modsecurity/crs";

/// Returns the path below `/etc/nginx` that a directive includes, if it is an `Include` of one of those files.
pub fn target(directive: &Directive) -> Option<&str> {
    let [path] = &directive.args[..] else { return None };
    let path = path.trim_matches('"').strip_prefix("/etc/nginx/")?;
    let is_plain = path.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-/*".contains(&b)) && !path.contains("..");
    let is_ours = path.starts_with("modsecurity/") || path.starts_with(CORE_FOLDER);
    if directive.is("Include") && is_plain && is_ours && path.ends_with(".conf") {
        Some(path)
    } else {
        None
    }
}

/// The folder that stands for `/etc/nginx`. A file that is mounted there counts before what is built in.
pub struct Root(pub PathBuf);

impl Root {
    /// Whether a whole release of the Core Rule Set is mounted, and not just single files over the installed one.
    pub fn has_own_core_rules(&self) -> bool {
        self.0
            .join(CORE_FOLDER)
            .join("rules/REQUEST-901-INITIALIZATION.conf")
            .is_file()
    }

    /// Replaces each `Include` of one of ingress-nginx's files in `text` with what stands for it here.
    pub fn expand(&self, text: &str) -> Result<String, String> {
        let expand = |directive: &Directive| match target(directive) {
            Some(path) => self.rules_of(path).map_err(|cause| directive.fault(cause)),
            None => Ok(directive.text()),
        };
        syntax::parse(text)?.iter().map(expand).collect()
    }

    /// Returns what stands for a path below `/etc/nginx`: the built-in base configuration, or `Include`s of real files.
    pub fn rules_of(&self, path: &str) -> Result<String, String> {
        let mounted = matching(&self.0.join(path));
        let files = match path.strip_prefix(CORE_FOLDER) {
            None if path == BASE && mounted.is_empty() => return Ok(include_str!("base.conf").into()),
            Some(_) if path == CORE_RULES && mounted.is_empty() => self.whole_core_rules()?,
            Some(path) => self.core_files(path),
            None => mounted,
        };
        if files.is_empty() {
            return Err(format!("there is no file for /etc/nginx/{path}"));
        }
        Ok(files
            .iter()
            .map(|file| format!("Include \"{}\"\n", file.display()))
            .collect())
    }

    /// Lists the Core Rule Set's setup file and then all of its rule files.
    fn whole_core_rules(&self) -> Result<Vec<PathBuf>, String> {
        let parts = ["crs-setup.conf", "rules/*.conf"].map(|path| self.core_files(path));
        let is_installed = Path::new(DEBIAN_RULES).is_dir() || self.has_own_core_rules();
        if !is_installed || parts.iter().any(Vec::is_empty) {
            Err(format!(
                "the Core Rule Set is neither in {} nor installed",
                self.0.join(CORE_FOLDER).display()
            ))
        } else {
            Ok(parts.concat())
        }
    }

    /// Lists the files for a path within the Core Rule Set. A release has its setup as an `.example`. Debian keeps the
    /// files that are for editing in /etc.
    fn core_files(&self, path: &str) -> Vec<PathBuf> {
        if self.has_own_core_rules() {
            let files = matching(&self.0.join(format!("{CORE_FOLDER}{path}")));
            if !files.is_empty() {
                return files;
            }
            return matching(&self.0.join(format!("{CORE_FOLDER}{path}.example")));
        }
        let mut files = matching(&self.0.join(CORE_FOLDER).join(path));
        files.extend(matching(&Path::new(DEBIAN_RULES).join(path)));
        let edited = matching(&Path::new(DEBIAN_SETUP).join(path.trim_start_matches("rules/")));
        files.extend(
            edited
                .into_iter()
                .filter(|file| file.ends_with("crs-setup.conf") != path.starts_with("rules/")),
        );
        files.sort_by(|a, b| a.file_name().cmp(&b.file_name()));
        files.dedup_by(|installed, mounted| installed.file_name() == mounted.file_name());
        files
    }
}

/// Lists the files that match `pattern`, sorted. Its file name may have one `*`.
fn matching(pattern: &Path) -> Vec<PathBuf> {
    let name = pattern.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let Some((start, end)) = name.split_once('*') else {
        return if pattern.is_file() {
            vec![pattern.into()]
        } else {
            Vec::new()
        };
    };
    let entries = pattern
        .parent()
        .and_then(|folder| folder.read_dir().ok())
        .into_iter()
        .flatten()
        .flatten();
    let fits = |name: &str| name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
    let mut files: Vec<_> = entries
        .filter(|entry| entry.file_name().to_str().is_some_and(fits))
        .map(|entry| entry.path())
        .collect();
    files.sort();
    files
}
