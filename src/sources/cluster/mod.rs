//! Objects from an API server.

mod connection;
mod mirror;
mod once;
mod references;
mod watch;
mod zone;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, Resource, ResourceExt};
use kube_runtime::watcher::Config;
use tokio::sync::mpsc::unbounded_channel;
use tokio::sync::watch::{Receiver, Sender, channel};

pub use connection::Connection;
use mirror::Mirror;
pub use once::Reader;
pub use watch::Failure;
use watch::{Step, Watch};
pub use zone::own_zone;

use super::Feed;
use super::manifest::is_dns_name;
use crate::compile::{Kind, Object, Wants, key_of};
use crate::model::key::Key;
use crate::settings::crd::{GROUP, KIND};

/// The namespaces to watch.
#[derive(Clone, Default)]
pub struct Scope {
    pub namespace: Option<String>,
    pub selector: Option<String>,
}

impl Scope {
    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self, client: &Client) -> Api<K> {
        match &self.namespace {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        }
    }
}

/// Starts the watches, and returns once each has listed its objects.
pub async fn watch(client: &Client, scope: &Scope) -> anyhow::Result<Feed> {
    let (events, objects) = unbounded_channel();
    let (listing, mut failures) = unbounded_channel();
    let mirror = |kind| Mirror::new(kind, events.clone(), listing.clone());

    let (class_access, classes_hidden) = channel(None);
    tokio::spawn(follow_classes(client.clone(), mirror(Kind::Class), class_access));
    tokio::spawn(follow_ingresses(client.clone(), scope.clone(), mirror(Kind::Ingress), classes_hidden));
    tokio::spawn(follow_configs(client.clone(), mirror(Kind::Config)));
    let services = Watch::new("Services", scope.api(client), Config::default());
    tokio::spawn(mirror(Kind::Service).follow(services, |service| Object::Service(Box::new(service))));
    let slices = Watch::new("EndpointSlices", scope.api(client), Config::default());
    tokio::spawn(mirror(Kind::Slice).follow(slices, |slice| Object::Slice(Box::new(slice))));
    if let Some(selector) = &scope.selector {
        let selected = Config::default().labels(selector);
        let namespaces = Watch::new("the Namespaces of --watch-namespace-selector", Api::all(client.clone()), selected);
        let name = |namespace: Namespace| Object::Namespace(namespace.name_any());
        tokio::spawn(mirror(Kind::Namespace).follow(namespaces, name));
    }

    let (answer, answers) = unbounded_channel();
    let secrets = references::start::<Secret>(client, scope, answer.clone());
    let config_maps = references::start::<ConfigMap>(client, scope, answer);
    let ask = Box::new(move |wants: Wants| {
        secrets.ask(&wants);
        config_maps.ask(&wants);
    });

    drop(listing);
    match failures.recv().await {
        Some(failure) => anyhow::bail!(failure),
        None => Ok(Feed { objects, answers, ask }),
    }
}

async fn follow_classes(client: Client, mut mirror: Mirror, hidden: Sender<Option<bool>>) {
    let mut watch = Watch::new("IngressClasses", Api::all(client), Config::default());
    loop {
        let step = watch.next().await;
        let is_forbidden = step.status() == Some(403);
        if is_forbidden && hidden.borrow().is_none() {
            tracing::warn!("IngressClasses may not be listed, so spec.ingressClassName is ignored until they may");
            hidden.send_replace(Some(true));
            mirror.assume_empty();
        } else if matches!(step, Step::Listed) {
            hidden.send_if_modified(|hidden| hidden.replace(false) != Some(false));
        }
        mirror.take(step, |class: IngressClass| Object::Class(Box::new(class)));
    }
}

/// Where IngressClasses are hidden, ingress-nginx goes by the class annotation alone (`store/store.go`).
async fn follow_ingresses(
    client: Client,
    scope: Scope,
    mut mirror: Mirror,
    mut classes_hidden: Receiver<Option<bool>>,
) {
    while classes_hidden.changed().await.is_ok() {
        let hidden = *classes_hidden.borrow_and_update() == Some(true);
        let convert = |mut ingress: Ingress| {
            if hidden && let Some(spec) = &mut ingress.spec {
                spec.ingress_class_name = None;
            }
            Object::Ingress(Box::new(ingress))
        };
        mirror.forget_versions();
        let mut watch = Watch::new("Ingresses", scope.api(&client), Config::default());
        let mut outdated = classes_hidden.clone();
        loop {
            tokio::select! {
                step = watch.next() => mirror.take(step, convert),
                _ = outdated.changed() => break,
            }
        }
    }
}

async fn follow_configs(client: Client, mut mirror: Mirror) {
    let mut watch = Watch::new("ProxyConfigs", Api::all_with(client, &proxy_configs()), Config::default());
    loop {
        let step = watch.next().await;
        // The CRD is not installed.
        if step.status() == Some(404) {
            mirror.assume_empty();
        }
        mirror.take(step, |config: DynamicObject| Object::Config(serde_json::to_value(config).unwrap_or_default()));
    }
}

pub fn proxy_configs() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", KIND))
}

/// An annotation can name anything, and only a real name may become part of a URL.
fn is_name(key: &Key) -> bool {
    is_dns_name(&key.namespace) && is_dns_name(&key.name)
}
