//! CAs that have intermediates and revoke certificates.

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType, IsCa, KeyIdMethod,
    KeyPair, RevokedCertParams, date_time_ymd,
};

use crate::support::pki::Identity;

pub struct Authority {
    pub issuer: CertifiedIssuer<'static, KeyPair>,
    /// The PEM that follows a leaf: this CA and those above it, but for the root.
    intermediates: String,
}

fn named(name: &str) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters
}

fn authority_named(name: &str) -> CertificateParams {
    let mut parameters = named(name);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters
}

impl Authority {
    pub fn root() -> Self {
        let issuer = CertifiedIssuer::self_signed(authority_named("root"), KeyPair::generate().unwrap()).unwrap();
        Self {
            issuer,
            intermediates: String::new(),
        }
    }

    pub fn intermediate(&self, name: &str) -> Self {
        let issuer =
            CertifiedIssuer::signed_by(authority_named(name), KeyPair::generate().unwrap(), &self.issuer).unwrap();
        Self {
            intermediates: issuer.pem() + &self.intermediates,
            issuer,
        }
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    pub fn issue(&self, name: &str, serial: u64) -> Identity {
        self.issue_with(name, |parameters| parameters.serial_number = Some(serial.into()))
    }

    pub fn issue_with(&self, name: &str, change: impl FnOnce(&mut CertificateParams)) -> Identity {
        let (mut parameters, key) = (named(name), KeyPair::generate().unwrap());
        change(&mut parameters);
        let certificate = parameters.signed_by(&key, &self.issuer).unwrap().pem() + &self.intermediates;
        Identity {
            certificate,
            key: key.serialize_pem(),
        }
    }

    pub fn revoking(&self, serial: u64) -> String {
        let revocation_time = date_time_ymd(2020, 1, 1);
        let revoked = RevokedCertParams {
            serial_number: serial.into(),
            revocation_time,
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            revoked_certs: vec![revoked],
            crl_number: serial.into(),
            this_update: revocation_time,
            next_update: date_time_ymd(3000, 1, 1),
            key_identifier_method: KeyIdMethod::Sha256,
            issuing_distribution_point: None,
        };
        list.signed_by(&self.issuer).unwrap().pem().unwrap()
    }
}
