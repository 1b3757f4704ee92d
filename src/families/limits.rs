//! An object's limits on requests and connections, and what is amiss with its `global-rate-limit`.

use super::reader::Reader;
use crate::base::diagnostic::{Code, Severity};
use crate::config::limits;
use crate::model::route::access::Limits;
use crate::settings::table::limits::{GLOBAL_RATE_LIMIT, GLOBAL_RATE_LIMIT_KEY, GLOBAL_RATE_LIMIT_WINDOW};

pub fn read(reader: &mut Reader<'_>) -> Limits {
    let settings = reader.settings;
    if settings.value(&GLOBAL_RATE_LIMIT) == 0 {
        reader.warn_unread("global-rate-limit is over 0", "global-rate-limit-");
    } else if settings.value(&GLOBAL_RATE_LIMIT_WINDOW) == 0 {
        let cause = "it has no effect without a window of a second or more, as in ingress-nginx";
        reader.report(
            Severity::Warning,
            Code::NoEffect,
            &GLOBAL_RATE_LIMIT,
            cause,
            "set global-rate-limit-window",
        );
    } else if let Err(cause) = reader.parse_template(&settings.value(&GLOBAL_RATE_LIMIT_KEY)) {
        let cause = format!("{cause}, so it may not tell clients apart");
        reader.report(
            Severity::Warning,
            Code::PartlyIgnored,
            &GLOBAL_RATE_LIMIT_KEY,
            cause,
            "correct it",
        );
    }
    limits::read(settings, &reader.scope)
}
