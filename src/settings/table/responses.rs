//! Response headers, error pages and the redirect to HTTPS.

use http::{HeaderName, HeaderValue};

use super::BASIC_CHARS;
use crate::base::key::Key;
use crate::settings::declaration::OnInvalid::{Ignore, Refuse};
use crate::settings::declaration::Risk::{Low, Medium};
use crate::settings::declaration::{key, settings};
use crate::settings::kinds::{Bool, Count, HEADER_NAME, HeaderMap, List, OBJECT, Status, TEXT, Text};
use crate::settings::units::Seconds;

const REDIRECT_STATUS: Status = Status {
    expects: "301, 302, 307 or 308",
    pattern: "^30[1278]$",
    allows: |status| matches!(status, 301 | 302 | 307 | 308),
};
const ERROR_STATUS: Status = Status {
    expects: "a status from 300 to 599",
    pattern: "^[345][0-9][0-9]$",
    allows: |status| (300..600).contains(&status),
};
const MEDIA_TYPE: Text<HeaderValue> = Text::new("a media type", |text| {
    HeaderValue::from_str(text).map_err(|_| format!("{text:?} is not a media type"))
});

settings! {
    /// Redirects HTTP to HTTPS on a host that has a certificate.
    SSL_REDIRECT: Bool = Bool, key("ssl-redirect").default("true").annotation(Low, Ignore).route_field("sslRedirect");
    /// Redirects HTTP to HTTPS even without a certificate.
    FORCE_SSL_REDIRECT: Bool = Bool,
        key("force-ssl-redirect").default("false").annotation(Medium, Ignore).route_field("forceSSLRedirect");
    /// Keeps a final slash in the redirect to HTTPS.
    PRESERVE_TRAILING_SLASH: Bool = Bool,
        key("preserve-trailing-slash").default("false").annotation(Medium, Ignore).route_field("preserveTrailingSlash");
    /// Puts the listener's port in redirects.
    USE_PORT_IN_REDIRECTS: Bool = Bool,
        key("use-port-in-redirects").default("false").annotation(Low, Ignore).route_field("usePortInRedirects");
    /// Leaves the scheme and host out of the proxy's redirects to a path. The annotation cannot turn it off.
    RELATIVE_REDIRECTS: Bool = Bool,
        key("relative-redirects").default("false").annotation(Low, Refuse).route_field("relativeRedirects");
    /// Ingress paths that start with one of these are never redirected to HTTPS, and need no client certificate over plain HTTP.
    NO_TLS_REDIRECT_LOCATIONS: List<Text<String>> = List(TEXT),
        key("no-tls-redirect-locations").default("/.well-known/acme-challenge").route_field("noTLSRedirectLocations");
    /// Status of the redirects to HTTPS and to or from www.
    HTTP_REDIRECT_CODE: Status = REDIRECT_STATUS, key("http-redirect-code").default("308").route_field("httpRedirectCode");
    /// A port that answers every request with a redirect to HTTPS, for a load balancer that ends TLS itself.
    HTTPS_REDIRECT_PORT: Count = Count(1, 65535), key("https-redirect-port").field("httpsRedirectPort").not_in_config_map();
    /// Status of the redirects on httpsRedirectPort.
    HTTPS_REDIRECT_PORT_CODE: Status = REDIRECT_STATUS,
        key("https-redirect-port-code").default("308").field("httpsRedirectPortCode").not_in_config_map();

    /// Sends Strict-Transport-Security on HTTPS responses.
    HSTS: Bool = Bool, key("hsts").default("true").route_field("hsts");
    /// The max-age of Strict-Transport-Security.
    HSTS_MAX_AGE: Seconds = Seconds,
        key("hsts-max-age").default("31536000").route_field("hstsMaxAge");
    /// Adds includeSubDomains to Strict-Transport-Security.
    HSTS_INCLUDE_SUBDOMAINS: Bool = Bool, key("hsts-include-subdomains").default("true").route_field("hstsIncludeSubdomains");
    /// Adds preload to Strict-Transport-Security.
    HSTS_PRELOAD: Bool = Bool, key("hsts-preload").default("false").route_field("hstsPreload");

    /// Headers set on every response. An empty value removes the header.
    ADD_HEADERS: HeaderMap = HeaderMap, key("add-headers").route_field("addHeaders");
    /// Headers removed from upstream responses.
    HIDE_HEADERS: List<Text<HeaderName>> = List(HEADER_NAME), key("hide-headers").route_field("hideHeaders");
    /// A ConfigMap, as namespace/name, of headers to set on responses. Each must be in globalAllowedResponseHeaders.
    CUSTOM_HEADERS: Text<String> = TEXT, key("custom-headers").annotation(Medium, Ignore).check(BASIC_CHARS);
    /// The only headers that custom-headers may set, in the same letter case.
    GLOBAL_ALLOWED_RESPONSE_HEADERS: List<Text<String>> = List(TEXT),
        key("global-allowed-response-headers").field("globalAllowedResponseHeaders");
    /// Sends a Server header.
    SERVER_TOKENS: Bool = Bool, key("server-tokens").default("false").field("serverTokens");
    /// With serverTokens, passes on the backend's Server header.
    ALLOW_BACKEND_SERVER_HEADER: Bool = Bool,
        key("allow-backend-server-header").default("false").field("allowBackendServerHeader");
    /// Content-Type of the text that the proxy answers with itself.
    DEFAULT_TYPE: Text<HeaderValue> = MEDIA_TYPE, key("default-type").default("text/html").route_field("defaultType");

    /// Statuses whose page comes from the default backend, with X-Code and its family of headers.
    CUSTOM_HTTP_ERRORS: List<Status> = List(ERROR_STATUS),
        key("custom-http-errors").annotation(Low, Refuse).check("([45][0-9]{2},?)*").route_field("customHTTPErrors");
    /// Leaves the backend's own error responses alone. The annotation cannot undo what the global list turned on.
    DISABLE_PROXY_INTERCEPT_ERRORS: Bool = Bool,
        key("disable-proxy-intercept-errors").default("false").annotation(Low, Ignore).route_field("disableProxyInterceptErrors");
    /// A Service of the Ingress's namespace for its custom errors, and for requests to a Service with no endpoints.
    DEFAULT_BACKEND: Text<String> = TEXT,
        key("default-backend").annotation(Low, Refuse).check("[a-z]([-a-z0-9]{0,61}[a-z0-9])?");
    /// The Service, as namespace/name, for requests that match no host or no path of their host. Its first port is used.
    DEFAULT_BACKEND_SERVICE: Text<Key> = OBJECT,
        key("default-backend-service").field("defaultBackendService").not_in_config_map();
}
