//! The backends behind both proxies, and what one request is seen to do.

use std::mem::take;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::{Backend, Message, Reply, Request};

/// These describe a connection or a process, which the two proxies do not share.
const UNCOMPARED: [&str; 6] = [
    "connection",
    "content-length",
    "date",
    "server",
    "transfer-encoding",
    "x-forwarded-port",
];

pub struct Backends {
    pub web: Backend,
    pub api: Backend,
    pub outside: Backend,
    received: Arc<Mutex<Vec<String>>>,
}

impl Backends {
    pub fn start() -> Self {
        let received = Arc::<Mutex<Vec<String>>>::default();
        let [web, api, outside] = ["web", "api", "outside"].map(|name| {
            let received = received.clone();
            Backend::replying(move |request| {
                // nginx sends the body of a POST on with the GET for an error page, and tidegate does not.
                let body = if request.method() == "POST" {
                    request.text()
                } else {
                    String::new()
                };
                let line = format!("{} {} {body:?}", request.method(), request.target());
                received.lock().extend(
                    [line]
                        .into_iter()
                        .chain(headers(request))
                        .map(|line| format!("{name} got {line}")),
                );
                reply(name, request)
            })
        });
        Self {
            web,
            api,
            outside,
            received,
        }
    }

    /// One line for each fact: the response, then the requests that backends received.
    pub fn observe(&self, request: &Request) -> Vec<String> {
        let mut facts = match request.try_send() {
            Ok(response) => {
                let text = response.text();
                let body = if text.starts_with("<html>") {
                    "a built-in page"
                } else {
                    &text
                };
                [format!("status {}", response.status()), format!("body {body:?}")]
                    .into_iter()
                    .chain(headers(&response))
                    .collect()
            }
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => vec!["timed out".to_owned()],
            Err(_) => vec!["no response".to_owned()],
        };
        facts.extend(take(&mut *self.received.lock()));
        facts
    }
}

fn reply(name: &str, request: &Message) -> Reply {
    let status = request.header("x-reply").map_or(200, |status| status.parse().unwrap());
    let reply = Reply::status(status)
        .header(
            "Content-Type",
            if request.target().contains('.') {
                "text/plain"
            } else {
                "text/html"
            },
        )
        .header("X-Up", name)
        .header("X-Powered-By", "tests")
        .header("Cache-Control", "private")
        .header("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT")
        .header("ETag", "\"1\"")
        .header("Set-Cookie", "s=1; Path=/; HttpOnly")
        .body(format!("from {name}, <b>From</b> {name} aaab"));
    if status == 302 {
        reply.header("Location", "http://backend.internal/next")
    } else {
        reply
    }
}

/// In the order of their names, and of the wire within a name.
pub fn headers(message: &Message) -> Vec<String> {
    let mut headers: Vec<_> = message
        .headers
        .iter()
        .filter(|(name, _)| !UNCOMPARED.contains(&name.as_str()))
        .collect();
    // headers-more leaves an empty line where it clears `Cache-Control`.
    headers.retain(|(name, value)| name != "cache-control" || !value.is_empty());
    headers.sort_by_key(|(name, _)| name);
    let follows_the_clock = |name, value: &str| name == "expires" && !value.contains("1970") && !value.contains("2037");
    let line = |(name, value): &(String, String)| {
        if follows_the_clock(name.clone(), value) {
            format!("{name}: a date")
        } else {
            format!("{name}: {value}")
        }
    };
    headers.into_iter().map(line).collect()
}
