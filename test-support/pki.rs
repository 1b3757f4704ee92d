//! Throwaway certificates. Authorities are made on first use and known by name; the usual one is `ca`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// The organization in every subject, as in the recorded cases.
const ORGANIZATION: &str = "parity";
const DAY: Duration = Duration::from_secs(86_400);

type Authority = Arc<CertifiedIssuer<'static, KeyPair>>;

/// A certificate and its key, both PEM.
#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    pub fn chain(&self) -> Vec<CertificateDer<'static>> {
        CertificateDer::pem_slice_iter(self.certificate.as_bytes())
            .map(Result::unwrap)
            .collect()
    }

    pub fn private_key(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap()
    }
}

/// What to issue, where [`issue`] is not enough.
pub struct Order<'a> {
    pub name: &'a str,
    /// DNS names and addresses.
    pub hosts: &'a [&'a str],
    pub authority: &'a str,
    pub expired: bool,
    /// RSA-2048 in place of P-256.
    pub rsa: bool,
}

impl Default for Order<'_> {
    fn default() -> Self {
        Self {
            name: "",
            hosts: &[],
            authority: "ca",
            expired: false,
            rsa: false,
        }
    }
}

impl Order<'_> {
    pub fn issue(&self) -> Identity {
        static RSA_KEY: LazyLock<String> =
            LazyLock::new(|| KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap().serialize_pem());
        let key = if self.rsa {
            KeyPair::from_pem(&RSA_KEY)
        } else {
            KeyPair::generate()
        }
        .unwrap();
        let mut parameters = parameters(self.name, self.hosts);
        if self.expired {
            parameters.not_after = (SystemTime::now() - DAY).into();
        }
        let certificate = parameters.signed_by(&key, &authority(self.authority)).unwrap();
        Identity {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        }
    }
}

pub fn issue(name: &str, hosts: &[&str]) -> Identity {
    Order {
        name,
        hosts,
        ..Order::default()
    }
    .issue()
}

pub fn authority_pem(name: &str) -> String {
    authority(name).pem()
}

/// The common name of a certificate made here, or `default` for the proxy's own.
pub fn common_name(certificate: &[u8]) -> String {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).unwrap();
    let subject = certificate.subject();
    if !subject
        .iter_organization()
        .any(|name| name.as_str() == Ok(ORGANIZATION))
    {
        return "default".to_owned();
    }
    subject.iter_common_name().next().unwrap().as_str().unwrap().to_owned()
}

fn authority(name: &str) -> Authority {
    static AUTHORITIES: LazyLock<Mutex<HashMap<String, Authority>>> = LazyLock::new(Mutex::default);
    let create = || {
        let mut parameters = parameters(name, &[]);
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Arc::new(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    };
    AUTHORITIES.lock().entry(name.to_owned()).or_insert_with(create).clone()
}

fn parameters(name: &str, hosts: &[&str]) -> CertificateParams {
    let mut parameters = CertificateParams::new(hosts.iter().map(|&host| host.to_owned()).collect::<Vec<_>>()).unwrap();
    parameters.distinguished_name = DistinguishedName::new();
    parameters
        .distinguished_name
        .push(DnType::OrganizationName, ORGANIZATION);
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.serial_number = Some(fastrand::u64(1..).into());
    parameters.not_before = (SystemTime::now() - 30 * DAY).into();
    parameters.not_after = (SystemTime::now() + 365 * DAY).into();
    parameters
}
