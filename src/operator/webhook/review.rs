//! Answers one AdmissionReview.

use std::time::Instant;

use k8s_openapi::api::networking::v1::Ingress;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::core::{DynamicObject, Status};

use crate::compile::Compiler;
use crate::operator::{metrics, text};

/// The API server shortens every warning once they pass 4 kB together, and then drops the rest.
const MAX_WARNINGS: usize = 20;

/// Reviews an Ingress. `received` is when the request began to arrive.
pub fn answer(
    compiler: &Compiler,
    request: &AdmissionRequest<Ingress>,
    received: Instant,
) -> AdmissionReview<DynamicObject> {
    let mut response = AdmissionResponse::from(request);
    let is_whole = request.sub_resource.as_deref().is_none_or(str::is_empty);
    // Nothing may stand in the way of a deletion, or of removing the finalizers that hold one up.
    let Some(ingress) = &request.object else {
        return response.into_review();
    };
    if !is_whole || ingress.metadata.deletion_timestamp.is_some() {
        return response.into_review();
    }

    let began = Instant::now();
    let review = compiler.review(ingress, request.old_object.as_ref());
    let compiling = began.elapsed();
    if !review.denials.is_empty() {
        response.allowed = false;
        response.result = Status::failure(&text::summary(&review.denials), "BadRequest").with_code(400);
    }
    response.warnings = Some(review.warnings.iter().take(MAX_WARNINGS).map(text::message).collect());
    let labels = [request.namespace.as_deref().unwrap_or_default(), &request.name];
    metrics::admission(labels, response.allowed, compiling, received.elapsed());
    response.into_review()
}
