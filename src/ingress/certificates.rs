//! The certificate that an Ingress offers for each of its hosts.

use std::sync::Arc;

use k8s_openapi::api::networking::v1::IngressTLS;

use super::rules::Rules;
use crate::base::diagnostic::{Code, Diagnostic, Severity};
use crate::base::key::Key;
use crate::base::object::{Kind, ObjectRef};
use crate::families::reader::Reader;
use crate::model::hosts::host::HostCertificate;
use crate::model::hosts::table::CATCH_ALL;
use crate::references::Reference;

/// Chooses a certificate for each host. Any `tls` entry at all turns TLS on for every host of the Ingress, if only with
/// the default certificate.
pub fn read(entries: &[IngressTLS], rules: &Rules, reader: &mut Reader<'_>) -> Vec<(Arc<str>, HostCertificate)> {
    if entries.is_empty() {
        return Vec::new();
    }
    let field = |index| format!("spec.tls[{index}].secretName");
    let mut fetch = |(index, entry): (usize, &IngressTLS)| {
        let name = entry.secret_name.as_ref().filter(|name| !name.is_empty())?;
        let secret = Reference::Secret(Key::new(&reader.key.namespace, name));
        reader.fetch(secret, field(index).into(), Severity::Warning, |contents| {
            contents.certificate()
        })
    };
    let certificates: Vec<_> = entries.iter().enumerate().map(&mut fetch).collect();
    let hosts = rules
        .hosts
        .iter()
        .map(|host| &host.name)
        .filter(|name| ***name != *CATCH_ALL);
    let mut choose = |host: &str| {
        let lists = |entry: &IngressTLS| entry.hosts.iter().flatten().any(|name| name.eq_ignore_ascii_case(host));
        let Some(index) = entries.iter().position(lists) else {
            return certificates
                .iter()
                .flatten()
                .find(|certificate| certificate.covers(host))
                .cloned();
        };
        let certificate = certificates[index].clone()?;
        if !certificate.covers(host) {
            let cause = format!(
                "the certificate in {} is not for {host}, so the default one is served",
                certificate.secret
            );
            reader.findings.add(
                Diagnostic::warning(Code::RefUnusable, field(index), cause, "issue one that names the host")
                    .about(ObjectRef::new(Kind::Secret, &certificate.secret)),
            );
            return None;
        }
        Some(certificate)
    };
    hosts
        .map(|host| {
            (
                host.clone(),
                choose(host).map_or(HostCertificate::Default, HostCertificate::Own),
            )
        })
        .collect()
}
