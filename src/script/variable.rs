//! The names of nginx's and ingress-nginx's variables. Their values are in `engine/variables.rs`.

use std::sync::Arc;

use http::HeaderName;

/// Declares `Builtin` and `BUILTINS` from one list of variants and their names.
macro_rules! builtins {
    ($($variant:ident = $($name:literal)|+,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Builtin { $($variant,)* }

        /// Every variable with a fixed name.
        pub const BUILTINS: &[(&str, Builtin)] = &[$($(($name, Builtin::$variant),)+)*];
    };
}

builtins! {
    Args = "args" | "query_string",
    BestHttpHost = "best_http_host",
    BinaryRemoteAddr = "binary_remote_addr",
    BodyBytesSent = "body_bytes_sent",
    BytesSent = "bytes_sent",
    Connection = "connection",
    ConnectionRequests = "connection_requests",
    ConnectionTime = "connection_time",
    ConnectionUpgrade = "connection_upgrade",
    ContentLength = "content_length",
    ContentType = "content_type",
    DateGmt = "date_gmt",
    DateLocal = "date_local",
    DocumentRoot = "document_root" | "realpath_root",
    ErrorStatus = "error_status",
    EscapedRequestUri = "escaped_request_uri",
    FastCgiPathInfo = "fastcgi_path_info",
    FastCgiScriptName = "fastcgi_script_name",
    FullForwardedFor = "full_x_forwarded_for",
    Host = "host",
    Hostname = "hostname",
    Http2 = "http2",
    Https = "https",
    IngressName = "ingress_name",
    InvalidReferer = "invalid_referer",
    IsArgs = "is_args",
    LimitRate = "limit_rate",
    LiteralDollar = "literal_dollar",
    LocationPath = "location_path",
    Msec = "msec",
    Namespace = "namespace",
    PassAccessScheme = "pass_access_scheme",
    PassPort = "pass_port" | "pass_server_port",
    Pid = "pid",
    ProxyAddForwardedFor = "proxy_add_x_forwarded_for",
    ProxyAlternativeUpstreamName = "proxy_alternative_upstream_name",
    ProxyProtocolAddr = "proxy_protocol_addr",
    ProxyProtocolPort = "proxy_protocol_port",
    ProxyProtocolServerAddr = "proxy_protocol_server_addr",
    ProxyProtocolServerPort = "proxy_protocol_server_port",
    ProxyHost = "proxy_host",
    ProxyPort = "proxy_port",
    ProxyUpstreamName = "proxy_upstream_name",
    RealipRemoteAddr = "realip_remote_addr",
    RealipRemotePort = "realip_remote_port",
    RemoteAddr = "remote_addr",
    RemotePort = "remote_port",
    RemoteUser = "remote_user",
    ReqId = "req_id",
    Request = "request",
    RequestBody = "request_body",
    RequestCompletion = "request_completion",
    RequestFilename = "request_filename",
    RequestId = "request_id",
    RequestLength = "request_length",
    RequestMethod = "request_method",
    RequestTime = "request_time",
    RequestUri = "request_uri",
    Scheme = "scheme",
    ServerAddr = "server_addr",
    ServerName = "server_name",
    ServerPort = "server_port",
    ServerProtocol = "server_protocol",
    ServiceName = "service_name",
    ServicePort = "service_port",
    SslAlpnProtocol = "ssl_alpn_protocol",
    SslCipher = "ssl_cipher",
    SslClientCert = "ssl_client_cert",
    SslClientEscapedCert = "ssl_client_escaped_cert",
    SslClientFingerprint = "ssl_client_fingerprint",
    SslClientIssuer = "ssl_client_i_dn",
    SslClientRawCert = "ssl_client_raw_cert",
    SslClientSerial = "ssl_client_serial",
    SslClientSubject = "ssl_client_s_dn",
    SslClientValidFrom = "ssl_client_v_start",
    SslClientValidDays = "ssl_client_v_remain",
    SslClientValidUntil = "ssl_client_v_end",
    SslClientVerify = "ssl_client_verify",
    SslCurve = "ssl_curve",
    SslProtocol = "ssl_protocol",
    SslServerName = "ssl_server_name",
    SslSessionId = "ssl_session_id",
    SslSessionReused = "ssl_session_reused",
    Status = "status",
    TidegateReason = "tidegate_reason",
    TimeIso8601 = "time_iso8601",
    TimeLocal = "time_local",
    TrimmedRequestUri = "trimmed_request_uri",
    UpstreamAddr = "upstream_addr",
    UpstreamCacheStatus = "upstream_cache_status",
    UpstreamConnectTime = "upstream_connect_time",
    UpstreamHeaderTime = "upstream_header_time",
    UpstreamResponseLength = "upstream_response_length",
    UpstreamResponseTime = "upstream_response_time",
    UpstreamStatus = "upstream_status",
    Uri = "uri" | "document_uri",
}

/// A variable that a template or a condition reads.
#[derive(Clone, Debug, PartialEq)]
pub enum Variable {
    Builtin(Builtin),
    /// `$1` to `$9`.
    Capture(usize),
    Argument(Arc<str>),
    Cookie(Arc<str>),
    Header(HeaderVariable),
    UpstreamHeader(HeaderVariable),
    UpstreamCookie(Arc<str>),
    SentHeader(HeaderVariable),
    /// A variable that a script, a map or a regex's named group defines.
    Custom(Arc<str>),
}

/// The header that a variable such as `$http_x_user` reads. In the variable's name, `_` stands for `-` and for itself.
#[derive(Clone, Debug, PartialEq)]
pub struct HeaderVariable(pub HeaderName);

impl Variable {
    /// The variable with this name, in any case. A name that is not known gives a `Custom` one.
    pub fn named(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        if let Some((_, builtin)) = BUILTINS.iter().find(|(known, _)| *known == name) {
            return Self::Builtin(*builtin);
        }
        let header = |prefix| {
            HeaderName::try_from(name.strip_prefix(prefix)?.replace('_', "-"))
                .ok()
                .map(HeaderVariable)
        };
        let suffix = |prefix| name.strip_prefix(prefix).map(Arc::from);
        (header("http_").map(Self::Header))
            .or_else(|| header("upstream_http_").map(Self::UpstreamHeader))
            .or_else(|| header("sent_http_").map(Self::SentHeader))
            .or_else(|| suffix("arg_").map(Self::Argument))
            .or_else(|| suffix("cookie_").map(Self::Cookie))
            .or_else(|| suffix("upstream_cookie_").map(Self::UpstreamCookie))
            .unwrap_or_else(|| Self::Custom(name.as_str().into()))
    }

    pub fn header(name: HeaderName) -> Self {
        Self::Header(HeaderVariable(name))
    }

    /// Whether the variable reads the response's headers, which must then be kept.
    pub fn reads_response(&self) -> bool {
        matches!(
            self,
            Self::UpstreamHeader(_) | Self::UpstreamCookie(_) | Self::SentHeader(_)
        )
    }
}
