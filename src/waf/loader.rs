//! Loads each distinct program once, for as long as a route uses it.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::backlog::Backlog;
use super::collections::Collections;
use super::confine::keeps_state;
use super::engine::IS_BUILT_IN;
use super::includes::Root;
use super::load::Load;
use super::program::Program;
use crate::base::budget::Registry;

/// One in this many of the sets with the Core Rule Set is kept for namespaces that have hardly any.
const RESERVED_PART: usize = 8;

/// Loads programs into the engine, and shares each rule set among the routes that have the same program.
pub struct Loader {
    root: Arc<Root>,
    /// The most rule sets with the Core Rule Set, each of which holds a copy of it.
    max_copies: usize,
    loads: Mutex<HashMap<Program, Weak<Load>>>,
    /// By namespace. `None` is for all the rules that keep no state of an Ingress's.
    collections: Registry<Option<String>, Collections>,
    /// Without it, whoever asks for a program waits until it is loaded.
    backlog: OnceLock<Arc<Backlog>>,
    assumes_engine: bool,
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
            root: Arc::new(Root(root)),
            max_copies,
            loads: Mutex::default(),
            collections: Registry::default(),
            backlog: OnceLock::new(),
            assumes_engine: false,
        }
    }

    /// Makes a build without the engine judge rules as far as it can, and take the rest for good. It is for reports.
    pub fn assuming_engine(self) -> Self {
        Self {
            assumes_engine: !IS_BUILT_IN,
            ..self
        }
    }

    /// Whether rules pass for loaded that no engine has read.
    pub fn assumes_engine(&self) -> bool {
        self.assumes_engine
    }

    /// Whether a failure to load lies with the rules, and not with the build.
    pub fn has_engine(&self) -> bool {
        IS_BUILT_IN || self.assumes_engine
    }

    /// From now on, Ingresses' programs are loaded on threads of their own.
    pub fn work_in_background(&self) -> io::Result<()> {
        if IS_BUILT_IN {
            let _ = self.backlog.set(Backlog::start()?);
        }
        Ok(())
    }

    /// Changes whenever a load in the background has ended. It is closed if there are none.
    pub fn progress(&self) -> watch::Receiver<()> {
        match self.backlog.get() {
            Some(backlog) => backlog.progress.subscribe(),
            None => watch::channel(()).1,
        }
    }

    /// Whether a starting replica should still wait for this namespace's rules.
    pub fn is_worth_waiting_for(&self, namespace: &str) -> bool {
        let backlog = self.backlog.get();
        backlog.is_some_and(|backlog| backlog.is_worth_waiting_for(namespace))
    }

    /// Whether the Core Rule Set is the installed one, which is version 3, and not a mounted release.
    pub fn uses_installed_core_rules(&self) -> bool {
        !self.root.has_own_core_rules()
    }

    /// Loads the `ProxyConfig`'s program, unless it is already in use. The result is never pending.
    pub fn load(&self, program: &Program) -> Arc<Load> {
        let (load, _) = self.find_or_add(program, "");
        run_now(&load);
        load
    }

    /// Asks for an Ingress's program. The result may still be pending.
    pub fn request(&self, program: &Program, namespace: &str) -> Arc<Load> {
        let (load, is_new) = self.find_or_add(program, namespace);
        match self.backlog.get() {
            None => run_now(&load),
            // It must not wait behind the other programs of the namespace that asked first.
            Some(backlog) if load.is_pending() && (is_new || load.namespace != namespace) => {
                backlog.add(namespace, &load);
            }
            Some(_) => {}
        }
        load
    }

    /// Also says whether the load is new.
    fn find_or_add(&self, program: &Program, namespace: &str) -> (Arc<Load>, bool) {
        let mut loads = self.loads.lock();
        if let Some(load) = loads.get(program).and_then(Weak::upgrade) {
            return (load, false);
        }
        loads.retain(|_, load| load.strong_count() > 0);
        let all: Vec<_> = loads.values().filter_map(Weak::upgrade).collect();
        let loaded = || all.iter().filter(|other| other.is_loaded());
        let own = program.confined();
        let keeper = own.is_some_and(keeps_state).then(|| namespace.to_owned());
        let load = Arc::new(Load {
            program: program.clone(),
            namespace: namespace.into(),
            has_core_rules: program.has_core_rules(),
            root: self.root.clone(),
            collections: self.collections.get(&keeper, || Collections::new(keeper.clone())),
            is_tried: loaded().any(|other| other.program.confined() == own),
            is_first: !loaded().any(|other| other.program.global == program.global),
            is_assumed: self.assumes_engine,
            disposal: self.backlog.get().map(|backlog| backlog.disposal.clone()),
            outcome: OnceLock::new(),
        });
        match self.check_copies(&load, &all) {
            Ok(()) => _ = loads.insert(program.clone(), Arc::downgrade(&load)),
            // This failure is not remembered, since there may be room the next time.
            Err(cause) => load.fail(cause),
        }
        (load, true)
    }

    /// Fails if there is no room for one more copy of the Core Rule Set.
    fn check_copies(&self, new: &Load, all: &[Arc<Load>]) -> Result<(), String> {
        if !new.has_core_rules {
            return Ok(());
        }
        // Programs with other global rules are being replaced, so they do not count.
        let copies: Vec<_> = all
            .iter()
            .filter(|other| other.has_core_rules && other.failure().is_none())
            .filter(|other| other.program.global == new.program.global)
            .collect();
        // A namespace with one needs a second while that is edited.
        let has_few = copies.iter().filter(|other| other.namespace == new.namespace).count() < 2;
        let (max, reserved) = (self.max_copies, self.max_copies / RESERVED_PART);
        let cause = format!("--max-waf-rule-sets allows {max} different sets with the Core Rule Set");
        if copies.len() >= max {
            Err(cause)
        } else if copies.len() >= max - reserved && !has_few {
            Err(format!("{cause}, and the last {reserved} are for other namespaces"))
        } else {
            Ok(())
        }
    }
}

fn run_now(load: &Load) {
    if let Err(error) = load.run() {
        load.fail(format!("the rules cannot be tried: {error}"));
    }
}
