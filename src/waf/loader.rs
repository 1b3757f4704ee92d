//! Compiles each distinct program once, for as long as a route uses it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

use super::engine::{IS_BUILT_IN, RuleSet};
use super::includes::{BASE, CORE_RULES, Root};
use super::{syntax, trial};

/// The engine adds to its list of open log files without a lock, so nothing may be inspected while it opens one.
pub(super) static LOG_FILES: RwLock<()> = RwLock::new(());

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Base,
    CoreRules,
    /// The `ProxyConfig`'s, as it is written.
    Trusted(String),
    /// An Ingress's, from [`confine`](super::confine()).
    Confined(String),
}

/// As in nginx, a location's rules run before the global ones, and its settings beat theirs.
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

pub struct Loader {
    root: Root,
    /// Of rule sets with the Core Rule Set, each of which holds a copy of it.
    most_copies: usize,
    loaded: Mutex<HashMap<Program, Weak<RuleSet>>>,
}

impl Default for Loader {
    fn default() -> Self {
        Self::new(Self::ROOT.into(), Self::MOST_COPIES)
    }
}

impl Loader {
    pub const ROOT: &str = "/etc/nginx";
    pub const MOST_COPIES: usize = 100;

    pub fn new(root: PathBuf, most_copies: usize) -> Self {
        Self { root: Root(root), most_copies, loaded: Mutex::default() }
    }

    /// The one that is installed is version 3.
    pub fn uses_installed_core_rules(&self) -> bool {
        !self.root.has_own_core_rules()
    }

    pub fn load(&self, program: &Program) -> Result<Arc<RuleSet>, String> {
        let mut loaded = self.loaded.lock();
        if let Some(rules) = loaded.get(program).and_then(Weak::upgrade) {
            return Ok(rules);
        }
        loaded.retain(|_, rules| rules.strong_count() > 0);
        // Those with other global rules are on their way out.
        let peers = || loaded.keys().filter(|other| other.global == program.global);
        if program.has_core_rules() && peers().filter(|other| other.has_core_rules()).count() >= self.most_copies {
            return Err(format!(
                "--max-waf-rule-sets allows {} different sets with the Core Rule Set",
                self.most_copies
            ));
        }
        let texts = program.sources().filter(|_| IS_BUILT_IN).map(|source| self.text_of(source));
        let texts = texts.collect::<Result<Vec<_>, _>>()?;
        let _alone = peers().next().is_none().then(|| LOG_FILES.write());
        let rules = Arc::new(RuleSet::load(&texts)?);
        loaded.insert(program.clone(), Arc::downgrade(&rules));
        Ok(rules)
    }

    fn text_of(&self, source: &Source) -> Result<String, String> {
        match source {
            Source::Base => self.root.rules_of(BASE),
            Source::CoreRules => self.root.rules_of(CORE_RULES),
            Source::Trusted(text) => self.root.expand(&syntax::unescape(text)),
            Source::Confined(text) => trial::survive(text).and_then(|()| self.root.expand(text)),
        }
    }
}
