//! One program on its way into the engine, and the rules that come of it.

use std::io;
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use super::collections::Collections;
use super::engine::{IS_BUILT_IN, RuleSet};
use super::growth::{self, Growth};
use super::includes::{BASE, CORE_RULES, Root};
use super::program::{Program, Source};
use super::{syntax, trial};
use crate::panics;

/// Keeps inspections and the opening of log files apart. The engine adds to its list of open log files without a lock,
/// so nothing may be inspected while it opens one.
pub(super) static LOG_FILES: RwLock<()> = RwLock::new(());

/// A program that is loaded, has failed to, or still waits. One that nobody holds any more is not loaded at all.
pub struct Load {
    pub(super) program: Program,
    /// The namespace that first asked for it. It is empty for the `ProxyConfig`.
    pub(super) namespace: String,
    pub(super) has_core_rules: bool,
    pub(super) root: Arc<Root>,
    pub(super) collections: Arc<Collections>,
    /// Whether the Ingress's own rules have passed a trial already, beside other global rules.
    pub(super) is_tried: bool,
    /// Whether no other program with these global rules has opened their log files.
    pub(super) is_first: bool,
    /// Whether a build without the engine takes it that the engine would load them.
    pub(super) is_assumed: bool,
    /// Takes the rules to another thread to be freed, since that waits for the engine's one parser.
    pub(super) disposal: Option<Sender<Rules>>,
    pub(super) outcome: OnceLock<Result<Rules, String>>,
}

pub(super) struct Rules {
    pub set: RuleSet,
    pub growth: Growth,
}

impl Load {
    pub fn is_pending(&self) -> bool {
        self.outcome.get().is_none()
    }

    pub fn is_loaded(&self) -> bool {
        self.rules().is_some()
    }

    /// Why the rules did not load.
    pub fn failure(&self) -> Option<&str> {
        self.outcome.get()?.as_ref().err().map(String::as_str)
    }

    pub(super) fn rules(&self) -> Option<&Rules> {
        self.outcome.get()?.as_ref().ok()
    }

    pub(super) fn fail(&self, cause: String) {
        self.outcome.get_or_init(|| Err(cause));
    }

    /// Tries and loads the rules, which may take seconds. An error says that no trial could be started, and leaves the
    /// load pending.
    pub(super) fn run(&self) -> io::Result<()> {
        if !self.is_pending() {
            return Ok(());
        }
        let own = self.program.confined().filter(|_| IS_BUILT_IN || self.is_assumed);
        let mut growth = own.map_or(Ok(Growth::default()), growth::assess);
        if let Some(text) = own
            && growth.is_ok()
            && !self.is_tried
            && !self.is_assumed
        {
            growth = trial::run_in_child(text)?.and(growth);
        }
        self.outcome.get_or_init(|| {
            let growth = growth?;
            let set = panics::contain(|| self.build()).ok_or("loading them met a bug in tidegate")??;
            Ok(Rules { set, growth })
        });
        Ok(())
    }

    fn build(&self) -> Result<RuleSet, String> {
        #[cfg(not(feature = "waf"))]
        if self.is_assumed {
            return Ok(RuleSet);
        }

        let mut texts = Vec::new();
        if IS_BUILT_IN {
            for source in self.program.sources() {
                texts.push(self.text_of(source)?);
            }
        }
        // The lock holds up every inspection until the slowest has ended, so it is taken only where it is needed.
        let _log_files = (self.is_first && self.may_open_logs(&texts)).then(|| LOG_FILES.write());
        RuleSet::load(&texts)
    }

    /// Returns the text that the engine is given for a source, with its includes resolved.
    fn text_of(&self, source: &Source) -> Result<String, String> {
        match source {
            Source::Base => self.root.rules_of(BASE),
            Source::CoreRules => self.root.rules_of(CORE_RULES),
            Source::Trusted(text) => self.root.expand(&syntax::unescape(text)),
            Source::Confined(text) => self.root.expand(text),
        }
    }

    /// Only the `ProxyConfig`'s rules and mounted files can name a log.
    fn may_open_logs(&self, texts: &[String]) -> bool {
        let mounted = format!("Include \"{}", self.root.0.display());
        let may_name_a_log = |source: &Source| {
            let Source::Trusted(text) = source else { return false };
            let text = text.to_ascii_lowercase().replace("include /etc/nginx/", "");
            ["secauditlog", "secdebuglog", "secremoterules", "include"]
                .iter()
                .any(|word| text.contains(word))
        };
        texts.iter().any(|text| text.contains(&mounted)) || self.program.sources().any(may_name_a_log)
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        if let (Some(disposal), Some(Ok(rules))) = (&self.disposal, self.outcome.take()) {
            let _ = disposal.send(rules);
        }
    }
}
