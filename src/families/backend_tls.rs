//! The backend's protocol, and the `proxy-ssl-*` annotations.

use std::sync::Arc;

use super::reader::Reader;
use crate::base::diagnostic::{Code, Severity};
use crate::model::route::proxying::{Protocol, Security};
use crate::model::tls::UpstreamTls;
use crate::references::{Contents, Reference};
use crate::settings::table::balancing::{BACKEND_PROTOCOL, PROXY_HTTP_VERSION};
use crate::settings::table::tls::*;

/// Reads which protocol the backend speaks, and whether over TLS.
pub fn protocol(reader: &mut Reader<'_>) -> (Protocol, Security) {
    let http = if reader.settings.value(&PROXY_HTTP_VERSION) == "1.0" {
        Protocol::Http10
    } else {
        Protocol::Http11
    };
    match reader.settings.value(&BACKEND_PROTOCOL) {
        "HTTPS" => (http, Security::Tls),
        "AUTO_HTTP" => (http, Security::AsTheClient),
        "GRPC" => (Protocol::Grpc, Security::Plain),
        "GRPCS" => (Protocol::Grpc, Security::Tls),
        "FCGI" => (Protocol::FastCgi, Security::Plain),
        _ => (http, Security::Plain),
    }
}

/// Reads the `proxy-ssl-*` annotations. Without a usable `proxy-ssl-secret` there is no result.
pub fn read(reader: &mut Reader<'_>) -> Option<Arc<UpstreamTls>> {
    let settings = reader.settings;
    let verify = settings.value(&PROXY_SSL_VERIFY);
    let Some(secret) = settings.get(&PROXY_SSL_SECRET) else {
        if verify {
            reader.report(
                Severity::Closes,
                Code::Incomplete,
                &PROXY_SSL_VERIFY,
                "there is no CA to verify with",
                "name one in proxy-ssl-secret",
            );
        } else {
            reader.warn_unread("proxy-ssl-secret is set", "proxy-ssl-");
        }
        return None;
    };
    let (trust, identity) = reader.fetch_named(
        &PROXY_SSL_SECRET,
        secret,
        Reference::Secret,
        |contents: &Arc<Contents>| {
            let has = |name| contents.entry(name).is_ok_and(|value| !value.is_empty());
            let identity = if has("tls.crt") || !has("ca.crt") {
                Some(contents.certificate()?)
            } else {
                None
            };
            let trust = if has("ca.crt") || verify {
                Some(contents.trust_store()?)
            } else {
                None
            };
            Ok((trust, identity))
        },
    )?;
    let mut tls = UpstreamTls {
        name: reader.template(&PROXY_SSL_NAME),
        send_name: settings.value(&PROXY_SSL_SERVER_NAME),
        ..UpstreamTls::default()
    };
    if trust.is_none() {
        let cause = "the Secret has no ca.crt, and without one ingress-nginx does not use its certificate";
        reader.report(
            Severity::Warning,
            Code::PartlyIgnored,
            &PROXY_SSL_SECRET,
            cause,
            "add ca.crt",
        );
        return Some(Arc::new(tls));
    }
    tls.versions = settings.value(&PROXY_SSL_PROTOCOLS);
    tls.ciphers = settings.get(&PROXY_SSL_CIPHERS).cloned();
    Some(Arc::new(UpstreamTls {
        trust,
        identity,
        verify,
        depth: settings.value(&PROXY_SSL_VERIFY_DEPTH).max(1) as usize,
        ..tls
    }))
}
