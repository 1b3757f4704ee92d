//! Which backend and endpoint take a request, and in which protocol.

use super::{BASIC_CHARS, REGEX_CHARS, URL_CHARS, VARIABLE_CHARS};
use crate::base::pattern::Pattern;
use crate::settings::declaration::OnInvalid::{Ignore, Refuse};
use crate::settings::declaration::Risk::{High, Low, Medium};
use crate::settings::declaration::{key, settings};
use crate::settings::kinds::{ANY_COUNT, Bool, Choice, Count, Integer, Switch, TEXT, Text};

const ALGORITHMS: Choice = Choice::exactly(&[
    "round_robin",
    "ewma",
    "chash",
    "chashsubset",
    "sticky_balanced",
    "sticky_persistent",
]);
const PATTERN: Text<Pattern> = Text::new("a regex", |text| Pattern::new(text, false));

settings! {
    /// The backend's protocol.
    BACKEND_PROTOCOL: Choice = Choice::any_case(&["HTTP", "HTTPS", "AUTO_HTTP", "GRPC", "GRPCS", "FCGI"]),
        key("backend-protocol").default("HTTP").annotation(Low, Ignore);
    /// The HTTP version spoken upstream.
    PROXY_HTTP_VERSION: Choice = Choice::exactly(&["1.0", "1.1"]),
        key("proxy-http-version").default("1.1").annotation(Low, Ignore).route_field("proxyHTTPVersion");
    /// The Connection header sent upstream, on upgrades too.
    CONNECTION_PROXY_HEADER: Choice = Choice::exactly(&["close", "keep-alive"]), key("connection-proxy-header").annotation(Low, Refuse);

    /// How endpoints are chosen. Only round_robin and ewma work alone. The oldest Ingress of a Service port decides.
    LOAD_BALANCE: Choice = ALGORITHMS,
        key("load-balance").default("round_robin").annotation(Low, Refuse).route_field("loadBalance");
    /// Sends to the Service's cluster IP instead of its pods.
    SERVICE_UPSTREAM: Bool = Bool, key("service-upstream").default("false").annotation(Low, Ignore).route_field("serviceUpstream");
    /// Text and variables whose value is hashed to an endpoint. It beats load-balance.
    UPSTREAM_HASH_BY: Text<String> = TEXT, key("upstream-hash-by").annotation(High, Refuse).check(VARIABLE_CHARS);
    /// Hashes to a subset of endpoints, and picks one of those at random.
    UPSTREAM_HASH_BY_SUBSET: Bool = Bool, key("upstream-hash-by-subset").default("false").annotation(Low, Refuse);
    /// Endpoints in each subset. 0 is 3.
    UPSTREAM_HASH_BY_SUBSET_SIZE: Count = ANY_COUNT, key("upstream-hash-by-subset-size").default("3").annotation(Low, Refuse);

    /// Keeps a client on one endpoint with a cookie. It beats upstream-hash-by and load-balance.
    AFFINITY: Choice = Choice::exactly(&["cookie"]), key("affinity").annotation(Low, Ignore);
    /// balanced moves some clients when endpoints are added; persistent moves none.
    AFFINITY_MODE: Choice = Choice::exactly(&["balanced", "persistent"]), key("affinity-mode").default("balanced").annotation(Medium, Ignore);
    /// On a canary: legacy leaves its clients without affinity.
    AFFINITY_CANARY_BEHAVIOR: Choice = Choice::exactly(&["sticky", "legacy"]),
        key("affinity-canary-behavior").default("sticky").annotation(Low, Ignore).not_in_policy();
    /// The affinity cookie's name.
    SESSION_COOKIE_NAME: Text<String> = TEXT,
        key("session-cookie-name").default("INGRESSCOOKIE").annotation(Medium, Ignore).check(BASIC_CHARS);
    /// The affinity cookie's Path. Unset, it is the Ingress path.
    SESSION_COOKIE_PATH: Text<String> = TEXT, key("session-cookie-path").annotation(Medium, Ignore).check(URL_CHARS);
    /// The affinity cookie's Domain.
    SESSION_COOKIE_DOMAIN: Text<String> = TEXT, key("session-cookie-domain").annotation(Medium, Ignore).check(BASIC_CHARS);
    /// Seconds until the affinity cookie's Expires.
    SESSION_COOKIE_EXPIRES: Integer = Integer, key("session-cookie-expires").annotation(Medium, Ignore);
    /// The affinity cookie's Max-Age.
    SESSION_COOKIE_MAX_AGE: Integer = Integer, key("session-cookie-max-age").annotation(Medium, Ignore);
    /// The affinity cookie's SameSite. As in ingress-nginx, another letter case sets none.
    SESSION_COOKIE_SAMESITE: Choice = Choice::exactly(&["None", "Lax", "Strict"]), key("session-cookie-samesite").annotation(Low, Ignore);
    /// Leaves SameSite=None out for the browsers that mishandle it.
    SESSION_COOKIE_CONDITIONAL_SAMESITE_NONE: Bool = Bool,
        key("session-cookie-conditional-samesite-none").default("false").annotation(Low, Ignore);
    /// Marks the affinity cookie Secure on HTTP too.
    SESSION_COOKIE_SECURE: Bool = Bool, key("session-cookie-secure").default("false").annotation(Low, Ignore);
    /// After a failed try, moves the client's cookie to the endpoint that took the retry.
    SESSION_COOKIE_CHANGE_ON_FAILURE: Bool = Bool, key("session-cookie-change-on-failure").default("false").annotation(Low, Ignore);

    /// Makes the Ingress a canary of the one with the same host and path, whose other annotations apply.
    CANARY: Bool = Bool, key("canary").default("false").annotation(Low, Ignore).not_in_policy();
    /// A request header whose value always or never decides.
    CANARY_BY_HEADER: Text<String> = TEXT, key("canary-by-header").annotation(Medium, Ignore).not_in_policy().check(BASIC_CHARS);
    /// The value of that header which chooses the canary, in place of always and never.
    CANARY_BY_HEADER_VALUE: Text<String> = TEXT, key("canary-by-header-value").annotation(Medium, Ignore).not_in_policy().check(BASIC_CHARS);
    /// A regex for that value, unless canary-by-header-value is set.
    CANARY_BY_HEADER_PATTERN: Text<Pattern> = PATTERN,
        key("canary-by-header-pattern").annotation(Medium, Ignore).not_in_policy().check(REGEX_CHARS).spaces_count();
    /// A cookie whose value always or never decides, after the header.
    CANARY_BY_COOKIE: Text<String> = TEXT, key("canary-by-cookie").annotation(Medium, Ignore).not_in_policy().check(BASIC_CHARS);
    /// The canary's share of the other requests, out of canary-weight-total.
    CANARY_WEIGHT: Count = ANY_COUNT, key("canary-weight").default("0").annotation(Low, Ignore).not_in_policy();
    /// Less than 100 counts as 100.
    CANARY_WEIGHT_TOTAL: Count = ANY_COUNT, key("canary-weight-total").default("100").annotation(Low, Ignore).not_in_policy();

    /// A URL that gets a copy of each request. The request's path is sent only where the URL has $request_uri.
    MIRROR_TARGET: Text<String> = TEXT, key("mirror-target").annotation(High, Ignore).check(REGEX_CHARS);
    /// The Host header of the copy. Unset, it is the URL's host name.
    MIRROR_HOST: Text<String> = TEXT, key("mirror-host").annotation(High, Ignore).check(REGEX_CHARS);
    /// Copies the body too, which buffers it.
    MIRROR_REQUEST_BODY: Switch = Switch, key("mirror-request-body").default("on").annotation(Low, Ignore);
}
