//! The access phase: who may use a route.

use super::exchange::Exchange;
use super::ranges::Ranges;

#[derive(Clone, Debug, Default)]
pub struct Access {
    /// Refused whatever else says.
    pub blocked: Ranges,
    /// The first that matches decides.
    pub addresses: Vec<AddressRule>,
}

#[derive(Clone, Debug)]
pub enum AddressRule {
    Deny(Ranges),
    /// An allow list, which `ipAllowListStrategy` governs.
    AllowListed(Ranges),
    DenyAll,
}

impl Access {
    pub fn blocks(&self, exchange: &Exchange) -> bool {
        self.blocked.contains(exchange.client.address.ip())
    }

    /// `None` when no rule speaks of this client.
    pub fn admits_address(&self, exchange: &Exchange) -> Option<bool> {
        let client = exchange.client.address.ip();
        self.addresses.iter().find_map(|rule| match rule {
            AddressRule::Deny(ranges) => ranges.contains(client).then_some(false),
            AddressRule::AllowListed(ranges) => {
                let trust = &exchange.snapshot.global.trust;
                let tested = trust.allow_list_strategy.as_ref().map_or(Some(client), |strategy| {
                    strategy.choose(trust.sender(&exchange.connection).ip(), &exchange.headers)
                });
                tested.is_some_and(|address| ranges.contains(address)).then_some(true)
            }
            AddressRule::DenyAll => Some(false),
        })
    }
}
