//! The directives that are accepted with a warning, since doing without them lets nobody in and breaks no response.

use super::directives::{Absent, absent};

const REMOVE: &str = "remove it";
const FOR_ALL_HOSTS: &str = "it holds for whole connections here, so a field sets it for all hosts";

pub(super) static IGNORED: &[Absent] = &[
    absent(
        "aio aio_write brotli_buffers brotli_window client_body_in_file_only client_body_in_single_buffer \
         client_body_temp_path  connection_pool_size directio directio_alignment \
         fastcgi_buffer_size fastcgi_buffers fastcgi_busy_buffers_size fastcgi_keep_conn fastcgi_max_temp_file_size \
         fastcgi_request_buffering fastcgi_send_lowat fastcgi_socket_keepalive fastcgi_temp_file_write_size \
         fastcgi_temp_path grpc_buffer_size grpc_socket_keepalive grpc_ssl_session_reuse gunzip_buffers \
         gzip_buffers gzip_hash gzip_no_buffer gzip_window http2_body_preread_size http2_chunk_size http2_pool_size \
         http2_recv_buffer_size http2_streams_index_size lingering_close lingering_time lingering_timeout \
         map_hash_bucket_size map_hash_max_size open_log_file_cache output_buffers postpone_gzipping \
         postpone_output proxy_busy_buffers_size proxy_headers_hash_bucket_size proxy_headers_hash_max_size \
         proxy_send_lowat proxy_socket_keepalive proxy_ssl_session_reuse proxy_temp_file_write_size proxy_temp_path \
         read_ahead referer_hash_bucket_size referer_hash_max_size request_pool_size reset_timedout_connection \
         send_lowat sendfile sendfile_max_chunk server_names_hash_bucket_size server_names_hash_max_size \
         subrequest_output_buffer_size tcp_nodelay tcp_nopush types_hash_bucket_size types_hash_max_size \
         variables_hash_bucket_size variables_hash_max_size",
        "it only tunes nginx",
        REMOVE,
    ),
    absent(
        "autoindex_exact_size autoindex_format autoindex_localtime brotli_static disable_symlinks etag gzip_static \
         if_modified_since log_not_found max_ranges open_file_cache open_file_cache_errors open_file_cache_events \
         open_file_cache_min_uses open_file_cache_valid",
        "no file is served, and cached responses have its default",
        REMOVE,
    ),
    absent(
        "access_by_lua_no_postpone addition_types ancient_browser ancient_browser_value  \
         fastcgi_store_access grpc_ssl_password_file js_context_reuse js_engine js_fetch_buffer_size \
         js_fetch_ciphers js_fetch_max_response_buffer_size js_fetch_protocols js_fetch_timeout \
         js_fetch_trusted_certificate js_fetch_verify js_fetch_verify_depth js_import js_path js_preload_object \
         js_shared_dict_zone lua_capture_error_log lua_check_client_abort lua_code_cache lua_http10_buffering \
         lua_load_resty_core lua_malloc_trim lua_max_pending_timers lua_max_running_timers lua_need_request_body \
         lua_package_cpath lua_package_path lua_regex_cache_max_entries lua_regex_match_limit lua_sa_restart \
         lua_shared_dict lua_socket_buffer_size lua_socket_connect_timeout lua_socket_keepalive_timeout \
         lua_socket_log_errors lua_socket_pool_size lua_socket_read_timeout lua_socket_send_lowat \
         lua_socket_send_timeout lua_ssl_certificate lua_ssl_certificate_key lua_ssl_ciphers lua_ssl_conf_command \
         lua_ssl_crl lua_ssl_protocols lua_ssl_trusted_certificate lua_ssl_verify_depth \
         lua_thread_cache_max_entries lua_transform_underscores_in_response_headers lua_use_default_type \
         lua_worker_thread_vm_pool_size memcached_bind memcached_buffer_size memcached_connect_timeout \
         memcached_gzip_flag memcached_next_upstream memcached_next_upstream_timeout memcached_next_upstream_tries \
         memcached_read_timeout memcached_send_timeout memcached_socket_keepalive mirror_request_body \
         modern_browser modern_browser_value override_charset proxy_ssl_password_file proxy_store_access \
         rewrite_by_lua_no_postpone secure_link_md5 set_base32_alphabet set_base32_padding set_misc_base32_padding \
         source_charset ssi_ignore_recycled_buffers ssi_last_modified ssi_min_file_chunk ssi_silent_errors \
         ssi_types ssi_value_length ssl_ocsp_cache ssl_ocsp_responder ssl_password_file userid_domain \
         userid_expires userid_flags userid_mark userid_name userid_p3p userid_path userid_service",
        "it only sets up another directive, which tidegate lacks",
        REMOVE,
    ),
    absent(
        "http2_max_concurrent_pushes http2_push http2_push_preload keepalive_disable msie_padding msie_refresh",
        "it is for features of browsers that are gone",
        REMOVE,
    ),
    absent(
        "http3 http3_hq http3_max_concurrent_streams http3_stream_buffer_size quic_active_connection_id_limit \
         quic_gso quic_host_key quic_retry",
        "ingress-nginx does not listen for HTTP/3 either",
        REMOVE,
    ),
    absent(
        "fastcgi_cache fastcgi_cache_background_update fastcgi_cache_bypass fastcgi_cache_key fastcgi_cache_lock \
         fastcgi_cache_lock_age fastcgi_cache_lock_timeout fastcgi_cache_max_range_offset fastcgi_cache_methods \
         fastcgi_cache_min_uses fastcgi_cache_path fastcgi_cache_revalidate fastcgi_cache_use_stale \
         fastcgi_cache_valid fastcgi_no_cache",
        "snippets cache only what is proxied over HTTP",
        "cache by the backend's own headers, with responseCache",
    )
    .unless_with(&["off"]),
    absent(
        "fastcgi_force_ranges proxy_force_ranges",
        "a backend that ignores Range has its whole response passed on",
        "have the backend answer Range itself",
    )
    .unless_with(&["off"]),
    absent(
        "gzip_http_version",
        "responses to HTTP/1.0 are never compressed, and all others may be",
        REMOVE,
    )
    .unless_with(&["1.1"]),
    absent(
        "gzip_proxied",
        "a request that came through a proxy is treated as any other",
        "use gzip off where nothing may be compressed",
    )
    .unless_with(&["any"]),
    absent(
        "merge_slashes",
        "slashes are always merged for routing, guards and rewrites, and a target that is not rewritten goes on as \
         it was typed",
        "keep rewrites away from the paths whose repeated slashes must stay",
    )
    .unless_with(&["on"]),
    absent(
        "server_name_in_redirect",
        "a redirect always has the host that was asked for",
        "write $server_name into the redirect",
    )
    .unless_with(&["off"]),
    absent(
        "types",
        "only the text of a return gets its type from the path, by nginx's usual list",
        "set Content-Type with more_set_headers",
    ),
    absent(
        "resolver resolver_timeout",
        "names are looked up as the pod's resolv.conf says",
        "set the pod's dnsConfig to ask another server",
    ),
    absent(
        "error_log limit_conn_log_level limit_req_log_level uninitialized_variable_warn",
        "there is one error log for all hosts",
        "set errorLogPath and errorLogLevel in the ProxyConfig",
    ),
    absent(
        "log_format log_subrequest",
        "there is one access log for all hosts",
        "set logFormatUpstream and enableAuthAccessLog in the ProxyConfig",
    ),
    absent(
        "opentelemetry opentelemetry_attribute opentelemetry_capture_headers opentelemetry_config \
         opentelemetry_ignore_paths opentelemetry_operation_name opentelemetry_propagate \
         opentelemetry_sensitive_header_names opentelemetry_sensitive_header_values \
         opentelemetry_trust_incoming_spans",
        "a snippet cannot change what is traced",
        "use the enable-opentelemetry annotation and the fields for traces",
    ),
    absent(
        "ssl_dhparam",
        "it is for DHE cipher suites, which are not offered",
        REMOVE,
    ),
    absent(
        "ssl_early_data",
        "early data is never accepted, since it can be replayed",
        REMOVE,
    )
    .unless_with(&["off"]),
    absent(
        "ssl_session_ticket_key",
        "each replica makes and rotates its own ticket keys",
        REMOVE,
    ),
    absent(
        "ssl_trusted_certificate",
        "a snippet reads no file, and only the CAs of auth-tls-secret are trusted",
        "put the CA in that Secret's ca.crt, or the issuer for stapling in tls.crt",
    ),
    absent(
        "client_header_buffer_size",
        "the limit on a head does not grow with it",
        "raise large_client_header_buffers if heads are longer than that allows",
    ),
    absent(
        "keepalive_time",
        "a connection is not closed for its age",
        "bound its life with keepAlive and keepAliveRequests in the ProxyConfig",
    ),
    absent(
        "server_tokens",
        "one field sets it for all hosts",
        "set serverTokens in the ProxyConfig",
    ),
    absent(
        "client_header_timeout http2_recv_timeout",
        FOR_ALL_HOSTS,
        "set clientHeaderTimeout in the ProxyConfig",
    ),
    absent(
        "http2_max_concurrent_streams",
        FOR_ALL_HOSTS,
        "set http2MaxConcurrentStreams in the ProxyConfig",
    ),
    absent(
        "http2_max_field_size http2_max_header_size",
        FOR_ALL_HOSTS,
        "set largeClientHeaderBuffers in the ProxyConfig",
    ),
    absent(
        "http2_max_requests keepalive_requests ",
        FOR_ALL_HOSTS,
        "set keepAliveRequests in the ProxyConfig",
    ),
    absent(
        "http2_idle_timeout keepalive_timeout",
        FOR_ALL_HOSTS,
        "set keepAlive in the ProxyConfig",
    ),
    absent("send_timeout", FOR_ALL_HOSTS, "set sendTimeout in the ProxyConfig"),
    absent(
        "ssl_session_cache",
        FOR_ALL_HOSTS,
        "set sslSessionCache in the ProxyConfig",
    ),
    absent(
        "ssl_session_tickets",
        FOR_ALL_HOSTS,
        "set sslSessionTickets in the ProxyConfig",
    ),
    absent(
        "ssl_session_timeout",
        FOR_ALL_HOSTS,
        "set sslSessionTimeout in the ProxyConfig",
    ),
    absent(
        "ssl_stapling ssl_stapling_file ssl_stapling_responder ssl_stapling_verify",
        FOR_ALL_HOSTS,
        "set enableOCSP in the ProxyConfig",
    ),
];
