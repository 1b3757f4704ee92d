//! Holds the Secrets or ConfigMaps that the compiler asks for, and no others.
//!
//! A watch on metadata only says when to fetch. Each object has one fetch at a time, and another follows whenever an
//! event came meanwhile, so an old answer never has the last word.

use std::collections::{HashMap, HashSet, VecDeque};

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ListParams, PartialObjectMeta};
use kube::{Api, Client, Resource, ResourceExt};
use kube_runtime::watcher::Config;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::sleep;

use super::failure_clock::{FailureClock, Probe};
use super::request::{Failure, REQUEST_TIMEOUT, request};
use super::watch::{Step, Watch, Watchable};
use super::{Scope, is_name, key_of};
use crate::base::key::Key;
use crate::base::object::Kind;
use crate::compile::{Event, FetchPlan, Object};
use crate::references::Reference;

const FETCHES_AT_ONCE: usize = 8;
/// Each of these objects may have a megabyte.
const PAGE: u32 = 100;

pub trait Referenced: Watchable + Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Sync {
    const KIND: Kind;
    const PLURAL: &str;
    const FIELDS: &str;
    const REFERENCE: fn(Key) -> Reference;

    /// `None` for an object that `FIELDS` leaves out.
    fn into_object(self) -> Option<Object>;
}

impl Referenced for Secret {
    const KIND: Kind = Kind::Secret;
    const PLURAL: &str = "Secrets";
    const FIELDS: &str = "type!=helm.sh/release.v1";
    const REFERENCE: fn(Key) -> Reference = Reference::Secret;

    fn into_object(self) -> Option<Object> {
        if self.type_.as_deref() == Some("helm.sh/release.v1") {
            return None;
        }
        Some(Object::Secret(Box::new(self)))
    }
}

impl Referenced for ConfigMap {
    const KIND: Kind = Kind::ConfigMap;
    const PLURAL: &str = "ConfigMaps";
    const FIELDS: &str = "";
    const REFERENCE: fn(Key) -> Reference = Reference::ConfigMap;

    fn into_object(self) -> Option<Object> {
        Some(Object::ConfigMap(Box::new(self)))
    }
}

struct Request {
    fetch: Vec<Key>,
    forget: Vec<Key>,
}

pub struct Handle {
    kind: Kind,
    requests: UnboundedSender<Request>,
}

impl Handle {
    pub fn ask(&self, plan: &FetchPlan) {
        let own = |reference: &Reference| match (reference, self.kind) {
            (Reference::Secret(key), Kind::Secret) | (Reference::ConfigMap(key), Kind::ConfigMap) => Some(key.clone()),
            _ => None,
        };
        let [fetch, forget] = [&plan.fetch, &plan.forget].map(|all| all.iter().filter_map(own).collect());
        let _ = self.requests.send(Request { fetch, forget });
    }
}

pub fn start<K: Referenced>(client: &Client, scope: &Scope, answers: UnboundedSender<Event>) -> Handle {
    let (requests, receiver) = unbounded_channel();
    let holder = Holder::<K> {
        client: client.clone(),
        scope: scope.clone(),
        probe: Probe::new(client, scope),
        answers,
        wanted: HashMap::new(),
        unseen: HashSet::new(),
        queue: VecDeque::new(),
        fetching: HashSet::new(),
        fetches: FuturesUnordered::new(),
        retries: FuturesUnordered::new(),
    };
    tokio::spawn(holder.run(receiver));
    Handle {
        kind: K::KIND,
        requests,
    }
}

/// What the compiler was last told of an object.
#[derive(Default, PartialEq)]
enum Answer {
    #[default]
    None,
    Unreadable,
    Missing,
    Version(Option<String>),
}

/// The state of one object that the compiler has asked for.
#[derive(Default)]
struct Wanted {
    answer: Answer,
    /// A fetch is due: it is queued, or follows the one under way.
    stale: bool,
    /// The last event was a deletion, which holds even if the fetch fails.
    deleted: bool,
    failure_clock: FailureClock,
    is_retry_due: bool,
}

type Fetched<K> = (Key, FailureClock, Result<Option<K>, Failure>);

/// The task that fetches the wanted objects of one kind, and keeps them current.
struct Holder<K> {
    client: Client,
    scope: Scope,
    probe: Probe,
    answers: UnboundedSender<Event>,
    wanted: HashMap<Key, Wanted>,
    /// During a list, the wanted objects that it has not shown yet.
    unseen: HashSet<Key>,
    queue: VecDeque<Key>,
    fetching: HashSet<Key>,
    fetches: FuturesUnordered<BoxFuture<'static, Fetched<K>>>,
    retries: FuturesUnordered<BoxFuture<'static, Key>>,
}

impl<K: Referenced> Holder<K> {
    async fn run(mut self, mut requests: UnboundedReceiver<Request>) {
        let api: Api<PartialObjectMeta<K>> = self.scope.api(&self.client);
        let mut watch = Watch::new(K::PLURAL, api, Config::default().fields(K::FIELDS));
        // Whatever is read after the watch's first list cannot change unnoticed.
        while !matches!(watch.next().await, Step::Listed | Step::Failed(_)) {}
        let mut is_first = true;
        loop {
            tokio::select! {
                request = requests.recv() => {
                    let Some(request) = request else { return };
                    self.want(request);
                    if std::mem::take(&mut is_first) && self.queue.len() > FETCHES_AT_ONCE {
                        self.page_through().await;
                    }
                }
                step = watch.next() => self.notice(step),
                Some(fetched) = self.fetches.next() => self.finish(fetched),
                Some(key) = self.retries.next() => self.retry(key),
            }
            self.begin_fetches();
        }
    }

    fn want(&mut self, request: Request) {
        for key in &request.forget {
            self.wanted.remove(key);
        }
        for key in request.fetch {
            if self
                .scope
                .namespace
                .as_ref()
                .is_some_and(|watched| *watched != key.namespace)
            {
                let _ = self.answers.send(Event::Deleted(K::KIND, key));
            } else {
                self.wanted.insert(key.clone(), Wanted::default());
                self.refresh(key);
            }
        }
    }

    /// Reads the wanted objects by one list. What that does not show, because it failed or the object is missing, stays
    /// queued for a fetch.
    async fn page_through(&mut self) {
        let api: Api<K> = self.scope.api(&self.client);
        let mut params = ListParams::default().fields(K::FIELDS).limit(PAGE);
        while let Ok(page) = request(api.list(&params), REQUEST_TIMEOUT).await {
            for object in page.items {
                let key = key_of(&object);
                if let Some(wanted) = self.wanted.get_mut(&key) {
                    wanted.stale = false;
                    self.answer(key, Some(object));
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return;
            }
        }
    }

    fn notice(&mut self, step: Step<PartialObjectMeta<K>>) {
        let (object, deleted) = match step {
            Step::Seen(object) => (object, false),
            Step::Deleted(object) => (object, true),
            Step::Listing => {
                self.unseen = self.wanted.keys().cloned().collect();
                return;
            }
            Step::Listed => {
                for key in std::mem::take(&mut self.unseen) {
                    self.refresh(key);
                }
                return;
            }
            Step::Failed(_) | Step::Unavailable => return,
        };
        let key = key_of(&object);
        self.unseen.remove(&key);
        if let Some(wanted) = self.wanted.get_mut(&key) {
            wanted.deleted = deleted;
            if deleted || wanted.answer != Answer::Version(object.resource_version()) {
                self.refresh(key);
            }
        }
    }

    fn retry(&mut self, key: Key) {
        if let Some(wanted) = self.wanted.get_mut(&key) {
            wanted.is_retry_due = false;
            self.refresh(key);
        }
    }

    fn refresh(&mut self, key: Key) {
        if let Some(wanted) = self.wanted.get_mut(&key)
            && !wanted.stale
        {
            wanted.stale = true;
            self.queue.push_back(key);
        }
    }

    fn begin_fetches(&mut self) {
        while self.fetching.len() < FETCHES_AT_ONCE
            && let Some(key) = self.queue.pop_front()
        {
            if let Some(wanted) = self.wanted.get_mut(&key).filter(|wanted| wanted.stale)
                && self.fetching.insert(key.clone())
            {
                wanted.stale = false;
                let (client, probe, mut failure_clock) =
                    (self.client.clone(), self.probe.clone(), wanted.failure_clock);
                self.fetches.push(Box::pin(async move {
                    failure_clock.before_try(&probe).await;
                    let result = fetch(client, &key).await;
                    (key, failure_clock, result)
                }));
            }
        }
    }

    fn finish(&mut self, (key, failure_clock, result): Fetched<K>) {
        self.fetching.remove(&key);
        let Some(wanted) = self.wanted.get_mut(&key) else {
            return;
        };
        if wanted.stale {
            self.queue.push_back(key.clone());
        }
        let failure = match result {
            Ok(object) => {
                wanted.failure_clock = FailureClock::default();
                return self.answer(key, object);
            }
            Err(failure) => failure,
        };
        wanted.failure_clock = failure_clock;
        wanted.failure_clock.note(&failure);
        if wanted.failure_clock.is_first_failure() {
            tracing::warn!(kind = %K::KIND, object = %key, "cannot be read: {failure}; trying again");
        }
        if !wanted.is_retry_due {
            wanted.is_retry_due = true;
            let retried = key.clone();
            self.retries
                .push(sleep(wanted.failure_clock.pause()).map(|()| retried).boxed());
        }
        if wanted.deleted {
            self.answer(key, None);
        } else if wanted.failure_clock.is_lasting() && wanted.answer == Answer::None {
            wanted.answer = Answer::Unreadable;
            let _ = self.answers.send(Event::Unreadable(K::REFERENCE(key), failure.message));
        }
    }

    /// Tells the compiler of an object, unless it already has this version.
    fn answer(&mut self, key: Key, object: Option<K>) {
        let answer = object
            .as_ref()
            .map_or(Answer::Missing, |object| Answer::Version(object.resource_version()));
        let Some(wanted) = self.wanted.get_mut(&key).filter(|wanted| wanted.answer != answer) else {
            return;
        };
        wanted.answer = answer;
        let object = object.and_then(|mut object| {
            // kubectl keeps a second copy of the data in an annotation.
            (object.meta_mut().annotations, object.meta_mut().managed_fields) = (None, None);
            object.into_object()
        });
        let _ = self
            .answers
            .send(object.map_or(Event::Deleted(K::KIND, key), Event::Applied));
    }
}

async fn fetch<K: Referenced>(client: Client, key: &Key) -> Result<Option<K>, Failure> {
    if !is_name(key) {
        return Ok(None);
    }
    let api = Api::<K>::namespaced(client, &key.namespace);
    match request(api.get_opt(&key.name), REQUEST_TIMEOUT).await {
        // ingress-nginx's ClusterRole grants `list` and `watch`, but not `get`.
        Err(refusal) if refusal.status == Some(403) => {
            let named = ListParams::default().fields(&format!("metadata.name={}", key.name));
            let list = request(api.list(&named), REQUEST_TIMEOUT).await;
            let list = list.map_err(|failure| if failure.is_overload() { failure } else { refusal })?;
            Ok(list.items.into_iter().find(|object| key_of(object) == *key))
        }
        result => result,
    }
}
