//! A route's web application firewall.

use std::fmt;
use std::sync::Arc;

use crate::base::attached::Attached;
use crate::script::template::Template;
use crate::waf::Load;

/// ModSecurity's settings for one route.
pub struct Firewall {
    /// The rules. Unless they are loaded, every request is answered 503.
    pub rules: Arc<Load>,
    pub transaction_id: Option<Template>,
    pub queue: Attached,
}

impl fmt::Debug for Firewall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Firewall")
            .field("has_rules", &self.rules.is_loaded())
            .finish()
    }
}
