//! Makes the Service and the EndpointSlices of each Gateway, and knows at which addresses that leaves it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::IngressLoadBalancerIngress;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use kube_runtime::controller::Action;
use kube_runtime::reflector::ObjectRef as StoreKey;
use kube_runtime::reflector::store::{Store, Writer};
use kube_runtime::watcher::Config;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinSet;

use super::mirror::Slices;
use super::objects::{self, Blueprint};
use super::reach::Reach;
use crate::base::key::Key;
use crate::compile::{Compiler, Need, Provision, RecordId};
use crate::gateway::api::Gateway;

use crate::operator::api::{Error, FIELD_MANAGER};
use crate::operator::queue::{Queue, Reconciler};
use crate::operator::{Context, address, api};
use crate::sources::cluster::Watch;

/// How often a name that another Service has is looked at again. That Service is in no watch.
const TAKEN_RETRY: Duration = Duration::from_secs(5);

pub struct Provider {
    context: Arc<Context>,
    /// The Services that have this install's label.
    services: Store<Service>,
    /// The addresses of the Ingresses. `None` until they are known.
    shared_addresses: Mutex<Option<Vec<IngressLoadBalancerIngress>>>,
    done: Mutex<HashMap<Key, Done>>,
    /// The Gateways whose Service or slices have changed since they were looked at.
    stale: Mutex<BTreeSet<Key>>,
    provided: UnboundedSender<Key>,
}

/// What was last provided for a Gateway, and what came of it.
struct Done {
    provision: Provision,
    reach: Reach,
}

pub(super) fn start(
    context: &Arc<Context>,
    provided: UnboundedSender<Key>,
    tasks: &mut JoinSet<()>,
) -> Arc<Queue<Provider>> {
    let store = Writer::default();
    let provider = Provider {
        context: context.clone(),
        services: store.as_reader(),
        shared_addresses: Mutex::new(context.options.address.is_none().then(Vec::new)),
        done: Mutex::default(),
        stale: Mutex::default(),
        provided,
    };
    let queue = Queue::start(provider, tasks);
    tasks.spawn(follow_objects(context.clone(), queue.clone(), store));
    queue
}

/// Has a Gateway looked at again whenever its Service, its slices or the shared addresses change.
async fn follow_objects(context: Arc<Context>, queue: Arc<Queue<Provider>>, store: Writer<Service>) {
    let Some((slices, options)) = context.slices.as_ref().zip(context.options.gateways.as_ref()) else {
        return;
    };
    let mut news = slices.news.subscribe();
    let tell = |gateway| _ = slices.news.send(gateway);
    let api = match &options.watch_namespace {
        Some(namespace) => Api::namespaced(context.client.clone(), namespace),
        None => Api::all(context.client.clone()),
    };
    let watch = Watch::new(
        "the Services of Gateways",
        api,
        Config::default().labels(&slices.registry.selector()),
    );
    let services = api::reflect(watch, store, |service| tell(service.and_then(objects::gateway_of)));
    let addresses = address::watch(context.clone(), |found| {
        // As for Ingresses, no address at all is no change.
        let mut known = queue.reconciler.shared_addresses.lock();
        if known.as_ref().is_none_or(|known| *known != found && !found.is_empty()) {
            *known = Some(found);
            tell(None);
        }
    });
    let reconsider = async {
        loop {
            // After too many news, every Gateway is looked at.
            let named = news.recv().await.unwrap_or_default();
            let compiler = context.compiler.read().await;
            let of_slices = || {
                slices
                    .mirrored
                    .state()
                    .into_iter()
                    .filter_map(|slice| objects::gateway_of(&*slice))
            };
            for key in named.map_or_else(
                || compiler.gateway_keys().cloned().chain(of_slices()).collect(),
                |key| vec![key],
            ) {
                queue.reconciler.stale.lock().insert(key.clone());
                queue.consider(&key, &compiler);
            }
        }
    };
    futures::future::join3(services, addresses, reconsider).await;
}

impl Provider {
    /// What has come of a Gateway as it is now. `None` while that is not known.
    pub fn reach(&self, key: &Key, compiler: &Compiler) -> Option<Reach> {
        let (provision, done) = (compiler.provision(key)?, self.done.lock());
        done.get(key)
            .filter(|done| done.provision == provision)
            .map(|done| done.reach.clone())
    }

    /// `None` while the Gateway's addresses are not known.
    async fn provide(&self, key: &Key, provision: &Provision, slices: &Slices) -> Result<Option<Reach>, Error> {
        let (plan, ports) = match &provision.need {
            Need::Service(plan, ports) => (plan, ports),
            Need::Dormant => return Ok(Some(Reach::pending("it has no listener that can be served"))),
            Need::SharedAddress | Need::Nothing => {
                self.remove_slices(key, slices, &[]).await?;
                if let Some(service) = self.own_service(key, &provision.uid) {
                    self.delete(&*service).await?;
                }
                let addresses = self.shared_addresses.lock().clone();
                let may_lack = self.context.options.address.is_none();
                return Ok(addresses.map(|addresses| Reach::at(&addresses, &provision.wanted_addresses, may_lack)));
            }
        };
        let blueprint = Blueprint {
            gateway: key,
            provision,
            plan,
            ports: ports
                .iter()
                .filter_map(|(port, number)| Some((*port, (*number)?)))
                .collect(),
            registry: &slices.registry,
        };
        let Some(replicas) = slices.replicas.borrow().clone() else {
            return Ok(None);
        };
        if blueprint.ports.is_empty() {
            // A ledger that is lost is rebuilt from them.
            if self.context.compiler.read().await.has_record(&RecordId::Ports) {
                self.remove_slices(key, slices, &[]).await?;
            }
            return Ok(Some(Reach::without_port()));
        }
        if let Some(rival) = self.rival_service(key, &provision.uid, slices).await? {
            self.remove_slices(key, slices, &[]).await?;
            return Ok(Some(rival));
        }
        let selector = self.selector_for(key).await?;
        // The slices come first, so that none leads to a port that was given up while the Service cannot be changed.
        let mut kept = Vec::new();
        for (family, endpoints) in replicas.families.iter().filter(|_| selector.is_none()) {
            let slice = blueprint.slice(family);
            let name = slice["metadata"]["name"].as_str().unwrap_or_default().to_owned();
            let live = slices.mirrored.get(&StoreKey::new(&name).within(&key.namespace));
            if live.is_none_or(|live| !objects::fulfils(&json!(*live), &slice)) {
                self.apply::<EndpointSlice>(key, &name, objects::with_endpoints(slice, endpoints, replicas.version))
                    .await?;
            }
            kept.push(name);
        }
        if !replicas.families.is_empty() {
            self.remove_slices(key, slices, &kept).await?;
        }
        let wanted = blueprint.service(selector.as_ref(), &Vec::from_iter(replicas.families.keys()));
        let service = self.provide_service(key, &provision.uid, wanted).await?;
        let reach = Reach::at(
            &address::of_service(&service).unwrap_or_default(),
            &provision.wanted_addresses,
            false,
        );
        Ok(Some(if replicas.families.is_empty() {
            let service = self
                .context
                .options
                .gateways
                .as_ref()
                .map_or("", |each| &each.replicas_service);
            reach.but(Reach::pending(format!(
                "the replicas' Service {service} has no EndpointSlice; see to --gateway-replicas-service"
            )))
        } else if blueprint.ports.len() < ports.len() {
            reach.but(Reach::without_port())
        } else if blueprint
            .ports
            .iter()
            .any(|(_, number)| !plan.port_range.contains(number))
        {
            reach.noting("it is served at a port outside gatewayPortRange until that has a free one")
        } else {
            reach
        }))
    }

    async fn provide_service(&self, key: &Key, uid: &str, wanted: Json) -> Result<Arc<Service>, Error> {
        let name = objects::service_name(&key.name);
        if let Some(service) = self.own_service(key, uid) {
            let live = json!(*service);
            match objects::without_strays(&live, &wanted) {
                Some(patch) => {
                    let parameters = PatchParams {
                        field_manager: Some(FIELD_MANAGER.into()),
                        ..PatchParams::default()
                    };
                    api::call(
                        self.api::<Service>(&key.namespace)
                            .patch(&name, &parameters, &Patch::Merge(patch)),
                    )
                    .await?;
                }
                None if objects::fulfils(&live, &wanted) => return Ok(service),
                None => {}
            }
        }
        self.apply(key, &name, wanted).await.map(Arc::new)
    }

    fn own_service(&self, key: &Key, uid: &str) -> Option<Arc<Service>> {
        let service = self
            .services
            .get(&StoreKey::new(&objects::service_name(&key.name)).within(&key.namespace))?;
        objects::is_owned_by(&service, uid).then_some(service)
    }

    /// Says so if the name of the Gateway's Service is taken. A Service of someone else's is never adopted.
    async fn rival_service(&self, key: &Key, uid: &str, slices: &Slices) -> Result<Option<Reach>, Error> {
        if self.own_service(key, uid).is_some() {
            return Ok(None);
        }
        let (name, (label, install)) = (objects::service_name(&key.name), slices.registry.label());
        Ok(
            match api::call(self.api::<Service>(&key.namespace).get_opt(&name)).await? {
                Some(service) if !objects::is_owned_by(&service, uid) => Some(Reach::taken(format!(
                    "Service {name} exists and is not this Gateway's; delete or rename it"
                ))),
                Some(service) if service.labels().get(&label).is_some_and(|other| *other != install) => {
                    Some(Reach::taken(format!(
                        "another install of tidegate has Service {name}; to hand it over, remove its label {label}"
                    )))
                }
                _ => None,
            },
        )
    }

    /// In the install's own namespace a Service can select the replicas, which some load balancers need.
    async fn selector_for(&self, key: &Key) -> Result<Option<BTreeMap<String, String>>, Error> {
        let Some(options) = self
            .context
            .options
            .gateways
            .as_ref()
            .filter(|_| key.namespace == self.context.namespace)
        else {
            return Ok(None);
        };
        let service = api::call(self.api::<Service>(&key.namespace).get_opt(&options.replicas_service)).await?;
        Ok(service.and_then(|service| service.spec?.selector))
    }

    async fn remove_slices(&self, key: &Key, slices: &Slices, kept: &[String]) -> Result<(), Error> {
        for slice in slices.mirrored.state() {
            if objects::gateway_of(&*slice).as_ref() == Some(key) && !kept.contains(&slice.name_any()) {
                self.delete(&*slice).await?;
            }
        }
        Ok(())
    }

    fn api<K: Namespaced>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.context.client.clone(), namespace)
    }

    async fn apply<K: Namespaced>(&self, gateway: &Key, name: &str, object: Json) -> Result<K, Error> {
        api::call(self.api(&gateway.namespace).patch(
            name,
            &PatchParams::apply(FIELD_MANAGER).force(),
            &Patch::Apply(object),
        ))
        .await
    }

    /// Deletes this very version. A later one comes through the watch, and is judged anew.
    async fn delete<K: Namespaced>(&self, object: &K) -> Result<(), Error> {
        let only = DeleteParams::default().preconditions(Preconditions {
            resource_version: object.resource_version(),
            uid: object.uid(),
        });
        match api::call(
            self.api::<K>(&object.namespace().unwrap_or_default())
                .delete(&object.name_any(), &only),
        )
        .await
        {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error),
            _ => Ok(()),
        }
    }

    fn finish(&self, key: &Key, provision: Provision, reach: Reach) {
        self.done.lock().insert(key.clone(), Done { provision, reach });
        // The receiver goes only when the term ends.
        let _ = self.provided.send(key.clone());
    }
}

trait Namespaced: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + DeserializeOwned + Debug {}
impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + DeserializeOwned + Debug> Namespaced
    for K
{
}

impl Reconciler for Provider {
    type Object = Gateway;
    const NAME: &str = "gateway_service";

    fn is_due(&self, key: &Key, compiler: &Compiler) -> bool {
        self.stale.lock().contains(key)
            || self.done.lock().get(key).map(|done| &done.provision) != compiler.provision(key).as_ref()
    }

    async fn reconcile(&self, key: &Key) -> Result<Action, Error> {
        let Some(slices) = &self.context.slices else {
            return Ok(Action::await_change());
        };
        // Either fails only when the replica stops.
        let _ = futures::future::join(self.services.wait_until_ready(), slices.mirrored.wait_until_ready()).await;
        self.stale.lock().remove(key);
        let compiler = self.context.compiler.read().await;
        let (provision, is_leaving) = (compiler.provision(key), compiler.is_gateway_leaving(key));
        drop(compiler);
        let Some(provision) = provision else {
            // The garbage collector takes the Service. A slice must go even if it was orphaned, since its ports are reused.
            self.done.lock().remove(key);
            return self
                .remove_slices(key, slices, &[])
                .await
                .map(|()| Action::await_change());
        };
        // Its objects are being collected, and must not be made again.
        if is_leaving {
            self.finish(key, provision, Reach::pending("it is being deleted"));
            return Ok(Action::await_change());
        }
        match self.provide(key, &provision, slices).await {
            Ok(None) | Err(Error::NamespaceTerminating) => Ok(Action::await_change()),
            Ok(Some(reach)) => {
                let action = if reach.is_taken() {
                    Action::requeue(TAKEN_RETRY)
                } else {
                    Action::await_change()
                };
                self.finish(key, provision, reach);
                Ok(action)
            }
            // A quota or a policy has refused. Any other failure says nothing about the Gateway.
            Err(
                error @ Error::Refused {
                    code: 400 | 403 | 422, ..
                },
            ) => {
                let addresses = self
                    .own_service(key, &provision.uid)
                    .and_then(|service| address::of_service(&service));
                let reach = Reach::at(&addresses.unwrap_or_default(), &[], false).but(Reach::refused(&error));
                self.finish(key, provision, reach);
                Err(error)
            }
            Err(error) => Err(error),
        }
    }
}
