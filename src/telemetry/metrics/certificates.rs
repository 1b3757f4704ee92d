//! The certificate that each host is served with.

use std::io;

use prometheus::proto::LabelPair;
use prometheus::proto::MetricType::GAUGE;
use x509_parser::oid_registry::{
    OID_KEY_TYPE_EC_PUBLIC_KEY, OID_PKCS1_RSAENCRYPTION, OID_SIG_ED25519, OID_X509_SERIALNUMBER,
};
use x509_parser::x509::AttributeTypeAndValue;

use super::caps::short;
use super::exposition::{Exposition, labels, sample};
use crate::model::hosts::host::HostCertificate;
use crate::model::hosts::table::CATCH_ALL;
use crate::model::listener::ListenerId;
use crate::model::snapshot::Snapshot;
use crate::pki::certificate::Certificate;

struct CertificateInfo {
    identity: Vec<LabelPair>,
    details: Vec<LabelPair>,
    expires: i64,
}

pub fn write(snapshot: &Snapshot, class: &str, page: &mut Exposition) -> io::Result<()> {
    let table = snapshot.hosts(ListenerId::Https);
    let default = table.default_certificate.as_ref();
    // An Ingress and a Gateway may have the same Secret for one host, which is one series.
    let mut served = snapshot.gateway_certificates();
    let of_hosts = table
        .hosts
        .iter()
        .filter_map(|(name, host)| match host.certificate.as_ref()? {
            HostCertificate::Own(certificate) => Some((&**name, certificate)),
            HostCertificate::Default => Some((&**name, default?)),
        });
    let of_ingresses = of_hosts.chain(default.map(|certificate| (CATCH_ALL, certificate)));
    served.extend(of_ingresses.map(|(host, certificate)| ((host, &certificate.secret), certificate)));
    // Each family describes the certificates anew, so that a scrape does not hold all the descriptions.
    let all = || {
        served
            .iter()
            .filter_map(|((host, _), certificate)| describe(host, certificate, class))
    };

    let expiries = all().map(|each| sample(each.identity, each.expires as f64));
    page.family_without_replica(
        "ssl_expire_time_seconds",
        "When a host's certificate expires.",
        GAUGE,
        expiries,
    )?;
    let details = all().map(|each| sample([each.identity, each.details].concat(), 1.0));
    page.family_without_replica(
        "ssl_certificate_info",
        "Always 1, with a certificate's details.",
        GAUGE,
        details,
    )
}

fn describe(host: &str, certificate: &Certificate, class: &str) -> Option<CertificateInfo> {
    let (_, leaf) = x509_parser::parse_x509_certificate(certificate.key.cert.first()?).ok()?;
    let (issuer, serial) = (leaf.issuer(), short(&leaf.serial.to_string()).to_owned());
    let algorithms = [
        (OID_PKCS1_RSAENCRYPTION, "RSA"),
        (OID_KEY_TYPE_EC_PUBLIC_KEY, "ECDSA"),
        (OID_SIG_ED25519, "Ed25519"),
    ];
    let algorithm = algorithms
        .into_iter()
        .find(|(oid, _)| *oid == leaf.public_key().algorithm.algorithm);
    Some(CertificateInfo {
        identity: labels([
            ("class", class),
            ("host", host),
            (
                "identifier",
                &format!("{}-{serial}", first(issuer.iter_by_oid(&OID_X509_SERIALNUMBER))),
            ),
            ("namespace", &certificate.secret.namespace),
            ("secret_name", &certificate.secret.name),
        ]),
        details: labels([
            ("issuer_common_name", first(issuer.iter_common_name())),
            ("issuer_organization", first(issuer.iter_organization())),
            ("public_key_algorithm", algorithm.map_or("", |(_, name)| name).into()),
            ("serial_number", serial),
        ]),
        expires: leaf.validity().not_after.timestamp(),
    })
}

fn first<'a, 'b: 'a>(mut values: impl Iterator<Item = &'a AttributeTypeAndValue<'b>>) -> String {
    values
        .next()
        .and_then(|value| value.as_str().ok())
        .map_or("", short)
        .into()
}
