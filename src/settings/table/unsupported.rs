//! The keys of ingress-nginx that tidegate knows and does not honour. A guard among them closes its route.

use crate::settings::declaration::OnInvalid::Ignore;
use crate::settings::declaration::Risk::{Critical, Low};
use crate::settings::declaration::{Declaration, key};

const TUNING: &str = "It only tunes nginx or Lua";
const NEVER_USED: &str = "ingress-nginx never used this ConfigMap key; the annotation works";
const LISTEN: &str = "Give the addresses to --http-listen and --https-listen";
const HEADERS: &str = "Use largeClientHeaderBuffers";
const STATUS: &str = "There is no /nginx_status; /metrics has the connection counts";

pub static KEYS: &[Declaration] = &[
    key("proxy-busy-buffers-size")
        .annotation(Low, Ignore)
        .unsupported("Buffers are freed as the client takes them, so none is set aside"),
    key("http2-push-preload")
        .annotation(Low, Ignore)
        .unsupported("HTTP/2 server push is gone from nginx and from browsers"),
    key("auth-keepalive-share-vars")
        .annotation(Low, Ignore)
        .unsupported("An auth request always shares its variables with the request"),
    key("stream-snippet")
        .annotation(Critical, Ignore)
        .unsupported("nginx stream directives are not run"),
    key("bind-address").config_map().unsupported(LISTEN),
    key("bind-address-ipv4").config_map().unsupported(LISTEN),
    key("bind-address-ipv6").config_map().unsupported(LISTEN),
    key("client-header-buffer-size")
        .config_map()
        .unsupported("Header buffers grow as needed, up to largeClientHeaderBuffers"),
    key("disable-ipv6").config_map().unsupported(LISTEN),
    key("proxy-busy-buffers-size")
        .config_map()
        .unsupported("Buffers are freed as the client takes them, so none is set aside"),
    key("app-root").config_map().unsupported(NEVER_USED),
    key("grpc-buffer-size-kb")
        .config_map()
        .unsupported("A large response header is no error here"),
    key("upstream-hash-by").config_map().unsupported(NEVER_USED),
    key("upstream-hash-by-subset").config_map().unsupported(NEVER_USED),
    key("upstream-hash-by-subset-size").config_map().unsupported(NEVER_USED),
    key("forwarded-for-proxy-protocol-header")
        .config_map()
        .unsupported("The client address is worked out without a scratch header"),
    key("ssl-dh-param")
        .config_map()
        .unsupported("It is for DHE cipher suites, which are not offered"),
    key("ssl-early-data")
        .config_map()
        .unsupported("TLS early data is not accepted, since it can be replayed"),
    key("ssl-session-ticket-key")
        .config_map()
        .unsupported("A ProxyConfig holds no secret value, so each replica makes its own ticket keys"),
    key("geoip2-autoreload-in-minutes")
        .config_map()
        .unsupported("A database is read again whenever its file changes"),
    key("stream-snippet")
        .config_map()
        .unsupported("nginx stream directives are not run"),
    key("Resolver")
        .config_map()
        .unsupported("Names are looked up as the pod's resolv.conf says"),
    key("debug-connections")
        .config_map()
        .unsupported("errorLogLevel holds for all clients alike"),
    key("enable-aio-write").config_map().unsupported(TUNING),
    key("enable-multi-accept").config_map().unsupported(TUNING),
    key("enable-serial-reloads").config_map().unsupported(TUNING),
    key("global-external-auth")
        .config_map()
        .unsupported("ingress-nginx fills it from the global-auth keys, which work"),
    key("http2-max-field-size").config_map().unsupported(HEADERS),
    key("http2-max-header-size").config_map().unsupported(HEADERS),
    key("http2-max-requests")
        .config_map()
        .unsupported("Use keepAliveRequests"),
    key("lua-shared-dicts").config_map().unsupported(TUNING),
    key("main-snippet")
        .config_map()
        .unsupported("There is no nginx main context"),
    key("map-hash-bucket-size").config_map().unsupported(TUNING),
    key("max-worker-connections").config_map().unsupported(TUNING),
    key("max-worker-open-files").config_map().unsupported(TUNING),
    key("nginx-status-ipv4-whitelist").config_map().unsupported(STATUS),
    key("nginx-status-ipv6-whitelist").config_map().unsupported(STATUS),
    key("opentelemetry-config")
        .config_map()
        .unsupported("No file is read; the fields for traces and the OTEL variables set the exporter"),
    key("proxy-headers-hash-bucket-size").config_map().unsupported(TUNING),
    key("proxy-headers-hash-max-size").config_map().unsupported(TUNING),
    key("reuse-port").config_map().unsupported(TUNING),
    key("server-name-hash-bucket-size").config_map().unsupported(TUNING),
    key("server-name-hash-max-size").config_map().unsupported(TUNING),
    key("variables-hash-bucket-size").config_map().unsupported(TUNING),
    key("variables-hash-max-size").config_map().unsupported(TUNING),
    key("worker-cpu-affinity").config_map().unsupported(TUNING),
    key("worker-processes")
        .config_map()
        .unsupported("Workers follow the CPU quota, or --workers"),
];
