//! Leader election. Every write names the version that it read, so two replicas cannot both win.

use std::future::ready;
use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::PostParams;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::{LeaseObservation, RELEASE_DEADLINE, RETRY, note_failure};
use crate::operator::api::{self, Error};
use crate::operator::{Context, Election, metrics};

/// Competes for the Lease until `stop`, then hands it on.
pub async fn campaign(context: Arc<Context>, elected: watch::Sender<bool>, stop: CancellationToken) {
    let leases = Api::namespaced(context.client.clone(), &context.namespace);
    let mut candidate = Candidate {
        leases,
        election: &context.options.election,
        elected,
        rival: None,
    };
    stop.run_until_cancelled(candidate.compete()).await;
    candidate.announce(false);
    if let Ok(Err(error)) = timeout(RELEASE_DEADLINE, candidate.release()).await {
        tracing::warn!(%error, "cannot release the election Lease; it will expire");
    }
}

struct Candidate<'a> {
    leases: Api<Lease>,
    election: &'a Election,
    elected: watch::Sender<bool>,
    rival: Option<LeaseObservation>,
}

impl Candidate<'_> {
    async fn compete(&mut self) {
        let election = self.election;
        let period = election.ttl / 3;
        // The watch makes a handover immediate. Without it, polling still finds out.
        let held_by_us = |lease: &Option<Lease>| lease.as_ref().and_then(holder) == Some(&election.identity);
        let mut news = api::watch_named("the election Lease", &self.leases, &election.id)
            .filter(|lease| ready(!held_by_us(lease)));
        let mut leading_until = None;
        let mut failing = false;
        loop {
            let began = Instant::now();
            let attempt = timeout(period, self.attempt())
                .await
                .unwrap_or_else(|late| Err(late.into()));
            note_failure(&mut failing, &election.id, &attempt);
            // An attempt takes a period at most, so a leader that cannot renew steps down before a rival may start.
            let next = match attempt {
                Ok(won) => {
                    leading_until = if won { Some(began + period * 2) } else { None };
                    self.rival
                        .as_ref()
                        .map_or(began + period, |rival| rival.expires.min(began + period))
                }
                Err(_) => Instant::now() + RETRY.min(period / 2),
            };
            self.announce(leading_until.is_some_and(|until| next <= until));
            tokio::select! {
                () = sleep_until(next) => {}
                Some(_) = news.next() => {}
            }
        }
    }

    /// Takes or renews the Lease if it may. Returns whether this replica holds it.
    async fn attempt(&mut self) -> Result<bool, Error> {
        let Election { id, identity, ttl, .. } = self.election;
        let mut lease = self.leases.get_opt(id).await?.unwrap_or_default();
        let ours = holder(&lease) == Some(identity);
        let previous = self.rival.take();
        if holder(&lease).is_some() && !ours {
            self.rival = Some(LeaseObservation::new(&lease, previous.as_ref()));
        }
        if self.rival.as_ref().is_some_and(LeaseObservation::holds) {
            return Ok(false);
        }

        let now = Some(MicroTime(Timestamp::now()));
        let spec = lease.spec.get_or_insert_default();
        if !ours {
            spec.holder_identity = Some(identity.clone());
            spec.acquire_time = now.clone();
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = ttl.as_secs().try_into().ok();
        let written = match lease.metadata.name.replace(id.clone()) {
            Some(_) => self.leases.replace(id, &PostParams::default(), &lease).await,
            None => self.leases.create(&PostParams::default(), &lease).await,
        };
        match written.map_err(Error::from) {
            Err(error) if error.code() == Some(409) && !ours => Ok(false),
            Err(error) => Err(error),
            Ok(_) => {
                self.rival = None;
                Ok(true)
            }
        }
    }

    /// Gives the Lease up. Its duration stays, so that a second install sees this one as alive during the handover.
    async fn release(&self) -> kube::Result<()> {
        let Some(mut lease) = self.leases.get_opt(&self.election.id).await? else {
            return Ok(());
        };
        if holder(&lease) == Some(&self.election.identity) {
            lease.spec.get_or_insert_default().holder_identity = None;
            self.leases
                .replace(&self.election.id, &PostParams::default(), &lease)
                .await?;
        }
        Ok(())
    }

    fn announce(&self, leading: bool) {
        if *self.elected.borrow() == leading {
            return;
        }
        self.elected.send_replace(leading);
        tracing::info!(
            lease = self.election.id,
            "{} leading",
            if leading { "started" } else { "stopped" }
        );
        metrics::leading(&self.election.id, leading);
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease
        .spec
        .as_ref()?
        .holder_identity
        .as_ref()
        .filter(|holder| !holder.is_empty())
}
