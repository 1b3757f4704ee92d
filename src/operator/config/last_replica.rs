//! Nothing updates a status while no replica runs, so the last one to stop takes `Ready` back.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::{ListParams, PostParams};
use serde::Deserialize;

use super::{conditions, configs, install_name};
use crate::operator::api::Error;
use crate::operator::{Context, leases};
use crate::settings::status::ProxyConfigStatus;

const DEADLINE: Duration = Duration::from_secs(3);

/// Call it once this replica's own Lease is gone. Of several replicas that stop together, the last then sees none.
pub async fn sign_off(context: &Context) {
    let outcome = tokio::time::timeout(DEADLINE, take_ready_back(context)).await;
    if let Err(error) = outcome.unwrap_or_else(|late| Err(late.into())) {
        tracing::warn!(%error, "cannot tell the ProxyConfig that this replica has stopped");
    }
}

async fn take_ready_back(context: &Context) -> Result<(), Error> {
    // The statuses are read first. A replica that starts after the look at the Leases has then not written yet, or
    // its write makes this one conflict.
    let api = configs(context);
    let objects = api.list(&ListParams::default()).await?;
    if leases::has_members(context).await? {
        return Ok(());
    }
    for mut object in objects {
        let stored = ProxyConfigStatus::deserialize(&object.data["status"]).unwrap_or_default();
        if stored.controller != Some(install_name(context)) {
            continue;
        }
        object.data["status"] = serde_json::to_value(conditions::without_replicas(&stored))?;
        let written = api
            .replace_status(&object.name_any(), &PostParams::default(), &object)
            .await;
        match written.map_err(Error::from) {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
