//! BackendTLSPolicy: how the handshake with a Service is made and verified.

use std::sync::{Arc, LazyLock};

use super::api::Body;
use super::api::policies::{BackendTlsSpec, BackendValidation};
use super::certificates::{Fetcher, Reasons, VERIFY_DEPTH, wrong_kind};
use super::listeners::check_hostname;
use super::standing::{Fault, Standing};
use crate::base::diagnostic::Code;
use crate::base::object::{Kind, ObjectRef};
use crate::model::tls::{SubjectName, UpstreamTls};
use crate::pki::trust_store::TrustStore;
use crate::script::template::Template;

const CAS: Reasons = Reasons {
    wrong_kind: "InvalidKind",
    unusable: "InvalidCACertificateRef",
};

/// A policy as it was read.
#[derive(Default)]
pub struct ReadPolicy {
    pub standing: Standing,
    /// Without it, no connection is made to the policy's targets.
    pub tls: Option<Arc<UpstreamTls>>,
}

pub fn read(owner: &ObjectRef, policy: &Body<BackendTlsSpec>, fetcher: &mut Fetcher<'_>) -> ReadPolicy {
    let mut standing = Standing::of(&policy.spec);
    if !policy.spec.options.is_empty() {
        standing.warn(
            Code::Unsupported,
            "spec.options",
            "no option is known, so they have no effect",
            "remove them",
        );
    }
    for (index, target) in policy.spec.target_refs.iter().enumerate() {
        if !target.is_core(Kind::Service, Kind::Service) {
            standing.warn_of(wrong_kind(
                "Invalid",
                target,
                &format!("spec.targetRefs[{index}]"),
                "name a Service",
            ));
        }
    }
    let tls = settings(owner, &policy.spec.validation, fetcher, &mut standing.unresolved);
    ReadPolicy {
        tls: tls.map_err(|fault| standing.refuse(fault)).ok().map(Arc::new),
        standing,
    }
}

fn settings(
    owner: &ObjectRef,
    validation: &BackendValidation,
    fetcher: &mut Fetcher<'_>,
    unresolved: &mut Vec<Fault>,
) -> Result<UpstreamTls, Fault> {
    static OF_SYSTEM: LazyLock<Option<Arc<TrustStore>>> = LazyLock::new(|| TrustStore::of_system().map(Arc::new));
    let invalid = |field: &str, cause: String, fix| {
        Fault::new(
            "Invalid",
            Code::InvalidValue,
            &format!("spec.validation.{field}"),
            cause,
            fix,
        )
    };
    let trust = match validation.well_known.as_str() {
        "" => {
            let field = "spec.validation.caCertificateRefs";
            let trust = fetcher.trust(owner, &validation.ca_certificate_refs, field, CAS, unresolved);
            trust.ok_or_else(|| {
                Fault::new(
                    "NoValidCACertificate",
                    Code::RefUnusable,
                    field,
                    "none of them can be used",
                    "correct them",
                )
            })?
        }
        "System" => OF_SYSTEM.clone().ok_or_else(|| {
            invalid(
                "wellKnownCACertificates",
                "tidegate's container has no CAs of the system".into(),
                "mount a bundle, and name it in SSL_CERT_FILE",
            )
        })?,
        other => {
            return Err(invalid(
                "wellKnownCACertificates",
                format!("{other:?} is not supported"),
                "write System",
            ));
        }
    };
    check_hostname(&validation.hostname, "spec.validation.hostname").map_err(|fault| Fault {
        reason: "Invalid",
        ..fault
    })?;
    let mut subject_names = Vec::new();
    for (index, name) in validation.subject_alt_names.iter().enumerate() {
        subject_names.push(match (name.kind.as_str(), &name.hostname, &name.uri) {
            ("Hostname", Some(hostname), _) => SubjectName::Host(hostname.clone()),
            ("URI", _, Some(uri)) => SubjectName::Uri(uri.clone()),
            (kind, ..) => {
                let cause = format!("the type {kind:?} is not supported, or lacks its value");
                return Err(invalid(
                    &format!("subjectAltNames[{index}]"),
                    cause,
                    "give a Hostname or a URI",
                ));
            }
        });
    }
    Ok(UpstreamTls {
        trust: Some(trust),
        verify: true,
        depth: VERIFY_DEPTH,
        name: Some(Template::literal(&validation.hostname)),
        send_name: true,
        subject_names,
        ..UpstreamTls::default()
    })
}
