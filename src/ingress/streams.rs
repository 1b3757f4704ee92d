//! The settings of streams, and an Ingress's wish for passthrough.

use std::sync::Arc;
use std::time::Duration;

use super::reader::Reader;
use crate::model::diagnostic::Severity;
use crate::model::observe::LogDestination;
use crate::model::stream_log::StreamLog;
use crate::model::streams::{Streams, Transport};
use crate::settings::Settings;
use crate::settings::table::clients::PROXY_PROTOCOL_HEADER_TIMEOUT;
use crate::settings::table::streams::*;
use crate::settings::table::telemetry::{ACCESS_LOG_PATH, DISABLE_ACCESS_LOG};
use crate::settings::table::upstream::PROXY_CONNECT_TIMEOUT;
use crate::settings::units::LONGEST_TIME;

pub fn global(settings: Settings<'_>) -> Streams {
    let or_no_limit = |time: Duration| if time.is_zero() { LONGEST_TIME } else { time };
    let declared = Transport::ALL.into_iter().flat_map(|transport| settings.value(services(transport)));
    let is_logged = !settings.value(&DISABLE_ACCESS_LOG) && !settings.value(&DISABLE_STREAM_ACCESS_LOG);
    let path = settings.value(&STREAM_ACCESS_LOG_PATH).or(settings.value(&ACCESS_LOG_PATH));
    Streams {
        services: declared.map(|service| (service.port, Arc::new(service))).collect(),
        proxy_header_timeout: settings.value(&PROXY_PROTOCOL_HEADER_TIMEOUT),
        connect_timeout: settings.value(&PROXY_CONNECT_TIMEOUT),
        idle_timeout: or_no_limit(settings.value(&PROXY_STREAM_TIMEOUT)),
        responses: settings.value(&PROXY_STREAM_RESPONSES),
        tries: match (settings.value(&PROXY_STREAM_NEXT_UPSTREAM), settings.value(&PROXY_STREAM_NEXT_UPSTREAM_TRIES)) {
            (false, _) => 1,
            (true, 0) => usize::MAX,
            (true, tries) => tries as usize,
        },
        retry_timeout: or_no_limit(settings.value(&PROXY_STREAM_NEXT_UPSTREAM_TIMEOUT)),
        log: is_logged.then(|| StreamLog {
            format: settings.value(&LOG_FORMAT_STREAM),
            destination: path.unwrap_or(LogDestination::Stdout),
        }),
    }
}

pub fn wants_passthrough(reader: &mut Reader<'_>) -> bool {
    let (asks, may) = (reader.settings.value(&SSL_PASSTHROUGH), reader.settings.value(&ENABLE_SSL_PASSTHROUGH));
    if asks && !may {
        let cause = "passthrough is not enabled, so TLS is terminated here";
        reader.report(Severity::Warning, &SSL_PASSTHROUGH, cause, "set enableSSLPassthrough in the ProxyConfig");
    }
    asks && may
}
