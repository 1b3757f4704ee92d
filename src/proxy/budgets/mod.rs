//! The replica's budgets for memory, spill disk and upstream connections, and who is charged for what.
//!
//! A holder that nears its share first loses what only makes things faster, such as buffers. Then its new requests are
//! refused. Only if what it already holds still grows are its transfers broken off. `base/budget.rs` has the rule for
//! shares.

mod cgroup;
mod claim;
mod costly_hosts;
pub mod descriptors;
mod intake;
pub mod reserves;
mod shedding;
mod turns;
mod windows;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::claim::{Claim, ConnectionShare, Hold, Need};
pub use self::costly_hosts::CostlyHosts;
pub use self::intake::Intake;
pub use self::shedding::Shedder;
pub use self::turns::Turns;
pub use self::windows::{CountedBody, Windows};
use crate::base::budget::{Account, Budget, Registry};
use crate::base::local::Local;
use crate::base::object::ObjectRef;
use crate::engine::exchange::Exchange;
use crate::model::backend::BackendKey;
use crate::model::global::BudgetSizes;
use crate::model::streams::Port;
use crate::telemetry::budgets::{self, Remedy, Resource};

/// The memory budget where neither a field nor a cgroup gives one.
const DEFAULT_MEMORY: u64 = 512 << 20;
/// The eighths of memory and disk that a lone holder may have. The rest also absorbs what grows after admission.
const PLENTIFUL_BYTES: u64 = 5;
/// The same for connections, which do not grow.
const PLENTIFUL_CONNECTIONS: u64 = 7;

/// Whoever has a share of the budgets.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Holder {
    /// The owner of a route.
    Object(ObjectRef),
    /// It pays for the connections to it, and for the streams that are relayed to it.
    Backend(BackendKey),
    /// It pays for the requests that wait to be routed, while it is costly.
    Host(Arc<str>),
    /// The cached responses of one namespace in one zone.
    Cache(Arc<str>),
    /// A UDP service.
    Port(Port),
    /// The routes that no object owns, such as the default backend's.
    OwnRoutes,
    /// All client connections, for what they hold outside a request.
    Clients,
}

impl Holder {
    fn namespace(&self) -> Option<&str> {
        match self {
            Self::Object(object) => Some(&object.key.namespace),
            Self::Backend(backend) => Some(&backend.service.namespace),
            Self::Host(_) | Self::Cache(_) | Self::Port(_) | Self::OwnRoutes | Self::Clients => None,
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(object) => object.fmt(f),
            Self::Backend(backend) => write!(f, "Service {backend}"),
            Self::Host(name) => write!(f, "host {name}"),
            Self::Cache(space) => write!(f, "cache {space}"),
            Self::Port(port) => write!(f, "port {port}"),
            Self::OwnRoutes => f.write_str("requests without an Ingress"),
            Self::Clients => f.write_str("connections without a request"),
        }
    }
}

/// One holder's account with each budget.
pub struct Accounts {
    pub holder: Holder,
    pub memory: Arc<Account>,
    pub disk: Arc<Account>,
    pub connections: Arc<Account>,
}

impl Accounts {
    /// Logs and counts what was done because the holder is over its share.
    pub fn report(&self, resource: Resource, remedy: Remedy) {
        budgets::report(resource, remedy, &self.holder);
    }
}

pub struct Budgets {
    memory: Arc<Budget>,
    disk: Arc<Budget>,
    connections: Arc<Budget>,
    accounts: Registry<Holder, Accounts>,
    /// What the size of the memory budget follows from.
    sizing: Mutex<Sizing>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Sizing {
    field: Option<u64>,
    cgroup: Option<u64>,
}

impl Sizing {
    /// The other half of a cgroup is for the configuration, metrics and the kernel's socket buffers.
    fn budget(self) -> u64 {
        match (self.field, self.cgroup) {
            (Some(field), Some(cgroup)) => field.min(cgroup / 4 * 3),
            (Some(field), None) => field,
            (None, Some(cgroup)) => cgroup / 2,
            (None, None) => DEFAULT_MEMORY,
        }
    }
}

impl Budgets {
    /// Makes the budgets, and starts the thread that follows the cgroup.
    pub fn start() -> anyhow::Result<Arc<Self>> {
        let budgets = Arc::new(Self {
            memory: Budget::new(DEFAULT_MEMORY, PLENTIFUL_BYTES),
            disk: Budget::new(0, PLENTIFUL_BYTES),
            connections: Budget::new(descriptors::for_traffic(), PLENTIFUL_CONNECTIONS),
            accounts: Registry::default(),
            sizing: Mutex::default(),
        });
        budgets::export(Resource::Memory, &budgets.memory)?;
        budgets::export(Resource::Disk, &budgets.disk)?;
        budgets::export(Resource::Connections, &budgets.connections)?;
        cgroup::follow(Arc::downgrade(&budgets))?;
        Ok(budgets)
    }

    pub fn configure(&self, sizes: BudgetSizes) {
        self.disk.set_limit(sizes.disk);
        self.resize(|sizing| sizing.field = sizes.memory);
    }

    fn resize(&self, change: impl FnOnce(&mut Sizing)) {
        let mut sizing = self.sizing.lock();
        let before = *sizing;
        change(&mut sizing);
        if *sizing == before {
            return;
        }
        let bytes = sizing.budget();
        self.memory.set_limit(bytes);
        if sizing.field.is_some_and(|field| field > bytes) {
            tracing::warn!(
                bytes,
                "memoryBudget is cut to three quarters of the container's memory limit"
            );
        }
    }

    pub fn of(&self, holder: Holder) -> Arc<Accounts> {
        self.accounts.get(&holder, || {
            let open = |budget: &Arc<Budget>| Arc::new(budget.account(holder.namespace()));
            Accounts {
                memory: open(&self.memory),
                disk: open(&self.disk),
                connections: open(&self.connections),
                holder: holder.clone(),
            }
        })
    }

    /// The accounts of whoever owns the request's route.
    pub fn of_request(&self, exchange: &Exchange) -> Local<Accounts> {
        let look_up = || self.of(exchange.owner().cloned().map_or(Holder::OwnRoutes, Holder::Object));
        let cached = exchange
            .origin
            .as_ref()
            .and_then(|origin| origin.accounts.get_or_init(look_up));
        cached.map_or_else(|| look_up().into(), Local::of)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_budget_follows_the_field_and_the_cgroup() {
        let budget = |field: Option<u64>, cgroup: Option<u64>| {
            let (field, cgroup) = (field.map(|mib| mib << 20), cgroup.map(|mib| mib << 20));
            Sizing { field, cgroup }.budget() >> 20
        };
        assert_eq!(budget(None, None), 512);
        assert_eq!(budget(None, Some(512)), 256);
        assert_eq!(budget(Some(2048), None), 2048);
        assert_eq!(budget(Some(100), Some(1024)), 100);
        assert_eq!(budget(Some(2048), Some(1024)), 768);
    }
}
