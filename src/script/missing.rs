//! The variables of nginx's modules that have no value here.

/// Variables that are missing for the same cause.
pub struct Missing {
    /// Their names, with spaces between. One that ends in `*` is a prefix.
    pub names: &'static str,
    pub cause: &'static str,
    /// What to use in its place. With this, an empty value could let someone in or mislead a backend, so the variable
    /// cannot be used. Without it, the variable is empty.
    pub alternative: Option<&'static str>,
}

/// The advice that goes with [`Missing::emptiness`].
pub const DO_WITHOUT: &str = "do without it";

impl Missing {
    /// The warning for a variable that is used although it is empty.
    pub fn emptiness(&self, name: &str) -> String {
        format!("${name} is always empty, since {}", self.cause)
    }
}

const fn empty(names: &'static str, cause: &'static str) -> Missing {
    Missing {
        names,
        cause,
        alternative: None,
    }
}

const fn unusable(names: &'static str, cause: &'static str, alternative: &'static str) -> Missing {
    Missing {
        names,
        cause,
        alternative: Some(alternative),
    }
}

pub const MISSING: &[Missing] = &[
    empty(
        "upstream_cache_etag upstream_cache_last_modified",
        "the cache sends its validators without it",
    ),
    empty(
        "brotli_ratio connections_active connections_reading connections_waiting connections_writing gzip_ratio \
         limit_conn_status limit_req_status pipe tcpinfo_rcv_space tcpinfo_rtt tcpinfo_rttvar tcpinfo_snd_cwnd \
         upstream_bytes_received upstream_bytes_sent",
        "that statistic is not kept",
    ),
    empty(
        "sent_trailer_* upstream_trailer_*",
        "trailers are passed on without being kept",
    ),
    empty(
        "http3 secure_link secure_link_expires ssl_early_data uid_got uid_reset uid_set",
        "the feature that sets it is never on",
    ),
    empty("nginx_version otel_ctx", "it describes nginx's insides"),
    empty(
        "opentelemetry_context_*",
        "only traceparent is kept of a trace's context",
    ),
    unusable(
        "auth_keepalive_share_vars auth_path auth_response_headers block_ref block_ua cache_key forwarded_for_proxy_protocol \
         proxy_protocol_addr_trusted target tmp_cache_key",
        "it is a scratch variable of ingress-nginx's template",
        "set a variable of your own to the value",
    ),
    unusable(
        "ancient_browser modern_browser msie",
        "browsers are not classified",
        "match $http_user_agent with an if or a map",
    ),
    unusable(
        "grpc_internal_trailers proxy_internal_body_length proxy_internal_chunked",
        "it is for nginx's own headers, which are set without it",
        "use $content_length or $http_te",
    ),
    unusable(
        "proxy_protocol_tlv_*",
        "only the addresses of a PROXY header are read",
        "test $proxy_protocol_addr, or restrict the clients at the load balancer",
    ),
    unusable(
        "request_body_file",
        "no backend can read the proxy's files",
        "read the body from the request",
    ),
    unusable(
        "ssl_ciphers ssl_curves",
        "what a client offers in its handshake is not kept",
        "use $ssl_cipher or $ssl_curve, which have what was chosen",
    ),
    unusable(
        "ssl_client_i_dn_legacy ssl_client_s_dn_legacy",
        "names are not written with slashes",
        "use $ssl_client_i_dn or $ssl_client_s_dn, which have commas and the reverse order",
    ),
];

/// Looks a variable up by its name in lower case.
pub fn find(name: &str) -> Option<&'static Missing> {
    let covers = |listed: &str| {
        listed
            .strip_suffix('*')
            .map_or(listed == name, |prefix| name.starts_with(prefix))
    };
    MISSING
        .iter()
        .find(|missing| missing.names.split_whitespace().any(covers))
}
