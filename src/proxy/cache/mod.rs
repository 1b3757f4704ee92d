//! The response cache, which all workers share and which outlives every snapshot. `phases/cached/` uses it.
//!
//! Each namespace has a space of its own in each zone. A space has a share of the budgets like any holder, and all spaces
//! together have a quarter of each. Past that, the largest loses what it has used least lately.

mod body;
mod entry;
pub mod freshness;
mod recording;
mod spaces;
mod store;

pub use self::body::StoredBody;
pub use self::entry::{Entry, Identity};
pub use self::recording::record;
pub use self::store::{Cache, CacheKey, Ticket, Turn};
