//! The parts of a route that follow from settings alone: timeouts, buffers, retries and replies.

use super::limits::statuses;
use super::profile::Profile;
use super::telemetry;
use crate::model::route::Program;
use crate::model::route::proxying::{MAX_IN_MEMORY, Proxying, ResponseBuffering, Retries, Timeouts};
use crate::model::route::request_headers::RequestHeaders;
use crate::model::route::response_headers::ResponseHeaders;
use crate::model::route::steps::Step;
use crate::model::route::{BodyLimits, Replies, Route};
use crate::settings::Settings;
use crate::settings::table::clients::CLIENT_BODY_TIMEOUT;
use crate::settings::table::responses::*;
use crate::settings::table::upstream::*;

pub fn body_limits(settings: Settings<'_>) -> BodyLimits {
    BodyLimits {
        max_size: settings.value(&PROXY_BODY_SIZE),
        buffer_size: settings.value(&CLIENT_BODY_BUFFER_SIZE).min(MAX_IN_MEMORY),
        timeout: settings.value(&CLIENT_BODY_TIMEOUT),
    }
}

/// How a route proxies under these settings.
pub fn proxying(settings: Settings<'_>, profile: &Profile) -> Proxying {
    let mut on = settings.value(&PROXY_NEXT_UPSTREAM);
    on.non_idempotent |= settings.value(&RETRY_NON_IDEMPOTENT);
    Proxying {
        headers: profile.request_headers.clone(),
        timeouts: Timeouts {
            connect: settings.value(&PROXY_CONNECT_TIMEOUT),
            read: settings.value(&PROXY_READ_TIMEOUT),
            send: settings.value(&PROXY_SEND_TIMEOUT),
            ..Timeouts::default()
        },
        retries: Retries {
            on,
            tries: settings.value(&PROXY_NEXT_UPSTREAM_TRIES),
            deadline: settings.value(&PROXY_NEXT_UPSTREAM_TIMEOUT),
            backoff: None,
        },
        buffer_request: settings.value(&PROXY_REQUEST_BUFFERING),
        response_buffering: ResponseBuffering {
            enabled: settings.value(&PROXY_BUFFERING),
            is_unsaid: false,
            memory: settings
                .value(&PROXY_BUFFER_SIZE)
                .saturating_mul(settings.value(&PROXY_BUFFERS_NUMBER))
                .min(MAX_IN_MEMORY),
            disk: settings.value(&PROXY_MAX_TEMP_FILE_SIZE),
        },
        tls: profile.backend_tls.clone(),
        hidden_headers: profile.hidden_headers.clone(),
        ..Proxying::default()
    }
}

/// How nginx proxies where ingress-nginx's template says nothing, whatever the global settings are.
pub fn nginx_proxying(profile: &Profile, headers: RequestHeaders) -> Proxying {
    let Proxying { timeouts, retries, .. } = Proxying::as_nginx();
    let mut proxying = Proxying {
        headers,
        timeouts,
        retries,
        ..proxying(profile.settings(), profile)
    };
    proxying.response_buffering.is_unsaid = true;
    proxying
}

pub fn replies(settings: Settings<'_>) -> Replies {
    Replies {
        default_type: settings.get(&DEFAULT_TYPE).cloned(),
        relative_redirects: settings.value(&RELATIVE_REDIRECTS)
            || settings.fields.get(&RELATIVE_REDIRECTS) == Some(&true),
        port_in_redirects: settings.value(&USE_PORT_IN_REDIRECTS),
    }
}

/// Makes a program with only what nginx's `http` block gives a location that says nothing itself.
pub fn bare_program(profile: &Profile) -> Program {
    let settings = profile.settings();
    Program {
        body: body_limits(settings),
        access: profile.lists.blocked_only(),
        response_headers: ResponseHeaders {
            hsts: None,
            ..profile.response_headers.clone()
        },
        limits: statuses(settings),
        filters: profile.compression.clone(),
        replies: replies(settings),
        observation: telemetry::route(&settings, false),
        ..Program::default()
    }
}

/// Makes a copy of a route that runs this step in place of its script, its firewall and its backend.
pub fn only_answering(route: &Route, step: Step) -> Route {
    let mut route = route.clone();
    route.script = vec![step];
    route.firewall = None;
    route.proxying = None;
    route
}
