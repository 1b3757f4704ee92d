//! Reads one RoutePolicy by itself. Any fault breaks it as a whole.

use std::sync::Arc;

use serde_json::Value as Json;

use super::groups;
use super::parsed::Policy;
use super::prepared::{Made, make};
use super::wording::{in_policy, path_of};
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::base::pattern::with_compile_budget;
use crate::config::profile::Profile;
use crate::config::snippets::parse_all;
use crate::gateway::api::GROUP;
use crate::gateway::api::policies::RoutePolicySpec;
use crate::gateway::cluster::Cluster;
use crate::gateway::standing::{Fault, Standing};
use crate::panics;
use crate::references::{Reference, Resolver};
use crate::settings::kinds::Text;
use crate::settings::permission::{self, Forbidden};
use crate::settings::policy::{self, MAX_TARGETS, PolicyField, in_own_words};
use crate::settings::table::auth::{AUTH_PROXY_SET_HEADERS, AUTH_SECRET};
use crate::settings::table::extensions::FASTCGI_PARAMS_CONFIGMAP;
use crate::settings::table::responses::CUSTOM_HEADERS;
use crate::settings::table::snippets::CONFIGURATION_SNIPPET;
use crate::settings::table::tls::{AUTH_TLS_SECRET, PROXY_SSL_SECRET};
use crate::settings::{Setting, Values, table};

/// The settings that name another object.
pub static NAMING: [(&Setting<Text<String>>, Kind); 5] = [
    (&AUTH_TLS_SECRET, Kind::Secret),
    (&AUTH_SECRET, Kind::Secret),
    (&AUTH_PROXY_SET_HEADERS, Kind::ConfigMap),
    (&CUSTOM_HEADERS, Kind::ConfigMap),
    (&PROXY_SSL_SECRET, Kind::Secret),
];
/// The directives that neither let a request in nor keep it out.
const PLAIN_DIRECTIVES: [&str; 9] = [
    "add_header",
    "expires",
    "more_clear_headers",
    "more_set_headers",
    "proxy_hide_header",
    "proxy_set_header",
    "sub_filter",
    "sub_filter_once",
    "sub_filter_types",
];
/// Each unknown field costs a search for the nearest name.
const MAX_FAULTS: usize = 20;

/// A policy, and what it depends on.
#[derive(Default)]
pub struct Reading {
    pub policy: Policy,
    pub references: Vec<Reference>,
    /// A reference has not been fetched yet.
    pub is_waiting: bool,
    /// Its ModSecurity rules are still being tried or loaded.
    pub is_on_trial: bool,
}

/// `profile` is the controller's.
pub fn read(
    key: &Key,
    spec: &RoutePolicySpec,
    profile: &Profile,
    cluster: &dyn Cluster,
    resolver: &dyn Resolver,
) -> Reading {
    let reader = PolicyReader {
        key,
        profile,
        values: Values::default(),
        standing: Standing::default(),
    };
    // Every replica reads the same policies, so a panic here would otherwise stop them all.
    panics::contain(|| with_compile_budget(|| reader.read(spec, cluster, resolver))).unwrap_or_else(|| {
        let (cause, fix) = (
            "reading it met a bug in tidegate",
            "report it, with the panic in the controller's log",
        );
        Reading {
            policy: Policy::broken(key, Fault::new("Invalid", Code::InternalError, "spec", cause, fix)),
            ..Reading::default()
        }
    })
}

fn host_wide_fields(spec: &RoutePolicySpec) -> Vec<(&'static str, String)> {
    let fields = policy::fields()
        .iter()
        .filter(|field| groups::is_host_wide(field.key()));
    fields
        .filter_map(|field| Some((field.key(), spec.settings.get(&field.name)?.to_string())))
        .collect()
}

struct PolicyReader<'a> {
    key: &'a Key,
    profile: &'a Profile,
    values: Values,
    standing: Standing,
}

impl PolicyReader<'_> {
    fn read(mut self, spec: &RoutePolicySpec, cluster: &dyn Cluster, resolver: &dyn Resolver) -> Reading {
        for (name, json) in &spec.settings {
            if self.standing.invalid_rules.len() < MAX_FAULTS {
                self.read_field(name, json);
            }
        }
        self.check_targets(spec);
        let mut reading = Reading::default();
        // What a faulty policy names is not fetched, and its rules are not tried.
        if self.standing.refusal.is_none() {
            self.drop_strays();
            self.qualify_names(cluster);
        }
        if self.standing.refusal.is_none() {
            self.try_out(resolver, &mut reading);
        }
        reading.policy = Policy {
            key: self.key.clone(),
            has_deciding_snippet: self.has_deciding_snippet(),
            host_wide: host_wide_fields(spec),
            standing: self.standing,
            values: self.values,
            ..reading.policy
        };
        reading
    }

    fn read_field(&mut self, name: &str, json: &Json) {
        let path = format!("spec.{name}");
        let Some(field) = policy::fields().iter().find(|field| field.name == name) else {
            let known = policy::fields().iter().map(|field| field.name.as_str());
            let fix = table::nearest(name, known.chain(["targetRefs"])).map_or_else(
                || "remove it, or upgrade tidegate".into(),
                |near| format!("did you mean {near}?"),
            );
            return self.fail(
                Code::UnknownName,
                &path,
                "this version of tidegate has no such field",
                fix,
            );
        };
        // A template that renders an empty list as nothing must not lift a guard.
        if json.is_null() && !field.entry.declaration().guard {
            return;
        }
        if let Err(Forbidden { cause, fix }) = self.check_permission(field, json) {
            return self.fail(Code::NotAllowed, &path, cause, fix);
        }
        let write = format!("write {}", field.entry.field_expects());
        let is_empty = json.is_null()
            || json.as_str().is_some_and(|text| text.trim().is_empty())
            || json.as_array().is_some_and(Vec::is_empty);
        match field.entry.parse_field(json) {
            // An empty list of origins, for one, would otherwise allow them all.
            _ if is_empty => self.fail(Code::EmptyValue, &path, "it is empty", format!("{write}, or remove it")),
            Ok(value) => self.values.insert(field.entry, value),
            Err(cause) => self.fail(Code::InvalidValue, &path, cause, write),
        }
    }

    fn check_permission(&self, field: &PolicyField, json: &Json) -> Result<(), Forbidden> {
        let global = self.profile.settings();
        for item in json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice) {
            permission::check_words(&item.as_str().map_or_else(|| item.to_string(), Into::into), global)?;
        }
        permission::check_risk(field.entry.declaration(), global)
    }

    fn check_targets(&mut self, spec: &RoutePolicySpec) {
        if spec.targets().len() > MAX_TARGETS {
            let cause = format!("there are more than {MAX_TARGETS}");
            return self.fail(Code::InvalidValue, "spec.targetRefs", cause, "split the policy");
        }
        for (index, named) in spec.targets().iter().enumerate() {
            let field = format!("spec.targetRefs[{index}]");
            let target = named.policy_target(&self.key.namespace);
            let is_for_routes =
                |key: &&str| groups::PROTOCOL.has(key) || groups::BACKEND_TLS.has(key) || groups::is_host_wide(key);
            let for_routes = self.values.keys().find(is_for_routes);
            match target.filter(|_| named.group.as_deref().is_none_or(|group| group == GROUP)) {
                None => {
                    let fix = format!("name a Gateway, a ListenerSet or a route of {GROUP} in this namespace");
                    self.fail(Code::InvalidValue, &field, "a policy cannot attach to that", fix);
                }
                Some(ObjectRef {
                    kind: Kind::Gateway | Kind::ListenerSet,
                    ..
                }) if let Some(key) = for_routes => {
                    let cause = in_own_words(&format!("{key} is about the backends or the hosts of one route"));
                    self.fail(Code::NotAllowed, &field, cause, "move it to a policy for that route");
                }
                Some(_) => {}
            }
        }
    }

    /// Drops what has no effect without the lead of its group, so that it displaces no other policy's group.
    fn drop_strays(&mut self) {
        for key in Vec::from_iter(self.values.keys()) {
            let Some(group) = groups::of(key) else { continue };
            if !group
                .leads
                .iter()
                .any(|lead| self.values.has(lead) || self.profile.fields.is_on(lead))
            {
                self.values.remove(key);
                let cause = format!(
                    "it has an effect only beside {} in the same policy",
                    group.leads.join(" or ")
                );
                self.standing.warn(
                    Code::NoEffect,
                    &path_of(key),
                    in_own_words(&cause),
                    "add that, or remove it",
                );
            }
        }
    }

    /// Gives each name its namespace, since routes of other namespaces may get the setting, and checks the grants.
    fn qualify_names(&mut self, cluster: &dyn Cluster) {
        let own = ObjectRef::new(Kind::RoutePolicy, self.key);
        let parameters = self
            .values
            .get(&FASTCGI_PARAMS_CONFIGMAP)
            .and_then(|name| name.split_once('/'));
        if parameters.is_some_and(|(namespace, _)| namespace != self.key.namespace) {
            let field = path_of(FASTCGI_PARAMS_CONFIGMAP.declaration.key);
            self.fail(
                Code::NotAllowed,
                &field,
                "it is in another namespace",
                "name one in the policy's",
            );
        }
        for (setting, kind) in NAMING {
            let Some(name) = self.values.get(setting) else { continue };
            let (namespace, name) = name.split_once('/').unwrap_or((&self.key.namespace, name));
            let named = ObjectRef::new(kind, &Key::new(namespace, name));
            self.values.insert(setting, Arc::new(named.key.to_string()));
            if let Err(fault) = cluster.check_grant(&own, &named, &path_of(setting.declaration.key)) {
                self.note(*fault.diagnostic);
            }
        }
    }

    /// Makes the parts of a route from this policy alone, which finds its faults and its references.
    fn try_out(&mut self, resolver: &dyn Resolver, reading: &mut Reading) {
        let Made {
            parts, mut findings, ..
        } = make(self.key, None, &self.values, self.profile, resolver);
        findings.check_budget(|| "spec".into());
        for diagnostic in findings.diagnostics {
            self.note(in_policy(diagnostic));
        }
        if findings.waiting {
            let cause = "a Secret or a ConfigMap that it names is being fetched";
            self.standing
                .refuse(Fault::new("Pending", Code::RefUnreadable, "spec", cause, ""));
        }
        reading.policy.firewall = parts.common.firewall.clone();
        reading.policy.firewall_rules = findings.firewall_rules;
        reading.references = findings.references;
        reading.is_waiting = findings.waiting;
        reading.is_on_trial = findings.is_on_trial;
    }

    fn has_deciding_snippet(&self) -> bool {
        let [parsed] = parse_all(
            &self.values,
            [&CONFIGURATION_SNIPPET],
            &mut self.profile.snippets.declared.clone(),
        );
        parsed.is_some_and(|parsed| {
            !parsed.is_ok_and(|all| all.iter().all(|each| PLAIN_DIRECTIVES.contains(&each.name.as_str())))
        })
    }

    fn fail(&mut self, code: Code, field: &str, cause: impl Into<String>, fix: impl Into<String>) {
        self.note(Diagnostic::new(Severity::Closes, code, field, cause, fix));
    }

    fn note(&mut self, diagnostic: Diagnostic) {
        let (code, is_warning) = (diagnostic.code, diagnostic.severity == Severity::Warning);
        let fault = Fault::of("Invalid", diagnostic);
        if is_warning {
            return self.standing.warn_of(fault);
        }
        let fault = fault.with_severity(Severity::Closes);
        self.standing.refusal.get_or_insert_with(|| fault.clone());
        match code {
            Code::RefNotPermitted => self.standing.unresolve(Fault {
                reason: "RefNotPermitted",
                ..fault
            }),
            _ if code.is_about_reference() => self.standing.unresolve(Fault {
                reason: "InvalidReference",
                ..fault
            }),
            _ => self.standing.invalid_rules.push(fault),
        }
    }
}
