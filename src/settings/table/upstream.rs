//! Timeouts, buffers, retries and pools on the way to a backend.

use crate::model::global::DENIED_UPSTREAMS;
use crate::model::route::proxying::RetryConditions;
use crate::settings::declaration::OnInvalid::{Ignore, Refuse};
use crate::settings::declaration::Risk::{Low, Medium};
use crate::settings::declaration::{key, settings};
use crate::settings::kinds::{ANY_COUNT, Bool, Count, HeaderMap, List, RANGE, Switch, Text};
use crate::settings::units::{Seconds, Size, Time};

const SIZE_CHECK: &str = "(?i)[0-9]+[bkmg]?";
const RETRY_CONDITIONS: Text<RetryConditions> = Text::new(
    "off, or any of error, timeout, invalid_header, non_idempotent and http_403, _404, _429, _500, _502, _503 or _504, with spaces between",
    RetryConditions::parse,
).or_off().matching("^ *((error|timeout|invalid_header|non_idempotent|off|http_(403|404|429|500|502|503|504)) *)+$");

settings! {
    /// Longest wait for an upstream connection.
    PROXY_CONNECT_TIMEOUT: Seconds = Seconds,
        key("proxy-connect-timeout").default("60").nginx_default("5").annotation(Low, Ignore).route_field("proxyConnectTimeout");
    /// Longest silence while reading from upstream. It also ends idle upgraded connections.
    PROXY_READ_TIMEOUT: Seconds = Seconds,
        key("proxy-read-timeout").default("60").annotation(Low, Ignore).route_field("proxyReadTimeout");
    /// Longest stall while writing to upstream.
    PROXY_SEND_TIMEOUT: Seconds = Seconds,
        key("proxy-send-timeout").default("60").annotation(Low, Ignore).route_field("proxySendTimeout");

    /// Largest request body, buffered or not; a larger one gets 413. 0 is no limit.
    PROXY_BODY_SIZE: Size = Size,
        key("proxy-body-size").default("1m").annotation(Medium, Ignore).route_field("proxyBodySize");
    /// Takes the whole request body before contacting upstream.
    PROXY_REQUEST_BUFFERING: Switch = Switch,
        key("proxy-request-buffering").default("off").nginx_default("on").annotation(Low, Ignore)
            .route_field("proxyRequestBuffering");
    /// How much of a request body is kept in memory. Past it a buffered body goes to disk, and a streamed one can
    /// no longer be sent again.
    CLIENT_BODY_BUFFER_SIZE: Size = Size,
        key("client-body-buffer-size").default("16k").nginx_default("8k").annotation(Low, Refuse).check(SIZE_CHECK)
            .route_field("clientBodyBufferSize");
    /// Reads the response ahead of the client. The response header X-Accel-Buffering overrules it.
    PROXY_BUFFERING: Switch = Switch,
        key("proxy-buffering").default("off").annotation(Low, Ignore).route_field("proxyBuffering");
    /// Size of one response buffer. It does not limit the response header.
    PROXY_BUFFER_SIZE: Size = Size,
        key("proxy-buffer-size").default("8k").nginx_default("4k").annotation(Low, Ignore).route_field("proxyBufferSize");
    /// Buffers in memory for each buffered response.
    PROXY_BUFFERS_NUMBER: Count = ANY_COUNT,
        key("proxy-buffers-number").default("4").annotation(Low, Ignore).route_field("proxyBuffersNumber");
    /// How much of a buffered response may go to disk. 0 is none.
    PROXY_MAX_TEMP_FILE_SIZE: Size = Size,
        key("proxy-max-temp-file-size").default("1024m").annotation(Low, Ignore).route_field("proxyMaxTempFileSize");

    /// Caches the responses that allow it, as RFC 9111 has it for a shared cache. ingress-nginx lacks it.
    RESPONSE_CACHE: Bool = Bool,
        key("response-cache").default("false").annotation(Low, Ignore).route_field("responseCache").not_in_config_map();

    /// What moves a request to an endpoint that it has not tried. A POST, PATCH or LOCK that was sent moves only
    /// with non_idempotent.
    PROXY_NEXT_UPSTREAM: Text<RetryConditions> = RETRY_CONDITIONS,
        key("proxy-next-upstream").default("error timeout").annotation(Medium, Ignore).route_field("proxyNextUpstream");
    /// Most tries, the first included. 0 is one for each endpoint.
    PROXY_NEXT_UPSTREAM_TRIES: Count = ANY_COUNT,
        key("proxy-next-upstream-tries").default("3").annotation(Low, Ignore).route_field("proxyNextUpstreamTries");
    /// Time after which no retry starts. 0 is no limit.
    PROXY_NEXT_UPSTREAM_TIMEOUT: Seconds = Seconds,
        key("proxy-next-upstream-timeout").default("0").annotation(Low, Ignore).route_field("proxyNextUpstreamTimeout");
    /// Adds non_idempotent to the retry conditions of every route.
    RETRY_NON_IDEMPOTENT: Bool = Bool, key("retry-non-idempotent").default("false").route_field("retryNonIdempotent");

    /// Idle upstream connections that each worker keeps, all backends together. 0 keeps none.
    UPSTREAM_KEEPALIVE_CONNECTIONS: Count = ANY_COUNT,
        key("upstream-keepalive-connections").default("320").field("upstreamKeepaliveConnections");
    /// Requests after which an upstream connection is closed.
    UPSTREAM_KEEPALIVE_REQUESTS: Count = ANY_COUNT,
        key("upstream-keepalive-requests").default("10000").field("upstreamKeepaliveRequests");
    /// Age after which an upstream connection is not used again.
    UPSTREAM_KEEPALIVE_TIME: Time = Time, key("upstream-keepalive-time").default("1h").field("upstreamKeepaliveTime");
    /// How long a pooled upstream connection may idle.
    UPSTREAM_KEEPALIVE_TIMEOUT: Seconds = Seconds,
        key("upstream-keepalive-timeout").default("60").field("upstreamKeepaliveTimeout");

    /// Headers added to every upstream request, beside the built-in ones.
    PROXY_SET_HEADERS: HeaderMap = HeaderMap, key("proxy-set-headers").route_field("proxySetHeaders");
    /// Sends X-Original-URI upstream.
    PROXY_ADD_ORIGINAL_URI_HEADER: Bool = Bool,
        key("proxy-add-original-uri-header").default("false").route_field("proxyAddOriginalURIHeader");
    /// Makes up an X-Request-ID when the client sent none.
    GENERATE_REQUEST_ID: Bool = Bool, key("generate-request-id").default("true").field("generateRequestID");
    /// Looks up no IPv6 addresses for upstream names.
    DISABLE_IPV6_DNS: Bool = Bool, key("disable-ipv6-dns").default("false").field("disableIPv6DNS");
    /// Addresses that an ExternalName Service or a URL in an annotation may not lead to. With --files the default
    /// leaves out loopback.
    DENIED_UPSTREAM_CIDRS: List<Text<ipnet::IpNet>> = List(RANGE),
        key("denied-upstream-cidrs").default(DENIED_UPSTREAMS).field("deniedUpstreamCIDRs").not_in_config_map().guard();
    /// ExternalName Services cannot be backends.
    DISABLE_SVC_EXTERNAL_NAME: Bool = Bool,
        key("disable-svc-external-name").default("false").field("disableSvcExternalName").not_in_config_map();
}
