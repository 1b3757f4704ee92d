//! The timeouts and retries of a rule.

use std::time::Duration;

use super::api::routes::{RetrySpec, RuleSpec};
use super::standing::{Fault, Standing};
use crate::base::diagnostic::Code;
use crate::model::route::proxying::{Proxying, Retries, RetryConditions};
use crate::settings::units::MAX_TIME;

/// As in the CRD.
const USUAL_ATTEMPTS: i64 = 1;
const MAX_ATTEMPTS: i64 = 100;
const USUAL_BACKOFF: Duration = Duration::from_millis(25);

/// What a rule says in place of the `ProxyConfig`.
#[derive(Default)]
pub struct Timing {
    /// Zero is no limit.
    request: Option<Duration>,
    backend_request: Option<Duration>,
    retries: Option<Retries>,
}

impl Timing {
    pub fn read(rule: &RuleSpec, field: &str, standing: &mut Standing) -> Result<Self, Fault> {
        let mut timing = Self::default();
        if let Some(timeouts) = &rule.timeouts {
            timing.request = duration(timeouts.request.as_deref(), &format!("{field}.timeouts.request"))?;
            timing.backend_request = duration(
                timeouts.backend_request.as_deref(),
                &format!("{field}.timeouts.backendRequest"),
            )?;
        }
        if let Some(retry) = &rule.retry {
            timing.retries = Some(retries(retry, &format!("{field}.retry"), standing)?);
        }
        Ok(timing)
    }

    pub fn apply(&self, proxying: &mut Proxying) {
        let timeouts = &mut proxying.timeouts;
        timeouts.total = self.request.filter(|limit| !limit.is_zero());
        timeouts.each_try = self.backend_request.filter(|limit| !limit.is_zero());
        // The limits on silence must not cut short what the rule allows.
        if self.request.is_some() || self.backend_request.is_some() {
            let allowed = timeouts.each_try.or(timeouts.total).unwrap_or(MAX_TIME);
            // A second more, so that the rule's timer is the one that fires.
            timeouts.read = timeouts.read.max(allowed + Duration::from_secs(1));
            timeouts.send = timeouts.send.max(allowed + Duration::from_secs(1));
        }
        if let Some(retries) = &self.retries {
            proxying.retries = retries.clone();
            // A body that has been streamed cannot be sent again.
            proxying.buffer_request |= !retries.on.statuses.is_empty();
        }
    }
}

fn retries(spec: &RetrySpec, field: &str, standing: &mut Standing) -> Result<Retries, Fault> {
    let attempts = spec.attempts.unwrap_or(USUAL_ATTEMPTS).max(0);
    if attempts > MAX_ATTEMPTS {
        let cause = format!("at most {MAX_ATTEMPTS} are made");
        standing.warn(Code::PartlyIgnored, &format!("{field}.attempts"), cause, "lower it");
    }
    let backoff = duration(spec.backoff.as_deref(), &format!("{field}.backoff"))?;
    Ok(Retries {
        on: RetryConditions {
            error: true,
            timeout: true,
            statuses: if attempts > 0 { spec.codes.clone() } else { Vec::new() },
            statuses_are_refusals: true,
            ..RetryConditions::default()
        },
        tries: attempts.min(MAX_ATTEMPTS) as u64 + 1,
        deadline: Duration::ZERO,
        backoff: Some(backoff.unwrap_or(USUAL_BACKOFF)),
    })
}

fn duration(text: Option<&str>, field: &str) -> Result<Option<Duration>, Fault> {
    let Some(text) = text else { return Ok(None) };
    match humantime::parse_duration(text) {
        Ok(time) => Ok(Some(time.min(MAX_TIME))),
        Err(_) => Err(Fault::unsupported(
            field,
            format!("{text:?} is not a duration"),
            "write one such as 500ms or 1m30s",
        )),
    }
}
