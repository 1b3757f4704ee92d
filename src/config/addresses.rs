//! Allow, deny and block lists, and which peers are trusted to give the client's address.

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::ranges::Ranges;
use crate::model::reason::Reason;
use crate::model::route::access::{Access, AddressRule};
use crate::model::route::steps::{Condition, Step};
use crate::model::trust::{AllowListStrategy, Trust};
use crate::script::variable::Variable;
use crate::settings::Settings;
use crate::settings::table::clients::*;

/// The address lists of a `ProxyConfig`. Their ranges are merged once, since a global list can be long.
pub struct GlobalLists {
    pub blocked: Ranges,
    denied: Ranges,
    allowed: Ranges,
}

impl GlobalLists {
    pub fn new(settings: Settings<'_>) -> Self {
        Self {
            blocked: settings.value(&BLOCK_CIDRS).into(),
            denied: settings.value(&DENYLIST_SOURCE_RANGE).into(),
            allowed: settings.value(&WHITELIST_SOURCE_RANGE).into(),
        }
    }

    /// The address rules of a route. An annotation replaces the global list.
    pub fn access(&self, settings: Settings<'_>) -> Access {
        let own = |setting| settings.annotations.get(setting).cloned().map(Ranges::from);
        let denied = own(&DENYLIST_SOURCE_RANGE).unwrap_or_else(|| self.denied.clone());
        let allowed = own(&ALLOWLIST_SOURCE_RANGE).or_else(|| own(&WHITELIST_SOURCE_RANGE));
        let allowed = allowed.unwrap_or_else(|| self.allowed.clone());
        let mut access = self.blocked_only();
        if !denied.is_empty() {
            access.addresses.push(AddressRule::Deny(denied));
        }
        if !allowed.is_empty() {
            access
                .addresses
                .extend([AddressRule::AllowListed(allowed), AddressRule::DenyAll]);
        }
        access
    }

    /// The access of a route that has no lists of its own and takes none of the global ones but `blockCIDRs`.
    pub fn blocked_only(&self) -> Access {
        Access {
            blocked: self.blocked.clone(),
            ..Access::default()
        }
    }
}

/// Makes the steps that reject blocked user agents and referers. They begin every host's script.
pub fn block_agents_and_referers(settings: Settings<'_>) -> Vec<Step> {
    let lists = [
        (&BLOCK_USER_AGENTS, http::header::USER_AGENT),
        (&BLOCK_REFERERS, http::header::REFERER),
    ];
    let step = |(setting, header)| {
        let matchers: &Vec<_> = settings.get(setting)?;
        Some(Step::when(
            Condition::Listed(Variable::header(header), matchers.as_slice().into()),
            Step::reply(Reason::HeaderBlocked),
        ))
    };
    lists.into_iter().filter_map(step).collect()
}

/// Reads which peers may give the client's address, and by which means.
pub fn trust(settings: Settings<'_>, warnings: &mut Vec<Diagnostic>) -> Trust {
    let forwarded_headers = settings.value(&USE_FORWARDED_HEADERS);
    let proxy_protocol = settings.value(&USE_PROXY_PROTOCOL);
    let reads_header = forwarded_headers || (settings.value(&ENABLE_REAL_IP) && !proxy_protocol);
    let proxies = Ranges::from(settings.value(&PROXY_REAL_IP_CIDR));
    let strategy = settings.get(&IP_ALLOW_LIST_STRATEGY).map(|strategy| {
        let trusts = forwarded_headers || settings.fields.get(&PROXY_REAL_IP_CIDR).is_some();
        AllowListStrategy {
            proxies: if trusts { proxies.clone() } else { Ranges::default() },
            ..strategy.clone()
        }
    });
    if strategy
        .as_ref()
        .is_some_and(|strategy| strategy.reads_header() && strategy.proxies.is_empty())
    {
        let cause = "it trusts no peer's X-Forwarded-For, so every allow list answers 403";
        warnings.push(Diagnostic::warning(
            Code::Incomplete,
            "spec.ipAllowListStrategy",
            cause,
            "list the proxies in front in proxyRealIPCIDR",
        ));
    }
    let address_header = if reads_header {
        settings.get(&FORWARDED_FOR_HEADER).cloned()
    } else {
        None
    };
    Trust {
        proxies,
        proxy_protocol: if proxy_protocol {
            Some(settings.value(&PROXY_PROTOCOL_HEADER_TIMEOUT))
        } else {
            None
        },
        address_header,
        forwarded_headers,
        allow_list_strategy: strategy,
    }
}
