//! What every fault has to leave intact.

use std::collections::HashSet;
use std::ops::{Deref, DerefMut};
use std::thread::sleep;
use std::time::Duration;

use crate::support::bulk::MIB;
use crate::support::*;

pub const BYSTANDER: &str = "http://bystander.example.com/";
pub const OVER_SHARE: &str = "tidegate_over_share_total";
/// With this, freed memory goes back at once, so that a leak shows without the allocator's ten seconds of waiting.
pub const PROMPT_ALLOCATOR: (&str, &str) = ("MALLOC_CONF", "dirty_decay_ms:0");
/// For the allocator's caches and for what is made on first use.
const MEMORY_SLACK: u64 = 8 * MIB as u64;
/// For the few connections that a test may still have open.
const BUDGET_SLACK: f64 = 512e3;
/// For pooled connections, and the bystanders' own.
const DESCRIPTOR_SLACK: usize = 12;

/// What a proxy held before a fault.
pub struct Level {
    pub memory: u64,
    descriptors: usize,
}

impl Level {
    pub fn of(proxy: &Proxy) -> Self {
        Self {
            memory: proxy.memory(),
            descriptors: proxy.open_files().len(),
        }
    }

    #[track_caller]
    pub fn assert_regained(&self, proxy: &Proxy) {
        let is_closed = holds_within(PATIENCE, || {
            proxy.open_files().len() <= self.descriptors + DESCRIPTOR_SLACK
        });
        assert!(
            is_closed,
            "it had {} descriptors, and now these: {:?}",
            self.descriptors,
            proxy.open_files()
        );
        let is_freed = holds_within(PATIENCE, || proxy.memory() <= self.memory + MEMORY_SLACK);
        assert!(is_freed, "memory went from {} to {} bytes", self.memory, proxy.memory());
    }
}

/// Waits for a while in which the proxy uses under a tenth of a core.
#[track_caller]
pub fn assert_no_spin(proxy: &Proxy) {
    wait_until("the proxy is at rest", || {
        let before = proxy.cpu_time();
        sleep(Duration::from_millis(300));
        proxy.cpu_time() - before < Duration::from_millis(30)
    });
}

/// A charge that outlived its request would shrink the replica for good.
#[track_caller]
fn assert_budgets_given_back(proxy: &Proxy) {
    proxy.wait_for_metric("tidegate_spill_budget_used_bytes", &[], 0);
    let used = || proxy.metric("tidegate_memory_budget_used_bytes", &[]);
    assert!(
        holds_within(PATIENCE, || used() < BUDGET_SLACK),
        "{} bytes are still charged",
        used()
    );
}

#[track_caller]
pub fn assert_no_post_came_twice<'a>(pods: impl IntoIterator<Item = &'a Backend>) {
    let mut seen = HashSet::new();
    for post in pods
        .into_iter()
        .flat_map(Backend::received)
        .filter(|request| request.method() == "POST")
    {
        assert!(seen.insert(post.text()), "{} came twice", post.text());
    }
    assert!(!seen.is_empty(), "no POST came at all");
}

/// A site with one more Ingress, whose clients send GETs and POSTs throughout and never retry.
pub struct Drill {
    site: Site,
    pub bystanders: Traffic,
    pub level: Level,
    pod: Backend,
}

impl Drill {
    #[track_caller]
    pub fn start(site: SiteBuilder) -> Self {
        Self::as_deployed(site.env(PROMPT_ALLOCATOR.0, PROMPT_ALLOCATOR.1))
    }

    /// Leaves the allocator as it is in production.
    #[track_caller]
    pub fn as_deployed(site: SiteBuilder) -> Self {
        // Several drills at once need more than the usual 1,024.
        rlimit::increase_nofile_limit(u64::MAX).unwrap();
        let pod = Backend::named("bystander");
        let site = site
            .service("bystander", &[&pod])
            .with(Ingress::new("bystander").to("bystander"))
            .start();
        let bystanders = Traffic::with_posts(&site.request(BYSTANDER));
        Self {
            level: Level::of(&site),
            site,
            bystanders,
            pod,
        }
    }

    /// For the middle of a fault: the bystanders are answered, and nothing spins.
    #[track_caller]
    pub fn assert_calm(&self) {
        self.bystanders.wait_for_more();
        self.bystanders.paused(|| assert_no_spin(self));
    }

    /// Waits until something has been done because a holder was over its share of this budget.
    #[track_caller]
    pub fn wait_until_over_share(&self, budget: &str) {
        let label = format!("budget=\"{budget}\"");
        wait_until(&format!("a holder is over its share of {budget}"), || {
            self.metric(OVER_SHARE, &[&label]) > 0.0
        });
    }

    /// For a fault that lets no new connection in.
    pub fn without_bystanders(&mut self, fault: impl FnOnce(&mut Site)) {
        self.bystanders.paused(|| fault(&mut self.site));
    }

    /// Ends the proxy too, since only then is its log whole.
    #[track_caller]
    pub fn finish(self) -> Exit {
        let exit = self.finish_despite_panics().stop_at_once();
        assert!(!exit.stderr.contains("panic"), "something panicked:\n{}", exit.stderr);
        exit
    }

    #[track_caller]
    pub fn finish_despite_panics(self) -> Site {
        let Self {
            site,
            bystanders,
            level,
            pod,
        } = self;
        bystanders.assert_unharmed();
        assert_no_post_came_twice([&pod]);
        level.assert_regained(&site);
        assert_budgets_given_back(&site);
        assert_no_spin(&site);
        assert!(site.is_ready());
        site
    }
}

impl Deref for Drill {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl DerefMut for Drill {
    fn deref_mut(&mut self) -> &mut Site {
        &mut self.site
    }
}
