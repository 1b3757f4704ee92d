//! The parts of a route, from a class's defaults and the policies over a rule.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::groups::{self, FIREWALL, LIMITS};
use super::host_wide::HostWide;
use super::layers::{Held, Layers};
use super::wording::in_policy;
use crate::base::diagnostic::{Code, Severity};
use crate::base::key::Key;
use crate::base::pattern::with_compile_budget;
use crate::base::ranges::Ranges;
use crate::config::profile::Profile;
use crate::config::{error_pages, limits};
use crate::families::balancing::{self, BackendSettings};
use crate::families::findings::Findings;
use crate::families::options::Options;
use crate::families::parts::{self, Parts, Paths};
use crate::families::reader::Reader;
use crate::families::{backend_tls, snippets};
use crate::gateway::defaults::Defaults;
use crate::gateway::standing::Fault;
use crate::model::backend::BackendKey;
use crate::model::gateway::listener::Dialect;
use crate::model::gateway::rules::Sources;
use crate::model::route::access::{Access, AddressRule, Limits};
use crate::model::tls::UpstreamTls;
use crate::references::Resolver;
use crate::settings::table::clients::{ALLOWLIST_SOURCE_RANGE, DENYLIST_SOURCE_RANGE};
use crate::settings::table::controller::ALLOW_CROSS_NAMESPACE_RESOURCES;
use crate::settings::table::extensions::ENABLE_MODSECURITY;
use crate::settings::table::responses::DEFAULT_BACKEND;
use crate::settings::{Setting, Settings, Values};

/// What the routes of a rule are put together from.
pub struct Prepared {
    layers: Layers,
    defaults: Arc<Defaults>,
    values: Values,
    pub parts: Parts,
    pub backend_tls: Option<Arc<UpstreamTls>>,
    pub custom_backend: Option<BackendKey>,
    pub host_wide: Option<Arc<HostWide>>,
    /// The names of the policies that say how backends are balanced, if any does.
    pub balanced_by: Option<Arc<str>>,
    pub balancing: BackendSettings,
    pub sources: Sources,
    pub warnings: Vec<Fault>,
    /// Why the traffic is closed, and why that of streams is.
    pub fault: Option<Fault>,
    pub fault_for_streams: Option<Fault>,
}

/// What the families make of some values.
pub(super) struct Made {
    pub parts: Parts,
    backend_tls: Option<Arc<UpstreamTls>>,
    balancing: BackendSettings,
    host_wide: HostWide,
    pub findings: Findings,
}

/// Reads values as an Ingress's annotations are read. `key` is the object whose namespace they are of.
pub(super) fn make(
    key: &Key,
    custom_backend: Option<BackendKey>,
    values: &Values,
    profile: &Profile,
    resolver: &dyn Resolver,
) -> Made {
    let present = Vec::from_iter(values.keys().map(|key| (key, 0)));
    let mut values = values.clone();
    // Each name was held to the ReferenceGrants when its policy was read.
    values.insert(&ALLOW_CROSS_NAMESPACE_RESOURCES, Arc::new(true));
    let mut reader = Reader {
        key,
        scope: key.to_string(),
        options: &Options {
            validate_annotations: false,
            ..Options::default()
        },
        profile,
        settings: Settings {
            annotations: &values,
            fields: &profile.fields,
        },
        resolver,
        present: &present,
        declared: profile.snippets.declared.clone(),
        findings: Findings::default(),
    };
    let mut snippets = snippets::read(&[], &mut reader);
    let host_wide = HostWide::read(snippets.server.take(), &mut reader);
    Made {
        parts: parts::read(Paths::Unknown, &mut reader, custom_backend, snippets),
        host_wide,
        backend_tls: backend_tls::read(&mut reader),
        balancing: balancing::read(&mut reader),
        findings: reader.findings,
    }
}

impl Prepared {
    /// The parts for these layers, which every route that has the same shares. `route` is the one that asks.
    pub fn of(layers: &Layers, defaults: &Arc<Defaults>, route: &Key, resolver: &dyn Resolver) -> Arc<Self> {
        let last = layers.policies().next_back();
        let shared = last.and_then(|last| last.prepared.get_or_init(Mutex::<Vec<Weak<Self>>>::default));
        let Some((last, shared)) = last.zip(shared) else {
            return Arc::new(Self::new(layers, defaults, route, resolver));
        };
        let mut known = shared.lock();
        known.retain(|each| each.strong_count() > 0);
        let mut alive = known.iter().filter_map(|each| each.upgrade());
        if let Some(same) = alive.find(|each| each.layers.are(layers) && Arc::ptr_eq(&each.defaults, defaults)) {
            return same;
        }
        let new = Arc::new(with_compile_budget(|| Self::new(layers, defaults, &last.key, resolver)));
        known.push(Arc::downgrade(&new));
        new
    }

    fn new(layers: &Layers, defaults: &Arc<Defaults>, key: &Key, resolver: &dyn Resolver) -> Self {
        let (profile, mut warnings) = (&defaults.profile, Vec::new());
        let (held, fault) = match layers.settle(&mut warnings) {
            Ok(held) => (held, None),
            Err(fault) => (Vec::new(), Some(fault)),
        };
        let mut values = Values::default();
        for each in held.iter().filter(|each| !FIREWALL.has(each.key)) {
            values.copy_from(&each.policy.values, each.key);
        }
        // A policy's rules were loaded when it was read, for its own namespace.
        let with_firewall = held.iter().find(|each| FIREWALL.has(each.key));
        if with_firewall.is_some() {
            values.insert(&ENABLE_MODSECURITY, Arc::new(false));
        }
        let with_backend = held.iter().find(|each| each.key == DEFAULT_BACKEND.declaration.key);
        let custom_backend = with_backend.and_then(|each| {
            let settings = Settings {
                annotations: &values,
                fields: &profile.fields,
            };
            error_pages::custom_backend(settings, &each.policy.key.namespace)
        });
        let Made {
            mut parts,
            backend_tls,
            balancing,
            host_wide,
            findings,
        } = make(key, custom_backend.clone(), &values, profile, resolver);
        if let Some(each) = with_firewall {
            parts.common.firewall.clone_from(&each.policy.firewall);
        }
        add_up_addresses(&held, &mut parts.common.access);
        add_up_limits(&held, profile, &mut parts.common.limits);
        let balancers = held.iter().filter(|each| groups::is_for_balancing(each.key));
        let mut balanced_by = Vec::from_iter(balancers.map(|each| each.policy.key.to_string()));
        balanced_by.dedup();
        let unfit = held.iter().find(|each| !each.fits_streams()).map(|each| {
            let cause = format!("{each} cannot be enforced on a stream, so the traffic is closed");
            let fix = "attach the policy to the listeners for HTTP alone, by sectionName";
            Fault::new("InvalidPolicy", Code::GuardNotEnforceable, "spec", cause, fix)
        });
        let is_standard = defaults.dialect == Dialect::Standard;
        let out_of_place = held
            .iter()
            .find(|each| is_standard && groups::is_host_wide(each.key))
            .map(|each| {
                let cause = format!(
                    "{each} is for a whole host, which this Gateway's routes do not own, so the traffic is closed"
                );
                Fault::new(
                    "InvalidPolicy",
                    Code::NotAllowed,
                    "spec",
                    cause,
                    "use a class with gatewayDialect: Ingress",
                )
            });
        let fault_for_streams = fault.clone().or(unfit);
        let fault = fault.or(out_of_place).or_else(|| fault_of(findings, !held.is_empty()));
        Self {
            host_wide: host_wide.under(layers, fault.is_some()).filter(|_| !is_standard),
            layers: layers.clone(),
            defaults: defaults.clone(),
            values,
            parts,
            backend_tls,
            custom_backend,
            balanced_by: (!balanced_by.is_empty()).then(|| balanced_by.join("+").into()),
            balancing,
            sources: held.iter().map(|each| (each.key, each.policy.key.clone())).collect(),
            warnings,
            fault_for_streams,
            fault,
        }
    }

    pub fn settings(&self) -> Settings<'_> {
        Settings {
            annotations: &self.values,
            fields: &self.defaults.profile.fields,
        }
    }
}

/// Each policy is sound by itself, so this finds only a fault of the `ProxyConfig`, or of how they combine.
fn fault_of(findings: Findings, has_policies: bool) -> Option<Fault> {
    let mut faults = findings
        .diagnostics
        .into_iter()
        .filter(|each| each.severity != Severity::Warning);
    if !has_policies {
        // A route over its budget says so at the regex that spends it.
        return faults
            .find(|each| each.code != Code::OverBudget)
            .map(|each| Fault::of("UnsupportedValue", each));
    }
    let (code, cause) = match faults.next().map(in_policy) {
        Some(first) => (first.code, first.to_string()),
        None if findings.waiting => (Code::RefUnreadable, "a Secret or a ConfigMap is being fetched".into()),
        None => return None,
    };
    let cause = format!("its policies do not fit together, so the traffic is closed: {cause}");
    Some(Fault::new("InvalidPolicy", code, "spec", cause, ""))
}

/// `access` has the most specific list of each kind. A client must pass those of the other owners too.
fn add_up_addresses(held: &[Held<'_>], access: &mut Access) {
    let others = |setting: &'static Setting<_>| {
        let lists = held
            .iter()
            .rev()
            .filter(move |each| each.key == setting.declaration.key)
            .skip(1);
        lists.filter_map(move |each| each.policy.values.get(setting).cloned().map(Ranges::from))
    };
    let denied = others(&DENYLIST_SOURCE_RANGE).map(AddressRule::Deny);
    let unlisted = others(&ALLOWLIST_SOURCE_RANGE).map(AddressRule::DenyUnlisted);
    access.addresses.splice(..0, denied.chain(unlisted));
}

/// Each limit counts under the name of its policy, so all routes of a policy share its counters.
fn add_up_limits(held: &[Held<'_>], profile: &Profile, all: &mut Limits) {
    all.requests.clear();
    all.connections.clear();
    all.shared.clear();
    for each in held.iter().filter(|each| LIMITS.leads.contains(&each.key)) {
        let mut values = each.policy.values.clone();
        for other in LIMITS.leads.iter().filter(|lead| **lead != each.key) {
            values.remove(other);
        }
        let settings = Settings {
            annotations: &values,
            fields: &profile.fields,
        };
        let own = limits::read(settings, &format!("RoutePolicy {}", each.policy.key));
        all.requests.extend(own.requests);
        all.connections.extend(own.connections);
        all.shared.extend(own.shared);
    }
}
