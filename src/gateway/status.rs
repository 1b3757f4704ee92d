//! What tidegate has to say in the status of each kind. `merge.rs` fits that into what is stored.

use super::api::GROUP;
use super::api::references::{GroupKind, Ref};
use super::api::status::{Condition, ListenerStatus, ParentStatus, Status};
use super::classes;
use super::gateways::{Parent, ReadGateway};
use super::listeners::Listener;
use super::standing::{Fault, Standing};

use crate::base::object::{Kind, ObjectRef};

/// What the compiler knows of a listener besides its reading.
pub struct ListenerUse {
    pub attached_routes: usize,
    /// Why the replicas have no socket for it.
    pub without_socket: Option<Fault>,
}

pub fn of_class(standing: &Standing, generation: Option<i64>) -> Status {
    Status {
        conditions: Some(observed([standing.accepted()], generation)),
        supported_features: Some(classes::features()),
        ..Status::default()
    }
}

/// The status of a Gateway or a ListenerSet. An accepted Gateway still lacks its addresses and `Programmed`, which
/// depend on its Service.
pub fn of_parent(
    gateway: &ReadGateway,
    owner: &ObjectRef,
    parent: &Parent,
    use_of: impl Fn(&Listener) -> ListenerUse,
) -> Status {
    let is_gateway = owner.kind == Kind::Gateway;
    let accepted = accepted(parent);
    let mut conditions = Vec::new();
    if !accepted.holds() {
        let reason = if is_gateway { "Invalid" } else { &accepted.reason };
        conditions.push(Condition::new("Programmed", false, reason, &accepted.message));
    } else if !is_gateway {
        conditions.push(Condition::new("Programmed", true, "Programmed", ""));
    }
    conditions.insert(0, accepted);
    if is_gateway {
        conditions.push(parent.standing.resolved_refs());
    }
    if is_gateway && gateway.is_insecure {
        let message = "a port takes clients whose certificates are missing or not valid";
        conditions.push(Condition::new(
            "InsecureFrontendValidationMode",
            true,
            "ConfigurationChanged",
            message,
        ));
    }
    let sets = gateway
        .parents
        .iter()
        .filter(|(each, parent)| each.kind == Kind::ListenerSet && parent.is_accepted());
    Status {
        conditions: Some(observed(conditions, parent.generation)),
        listeners: Some(
            parent
                .listeners
                .iter()
                .map(|each| of_listener(each, use_of(each), parent.generation))
                .collect(),
        ),
        attached_listener_sets: is_gateway.then(|| sets.count()),
        ..Status::default()
    }
}

/// The status of a Gateway that is no longer read.
pub fn of_abandoned(fault: &Fault, generation: Option<i64>) -> Status {
    Status {
        conditions: Some(observed(
            ["Accepted", "Programmed"].map(|kind| fault.condition(kind, false)),
            generation,
        )),
        listeners: Some(Vec::new()),
        ..Status::default()
    }
}

fn accepted(parent: &Parent) -> Condition {
    let failure = parent.listeners.iter().find_map(|each| each.failure());
    match failure {
        _ if parent.standing.refusal.is_some() => parent.standing.accepted(),
        Some(fault) => Condition::new(
            "Accepted",
            parent.is_accepted(),
            "ListenersNotValid",
            fault.diagnostic.to_string(),
        ),
        None if parent.listeners.is_empty() => {
            Condition::new("Accepted", false, "ListenersNotValid", "spec.listeners: it is empty")
        }
        None => parent.standing.accepted(),
    }
}

fn of_listener(listener: &Listener, used: ListenerUse, generation: Option<i64>) -> ListenerStatus {
    let programmed = match (listener.failure(), &used.without_socket) {
        (Some(fault), _) if listener.is_conflicted => fault.condition("Programmed", false),
        (Some(fault), _) => Condition::new("Programmed", false, "Invalid", fault.diagnostic.to_string()),
        (None, Some(fault)) => fault.condition("Programmed", false),
        (None, None) => Condition::new("Programmed", true, "Programmed", ""),
    };
    let conflicted = match listener.failure().filter(|_| listener.is_conflicted) {
        Some(fault) => fault.condition("Conflicted", true),
        None => Condition::new("Conflicted", false, "NoConflicts", ""),
    };
    let overlap = listener.overlaps.then(|| {
        let message =
            "another listener on this port covers some of its names, so a client may get 421 and connect again";
        Condition::new("OverlappingTLSConfig", true, "OverlappingHostnames", message)
    });
    let conditions = [
        listener.standing.accepted(),
        programmed,
        listener.standing.resolved_refs(),
        conflicted,
    ];
    let group_kind = |kind: &Kind| GroupKind {
        group: Some(GROUP.into()),
        kind: kind.to_string(),
    };
    ListenerStatus {
        name: listener.spec.name.clone(),
        supported_kinds: listener.kinds.iter().map(group_kind).collect(),
        attached_routes: used.attached_routes,
        conditions: observed(conditions.into_iter().chain(overlap), generation),
    }
}

/// A route's entry for one of its parents.
pub fn of_binding(parent: &Ref, standing: &Standing, controller: &str, generation: Option<i64>) -> ParentStatus {
    ParentStatus {
        parent_ref: Some(Box::new(parent.clone())),
        ..entry(standing, controller, generation)
    }
}

/// A policy's entry for a Gateway that it affects, or for a target that is missing.
pub fn of_ancestor(
    ancestor: &ObjectRef,
    standing: &Standing,
    controller: &str,
    generation: Option<i64>,
) -> ParentStatus {
    ParentStatus {
        ancestor_ref: Some(Box::new(Ref {
            group: Some(GROUP.into()),
            kind: Some(ancestor.kind.to_string()),
            namespace: Some(ancestor.key.namespace.clone()),
            name: ancestor.key.name.clone(),
            ..Ref::default()
        })),
        ..entry(standing, controller, generation)
    }
}

fn entry(standing: &Standing, controller: &str, generation: Option<i64>) -> ParentStatus {
    let conditions = [standing.accepted(), standing.resolved_refs()]
        .into_iter()
        .chain(standing.partially_invalid());
    ParentStatus {
        controller_name: controller.into(),
        conditions: observed(conditions, generation),
        ..ParentStatus::default()
    }
}

fn observed(conditions: impl IntoIterator<Item = Condition>, observed_generation: Option<i64>) -> Vec<Condition> {
    conditions
        .into_iter()
        .map(|each| Condition {
            observed_generation,
            ..each
        })
        .collect()
}
