//! Limits on requests and connections.

use crate::model::route::access::{ConnectionLimit, Limits, RequestLimit, Zone};
use crate::settings::Settings;
use crate::settings::table::auth::*;

/// Makes `Limits` that limit nothing yet, and have only the statuses with which a limit rejects.
pub fn statuses(settings: Settings<'_>) -> Limits {
    Limits {
        request_status: settings.value(&LIMIT_REQ_STATUS_CODE),
        connection_status: settings.value(&LIMIT_CONN_STATUS_CODE),
        ..Limits::default()
    }
}

/// Reads the limits on requests and connections. All routes of one `scope` share their counters.
pub fn read(settings: Settings<'_>, scope: &str) -> Limits {
    let zone = |suffix| Zone {
        name: format!("{scope}/{suffix}").into(),
        key: settings.value(&LIMIT_CONN_ZONE_VARIABLE),
        exempt: settings
            .get(&LIMIT_ALLOWLIST)
            .or(settings.get(&LIMIT_WHITELIST))
            .cloned()
            .unwrap_or_default()
            .into(),
    };
    let mut limits = statuses(settings);
    for (setting, suffix, seconds) in [(&LIMIT_RPS, "rps", 1), (&LIMIT_RPM, "rpm", 60)] {
        let rate = settings.value(setting);
        let burst = rate * settings.value(&LIMIT_BURST_MULTIPLIER);
        if rate > 0 {
            limits.requests.push(RequestLimit {
                zone: zone(suffix),
                rate_per_1000s: rate * 1000 / seconds,
                burst,
                delay_after: burst,
            });
        }
    }
    let most = settings.value(&LIMIT_CONNECTIONS);
    if most > 0 {
        limits.connections.push(ConnectionLimit {
            zone: zone("conn"),
            most,
        });
    }
    limits
}
