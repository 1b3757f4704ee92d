//! What there is to say of each object of Gateway API: its status, its diagnostics and its verdict.

use kube::core::ObjectMeta;

use super::sockets::Need;
use crate::base::diagnostic::{Code, Diagnostic, Severity, Verdict};
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::compile::state::Compiler;
use crate::gateway::api::Body;
use crate::gateway::api::status::Status;
use crate::gateway::listeners::Listener;
use crate::gateway::routes::{Binding, ReadRoute};
use crate::gateway::standing::{Fault, Standing};
use crate::gateway::status::{self, ListenerUse};

pub struct GatewayReport<'a> {
    pub metadata: &'a ObjectMeta,
    /// The status that the object has.
    pub stored: &'a Status,
    /// tidegate's part of the status that it should have.
    pub status: Status,
    /// The gravest first.
    pub diagnostics: Vec<Diagnostic>,
    /// `None` for a route or a policy that has nothing to do with our Gateways. Its status may still need clearing.
    pub verdict: Option<Verdict>,
}

impl<'a> GatewayReport<'a> {
    pub(super) fn new<S>(object: &'a Body<S>, status: Status, mut diagnostics: Vec<Diagnostic>, is_ours: bool) -> Self {
        diagnostics.sort_by(|a, b| b.severity.cmp(&a.severity).then_with(|| a.cmp(b)));
        diagnostics.dedup();
        Self {
            metadata: &object.metadata,
            stored: &object.status,
            verdict: is_ours.then(|| Verdict::of(&diagnostics)),
            status,
            diagnostics,
        }
    }
}

impl Compiler {
    /// Reports on an object of Gateway API. It returns `None` for one that is missing, or that is another's to write to.
    pub fn gateway_report(&self, object: &ObjectRef) -> Option<GatewayReport<'_>> {
        match object.kind {
            Kind::GatewayClass => self.report_on_class(&object.key.name),
            Kind::Gateway if self.gateway_api.gateway(&object.key).is_none() => self.report_on_abandoned(&object.key),
            _ if !self.watches(&object.key.namespace) => None,
            Kind::Gateway => self.report_on_parent(object, &self.gateway_api.gateways.get(&object.key)?.object),
            Kind::ListenerSet => self.report_on_parent(object, self.gateway_api.sets.get(&object.key)?),
            Kind::BackendTLSPolicy => self.report_on_policy(&object.key),
            Kind::RoutePolicy => self.report_on_route_policy(&object.key),
            _ => self.report_on_route(object),
        }
    }

    fn report_on_class(&self, name: &str) -> Option<GatewayReport<'_>> {
        let (_, class) = self.own_gateway_classes().find(|(each, _)| *each == name)?;
        let mut standing = Standing::of(&class.spec);
        if let Err(fault) = self.config_of_class(&class.spec) {
            standing.refuse(fault);
        }
        let status = status::of_class(&standing, class.metadata.generation);
        Some(GatewayReport::new(
            class,
            status,
            standing.diagnostics().cloned().collect(),
            true,
        ))
    }

    /// A Gateway that was ours and still has its ports must not go on saying that it is served.
    fn report_on_abandoned(&self, key: &Key) -> Option<GatewayReport<'_>> {
        let object = &self.gateway_api.gateways.get(key)?.object;
        let is_ours = self
            .provision(key)
            .is_some_and(|each| each.need == Need::Dormant && self.gateway_api.ledger.has_gateway(&each.uid));
        let (class, field) = (&object.spec.gateway_class_name, "spec.gatewayClassName");
        let fault = if !self.watches(&key.namespace) {
            Fault::new(
                "Pending",
                Code::NotAllowed,
                "metadata.namespace",
                "tidegate no longer watches it",
                "label it again, or delete the Gateway",
            )
        } else if !self.gateway_api.classes.contains_key(class) {
            Fault::new(
                "Pending",
                Code::RefNotFound,
                field,
                format!("GatewayClass {class} does not exist"),
                "create it",
            )
        } else {
            return None;
        };
        let status = status::of_abandoned(&fault, object.metadata.generation);
        is_ours.then(|| {
            GatewayReport::new(
                object,
                status,
                vec![*fault.with_severity(Severity::Refuses).diagnostic],
                true,
            )
        })
    }

    fn report_on_parent<'a, S>(&self, owner: &ObjectRef, object: &'a Body<S>) -> Option<GatewayReport<'a>> {
        let (gateway, parent) = self.gateway_api.parent(owner)?;
        let use_of = |listener: &Listener| ListenerUse {
            attached_routes: self
                .gateway_api
                .attached_routes
                .get(&(owner.clone(), listener.spec.name.clone()))
                .copied()
                .unwrap_or(0),
            without_socket: self
                .missing_socket(gateway, listener)
                .filter(|_| listener.failure().is_none()),
        };
        let mut diagnostics = Vec::from_iter(parent.standing.diagnostics().cloned());
        for listener in &parent.listeners {
            diagnostics.extend(listener.standing.diagnostics().cloned());
            // Every new port is pending for a moment.
            diagnostics.extend(
                use_of(listener)
                    .without_socket
                    .filter(|fault| fault.reason != "Pending")
                    .map(|fault| *fault.diagnostic),
            );
        }
        if parent.is_accepted() {
            close_in_part(&mut diagnostics);
        }
        Some(GatewayReport::new(
            object,
            status::of_parent(gateway, owner, parent, use_of),
            diagnostics,
            true,
        ))
    }

    fn report_on_route(&self, owner: &ObjectRef) -> Option<GatewayReport<'_>> {
        let entry = self.gateway_api.routes.get(owner)?;
        let (controller, generation) = (&self.options.gateways.controller, entry.object.metadata.generation);
        let (mut parents, mut diagnostics, mut is_accepted) = (Vec::new(), Vec::new(), false);
        for binding in &entry.read.bindings {
            let standing = self.standing_of_binding(owner, &entry.read, binding);
            let reference = entry.object.spec.parent_refs.get(binding.index);
            parents.extend(reference.map(|each| status::of_binding(each, &standing, controller, generation)));
            diagnostics.extend(standing.diagnostics().cloned());
            is_accepted |= standing.refusal.is_none();
        }
        if is_accepted {
            close_in_part(&mut diagnostics);
        }
        let status = Status {
            parents: Some(parents),
            ..Status::default()
        };
        Some(GatewayReport::new(
            &entry.object,
            status,
            diagnostics,
            !entry.read.bindings.is_empty(),
        ))
    }

    fn standing_of_binding(&self, owner: &ObjectRef, route: &ReadRoute, binding: &Binding) -> Standing {
        let mut standing = binding.standing();
        let attachments = match &binding.attachments {
            Ok(attachments) => attachments,
            Err(fault) => {
                standing.refusal = None;
                standing.refuse(fault.clone());
                return standing;
            }
        };
        let losses = Vec::from_iter(attachments.iter().filter_map(|each| self.lost_host(owner, route, each)));
        // On a Gateway's own address, the specification has such a route accepted.
        let has_lost_all = losses.len() == attachments.len() && attachments.iter().all(|each| each.place.is_shared());
        for fault in losses {
            if has_lost_all && standing.refusal.is_none() {
                standing.refuse(fault);
            } else if standing
                .refusal
                .as_ref()
                .is_none_or(|first| first.diagnostic.cause != fault.diagnostic.cause)
            {
                standing.warn_of(fault);
            }
        }
        for fault in attachments
            .iter()
            .filter_map(|each| self.shared_host(owner, each))
            .filter(|_| !has_lost_all)
        {
            standing.warn_of(fault);
        }
        standing
    }

    fn report_on_policy(&self, key: &Key) -> Option<GatewayReport<'_>> {
        let entry = self.gateway_api.policies.get(key)?;
        let (controller, generation) = (&self.options.gateways.controller, entry.object.metadata.generation);
        let (standing, gateways) = (
            self.standing_of_policy(key, entry.read.standing.clone()),
            self.ancestors_of_policy(key),
        );
        let ancestors = gateways.iter().map(|gateway| {
            status::of_ancestor(
                &ObjectRef::new(Kind::Gateway, gateway),
                &standing,
                controller,
                generation,
            )
        });
        let status = Status {
            ancestors: Some(ancestors.collect()),
            ..Status::default()
        };
        let diagnostics = standing
            .diagnostics()
            .filter(|_| !gateways.is_empty())
            .cloned()
            .collect();
        Some(GatewayReport::new(
            &entry.object,
            status,
            diagnostics,
            !gateways.is_empty(),
        ))
    }

    /// Recomputes the verdict on an object and the counts of verdicts, and marks its report as changed.
    pub(in crate::compile) fn refresh_gateway_report(&mut self, object: ObjectRef) {
        let now = self.gateway_report(&object).and_then(|report| report.verdict);
        let state = &mut self.gateway_api;
        let before = match now {
            Some(verdict) => state.verdicts.insert(object.clone(), verdict),
            None => state.verdicts.remove(&object),
        };
        if let Some(count) = before.and_then(|before| state.verdict_counts.get_mut(&(object.kind, before))) {
            *count -= 1;
        }
        if let Some(now) = now {
            *state.verdict_counts.entry((object.kind, now)).or_default() += 1;
        }
        self.changed.gateway_api.insert(object);
    }

    pub fn gateway_diagnostics(&self, object: &ObjectRef) -> Vec<Diagnostic> {
        match self.gateway_api.verdicts.get(object) {
            None | Some(Verdict::Served) => Vec::new(),
            Some(_) => self
                .gateway_report(object)
                .map(|report| report.diagnostics)
                .unwrap_or_default(),
        }
    }

    /// The objects of Gateway API that are ours, by kind and name, each with its verdict.
    pub fn gateway_verdicts(&self) -> impl Iterator<Item = (&ObjectRef, Verdict)> {
        self.gateway_api
            .verdicts
            .iter()
            .map(|(object, verdict)| (object, *verdict))
    }

    /// Every object of Gateway API that has a status, ours or not.
    pub fn gateway_objects(&self) -> impl Iterator<Item = ObjectRef> {
        let state = &self.gateway_api;
        let of_kind = |kind| move |key| ObjectRef::new(kind, key);
        let classes = state
            .classes
            .keys()
            .map(|name| ObjectRef::new(Kind::GatewayClass, &Key::cluster_scoped(name)));
        classes
            .chain(state.gateways.keys().map(of_kind(Kind::Gateway)))
            .chain(state.sets.keys().map(of_kind(Kind::ListenerSet)))
            .chain(state.routes.keys().cloned())
            .chain(state.policies.keys().map(of_kind(Kind::BackendTLSPolicy)))
            .chain(state.route_policies.keys().map(of_kind(Kind::RoutePolicy)))
    }

    /// The `controllerName` of our GatewayClasses.
    pub fn gateway_controller(&self) -> &str {
        &self.options.gateways.controller
    }
}

/// What refuses one listener or one parent only closes that part of an object whose other parts are served.
fn close_in_part(diagnostics: &mut [Diagnostic]) {
    for diagnostic in diagnostics {
        diagnostic.severity = diagnostic.severity.min(Severity::Closes);
    }
}
