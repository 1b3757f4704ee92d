//! Limits on requests and connections.

use crate::base::diagnostic::{Code, Diagnostic};
use crate::model::route::access::{ConnectionLimit, Limits, RequestLimit, SharedLimit, SharedRule, Zone};
use crate::script::template::Template;
use crate::settings::Settings;
use crate::settings::table::limits::*;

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
    limits.shared.extend(window(settings, scope));
    for (setting, suffix, seconds) in [(&LIMIT_RPS, "rps", 1), (&LIMIT_RPM, "rpm", 60)] {
        let rate = settings.value(setting);
        let burst = rate * settings.value(&LIMIT_BURST_MULTIPLIER);
        if rate == 0 {
            continue;
        }
        let (zone, rate_per_1000s) = (zone(suffix), rate * 1000 / seconds);
        if settings.value(&LIMIT_ACROSS_REPLICAS) {
            limits.shared.push(SharedLimit {
                zone,
                rule: SharedRule::Bucket { rate_per_1000s, burst },
            });
        } else {
            limits.requests.push(RequestLimit {
                zone,
                rate_per_1000s,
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

/// `global-rate-limit`, if it is on. A key that does not parse is empty, and `families` says so.
fn window(settings: Settings<'_>, scope: &str) -> Option<SharedLimit> {
    let (most, seconds) = (
        settings.value(&GLOBAL_RATE_LIMIT),
        *settings.get(&GLOBAL_RATE_LIMIT_WINDOW)?,
    );
    if most == 0 || seconds == 0 {
        return None;
    }
    Some(SharedLimit {
        zone: Zone {
            name: format!("{scope}/window").into(),
            key: Template::parse_with(&settings.value(&GLOBAL_RATE_LIMIT_KEY), &|_| true).unwrap_or_default(),
            exempt: settings.value(&GLOBAL_RATE_LIMIT_IGNORED_CIDRS).into(),
        },
        rule: SharedRule::Window {
            most,
            seconds,
            status: settings.value(&GLOBAL_RATE_LIMIT_STATUS_CODE),
        },
    })
}

pub fn check_store(settings: Settings<'_>, warnings: &mut Vec<Diagnostic>) {
    if settings.get(&RATE_LIMIT_STORE_SECRET).is_some() && settings.get(&RATE_LIMIT_STORE).is_none() {
        let (field, cause) = ("spec.rateLimitStoreSecret", "it has no effect without rateLimitStore");
        warnings.push(Diagnostic::warning(
            Code::NoEffect,
            field,
            cause,
            "set that, or remove it",
        ));
    }
}
