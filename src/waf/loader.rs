//! Compiles each distinct program once, for as long as a route uses it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::engine::{IS_BUILT_IN, RuleSet};
use super::includes::{BASE, CORE_RULES, Root};
use super::{syntax, trial};

/// Keeps inspections and the opening of log files apart. The engine adds to its list of open log files without a lock,
/// so nothing may be inspected while it opens one.
pub(super) static LOG_FILES: RwLock<()> = RwLock::new(());

/// One part of a program's rules.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The base configuration, `modsecurity.conf`.
    Base,
    /// The OWASP Core Rule Set.
    CoreRules,
    /// The `ProxyConfig`'s rules, as they are written.
    Trusted(String),
    /// An Ingress's rules, after [`confine`](super::confine()).
    Confined(String),
}

/// All the rules of one route. As in nginx, a location's rules run before the global ones, and its settings beat
/// theirs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    pub own: Vec<Source>,
    pub global: Vec<Source>,
}

impl Program {
    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.own.iter().chain(&self.global)
    }

    fn has_core_rules(&self) -> bool {
        self.sources().any(|source| match source {
            Source::Trusted(text) | Source::Confined(text) => text.contains("owasp-modsecurity-crs"),
            other => *other == Source::CoreRules,
        })
    }
}

/// Loads programs into the engine, and shares each rule set among the routes that have the same program.
pub struct Loader {
    root: Root,
    /// The most rule sets with the Core Rule Set, each of which holds a copy of it.
    max_copies: usize,
    loaded: Mutex<HashMap<Program, Weak<RuleSet>>>,
}

impl Default for Loader {
    fn default() -> Self {
        Self::new(Self::ROOT.into(), Self::MAX_COPIES)
    }
}

impl Loader {
    pub const ROOT: &str = "/etc/nginx";
    pub const MAX_COPIES: usize = 100;

    pub fn new(root: PathBuf, max_copies: usize) -> Self {
        Self {
            root: Root(root),
            max_copies,
            loaded: Mutex::default(),
        }
    }

    /// Whether the Core Rule Set is the installed one, which is version 3, and not a mounted release.
    pub fn uses_installed_core_rules(&self) -> bool {
        !self.root.has_own_core_rules()
    }

    /// Returns the rule set of a program, and loads it unless it is already in use.
    pub fn load(&self, program: &Program) -> Result<Arc<RuleSet>, String> {
        let mut loaded = self.loaded.lock();
        if let Some(rules) = loaded.get(program).and_then(Weak::upgrade) {
            return Ok(rules);
        }
        loaded.retain(|_, rules| rules.strong_count() > 0);
        // Programs with other global rules are being replaced, so they do not count.
        let peers = || loaded.keys().filter(|other| other.global == program.global);
        if program.has_core_rules() && peers().filter(|other| other.has_core_rules()).count() >= self.max_copies {
            return Err(format!(
                "--max-waf-rule-sets allows {} different sets with the Core Rule Set",
                self.max_copies
            ));
        }
        let mut texts = Vec::new();
        if IS_BUILT_IN {
            for source in program.sources() {
                texts.push(self.text_of(source)?);
            }
        }
        // The first program with these global rules is the one that opens their log files.
        let is_first = peers().next().is_none();
        let _log_files = if is_first { Some(LOG_FILES.write()) } else { None };
        let rules = Arc::new(RuleSet::load(&texts)?);
        loaded.insert(program.clone(), Arc::downgrade(&rules));
        Ok(rules)
    }

    /// Returns the text that the engine is given for a source, with its includes resolved.
    fn text_of(&self, source: &Source) -> Result<String, String> {
        match source {
            Source::Base => self.root.rules_of(BASE),
            Source::CoreRules => self.root.rules_of(CORE_RULES),
            Source::Trusted(text) => self.root.expand(&syntax::unescape(text)),
            Source::Confined(text) => {
                trial::run_in_child(text)?;
                self.root.expand(text)
            }
        }
    }
}
