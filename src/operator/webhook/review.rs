//! Answers one AdmissionReview.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::networking::v1::Ingress;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::core::{DynamicObject, Resource, Status};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::timeout_at;

use crate::base::budget::{Account, Budget, Charge, Registry};
use crate::compile::{Compiler, Review, SharedCompiler};
use crate::gateway::api::RoutePolicy;
use crate::operator::{metrics, text};
use crate::settings::crd::ProxyConfig;

/// The API server shortens every warning once they pass 4 kB together, and then drops the rest.
const MAX_WARNINGS: usize = 20;
/// How long a review waits for a trial of ModSecurity's rules. The API server gives the webhook 5 s.
const TRIAL_DEADLINE: Duration = Duration::from_secs(3);
/// The most reviews that wait for a trial, each with a connection. A namespace has its share of them.
const MAX_WAITING: u64 = 32;
const PLENTIFUL_EIGHTHS: u64 = 2;

pub struct Reviewer {
    compiler: SharedCompiler,
    /// A review compiles the Ingress's regexes and snippets, so it runs off the listener's thread, one at a time.
    turn: Arc<Mutex<()>>,
    waiting: Arc<Budget>,
    namespaces: Registry<Option<String>, Account>,
}

impl Reviewer {
    pub fn new(compiler: SharedCompiler) -> Self {
        Self {
            compiler,
            turn: Arc::default(),
            waiting: Budget::new(MAX_WAITING, PLENTIFUL_EIGHTHS),
            namespaces: Registry::default(),
        }
    }

    /// Reviews an Ingress. `received` is when the request began to arrive. It returns `None` after a panic.
    pub async fn answer(
        &self,
        request: AdmissionRequest<Ingress>,
        received: Instant,
    ) -> Option<AdmissionReview<DynamicObject>> {
        if !is_judged(&request) {
            return Some(AdmissionResponse::from(&request).into_review());
        }
        let request = Arc::new(request);
        let (review, compiling) = self.review_after_trial(&request, Compiler::review, received).await?;
        let labels = [request.namespace.as_deref().unwrap_or_default(), &request.name];
        metrics::admission(labels, review.denials.is_empty(), compiling, received.elapsed());
        Some(respond(&request, &review))
    }

    /// The same for a `ProxyConfig`.
    pub async fn answer_for_config(
        &self,
        request: AdmissionRequest<ProxyConfig>,
    ) -> Option<AdmissionReview<DynamicObject>> {
        if !is_judged(&request) {
            return Some(AdmissionResponse::from(&request).into_review());
        }
        let request = Arc::new(request);
        let (review, _) = self.review(&request, Compiler::review_config).await?;
        Some(respond(&request, &review))
    }

    /// The same for a RoutePolicy.
    pub async fn answer_for_policy(
        &self,
        request: AdmissionRequest<RoutePolicy>,
        received: Instant,
    ) -> Option<AdmissionReview<DynamicObject>> {
        if !is_judged(&request) {
            return Some(AdmissionResponse::from(&request).into_review());
        }
        let request = Arc::new(request);
        let (review, _) = self
            .review_after_trial(&request, Compiler::review_policy, received)
            .await?;
        Some(respond(&request, &review))
    }

    /// Reviews again if ModSecurity's rules were on trial, and that has ended in time.
    async fn review_after_trial<K: Resource + Send + Sync + 'static>(
        &self,
        request: &Arc<AdmissionRequest<K>>,
        judge: fn(&Compiler, &K, Option<&K>) -> Review,
        received: Instant,
    ) -> Option<(Review, Duration)> {
        let (review, compiling) = self.review(request, judge).await?;
        if review.denials.is_empty() && self.outwait_trial(&review, &request.namespace, received).await {
            return self.review(request, judge).await;
        }
        Some((review, compiling))
    }

    /// Asks the compiler, and says how long that took.
    async fn review<K: Resource + Send + Sync + 'static>(
        &self,
        request: &Arc<AdmissionRequest<K>>,
        judge: fn(&Compiler, &K, Option<&K>) -> Review,
    ) -> Option<(Review, Duration)> {
        let request = request.clone();
        let turn = self.turn.clone().lock_owned().await;
        let compiler = self.compiler.clone().read_owned().await;
        let reviewing = spawn_blocking(move || {
            let (_turn, began) = (turn, Instant::now());
            let review = judge(&compiler, request.object.as_ref()?, request.old_object.as_ref());
            Some((review, began.elapsed()))
        });
        reviewing.await.ok()?
    }

    /// Waits for the review's trial, if it has one, and says whether that has ended. Other reviews and the compiler go on.
    async fn outwait_trial(&self, review: &Review, namespace: &Option<String>, received: Instant) -> bool {
        let Some(rules) = &review.on_trial else { return false };
        let account = self.namespaces.get(namespace, || self.waiting.account(None));
        let mut place = Charge::new(account);
        if !place.try_add(1) {
            return false;
        }
        let mut trials = self.compiler.read().await.trials();
        let ended = trials.wait_for(|()| !rules.is_pending());
        timeout_at((received + TRIAL_DEADLINE).into(), ended).await.is_ok()
    }
}

/// Nothing may stand in the way of a status, of a deletion, or of removing the finalizers that hold one up.
fn is_judged<K: Resource>(request: &AdmissionRequest<K>) -> bool {
    let is_whole = request.sub_resource.as_deref().is_none_or(str::is_empty);
    is_whole
        && request
            .object
            .as_ref()
            .is_some_and(|object| object.meta().deletion_timestamp.is_none())
}

fn respond<K: Resource>(request: &AdmissionRequest<K>, review: &Review) -> AdmissionReview<DynamicObject> {
    let mut response = AdmissionResponse::from(request);
    if !review.denials.is_empty() {
        response.allowed = false;
        response.result = Status::failure(&text::summary(&review.denials), "BadRequest").with_code(400);
    }
    response.warnings = Some(review.warnings.iter().take(MAX_WARNINGS).map(text::message).collect());
    response.into_review()
}
