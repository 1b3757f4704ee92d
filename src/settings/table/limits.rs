//! Limits on requests, connections and bandwidth.

use ipnet::IpNet;

use crate::base::key::Key;
use crate::model::limit_store::StoreAddress;
use crate::script::template::Template;
use crate::settings::declaration::OnInvalid::{Close, Ignore, Refuse};
use crate::settings::declaration::Risk::{High, Low, Medium};
use crate::settings::declaration::{key, settings};
use crate::settings::kinds::{Bool, Count, List, OBJECT, OPEN_TEMPLATE, RANGE, Status, TEXT, Text};

const MAX_WINDOW_SECONDS: u64 = 366 * 24 * 3600;
const REFUSAL: Status = Status {
    expects: "a status from 400 to 599",
    pattern: "^[45][0-9][0-9]$",
    allows: |status| (400..600).contains(&status),
};
const RATE: Count = Count(0, 1_000_000_000);
const WINDOW: Text<u64> = Text::new("a time such as 30s, 1m or 1h", parse_window);
const STORE: Text<StoreAddress> =
    Text::new("a URL such as redis://valkey:6379", StoreAddress::parse).matching("^[A-Za-z]+://[^@?]+$");

/// The whole seconds of a duration as Go writes it.
fn parse_window(text: &str) -> Result<u64, String> {
    let time = humantime::parse_duration(text).map_err(|_| format!("{text:?} is not a time with a unit"))?;
    if time.as_secs() > MAX_WINDOW_SECONDS {
        return Err(format!("{text:?} is longer than 366 days"));
    }
    Ok(time.as_secs())
}

settings! {
    /// Requests a second for each client, Ingress and replica. 0 is off.
    LIMIT_RPS: Count = RATE, key("limit-rps").default("0").annotation(Low, Refuse).guard();
    /// Requests a minute for each client, Ingress and replica. 0 is off.
    LIMIT_RPM: Count = RATE, key("limit-rpm").default("0").annotation(Low, Refuse).guard();
    /// A burst of the rate times this is served without delay.
    LIMIT_BURST_MULTIPLIER: Count = Count(0, 1_000_000), key("limit-burst-multiplier").default("5").annotation(Low, Ignore).guard();
    /// Requests in flight for each client, Ingress and replica. 0 is off.
    LIMIT_CONNECTIONS: Count = RATE, key("limit-connections").default("0").annotation(Low, Refuse).guard();
    /// Clients exempt from limit-rps, limit-rpm and limit-connections.
    LIMIT_ALLOWLIST: List<Text<IpNet>> = List(RANGE), key("limit-allowlist").annotation(Low, Refuse).guard();
    /// The same, unless limit-allowlist is set.
    LIMIT_WHITELIST: List<Text<IpNet>> = List(RANGE), key("limit-whitelist").annotation(Low, Refuse).not_in_policy().guard();
    /// KiB a second for each response, where it is buffered. 0 is off.
    LIMIT_RATE: Count = RATE, key("limit-rate").default("0").annotation(Low, Ignore).route_field("limitRate").guard();
    /// KiB of a response that are sent before limit-rate holds.
    LIMIT_RATE_AFTER: Count = RATE, key("limit-rate-after").default("0").annotation(Low, Ignore).route_field("limitRateAfter").guard();
    /// The answer to a request over limit-rps or limit-rpm.
    LIMIT_REQ_STATUS_CODE: Status = REFUSAL, key("limit-req-status-code").default("503").route_field("limitReqStatusCode");
    /// The answer to a request over limit-connections.
    LIMIT_CONN_STATUS_CODE: Status = REFUSAL, key("limit-conn-status-code").default("503").route_field("limitConnStatusCode");
    /// What tells clients apart for the three limits. A request for which it is empty is not limited.
    LIMIT_CONN_ZONE_VARIABLE: Text<Template> = OPEN_TEMPLATE,
        key("limit-conn-zone-variable").default("$binary_remote_addr").field("limitConnZoneVariable").guard();

    /// Makes limit-rps and limit-rpm count the requests of all replicas together.
    LIMIT_ACROSS_REPLICAS: Bool = Bool,
        key("limit-across-replicas").default("false").route_field("limitAcrossReplicas").not_in_config_map();
    /// Requests in each global-rate-limit-window for each key and Ingress, over all replicas. 0 is off.
    GLOBAL_RATE_LIMIT: Count = RATE, key("global-rate-limit").default("0").annotation(Low, Refuse).guard();
    /// The sliding window of global-rate-limit, in whole seconds. Without one there is no limit.
    GLOBAL_RATE_LIMIT_WINDOW: Text<u64> = WINDOW, key("global-rate-limit-window").annotation(Low, Close).guard();
    /// Text and variables that tell clients apart for global-rate-limit. Where it is empty, the client's address does.
    GLOBAL_RATE_LIMIT_KEY: Text<String> = TEXT, key("global-rate-limit-key").default("$remote_addr").annotation(High, Close).guard();
    /// Clients exempt from global-rate-limit.
    GLOBAL_RATE_LIMIT_IGNORED_CIDRS: List<Text<IpNet>> = List(RANGE),
        key("global-rate-limit-ignored-cidrs").annotation(Medium, Refuse).guard();
    /// The answer to a request over global-rate-limit.
    GLOBAL_RATE_LIMIT_STATUS_CODE: Status = REFUSAL,
        key("global-rate-limit-status-code").default("429").route_field("globalRateLimitStatusCode");
    /// The Valkey or Redis server through which replicas share their counts, as redis://host:port/database, or rediss:// for TLS. Unset, each replica enforces its share of a limit.
    RATE_LIMIT_STORE: Text<StoreAddress> = STORE, key("rate-limit-store").field("rateLimitStore").not_in_config_map();
    /// A Secret for rateLimitStore, with any of the keys password, username and ca.crt.
    RATE_LIMIT_STORE_SECRET: Text<Key> = OBJECT, key("rate-limit-store-secret").field("rateLimitStoreSecret").not_in_config_map();
}
