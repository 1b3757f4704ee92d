//! The threads that try and load Ingresses' rules while the compiler goes on. Namespaces take turns, each with one
//! program at a time, and those that have been slow leave a thread to the others.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use super::load::{Load, Rules};
use super::priority;

/// Each runs one trial at a time, so this also bounds the memory of trials.
const THREADS: usize = 2;
/// The engine's parser recurses.
const STACK_SIZE: usize = 8 << 20;
const NICENESS: i32 = 5;
/// Sound rules are tried and loaded in less than this.
const SLOW: Duration = Duration::from_secs(1);
/// A starting replica waits no longer for a namespace once it has spent this much on it: on slow programs, or on all.
const MAX_WAIT_FOR_SLOW: Duration = Duration::from_secs(10);
const MAX_WAIT: Duration = Duration::from_secs(30);
/// A namespace that has had nothing loaded for this long is forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(600);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Backlog {
    tenants: Mutex<HashMap<String, Tenant>>,
    has_work: Condvar,
    /// Changes whenever a load has ended.
    pub progress: watch::Sender<()>,
    pub disposal: Sender<Rules>,
}

/// One namespace's programs, and what the earlier ones cost.
#[derive(Default)]
struct Tenant {
    waiting: VecDeque<Weak<Load>>,
    is_running: bool,
    last_ended: Option<Instant>,
    spent: Duration,
    spent_on_slow: Duration,
}

impl Tenant {
    fn is_slow(&self) -> bool {
        !self.spent_on_slow.is_zero()
    }
}

impl Backlog {
    pub fn start() -> io::Result<Arc<Self>> {
        let (disposal, unused) = mpsc::channel();
        let backlog = Arc::new(Self {
            tenants: Mutex::default(),
            has_work: Condvar::new(),
            progress: watch::Sender::new(()),
            disposal,
        });
        let thread = || thread::Builder::new().name("waf-loader".into()).stack_size(STACK_SIZE);
        thread().spawn(move || while unused.recv().is_ok() {})?;
        for _ in 0..THREADS {
            let backlog = backlog.clone();
            thread().spawn(move || backlog.work())?;
        }
        Ok(backlog)
    }

    pub fn add(&self, namespace: &str, load: &Arc<Load>) {
        let mut tenants = self.tenants.lock();
        let waiting = &mut tenants.entry(namespace.into()).or_default().waiting;
        if waiting.len() == waiting.capacity() {
            waiting.retain(|load| load.strong_count() > 0);
        }
        waiting.push_back(Arc::downgrade(load));
        self.has_work.notify_one();
    }

    /// Whether a starting replica should still wait for this namespace's rules.
    pub fn is_worth_waiting_for(&self, namespace: &str) -> bool {
        let tenants = self.tenants.lock();
        tenants
            .get(namespace)
            .is_none_or(|tenant| tenant.spent < MAX_WAIT && tenant.spent_on_slow < MAX_WAIT_FOR_SLOW)
    }

    fn work(&self) {
        // A trial's process inherits it.
        priority::lower(NICENESS);
        loop {
            let (namespace, load) = self.next();
            let began = Instant::now();
            if let Some(load) = load.upgrade()
                && let Err(error) = load.run()
            {
                tracing::warn!(namespace, %error, "ModSecurity's rules cannot be tried now; retrying");
                thread::sleep(RETRY_PAUSE);
                self.add(&namespace, &load);
            }
            self.finish(&namespace, began.elapsed());
        }
    }

    /// Waits for work, and takes it from the namespace whose last turn is longest ago.
    fn next(&self) -> (String, Weak<Load>) {
        let mut tenants = self.tenants.lock();
        loop {
            let slow_running = tenants.values().filter(|each| each.is_running && each.is_slow());
            let admits_slow = slow_running.count() < THREADS - 1;
            let ready = tenants
                .iter_mut()
                .filter(|(_, each)| !each.waiting.is_empty() && !each.is_running && (admits_slow || !each.is_slow()));
            if let Some((namespace, tenant)) = ready.min_by_key(|(_, each)| each.last_ended)
                && let Some(load) = tenant.waiting.pop_front()
            {
                tenant.is_running = true;
                return (namespace.clone(), load);
            }
            self.has_work.wait(&mut tenants);
        }
    }

    fn finish(&self, namespace: &str, took: Duration) {
        let (mut tenants, now) = (self.tenants.lock(), Instant::now());
        if let Some(tenant) = tenants.get_mut(namespace) {
            tenant.is_running = false;
            tenant.last_ended = Some(now);
            tenant.spent += took;
            if took >= SLOW {
                tenant.spent_on_slow += took;
            }
        }
        tenants.retain(|_, each| {
            each.is_running
                || !each.waiting.is_empty()
                || each.last_ended.is_some_and(|ended| now - ended < FORGET_AFTER)
        });
        self.has_work.notify_all();
        self.progress.send_replace(());
    }
}
