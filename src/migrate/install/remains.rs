//! The objects that tidegate will need, and that go away with the old release or its namespace.

use serde_json::Value as Json;

use super::pods::named_objects;
use crate::base::key::Key;
use crate::migrate::input::Input;
use crate::migrate::{Loss, Migration, Note};
use crate::sources::manifest::{is_dns_name, items};

/// The namespaces and the release that the guides use, for where the input names none.
const OLD: &str = "ingress-nginx";
const NEW: &str = "tidegate";

/// `old` describes the old install.
pub fn note(migration: &mut Migration, input: &Input, old: &Json) {
    let known = |name: &Option<String>| name.clone().filter(|name| is_dns_name(name));
    let (namespace, release) = (known(&input.namespace), known(&input.release));
    // The only namespace that is served will stay.
    let watched = migration.flag_value("watch-namespace").map(str::to_owned);
    let is_doomed = |key: &Key| {
        namespace.as_ref().is_none_or(|old| *old == key.namespace) && watched.as_ref() != Some(&key.namespace)
    };
    let named = |value: Option<&Json>| {
        Key::parse(value?.as_str()?)
            .ok()
            .filter(|key| is_dns_name(&key.namespace) && is_dns_name(&key.name))
    };
    let place = if namespace.is_some() {
        "it is in the old controller's namespace"
    } else {
        "it may be in the old controller's namespace"
    };
    let mut notes = Vec::new();

    if let Some(key) = named(migration.spec.get("defaultSSLCertificate")).filter(is_doomed) {
        let reason = format!(
            "{place}; copy it, and write {NEW}/{} in defaultSSLCertificate; if cert-manager renews it, move its Certificate too",
            key.name
        );
        notes.push(with_command(
            &format!("the default certificate, Secret {key}"),
            reason,
            copy("secret", &key),
        ));
    }

    let backend = named(migration.spec.get("defaultBackendService"));
    let is_of_chart = old["defaultBackend"]["enabled"] == true
        || backend
            .as_ref()
            .is_some_and(|key| key.name.ends_with("-defaultbackend"));
    if is_of_chart {
        let (namespace, release) = (namespace.as_deref().unwrap_or(OLD), release.as_deref().unwrap_or(OLD));
        let command = format!(
            "helm get manifest {release} -n {namespace} | sed 's/^  namespace: .*/  namespace: {NEW}/' | \
             kubectl create -n {NEW} -l app.kubernetes.io/component=default-backend -f -"
        );
        let reason =
            format!("the old release owns it; copy it, and name its Service in {NEW} in defaultBackendService");
        notes.push(with_command("the default backend", reason, command));
    } else if let Some(key) = backend.filter(is_doomed) {
        let command = format!(
            "kubectl -n {} get deployments,services -o yaml > default-backend.yaml",
            key.namespace
        );
        let reason = format!("{place}; run it in another, and name that in defaultBackendService");
        notes.push(with_command(
            &format!("the default backend, Service {key}"),
            reason,
            command,
        ));
    }

    let streams = ["tcpServices", "udpServices"]
        .into_iter()
        .filter_map(|field| migration.spec.get(field))
        .flat_map(items);
    for key in streams
        .filter_map(|each| named(each.get("service")))
        .filter(|key| namespace.is_some() && is_doomed(key))
    {
        notes.push(Note::new(
            Loss::Object,
            &format!("Service {key}"),
            format!("{place}, and a TCP or UDP port leads to it"),
        ));
    }
    migration.notes.extend(notes);
}

/// Notes the Secrets and ConfigMaps that the chart's values name. A pod finds those only in its own namespace.
pub fn note_for_pods(migration: &mut Migration, input: &Input) {
    let namespace = input
        .namespace
        .as_deref()
        .filter(|name| is_dns_name(name))
        .unwrap_or(OLD);
    let mut objects = Vec::new();
    named_objects(&migration.chart_values, &mut objects);
    objects.sort_unstable();
    objects.dedup();
    let note = |(kind, name): (&str, &str)| {
        let key = Key::new(namespace, name);
        with_command(
            &format!("the {kind} {key}"),
            "tidegate's pods need it in their own namespace".into(),
            copy(kind, &key),
        )
    };
    let notes: Vec<_> = objects
        .into_iter()
        .filter(|(_, name)| is_dns_name(name))
        .map(note)
        .collect();
    migration.notes.extend(notes);
}

fn with_command(what: &str, reason: String, command: String) -> Note {
    Note {
        command: Some(command),
        ..Note::new(Loss::Object, what, reason)
    }
}

/// The command that copies an object into tidegate's namespace, without the metadata that ties it to its owner.
fn copy(kind: &str, key: &Key) -> String {
    let (namespace, name) = (&key.namespace, &key.name);
    let patch = format!(r#"[{{"op":"replace","path":"/metadata","value":{{"name":"{name}"}}}}]"#);
    format!(
        "kubectl -n {namespace} get {kind} {name} -o json | kubectl patch --local -f - --type=json -p '{patch}' -o json | kubectl -n {NEW} create -f -"
    )
}
