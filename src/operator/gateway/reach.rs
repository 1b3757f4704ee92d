//! Where a Gateway can be reached, or why it cannot: its addresses, and the condition `Programmed`.

use std::net::IpAddr;

use k8s_openapi::api::networking::v1::IngressLoadBalancerIngress;

use crate::gateway::api::status::{Address, Condition, Status};
use crate::operator::api::Error;
use crate::operator::text;

/// The limit of the CRD.
const MAX_ADDRESSES: usize = 16;
const TAKEN: &str = "ServiceNameTaken";

#[derive(Clone)]
pub struct Reach {
    addresses: Vec<Address>,
    programmed: Condition,
}

impl Reach {
    /// `may_lack` says that this install publishes no addresses.
    pub fn at(found: &[IngressLoadBalancerIngress], wanted: &[IpAddr], may_lack: bool) -> Self {
        let address = |each: &IngressLoadBalancerIngress| match (&each.ip, &each.hostname) {
            (Some(ip), _) => Some(Address {
                kind: "IPAddress".into(),
                value: ip.clone(),
            }),
            (None, name) => name.clone().map(|value| Address {
                kind: "Hostname".into(),
                value,
            }),
        };
        let addresses = Vec::from_iter(found.iter().filter_map(address).take(MAX_ADDRESSES));
        let lacking = wanted
            .iter()
            .find(|wanted| addresses.iter().all(|each| each.value.parse() != Ok(**wanted)));
        let verdict = match lacking {
            Some(lacking) => Self::not(
                "AddressNotUsable",
                format!(
                    "spec.addresses: its Service does not have {lacking}; a load balancer is asked only for the first"
                ),
            ),
            None if addresses.is_empty() && !may_lack => {
                Self::not("AddressNotAssigned", "its Service has no address yet")
            }
            None => Self {
                addresses: Vec::new(),
                programmed: Condition::new("Programmed", true, "Programmed", ""),
            },
        };
        Self { addresses, ..verdict }
    }

    pub fn pending(cause: impl ToString) -> Self {
        Self::not("Pending", cause)
    }

    pub fn without_port() -> Self {
        Self::pending(
            "a listener has no port of the replicas yet; if that lasts, gatewayPortRange or the namespace's share of it is used up",
        )
    }

    pub fn taken(cause: String) -> Self {
        Self::not(TAKEN, cause)
    }

    pub fn refused(error: &Error) -> Self {
        Self::not(
            "NoResources",
            format_args!("its Service or an EndpointSlice cannot be written: {error}"),
        )
    }

    fn not(reason: &str, cause: impl ToString) -> Self {
        Self {
            addresses: Vec::new(),
            programmed: Condition::new("Programmed", false, reason, text::message(cause)),
        }
    }

    /// These addresses, with the condition of `other`.
    pub fn but(self, other: Self) -> Self {
        Self {
            programmed: other.programmed,
            ..self
        }
    }

    pub fn noting(mut self, message: &str) -> Self {
        if self.programmed.holds() {
            self.programmed.message = message.into();
        }
        self
    }

    /// A ListenerSet is programmed only if its Gateway is. Its owner may not be able to read that.
    pub fn pass_on_to_set(&self, status: &mut Status) {
        let mut conditions = status.conditions.iter_mut().flatten();
        if let Some(own) =
            conditions.find(|each| each.kind == self.programmed.kind && each.holds() && !self.programmed.holds())
        {
            let message = format!("its Gateway is not programmed: {}", self.programmed.message);
            *own = Condition {
                observed_generation: own.observed_generation,
                ..Condition::new(&own.kind, false, "ParentNotProgrammed", message)
            };
        }
    }

    pub fn is_taken(&self) -> bool {
        self.programmed.reason == TAKEN
    }

    /// A Gateway that is not accepted has `Programmed` already. It keeps the addresses that it shows, since DNS records
    /// may be made from them.
    pub fn add_to(&self, status: &mut Status) {
        let conditions = status.conditions.get_or_insert_default();
        if conditions.iter().all(|each| each.kind != self.programmed.kind) {
            let observed_generation = conditions.first().and_then(|first| first.observed_generation);
            conditions.push(Condition {
                observed_generation,
                ..self.programmed.clone()
            });
            status.addresses = Some(self.addresses.clone());
        }
    }
}
