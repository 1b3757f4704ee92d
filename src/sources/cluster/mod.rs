//! Objects from an API server.

mod connection;
mod egress;
mod failure_clock;
pub mod health;
mod kubeconfig;
mod once;
mod references;
mod reflector;
mod request;
mod retry_after;
mod watch;
mod zone;

pub use connection::Connection;
use failure_clock::Probe;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::{Api, Client, Resource};
use kube_runtime::watcher::Config;
pub use once::Reader;
use reflector::Reflector;
pub use request::Failure;
use tokio::sync::mpsc::unbounded_channel;
use tokio::sync::watch::{Receiver, Sender, channel};
pub use watch::{Step, Watch, Watchable};
pub use zone::own_locality;

use super::Feed;
use super::manifest::is_dns_name;
use crate::base::key::Key;
use crate::compile::{Event, FetchPlan, Registry, Scoped, Visitor, Watched, Watching, visit_kinds};
use crate::references::key_of;

/// What to watch.
#[derive(Clone, Default)]
pub struct Scope {
    pub namespace: Option<String>,
    pub selector: Option<String>,
    pub has_gateway_api: bool,
}

impl Scope {
    fn api<K: Resource<Scope: Scoped<K>>>(&self, client: &Client) -> Api<K> {
        K::Scope::api(client.clone(), self.namespace.as_deref())
    }
}

/// Starts the watches.
pub fn watch(client: &Client, scope: &Scope, registries: &[Registry]) -> Feed {
    let (events, objects) = unbounded_channel();
    let (listing, mut failures) = unbounded_channel();
    let reflector = || Reflector::new(events.clone(), listing.clone());
    let probe = Probe::new(client, scope);

    visit_kinds(&mut PlainWatches {
        client,
        scope,
        probe: &probe,
        reflector: &reflector,
    });
    let (class_access, classes_hidden) = channel(None);
    tokio::spawn(follow_classes(client.clone(), probe.clone(), reflector(), class_access));
    tokio::spawn(follow_ingresses(
        client.clone(),
        scope.clone(),
        reflector(),
        classes_hidden,
    ));
    if let Some(selector) = &scope.selector {
        let selected = Config::default().labels(selector);
        let namespaces = Watch::new(
            "the Namespaces of --watch-namespace-selector",
            Api::all(client.clone()),
            selected,
        );
        let to_event =
            |key: Key, namespace: Option<Namespace>| Event::NamespaceSelected(key.name.clone(), namespace.is_some());
        tokio::spawn(reflector().follow(namespaces, to_event));
    }
    // A lone namespace has nobody to yield its hosts to.
    if scope.namespace.is_none() {
        let namespaces = Watch::new(Namespace::PLURAL, Api::all(client.clone()), Config::default());
        let namespaces = namespaces.optional(&probe, "a namespace that is being deleted keeps its hosts and paths");
        tokio::spawn(reflector().follow(namespaces, object_event::<Namespace>));
    }
    for registry in registries {
        let own = Config::default().labels(&registry.selector());
        let records = Watch::new(
            "the install's own ConfigMaps",
            Api::namespaced(client.clone(), &registry.namespace),
            own,
        );
        let records = records.optional(
            &probe,
            "age decides who owns a host, and no version before a refused edit is known",
        );
        let to_event = |key: Key, record: Option<ConfigMap>| Event::Record(key.name.clone(), record.map(Box::new));
        tokio::spawn(reflector().follow(records, to_event));
    }

    let (answer, answers) = unbounded_channel();
    let secrets = references::start::<Secret>(client, scope, answer.clone());
    let config_maps = references::start::<ConfigMap>(client, scope, answer);
    let ask = Box::new(move |plan: FetchPlan| {
        secrets.ask(&plan);
        config_maps.ask(&plan);
    });

    drop(listing);
    let (report, listed) = tokio::sync::oneshot::channel();
    tokio::spawn(async move { report.send(failures.recv().await.map_or(Ok(()), Err)) });
    Feed {
        listed,
        objects,
        answers,
        ask,
    }
}

/// Starts a watch for each kind that needs no code of its own.
struct PlainWatches<'a> {
    client: &'a Client,
    scope: &'a Scope,
    probe: &'a Probe,
    reflector: &'a dyn Fn() -> Reflector,
}

impl Visitor for PlainWatches<'_> {
    fn visit<K: Watched>(&mut self) {
        let watch = || Watch::new(K::PLURAL, self.scope.api(self.client), Config::default());
        let watch = match K::WATCHING {
            Watching::Always => watch(),
            Watching::IfInstalled => watch().if_installed(self.probe),
            Watching::WithGatewayApi if self.scope.has_gateway_api => watch().if_installed(self.probe),
            Watching::WithGatewayApi | Watching::Custom => return,
        };
        tokio::spawn((self.reflector)().follow(watch, object_event::<K>));
    }
}

fn object_event<K: Watched>(key: Key, object: Option<K>) -> Event {
    match object {
        Some(object) => Event::Applied(object.into()),
        None => Event::Deleted(K::KIND, key),
    }
}

async fn follow_classes(client: Client, probe: Probe, mut reflector: Reflector, hidden: Sender<Option<bool>>) {
    let watch = Watch::new(IngressClass::PLURAL, Api::all(client), Config::default());
    let mut watch = watch.optional(&probe, "spec.ingressClassName is ignored");
    loop {
        let step = watch.next().await;
        if matches!(step, Step::Listed | Step::Unavailable) {
            let is_hidden = matches!(step, Step::Unavailable);
            hidden.send_if_modified(|hidden| hidden.replace(is_hidden) != Some(is_hidden));
        }
        reflector.take(step, object_event::<IngressClass>);
    }
}

/// Where IngressClasses are hidden, ingress-nginx goes by the class annotation alone (`store/store.go`).
async fn follow_ingresses(
    client: Client,
    scope: Scope,
    mut reflector: Reflector,
    mut classes_hidden: Receiver<Option<bool>>,
) {
    while classes_hidden.changed().await.is_ok() {
        let hidden = *classes_hidden.borrow_and_update() == Some(true);
        let to_event = |key, mut ingress: Option<Ingress>| {
            if hidden && let Some(Ingress { spec: Some(spec), .. }) = &mut ingress {
                spec.ingress_class_name = None;
            }
            object_event(key, ingress)
        };
        reflector.forget_versions();
        let mut watch = Watch::new(Ingress::PLURAL, scope.api(&client), Config::default());
        let mut outdated = classes_hidden.clone();
        loop {
            tokio::select! {
                step = watch.next() => reflector.take(step, to_event),
                _ = outdated.changed() => break,
            }
        }
    }
}

/// An annotation can name anything, and only a real name may become part of a URL.
fn is_name(key: &Key) -> bool {
    is_dns_name(&key.namespace) && is_dns_name(&key.name)
}
