//! A certificate chain with its key, and the names that it is good for.

use std::fmt;
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::extensions::GeneralName;

use crate::base::attached::Attached;
use crate::base::key::Key;

/// A certificate chain and its private key, from a TLS Secret.
pub struct Certificate {
    pub secret: Key,
    pub key: Arc<CertifiedKey>,
    names: Vec<String>,
    /// Its OCSP response.
    pub staple: Attached,
}

impl Certificate {
    /// Parses a Secret's `tls.crt` and `tls.key`, and checks that they belong together.
    pub fn from_pem(secret: Key, chain: &[u8], key: &[u8]) -> Result<Self, String> {
        let chain = read_certificates(chain).map_err(|cause| format!("tls.crt {cause}"))?;
        let key = read_key(key).ok_or("tls.key holds no unencrypted PKCS#1, PKCS#8 or SEC1 key in PEM")?;
        let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&key)
            .map_err(|_| "tls.key is not RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519")?;
        // rustls's own comparison refuses X.509 v1 certificates, which nginx serves.
        let (_, leaf) = x509_parser::parse_x509_certificate(&chain[0])
            .map_err(|error| format!("tls.crt is not a certificate: {error}"))?;
        if key
            .public_key()
            .is_some_and(|public| public.as_ref() != leaf.public_key().raw)
        {
            return Err("tls.key is not the key of the first certificate in tls.crt".into());
        }
        let names = names_of(&leaf);
        Ok(Self {
            secret,
            key: Arc::new(CertifiedKey::new(chain, key)),
            names,
            staple: Attached::default(),
        })
    }

    /// Whether the certificate names `host`, exactly or by a wildcard for its first label.
    pub fn covers(&self, host: &str) -> bool {
        names_cover(&self.names, host)
    }
}

/// Reads the first private key in PEM text. Its content tells its format, as in OpenSSL, since labels are often wrong.
pub fn read_key(pem: &[u8]) -> Option<PrivateKeyDer<'static>> {
    static LABEL: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new("(-----(?:BEGIN|END) )[A-Z0-9 ]+ (PRIVATE KEY-----)"));
    let relabelled = LABEL.as_ref().ok()?.replace_all(pem, b"$1$2");
    PrivateKeyDer::pem_slice_iter(&relabelled).find_map(|key| key.ok()?.secret_der().to_vec().try_into().ok())
}

/// Reads the certificates in PEM text. It fails unless there is at least one.
pub fn read_certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(chain) if !chain.is_empty() => Ok(chain),
        Ok(_) => Err("holds no PEM certificate".into()),
        // The parser's own error quotes the input, which is a Secret's.
        Err(_) => Err("has a PEM block that is cut short or is not base64".into()),
    }
}

/// Returns a certificate's DNS names, or its common name if it has none.
fn names_of(certificate: &x509_parser::certificate::X509Certificate<'_>) -> Vec<String> {
    let alternatives = certificate.subject_alternative_name().ok().flatten();
    let mut names: Vec<&str> = (alternatives.iter().flat_map(|each| &each.value.general_names))
        .filter_map(|name| {
            if let GeneralName::DNSName(name) = name {
                Some(*name)
            } else {
                None
            }
        })
        .collect();
    if names.is_empty() {
        names.extend(
            certificate
                .subject()
                .iter_common_name()
                .filter_map(|name| name.as_str().ok()),
        );
    }
    names
        .iter()
        .map(|name| name.trim_end_matches('.').to_ascii_lowercase())
        .collect()
}

fn names_cover(names: &[String], host: &str) -> bool {
    let parent = host.split_once('.').map(|(_, parent)| parent);
    names
        .iter()
        .any(|name| name == host || (parent.is_some() && name.strip_prefix("*.") == parent))
}

impl fmt::Debug for Certificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Certificate({} for {:?})", self.secret, self.names)
    }
}
