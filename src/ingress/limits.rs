//! Limits on requests and connections.

use crate::model::access::{ConnectionLimit, Limits, RequestLimit, Zone};
use crate::model::key::Key;
use crate::settings::Settings;
use crate::settings::table::auth::*;

pub fn statuses(settings: Settings<'_>) -> Limits {
    Limits {
        request_status: settings.value(&LIMIT_REQ_STATUS_CODE),
        connection_status: settings.value(&LIMIT_CONN_STATUS_CODE),
        ..Limits::default()
    }
}

pub fn read(settings: Settings<'_>, ingress: &Key) -> Limits {
    let zone = |suffix| Zone {
        name: format!("{ingress}/{suffix}").into(),
        key: settings.value(&LIMIT_CONN_ZONE_VARIABLE),
        exempt: settings.get(&LIMIT_ALLOWLIST).or(settings.get(&LIMIT_WHITELIST)).cloned().unwrap_or_default().into(),
    };
    let mut limits = statuses(settings);
    for (setting, suffix, seconds) in [(&LIMIT_RPS, "rps", 1), (&LIMIT_RPM, "rpm", 60)] {
        let rate = settings.value(setting);
        let burst = rate * settings.value(&LIMIT_BURST_MULTIPLIER);
        let limit =
            || RequestLimit { zone: zone(suffix), rate_per_1000s: rate * 1000 / seconds, burst, delay_after: burst };
        limits.requests.extend((rate > 0).then(limit));
    }
    let most = settings.value(&LIMIT_CONNECTIONS);
    limits.connections.extend((most > 0).then(|| ConnectionLimit { zone: zone("conn"), most }));
    limits
}
