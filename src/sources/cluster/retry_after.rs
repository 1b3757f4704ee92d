//! Obeys `Retry-After` for every user of a client. kube's errors do not carry the header, so no caller could.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Method, Request, Response};
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

const MAX_WAIT: Duration = Duration::from_secs(60);

/// When each method and path may be asked for again. Other requests, such as a Lease's renewal, are not held up.
type Holds = Mutex<HashMap<(Method, String), Instant>>;

pub fn obeying(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let holds = Arc::<Holds>::default();
    Client::new(
        tower::service_fn(move |request| send(client.clone(), holds.clone(), request)),
        namespace,
    )
}

async fn send(client: Client, holds: Arc<Holds>, request: Request<Body>) -> kube::Result<Response<Body>> {
    let key = (request.method().clone(), request.uri().path().to_owned());
    let hold = holds.lock().get(&key).copied();
    if let Some(until) = hold {
        sleep_until(until).await;
    }
    let response = client.send(request).await?;
    if let Some(wait) = wait_of(&response) {
        let (now, mut holds) = (Instant::now(), holds.lock());
        holds.retain(|_, until| *until > now);
        holds.insert(key, now + wait);
    }
    Ok(response)
}

/// The wait that a response asks for. Like client-go, this reads only a number of seconds, on 429 and 5xx.
fn wait_of(response: &Response<Body>) -> Option<Duration> {
    if !matches!(response.status().as_u16(), 429 | 500..) {
        return None;
    }
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(MAX_WAIT))
}
