//! Directives that only tune nginx itself, or that hold for whole connections here. They are accepted with a note.

use super::directives::{Contexts, MANY, Row, row};

/// The directives that only tune nginx itself.
pub(super) const TUNING: &[&str] = &[
    "aio",
    "client_body_in_single_buffer",
    "client_header_buffer_size",
    "directio",
    "error_log",
    "etag",
    "fastcgi_buffer_size",
    "fastcgi_buffers",
    "fastcgi_busy_buffers_size",
    "fastcgi_keep_conn",
    "fastcgi_max_temp_file_size",
    "fastcgi_temp_file_write_size",
    "grpc_buffer_size",
    "grpc_socket_keepalive",
    "gzip_buffers",
    "gzip_http_version",
    "gzip_proxied",
    "gzip_static",
    "brotli_static",
    "http2_push_preload",
    "limit_conn_log_level",
    "limit_req_log_level",
    "lingering_close",
    "lingering_time",
    "lingering_timeout",
    "log_format",
    "log_not_found",
    "log_subrequest",
    "map_hash_bucket_size",
    "map_hash_max_size",
    "output_buffers",
    "postpone_output",
    "proxy_busy_buffers_size",
    "proxy_headers_hash_bucket_size",
    "proxy_headers_hash_max_size",
    "proxy_ignore_client_abort",
    "proxy_ignore_headers",
    "proxy_no_cache",
    "proxy_socket_keepalive",
    "proxy_ssl_session_reuse",
    "proxy_temp_file_write_size",
    "reset_timedout_connection",
    "resolver",
    "resolver_timeout",
    "sendfile",
    "server_name_in_redirect",
    "server_names_hash_bucket_size",
    "server_tokens",
    "ssl_buffer_size",
    "tcp_nodelay",
    "tcp_nopush",
    "uninitialized_variable_warn",
    "variables_hash_bucket_size",
    "variables_hash_max_size",
];

/// The directives that hold for whole connections, each with the field that does the same for every host.
pub(super) const PER_CONNECTION: &[(&str, &str)] = &[
    ("client_header_timeout", "clientHeaderTimeout"),
    ("http2_max_concurrent_streams", "http2MaxConcurrentStreams"),
    ("http2_max_field_size", "largeClientHeaderBuffers"),
    ("http2_max_header_size", "largeClientHeaderBuffers"),
    ("ignore_invalid_headers", "ignoreInvalidHeaders"),
    ("keepalive_requests", "keepAliveRequests"),
    ("keepalive_timeout", "keepAlive"),
    ("send_timeout", "sendTimeout"),
    ("ssl_session_cache", "sslSessionCache"),
    ("ssl_session_tickets", "sslSessionTickets"),
    ("ssl_session_timeout", "sslSessionTimeout"),
    ("underscores_in_headers", "enableUnderscoresInHeaders"),
];

/// The row that all of these directives share. It only warns that the directive has no effect.
static NOTED: Row = row("", Contexts(u8::MAX), 1..=MANY, |compiler, directive| {
    let name = &directive.name;
    match PER_CONNECTION.iter().find(|(each, _)| each == name) {
        Some((_, field)) => compiler.note(
            format!("{name} has no effect in a snippet"),
            &format!("set {field} in the ProxyConfig"),
        ),
        None => compiler.note(format!("{name} only tunes nginx, so it has no effect"), "remove it"),
    }
});

/// Returns the row of a directive that is accepted but has no effect.
pub(super) fn find(name: &str) -> Option<&'static Row> {
    let is_noted = TUNING.contains(&name)
        || name.starts_with("proxy_cache")
        || PER_CONNECTION.iter().any(|(each, _)| *each == name);
    is_noted.then_some(&NOTED)
}
