//! The settings of TCP and UDP services.

use std::sync::Arc;
use std::time::Duration;

use crate::model::observe::LogDestination;
use crate::model::stream_log::StreamLog;
use crate::model::streams::{StreamService, Streams, Transport};
use crate::settings::Settings;
use crate::settings::table::clients::PROXY_PROTOCOL_HEADER_TIMEOUT;
use crate::settings::table::streams::*;
use crate::settings::table::telemetry::{ACCESS_LOG_PATH, DISABLE_ACCESS_LOG};
use crate::settings::table::upstream::PROXY_CONNECT_TIMEOUT;
use crate::settings::units::MAX_TIME;

pub fn stream_services(settings: Settings<'_>) -> Vec<Arc<StreamService>> {
    Transport::ALL
        .into_iter()
        .flat_map(|transport| settings.value(services(transport)))
        .map(Arc::new)
        .collect()
}

/// Reads the settings that all TCP and UDP services share.
pub fn global(settings: Settings<'_>) -> Streams {
    let or_no_limit = |time: Duration| if time.is_zero() { MAX_TIME } else { time };
    let is_logged = !settings.value(&DISABLE_ACCESS_LOG) && !settings.value(&DISABLE_STREAM_ACCESS_LOG);
    let path = settings
        .value(&STREAM_ACCESS_LOG_PATH)
        .or(settings.value(&ACCESS_LOG_PATH));
    Streams {
        proxy_header_timeout: settings.value(&PROXY_PROTOCOL_HEADER_TIMEOUT),
        connect_timeout: settings.value(&PROXY_CONNECT_TIMEOUT),
        idle_timeout: or_no_limit(settings.value(&PROXY_STREAM_TIMEOUT)),
        responses: settings.value(&PROXY_STREAM_RESPONSES),
        tries: match (
            settings.value(&PROXY_STREAM_NEXT_UPSTREAM),
            settings.value(&PROXY_STREAM_NEXT_UPSTREAM_TRIES),
        ) {
            (false, _) => 1,
            (true, 0) => usize::MAX,
            (true, tries) => tries as usize,
        },
        retry_timeout: or_no_limit(settings.value(&PROXY_STREAM_NEXT_UPSTREAM_TIMEOUT)),
        log: if is_logged {
            Some(StreamLog {
                format: settings.value(&LOG_FORMAT_STREAM),
                destination: path.unwrap_or(LogDestination::Stdout),
            })
        } else {
            None
        },
    }
}
