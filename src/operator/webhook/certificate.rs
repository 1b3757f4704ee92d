//! The certificate that the webhook presents.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use crate::pki::certificate::read_key;

const RELOAD_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Current(ArcSwapOption<CertifiedKey>);

impl Current {
    pub fn set(&self, certified: CertifiedKey) {
        self.0.store(Some(Arc::new(certified)));
    }

    pub fn load(&self, certificate: &Path, key: &Path) -> anyhow::Result<()> {
        let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        self.set(parse(&read(certificate)?, &read(key)?)?);
        Ok(())
    }

    /// Follows files that something else renews.
    pub async fn reload(self: Arc<Self>, certificate: PathBuf, key: PathBuf) {
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            if let Err(error) = self.load(&certificate, &key) {
                tracing::warn!(
                    error = format!("{error:#}"),
                    "the webhook keeps the certificate that it has"
                );
            }
        }
    }
}

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load_full()
    }
}

pub fn parse(certificate: &[u8], key: &[u8]) -> anyhow::Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(certificate).collect::<Result<_, _>>();
    let chain = chain.context("the certificate is not PEM")?;
    let key = read_key(key).context("the key is not PEM")?;
    CertifiedKey::from_der(chain, key, &rustls::crypto::aws_lc_rs::default_provider())
        .context("the certificate and the key do not make a pair")
}
