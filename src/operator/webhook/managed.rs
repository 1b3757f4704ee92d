//! Keeps one self-signed certificate in a Secret, and the webhook's `caBundle` equal to it.
//!
//! Every replica does this, leader or not. The Secret decides, and each pass reads it afresh, so they converge.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use futures::{StreamExt, stream};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource};
use rustls::pki_types::ServerName;
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use serde_json::json;

use super::certificate::{self, Current};
use crate::operator::Context;
use crate::operator::api::{self, Error, FIELD_MANAGER};

const RETRY: Duration = Duration::from_secs(5);
/// The pause between two passes. Two installs that were given the same configuration would otherwise fight over it
/// without one.
const MIN_INTERVAL: Duration = Duration::from_millis(500);

struct CertificateManager {
    secrets: Api<Secret>,
    secret: String,
    configurations: Api<ValidatingWebhookConfiguration>,
    configuration: String,
}

pub(super) async fn maintain(context: Arc<Context>, secret: String, configuration: String, current: Arc<Current>) {
    let secrets = Api::namespaced(context.client.clone(), &context.namespace);
    let configurations = Api::all(context.client.clone());
    let changes = stream::select(
        api::watch_named("the webhook's Secret", &secrets, &secret).map(drop),
        api::watch_named("the webhook's configuration", &configurations, &configuration).map(drop),
    );
    let mut changes = changes.ready_chunks(64);
    let manager = CertificateManager {
        secrets,
        secret,
        configurations,
        configuration,
    };
    loop {
        match manager.repair(&current).await {
            Ok(()) => _ = changes.next().await,
            // Another replica was quicker.
            Err(error) if error.downcast_ref().and_then(Error::code) == Some(409) => {}
            Err(error) => {
                tracing::warn!(
                    error = format!("{error:#}"),
                    "cannot set up the webhook's certificate; retrying"
                );
                let _ = tokio::time::timeout(RETRY, changes.next()).await;
            }
        }
        tokio::time::sleep(MIN_INTERVAL).await;
    }
}

impl CertificateManager {
    /// Makes one pass: it issues a certificate if the Secret has no usable one, and sets each `caBundle`.
    async fn repair(&self, current: &Current) -> anyhow::Result<()> {
        let Some(configuration) = api::call(self.configurations.get_opt(&self.configuration)).await? else {
            tracing::warn!(
                name = self.configuration,
                "the ValidatingWebhookConfiguration does not exist"
            );
            return Ok(());
        };
        let webhooks = configuration.webhooks.as_deref().unwrap_or_default();
        let hosts: Vec<String> = webhooks.iter().filter_map(host).collect();
        let mut secret = api::call(self.secrets.get_opt(&self.secret)).await?.unwrap_or_default();
        if usable(&secret, &hosts).is_none() {
            secret = self.issue(&secret, &configuration, &hosts).await?;
        }
        let (certified, bundle) = usable(&secret, &hosts).context("the Secret did not keep the new certificate")?;
        current.set(certified);

        let outdated = webhooks
            .iter()
            .filter(|webhook| webhook.client_config.ca_bundle.as_ref() != Some(bundle));
        let repairs: Vec<_> = outdated
            .map(|webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle}}))
            .collect();
        if !repairs.is_empty() {
            let version = &configuration.metadata.resource_version;
            let patch = Patch::Strategic(json!({"metadata": {"resourceVersion": version}, "webhooks": repairs}));
            api::call(
                self.configurations
                    .patch(&self.configuration, &PatchParams::default(), &patch),
            )
            .await?;
            tracing::info!(name = self.configuration, "set the webhook's caBundle");
        }
        Ok(())
    }

    /// Makes a certificate and stores it. It does not expire: the API server trusts it alone, and deleting the Secret
    /// replaces it.
    async fn issue(
        &self,
        old: &Secret,
        owner: &ValidatingWebhookConfiguration,
        hosts: &[String],
    ) -> anyhow::Result<Secret> {
        let issued = rcgen::generate_simple_self_signed(hosts)?;
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": self.secret,
                "resourceVersion": old.metadata.resource_version,
                "ownerReferences": [owner.owner_ref(&())],
            },
            "data": {
                "tls.crt": ByteString(issued.cert.pem().into()),
                "tls.key": ByteString(issued.signing_key.serialize_pem().into()),
            },
        });
        // An apply, because RBAC can confine that to one name and cannot confine a plain create.
        let parameters = PatchParams::apply(FIELD_MANAGER).force();
        let stored = api::call(self.secrets.patch(&self.secret, &parameters, &Patch::Apply(secret))).await?;
        tracing::info!(secret = self.secret, ?hosts, "made the webhook's certificate");
        Ok(stored)
    }
}

/// The name that the API server expects in the certificate.
fn host(webhook: &ValidatingWebhook) -> Option<String> {
    if let Some(service) = &webhook.client_config.service {
        return Some(format!("{}.{}.svc", service.name, service.namespace));
    }
    let url: http::Uri = webhook.client_config.url.as_ref()?.parse().ok()?;
    Some(url.host()?.trim_matches(['[', ']']).to_owned())
}

/// The Secret's certificate, parsed and as PEM, if it has its key and names every host.
fn usable<'a>(secret: &'a Secret, hosts: &[String]) -> Option<(CertifiedKey, &'a ByteString)> {
    let data = secret.data.as_ref()?;
    let pem = data.get("tls.crt")?;
    let certified = certificate::parse(&pem.0, &data.get("tls.key")?.0).ok()?;
    let leaf = ParsedCertificate::try_from(certified.end_entity_cert().ok()?).ok()?;
    for host in hosts {
        rustls::client::verify_server_name(&leaf, &ServerName::try_from(host.as_str()).ok()?).ok()?;
    }
    Some((certified, pem))
}
