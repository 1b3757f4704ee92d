//! Guards: passwords, external auth, certificates and limits.

mod auth_cache;
mod authority;
mod backend_tls;
mod client_certificates;
mod external_auth;
mod fail_closed;
mod handshakes;
mod limits;
mod passwords;
mod secrecy;
mod skipped_certificates;
mod stapling;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::support::*;

const OTHER: &str = "http://other.example.com/";
pub const BASIC: [(&str, &str); 2] = [("auth-type", "basic"), ("auth-secret", "users")];

pub fn annotated(name: &str, annotations: &[(&str, &str)]) -> Ingress {
    annotations.iter().fold(Ingress::new(name), |ingress, (key, value)| {
        ingress.annotation(key, value)
    })
}

pub fn users(file: &str) -> Value {
    objects::secret("users", &[("auth", file)])
}

pub fn ca_secret(name: &str, authority: &str) -> Value {
    objects::secret(name, &[("ca.crt", &pki::authority_pem(authority))])
}

pub fn signed_in(request: Request, credentials: &str) -> Request {
    request.header(
        "Authorization",
        format!("Basic {}", BASE64_STANDARD.encode(credentials)),
    )
}

pub fn presenting(request: Request, identity: &pki::Identity) -> Request {
    request.tls(TlsOptions {
        identity: Some(identity.clone()),
        ..TlsOptions::default()
    })
}

fn url_of(server: &Backend) -> String {
    format!("http://{}/verify", server.address)
}

/// The status, which must be the same over HTTP/1.1 and HTTP/2.
#[track_caller]
fn status_over_both(request: &Request) -> u16 {
    let status = request.status();
    assert_eq!(Http2::connect(request).send(request).status(), status, "over HTTP/2");
    status
}
