//! Timeouts, buffers and retries.

use super::profile::Profile;
use crate::model::proxying::{MOST_IN_MEMORY, Proxying, ResponseBuffering, Retries, Timeouts};
use crate::model::route::BodyLimits;
use crate::settings::Settings;
use crate::settings::table::clients::CLIENT_BODY_TIMEOUT;
use crate::settings::table::upstream::*;

pub fn body_limits(settings: Settings<'_>) -> BodyLimits {
    BodyLimits {
        max_size: settings.value(&PROXY_BODY_SIZE),
        buffer_size: settings.value(&CLIENT_BODY_BUFFER_SIZE).min(MOST_IN_MEMORY),
        timeout: settings.value(&CLIENT_BODY_TIMEOUT),
    }
}

/// It has no destination yet.
pub fn proxying(settings: Settings<'_>, profile: &Profile) -> Proxying {
    let mut on = settings.value(&PROXY_NEXT_UPSTREAM);
    on.non_idempotent |= settings.value(&RETRY_NON_IDEMPOTENT);
    Proxying {
        headers: profile.request_headers.clone(),
        timeouts: Timeouts {
            connect: settings.value(&PROXY_CONNECT_TIMEOUT),
            read: settings.value(&PROXY_READ_TIMEOUT),
            send: settings.value(&PROXY_SEND_TIMEOUT),
        },
        retries: Retries {
            on,
            tries: settings.value(&PROXY_NEXT_UPSTREAM_TRIES),
            deadline: settings.value(&PROXY_NEXT_UPSTREAM_TIMEOUT),
        },
        buffer_request: settings.value(&PROXY_REQUEST_BUFFERING),
        response_buffering: ResponseBuffering {
            enabled: settings.value(&PROXY_BUFFERING),
            memory: settings
                .value(&PROXY_BUFFER_SIZE)
                .saturating_mul(settings.value(&PROXY_BUFFERS_NUMBER))
                .min(MOST_IN_MEMORY),
            disk: settings.value(&PROXY_MAX_TEMP_FILE_SIZE),
        },
        tls: profile.backend_tls.clone(),
        hidden_headers: profile.hidden_headers.clone(),
        ..Proxying::default()
    }
}
