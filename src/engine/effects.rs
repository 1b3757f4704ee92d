//! What the phases need done outside the engine.

use std::sync::Arc;

use http::HeaderValue;

use super::exchange::Exchange;
use super::local_reply::LocalReply;
use crate::model::route::Route;
use crate::model::route::access::{ExternalAuth, Limits, Password};
use crate::model::route::firewall::Firewall;
use crate::model::route::proxying::Proxying;
use crate::model::route::request_headers::RequestHeaders;
use crate::model::snapshot::Snapshot;
use crate::passwords::Hash;

/// The steps of a request that take I/O, chance, or state that requests share. The proxy carries them out.
/// `explain` assumes that each goes well, and says so.
pub trait Effects {
    /// What a request that reaches its upstream ends with.
    type Response;

    fn exchange(&mut self) -> &mut Exchange;

    /// The current snapshot, for a request that goes on after it has waited.
    fn snapshot(&self) -> Arc<Snapshot>;

    /// Draws a random number below `total`, for a choice by weight.
    fn draw(total: u64) -> u64;

    /// Whether the request has already been shown to this firewall, as far as [`Self::inspect`] would show it.
    fn is_inspected(&self, firewall: &Arc<Firewall>, is_answered: bool) -> bool;

    /// Shows the request to a firewall. Of one that a script has already answered, only the head is shown.
    async fn inspect(&mut self, firewall: Arc<Firewall>, is_answered: bool) -> Result<(), LocalReply>;

    /// Counts the request against its limits, and waits if one delays it.
    async fn count(&mut self, limits: &Limits) -> Result<(), LocalReply>;

    /// Whether the password of basic auth is the one that `hash` was made from.
    async fn verify_basic(
        &mut self,
        guard: &Password,
        hash: &Hash,
        user: &[u8],
        password: Vec<u8>,
    ) -> Result<bool, LocalReply>;

    /// Checks digest auth. The error is the challenge to send.
    fn verify_digest(&mut self, guard: &Password) -> Result<(), HeaderValue>;

    /// Routes and sends the auth subrequest, and sets its `status` and `upstream_headers`.
    async fn ask_auth_server(&mut self, auth: &ExternalAuth, request: &mut Exchange);

    /// Sends the request to the backend or URL that was chosen, and to the route's mirrors.
    async fn forward(
        &mut self,
        route: &Route,
        proxying: &Proxying,
        headers: &RequestHeaders,
    ) -> Result<Forwarded<Self::Response>, LocalReply>;

    /// Whether all of the request's body can still be sent, for an error page.
    fn has_whole_body(&self) -> bool;

    /// Drops the request's body, so that the later phases send none.
    fn drop_body(&mut self);
}

/// The outcome of sending a request upstream.
pub enum Forwarded<R> {
    Response(R),
    /// The backend answered with `X-Accel-Redirect`.
    Redirected(HeaderValue),
}
