//! Downstream connections, the client's address, and the lists that test it.

use http::HeaderName;
use ipnet::IpNet;
use schemars::{Schema, json_schema};
use serde_json::Value as Json;

use crate::base::pattern::TextMatcher;
use crate::model::global::HeaderLimits;
use crate::model::tls::TlsVersions;
use crate::model::trust::AllowListStrategy;
use crate::settings::declaration::OnInvalid::Close;
use crate::settings::declaration::Risk::Medium;
use crate::settings::declaration::{Kind, key, settings};
use crate::settings::kinds::{ANY_COUNT, Bool, Count, HEADER_NAME, List, RANGE, Text};
use crate::settings::units::{Seconds, Time, parse_size};

const MAX_HEAD_SIZE: u64 = 16 << 20;
const MATCHER: Text<TextMatcher> = Text::new("text, ~regex or ~*regex", TextMatcher::parse);
const HEADER_BUFFERS: Text<HeaderLimits> =
    Text::new("a count and a size, such as 4 8k", parse_header_buffers).matching("^[0-9]+ +[0-9]+[kKmM]?$");
pub const TLS_VERSIONS: Text<TlsVersions> =
    Text::new("TLSv1.2, TLSv1.3 or both, with a space between", parse_tls_versions);

const PRIVATE_RANGES: &str = "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,127.0.0.0/8,fc00::/7,::1/128";

settings! {
    /// Longest time for a whole request header, and for a TLS handshake.
    CLIENT_HEADER_TIMEOUT: Seconds = Seconds, key("client-header-timeout").default("60").field("clientHeaderTimeout");
    /// Longest silence within a request body.
    CLIENT_BODY_TIMEOUT: Seconds = Seconds, key("client-body-timeout").default("60").route_field("clientBodyTimeout");
    /// How long a client may take nothing of a response. Then its connection is closed, or its HTTP/2 stream reset.
    SEND_TIMEOUT: Seconds = Seconds, key("send-timeout").default("60").field("sendTimeout").not_in_config_map();
    /// How long a client connection may idle. 0 turns keep-alive off.
    KEEP_ALIVE: Seconds = Seconds, key("keep-alive").default("75").field("keepAlive");
    /// Requests after which a client connection is closed.
    KEEP_ALIVE_REQUESTS: Count = ANY_COUNT, key("keep-alive-requests").default("1000").field("keepAliveRequests");
    /// The size limits the request line (414) and each header line (400); count times size limits the whole header.
    LARGE_CLIENT_HEADER_BUFFERS: Text<HeaderLimits> = HEADER_BUFFERS,
        key("large-client-header-buffers").default("4 8k").field("largeClientHeaderBuffers");
    /// Drops request headers whose names have more than letters, digits and hyphens.
    IGNORE_INVALID_HEADERS: Bool = Bool, key("ignore-invalid-headers").default("true").field("ignoreInvalidHeaders");
    /// Counts an underscore as valid in the name of a request header.
    ENABLE_UNDERSCORES_IN_HEADERS: Bool = Bool,
        key("enable-underscores-in-headers").default("false").field("enableUnderscoresInHeaders");
    /// Passes HTTP/1 header names on in the letter case that they came in, for peers that wrongly depend on it.
    /// Otherwise each word is capitalised, which costs less CPU. It holds for new connections.
    PRESERVE_HEADER_CASE: Bool = Bool,
        key("preserve-header-case").default("false").nginx_default("true").field("preserveHeaderCase").not_in_config_map();
    /// Offers HTTP/2 to clients.
    USE_HTTP2: Bool = Bool, key("use-http2").default("true").field("useHTTP2");
    /// Streams that one HTTP/2 connection may have open.
    HTTP2_MAX_CONCURRENT_STREAMS: Count = Count(1, 65_536),
        key("http2-max-concurrent-streams").default("128").field("http2MaxConcurrentStreams");
    /// TLS versions offered to clients. Older versions may be listed, and are not offered.
    SSL_PROTOCOLS: Text<TlsVersions> = TLS_VERSIONS,
        key("ssl-protocols").default("TLSv1.2 TLSv1.3").field("sslProtocols");

    /// Takes the client's address, scheme, host and port from the X-Forwarded headers of a trusted peer.
    USE_FORWARDED_HEADERS: Bool = Bool, key("use-forwarded-headers").default("false").field("useForwardedHeaders");
    /// Takes only the client's address from a trusted peer's header.
    ENABLE_REAL_IP: Bool = Bool, key("enable-real-ip").default("false").field("enableRealIP");
    /// Requires a PROXY protocol header, version 1 or 2, on every connection.
    USE_PROXY_PROTOCOL: Bool = Bool, key("use-proxy-protocol").default("false").field("useProxyProtocol");
    /// Longest wait for the PROXY protocol header.
    PROXY_PROTOCOL_HEADER_TIMEOUT: Time = Time,
        key("proxy-protocol-header-timeout").default("5s").field("proxyProtocolHeaderTimeout");
    /// The trusted peers. The default is the private, shared and loopback ranges, which include pods and clients behind
    /// source NAT; ipAllowListStrategy takes that default only with useForwardedHeaders.
    PROXY_REAL_IP_CIDR: List<Text<IpNet>> = List(RANGE),
        key("proxy-real-ip-cidr").default(PRIVATE_RANGES).field("proxyRealIPCIDR").guard();
    /// The header in which a trusted peer gives the client's address.
    FORWARDED_FOR_HEADER: Text<HeaderName> = HEADER_NAME,
        key("forwarded-for-header").default("X-Forwarded-For").field("forwardedForHeader");
    /// The header that is sent upstream as X-Original-Forwarded-Host.
    FORWARDED_HOST_HEADER: Text<HeaderName> = HEADER_NAME,
        key("forwarded-host-header").default("X-Forwarded-Host").field("forwardedHostHeader");
    /// With useForwardedHeaders, appends the peer to X-Forwarded-For instead of replacing the header.
    COMPUTE_FULL_FORWARDED_FOR: Bool = Bool,
        key("compute-full-forwarded-for").default("false").field("computeFullForwardedFor");
    /// How allow lists choose the address to test. Deny lists, limits and logs are not affected.
    IP_ALLOW_LIST_STRATEGY: Strategy = Strategy,
        key("ip-allow-list-strategy").field("ipAllowListStrategy").not_in_config_map().guard();

    /// The only clients that are let in; others get 403.
    ALLOWLIST_SOURCE_RANGE: List<Text<IpNet>> = List(RANGE),
        key("allowlist-source-range").annotation(Medium, Close).closes_when_empty().guard();
    /// The only clients that are let in, unless allowlist-source-range is set; others get 403.
    WHITELIST_SOURCE_RANGE: List<Text<IpNet>> = List(RANGE),
        key("whitelist-source-range").annotation(Medium, Close).not_in_policy().route_field("whitelistSourceRange").guard();
    /// Clients that get 403, whatever the allow list says.
    DENYLIST_SOURCE_RANGE: List<Text<IpNet>> = List(RANGE),
        key("denylist-source-range").annotation(Medium, Close).closes_when_empty().route_field("denylistSourceRange").guard();
    /// Clients that get 403 on every route.
    BLOCK_CIDRS: List<Text<IpNet>> = List(RANGE), key("block-cidrs").field("blockCIDRs").guard();
    /// User-Agent values that get 403 on every host.
    BLOCK_USER_AGENTS: List<Text<TextMatcher>> = List(MATCHER), key("block-user-agents").field("blockUserAgents").guard();
    /// Referer values that get 403 on every host.
    BLOCK_REFERERS: List<Text<TextMatcher>> = List(MATCHER), key("block-referers").field("blockReferers").guard();
}

/// Parses the count and size of `large_client_header_buffers`, such as `4 8k`.
pub fn parse_header_buffers(text: &str) -> Result<HeaderLimits, String> {
    let (count, size) = text
        .split_once(' ')
        .ok_or_else(|| format!("{text:?} is not a count and a size"))?;
    let (count, line) = (Count(1, 1024).parse(count)?, parse_size(size.trim())?);
    if line < 256 || line.saturating_mul(count) > MAX_HEAD_SIZE {
        return Err(format!("{text:?} is under 256 bytes a line or over 16m in all"));
    }
    Ok(HeaderLimits {
        line: line as usize,
        total: (line * count) as usize,
    })
}

/// Parses a list of TLS versions. Those before 1.2 are accepted and ignored.
fn parse_tls_versions(text: &str) -> Result<TlsVersions, String> {
    let mut versions = TlsVersions {
        tls12: false,
        tls13: false,
    };
    for word in text.split_whitespace() {
        match word {
            "TLSv1.2" => versions.tls12 = true,
            "TLSv1.3" => versions.tls13 = true,
            "SSLv2" | "SSLv3" | "TLSv1" | "TLSv1.1" => {}
            _ => return Err(format!("{word:?} is not a TLS version")),
        }
    }
    if versions.tls12 || versions.tls13 {
        Ok(versions)
    } else {
        Err(format!("{text:?} has neither TLSv1.2 nor TLSv1.3"))
    }
}

/// The kind of the field that says which address an allow list tests.
pub struct Strategy;

const DEPTH: Count = Count(0, 1000);
const SUBNET: Count = Count(0, 128);

impl Kind for Strategy {
    type Value = AllowListStrategy;

    fn expects(&self) -> String {
        "a map with any of depth, excludedIPs and ipv6Subnet".into()
    }

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        Err(format!("{text:?} is not a map"))
    }

    fn schema(&self) -> Schema {
        let described = |mut schema: Schema, description: &str| {
            schema.insert("description".into(), description.into());
            schema
        };
        json_schema!({"type": "object", "x-kubernetes-map-type": "atomic", "properties": {
            "depth": described(DEPTH.schema(), "Tests this entry of X-Forwarded-For, counted from the right. Default: 0, off."),
            "excludedIPs": described(List(RANGE).schema(), "Without depth, tests the rightmost entry that is not among these."),
            "ipv6Subnet": described(SUBNET.schema(), "Cuts an IPv6 address to this prefix, except with excludedIPs. Default: 0, off."),
        }})
    }

    fn parse_field(&self, json: &Json) -> Result<Self::Value, String> {
        let mut strategy = AllowListStrategy::default();
        for (name, value) in json.as_object().ok_or_else(|| format!("{json} is not a map"))? {
            if value.is_null() {
                continue;
            }
            let about = |cause: String| format!("{name}: {cause}");
            match name.as_str() {
                "depth" => strategy.depth = DEPTH.parse_field(value).map_err(about)? as usize,
                "excludedIPs" => strategy.excluded = List(RANGE).parse_field(value).map_err(about)?.into(),
                "ipv6Subnet" => strategy.ipv6_subnet = SUBNET.parse_field(value).map_err(about)? as u8,
                _ => return Err(about("there is no such field".into())),
            }
        }
        Ok(strategy)
    }
}
