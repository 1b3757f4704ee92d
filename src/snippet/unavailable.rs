//! The directives that close their route, since it would be unguarded or wrong without them. No fix says to remove one.

use super::directives::{Absent, absent};

pub(super) const NO_CODE: &str = "tidegate runs no code";
pub(super) const WITHOUT_CODE: &str = "use if, set, map or return, or move the logic behind auth-url";
const NO_FILE: &str = "a snippet reads no file";

pub(super) static UNAVAILABLE: &[Absent] = &[
    absent(
        "access_by_lua_file balancer_by_lua_block balancer_by_lua_file body_filter_by_lua body_filter_by_lua_block \
         body_filter_by_lua_file content_by_lua content_by_lua_block content_by_lua_file exit_worker_by_lua_block \
         exit_worker_by_lua_file header_filter_by_lua header_filter_by_lua_block header_filter_by_lua_file \
         init_by_lua init_by_lua_block init_by_lua_file init_worker_by_lua init_worker_by_lua_block \
         init_worker_by_lua_file js_body_filter js_content js_header_filter js_periodic js_set js_var log_by_lua \
         log_by_lua_block log_by_lua_file rewrite_by_lua rewrite_by_lua_block rewrite_by_lua_file \
         server_rewrite_by_lua_block server_rewrite_by_lua_file set_by_lua set_by_lua_block set_by_lua_file \
         ssl_certificate_by_lua_block ssl_certificate_by_lua_file ssl_client_hello_by_lua_block \
         ssl_client_hello_by_lua_file ssl_session_fetch_by_lua_block ssl_session_fetch_by_lua_file \
         ssl_session_store_by_lua_block ssl_session_store_by_lua_file",
        NO_CODE,
        WITHOUT_CODE,
    ),
    absent("include", NO_FILE, "put the directives in the snippet itself"),
    absent(
        "alias index root try_files",
        NO_FILE,
        "use return for fixed text, or serve the files from a Service",
    ),
    absent("autoindex", NO_FILE, "serve the files from a Service").unless_with(&["off"]),
    absent(
        "fastcgi_store proxy_store",
        "a snippet writes no file",
        "have the backend keep the responses",
    )
    .unless_with(&["off"]),
    absent(
        "auth_basic_user_file",
        NO_FILE,
        "use the auth-type and auth-secret annotations",
    ),
    absent(
        "auth_digest_drop_time auth_digest_evasion_time auth_digest_expires auth_digest_maxtries \
         auth_digest_replays auth_digest_shm_size auth_digest_timeout auth_digest_user_file",
        "a snippet cannot set up digest auth",
        "use the annotations auth-type: digest and auth-secret",
    ),
    absent(
        "auth_delay",
        "a refusal is never delayed",
        "slow guessing down with the limit-rpm annotation",
    )
    .unless_with(&["0", "0s"]),
    absent(
        "secure_link secure_link_secret",
        "signed links are not checked",
        "check the signature in a server behind auth-url",
    ),
    absent(
        "modsecurity_rules  modsecurity_rules_file modsecurity_rules_remote modsecurity_transaction_id",
        "a snippet cannot set up the firewall",
        "use the annotations enable-modsecurity, modsecurity-snippet and modsecurity-transaction-id",
    ),
    absent(
        "geoip2 geoip2_proxy geoip2_proxy_recursive",
        NO_FILE,
        "use the variables that useGeoIP2 defines",
    ),
    absent(
        "ssl_certificate ssl_certificate_key",
        NO_FILE,
        "name a Secret in the Ingress's spec.tls",
    ),
    absent(
        "ssl_client_certificate ssl_crl ssl_verify_depth",
        "a snippet cannot set up client certificates",
        "use the annotations auth-tls-secret and auth-tls-verify-depth",
    ),
    absent(
        "ssl_verify_client",
        "a snippet cannot set up client certificates",
        "use the annotations auth-tls-secret and auth-tls-verify-client",
    )
    .unless_with(&["off"]),
    absent(
        "ssl_ocsp",
        "no responder is asked about a client's certificate",
        "put a revocation list in the ca.crl of auth-tls-secret",
    )
    .unless_with(&["off"]),
    absent(
        "grpc_ssl_conf_command proxy_ssl_conf_command ssl_conf_command",
        "it is a command to OpenSSL, which tidegate does not use",
        "restrict handshakes with the directives for protocols and ciphers",
    )
    .unless_with(&["Options KTLS", "Options PrioritizeChaCha"]),
    absent(
        "grpc_ssl_certificate grpc_ssl_certificate_key grpc_ssl_crl grpc_ssl_trusted_certificate \
         proxy_ssl_certificate proxy_ssl_certificate_key proxy_ssl_crl proxy_ssl_trusted_certificate",
        NO_FILE,
        "use the proxy-ssl-secret annotation",
    ),
    absent(
        "grpc_ssl_verify",
        "a snippet cannot name a CA",
        "use the proxy-ssl-verify and proxy-ssl-secret annotations",
    )
    .unless_with(&["off"]),
    absent(
        "fastcgi_bind grpc_bind proxy_bind",
        "a snippet cannot choose the proxy's own address",
        "choose the source address with the cluster's egress rules",
    )
    .unless_with(&["off"]),
    absent(
        "fastcgi_limit_rate proxy_limit_rate",
        "reading from a backend is not slowed down",
        "use limit_rate, with buffering on",
    )
    .unless_with(&["0"]),
    absent(
        "fastcgi_pass grpc_pass",
        "only proxy_pass can name a destination",
        "give that path an Ingress of its own, with the backend-protocol annotation",
    ),
    absent(
        "memcached_pass",
        "memcached is not spoken",
        "put a Service that speaks HTTP in front of it",
    ),
    absent(
        "fastcgi_catch_stderr",
        "an application's messages are only logged",
        "have the application answer with an error status",
    ),
    absent(
        "proxy_set_body",
        "a request's body is never replaced",
        "send the values in headers with proxy_set_header, or drop the body with proxy_pass_request_body off",
    ),
    absent(
        "post_action",
        "no request is made after a response",
        "use the mirror-target annotation, which sends a copy at once",
    ),
    absent(
        "add_after_body add_before_body",
        "no response is put together from others",
        "insert the text with sub_filter",
    ),
    absent(
        "ssi",
        "no response is put together from others",
        "have the backend process its includes",
    )
    .unless_with(&["off"]),
    absent("add_trailer", "no trailer is added", "use add_header"),
    absent(
        "charset_map",
        "no response is recoded",
        "have the backend send the character set that clients need",
    ),
    absent(
        "gunzip",
        "no response is decompressed",
        "ask the backend for plain responses with proxy_set_header Accept-Encoding \"\"",
    )
    .unless_with(&["off"]),
    absent("empty_gif", "a return cannot hold an image", "use return 204"),
    absent(
        "stub_status",
        "nginx's counters are not kept",
        "read /metrics on the admin port",
    ),
    absent(
        "userid",
        "no cookie is made to track clients",
        "set a cookie from $request_id with add_header",
    )
    .unless_with(&["off"]),
    absent(
        "split_clients",
        "clients are not split by a hash",
        "use a canary with canary-weight, or a map with regexes",
    ),
    absent(
        "set_decode_base32 set_decode_base64 set_decode_base64url set_decode_hex set_encode_base32 \
         set_encode_base64 set_encode_base64url set_encode_hex set_formatted_gmt_time set_formatted_local_time \
         set_hashed_upstream set_hmac_sha1 set_hmac_sha256 set_local_today set_md5 set_quote_json_str \
         set_quote_pgsql_str set_quote_sql_str set_random set_rotate set_secure_random_alphanum \
         set_secure_random_lcalpha set_sha1",
        "values are only copied, escaped and unescaped",
        "have a server behind auth-url work it out and do any check, since if runs before auth_request_set",
    ),
    absent(
        "set_if_empty",
        "it is not among the steps of a script",
        "write if ($name = \"\") { set $name VALUE; }",
    ),
    absent(
        "listen server",
        "a snippet cannot open a port or add a server",
        "make an Ingress for each host, and use httpsRedirectPort or tcpServices for other ports",
    ),
    absent(
        "server_name",
        "a snippet cannot add a name",
        "use the server-alias annotation",
    ),
    absent(
        "balancer_keepalive hash ip_hash keepalive least_conn random upstream zone",
        "a snippet cannot define a group of servers",
        "make a Service of them, and proxy_pass to its URL",
    ),
];
