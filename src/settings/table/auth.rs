//! Passwords and external auth.

use std::time::Duration;

use http::HeaderName;

use super::{BASIC_CHARS, URL_CHARS, VARIABLE_CHARS};
use crate::model::route::url::UrlTemplate;

use crate::settings::declaration::OnInvalid::{Close, Ignore, Refuse};
use crate::settings::declaration::Risk::{High, Low, Medium};
use crate::settings::declaration::{key, settings};
use crate::settings::kinds::{ANY_COUNT, Bool, Choice, CommaList, Count, HEADER_NAME, List, TEXT, Text};
use crate::settings::units::parse_time;

const URL_WITH_VARIABLES: &str = r"[\w.~/:,?&=$-]*";
const METHODS: Choice = Choice::exactly(&[
    "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE",
]);
const URL: Text<String> = Text::new("an http or https URL", |text| {
    UrlTemplate::check(text).map(|()| text.into())
});
const CACHE_RULE: Text<CacheRule> = Text::new("statuses and then a time, such as 200 401 5m", parse_cache_rule);
const AUTH_TYPE_KIND: Text<bool> = Text::new("basic or digest", |text| match text {
    "basic" => Ok(true),
    _ if text.contains("basic") || text.contains("digest") => Ok(false),
    _ => Err(format!("{text:?} is neither basic nor digest")),
})
.matching("^(basic|digest)$");

/// The statuses that are cached, and for how long.
pub type CacheRule = (Vec<u16>, Duration);

fn parse_cache_rule(text: &str) -> Result<CacheRule, String> {
    let mut words: Vec<&str> = text.split_whitespace().collect();
    let time = words
        .pop()
        .filter(|time| time.ends_with(char::is_alphabetic))
        .ok_or(format!("{text:?} does not end in a time"))?;
    let status = |word: &&str| match word.parse() {
        Ok(status) if word.len() == 3 => Ok(status),
        _ => Err(format!("{word:?} is not a status")),
    };
    let statuses = if words.is_empty() {
        vec![200, 301, 302]
    } else {
        words.iter().map(status).collect::<Result<_, _>>()?
    };
    Ok((statuses, parse_time(time)?))
}

settings! {
    /// Asks for a password. Authorization is not sent upstream.
    AUTH_TYPE: Text<bool> = AUTH_TYPE_KIND, key("auth-type").annotation(Low, Refuse).closes_when_empty().guard();
    /// The Secret with the users, as name or namespace/name.
    AUTH_SECRET: Text<String> = TEXT, key("auth-secret").annotation(Medium, Close).check(BASIC_CHARS).closes_when_empty().guard();
    /// auth-file reads an htpasswd or htdigest file from the key auth; auth-map has one key for each user.
    AUTH_SECRET_TYPE: Choice = Choice::exactly(&["auth-file", "auth-map"]),
        key("auth-secret-type").default("auth-file").annotation(Low, Refuse).guard();
    /// The realm of the password prompt.
    AUTH_REALM: Text<String> = TEXT, key("auth-realm").annotation(Medium, Refuse).check(BASIC_CHARS).guard();
    /// any lets a client in that passes one of the address list, the password and external auth.
    SATISFY: Choice = Choice::exactly(&["all", "any"]), key("satisfy").default("all").annotation(Low, Ignore).guard();
    /// Ingress paths that start with one of these need no password or external auth. Address lists still hold.
    NO_AUTH_LOCATIONS: List<Text<String>> = List(TEXT),
        key("no-auth-locations").default("/.well-known/acme-challenge").field("noAuthLocations");

    /// A URL that is asked about each request: 2xx lets it in, 401 and 403 are passed on, anything else is 500.
    AUTH_URL: Text<String> = TEXT, key("auth-url").annotation(High, Refuse).check(URL_WITH_VARIABLES).closes_when_empty().guard();
    /// The method of the auth request. Setting it also sends X-Original-URI and X-Scheme.
    AUTH_METHOD: Choice = METHODS, key("auth-method").annotation(Low, Close).guard();
    /// Where a 401 redirects to.
    AUTH_SIGNIN: Text<String> = TEXT, key("auth-signin").annotation(High, Ignore).check(URL_WITH_VARIABLES).guard();
    /// The parameter of auth-signin that gets the original URL.
    AUTH_SIGNIN_REDIRECT_PARAM: Text<String> = TEXT,
        key("auth-signin-redirect-param").default("rd").annotation(Medium, Ignore).check(URL_CHARS).guard();
    /// Headers copied from the auth response to the upstream request. The client's own never pass.
    AUTH_RESPONSE_HEADERS: CommaList = CommaList, key("auth-response-headers").annotation(Medium, Close).check(r"[\w,-]*").guard();
    /// A ConfigMap, as namespace/name, of headers for the auth request.
    AUTH_PROXY_SET_HEADERS: Text<String> = TEXT, key("auth-proxy-set-headers").annotation(Medium, Ignore).check(BASIC_CHARS).guard();
    /// Sent as X-Auth-Request-Redirect, in place of the request's URI.
    AUTH_REQUEST_REDIRECT: Text<String> = TEXT, key("auth-request-redirect").annotation(Medium, Close).check(URL_CHARS).guard();
    /// Passes on the auth response's cookies whatever the backend answers.
    AUTH_ALWAYS_SET_COOKIE: Bool = Bool, key("auth-always-set-cookie").default("false").annotation(Low, Close).guard();
    /// Text and variables under which auth responses are cached.
    AUTH_CACHE_KEY: Text<String> = TEXT, key("auth-cache-key").annotation(Medium, Ignore).check(VARIABLE_CHARS).guard();
    /// Which auth responses are cached, and for how long.
    AUTH_CACHE_DURATION: List<Text<CacheRule>> = List(CACHE_RULE),
        key("auth-cache-duration").default("200 202 401 5m").annotation(Medium, Close).guard();
    /// Idle connections to the auth server that each worker keeps. Unset or 0, the upstream pool's limits hold.
    AUTH_KEEPALIVE: Count = ANY_COUNT, key("auth-keepalive").default("0").annotation(Low, Ignore).guard();
    /// With auth-keepalive, requests after which such a connection is closed. 0 turns keep-alive off.
    AUTH_KEEPALIVE_REQUESTS: Count = ANY_COUNT, key("auth-keepalive-requests").default("1000").annotation(Low, Ignore).guard();
    /// With auth-keepalive, seconds that such a connection may idle. 0 turns keep-alive off.
    AUTH_KEEPALIVE_TIMEOUT: Count = Count(0, 1 << 31), key("auth-keepalive-timeout").default("60").annotation(Low, Ignore).guard();
    /// false exempts the Ingress from globalAuthURL.
    ENABLE_GLOBAL_AUTH: Bool = Bool, key("enable-global-auth").default("true").annotation(Low, Ignore);

    /// External auth for every Ingress that has no auth-url and does not set enable-global-auth to false.
    GLOBAL_AUTH_URL: Text<String> = URL, key("global-auth-url").route_field("globalAuthURL").guard();
    /// As auth-method, for globalAuthURL.
    GLOBAL_AUTH_METHOD: Choice = METHODS, key("global-auth-method").route_field("globalAuthMethod");
    /// As auth-signin, for globalAuthURL.
    GLOBAL_AUTH_SIGNIN: Text<String> = URL, key("global-auth-signin").route_field("globalAuthSignin");
    /// As auth-signin-redirect-param, for globalAuthURL.
    GLOBAL_AUTH_SIGNIN_REDIRECT_PARAM: Text<String> = TEXT,
        key("global-auth-signin-redirect-param").default("rd").route_field("globalAuthSigninRedirectParam");
    /// As auth-response-headers, for globalAuthURL.
    GLOBAL_AUTH_RESPONSE_HEADERS: List<Text<HeaderName>> = List(HEADER_NAME),
        key("global-auth-response-headers").route_field("globalAuthResponseHeaders");
    /// As auth-request-redirect, for globalAuthURL.
    GLOBAL_AUTH_REQUEST_REDIRECT: Text<String> = TEXT, key("global-auth-request-redirect").route_field("globalAuthRequestRedirect");
    /// As auth-always-set-cookie, for globalAuthURL.
    GLOBAL_AUTH_ALWAYS_SET_COOKIE: Bool = Bool,
        key("global-auth-always-set-cookie").default("false").route_field("globalAuthAlwaysSetCookie");
    /// As auth-cache-key, for globalAuthURL.
    GLOBAL_AUTH_CACHE_KEY: Text<String> = TEXT, key("global-auth-cache-key").route_field("globalAuthCacheKey");
    /// As auth-cache-duration, for globalAuthURL. Unset, only a response that gives its own lifetime is cached.
    GLOBAL_AUTH_CACHE_DURATION: List<Text<CacheRule>> = List(CACHE_RULE),
        key("global-auth-cache-duration").route_field("globalAuthCacheDuration");
}
