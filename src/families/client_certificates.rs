//! The `auth-tls-*` annotations, which hold for a whole host.

use std::sync::Arc;

use http::HeaderName;

use super::digest::digest;
use super::reader::Reader;
use crate::base::pattern::Pattern;
use crate::model::reason::Reason;
use crate::model::route::steps::{Condition, Step};
use crate::model::route::{ErrorAnswer, ErrorHandler, ErrorPage};
use crate::model::tls::{ClientAuth, Enforcement};
use crate::references::{Contents, Reference};
use crate::script::template::Template;
use crate::script::variable::{Builtin, Variable};
use crate::settings::table::tls::*;

/// How a host authenticates clients by their certificates.
pub struct ClientCertificates {
    /// What the handshake asks for. It is `None` when `auth-tls-verify-client` is off.
    pub auth: Option<ClientAuth>,
    /// The step that rejects a subject which does not match `auth-tls-match-cn`.
    pub match_subject: Option<Step>,
    pub error_page: Option<ErrorPage>,
    /// The headers that describe the certificate to backends and auth servers. A client's own never pass.
    pub headers: Vec<(HeaderName, Template)>,
    pub digest: u32,
}

/// The guard is asked for and cannot be enforced.
#[derive(Clone)]
pub struct Broken;

/// Reads the `auth-tls-*` annotations. It returns `None` if the Ingress has no `auth-tls-secret`.
pub fn read(reader: &mut Reader<'_>) -> Option<Result<ClientCertificates, Broken>> {
    let settings = reader.settings;
    let Some(secret) = settings.get(&AUTH_TLS_SECRET) else {
        reader.warn_unread("auth-tls-secret is set", "auth-tls-");
        return reader.has_annotation(&AUTH_TLS_SECRET).then_some(Err(Broken));
    };
    let Some(trust) = reader.fetch_named(
        &AUTH_TLS_SECRET,
        secret,
        Reference::Secret,
        |contents: &Arc<Contents>| contents.trust_store(),
    ) else {
        return Some(Err(Broken));
    };
    if reader.has_annotation(&AUTH_TLS_MATCH_CN) && settings.get(&AUTH_TLS_MATCH_CN).is_none() {
        return Some(Err(Broken));
    }
    let mode = settings.value(&AUTH_TLS_VERIFY_CLIENT);
    let depth = settings.value(&AUTH_TLS_VERIFY_DEPTH).max(1) as usize;
    let digest = digest((
        secret,
        &mode,
        depth,
        settings.get(&AUTH_TLS_MATCH_CN).map(Pattern::source),
    ));
    let match_subject = settings.get(&AUTH_TLS_MATCH_CN).map(|pattern| {
        let matches = Condition::Matches(Variable::Builtin(Builtin::SslClientSubject), pattern.clone());
        let refusal = Step::Return {
            status: 403,
            reason: Reason::SubjectMismatch,
            text: Some(Template::literal("client certificate unauthorized")),
        };
        Step::when(Condition::Not(Box::new(matches)), refusal)
    });
    let page = |uri| ErrorPage {
        statuses: vec![495, 496],
        handler: ErrorHandler::Uri(uri),
        answer: ErrorAnswer::OfThePage,
    };
    Some(Ok(ClientCertificates {
        auth: if mode != "off" {
            Some(ClientAuth {
                trust,
                depth,
                required: mode == "on",
                any_issuer: mode == "optional_no_ca",
                enforcement: Enforcement::EachRequest,
            })
        } else {
            None
        },
        match_subject,
        error_page: reader.template(&AUTH_TLS_ERROR_PAGE).map(page),
        headers: headers(settings.value(&AUTH_TLS_PASS_CERTIFICATE_TO_UPSTREAM)),
        digest,
    }))
}

/// The headers that describe a client's certificate to backends.
pub fn headers(with_certificate: bool) -> Vec<(HeaderName, Template)> {
    let values = [
        with_certificate.then_some(Builtin::SslClientEscapedCert),
        Some(Builtin::SslClientVerify),
        Some(Builtin::SslClientSubject),
        Some(Builtin::SslClientIssuer),
    ];
    let header = |(name, value): (_, Option<Builtin>)| {
        (
            HeaderName::from_static(name),
            value.map(Template::from).unwrap_or_default(),
        )
    };
    ClientAuth::HEADERS.into_iter().zip(values).map(header).collect()
}
