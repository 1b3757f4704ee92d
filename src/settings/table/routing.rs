//! Rewrites, redirects, aliases, CORS and what is changed in responses.

use super::{BASIC_CHARS, CAPTURE_CHARS, REGEX_CHARS, URL_CHARS};
use crate::base::pattern::Pattern;
use crate::settings::declaration::OnInvalid::{Ignore, Refuse};
use crate::settings::declaration::Risk::{High, Low, Medium};
use crate::settings::declaration::{key, settings};
use crate::settings::kinds::{ANY_COUNT, Bool, CommaList, Count, Integer, List, TEXT, Text};

const MEDIA_TYPES: Text<Vec<String>> = Text::new("media types with spaces between, or *", |text| {
    Ok(text.split_whitespace().map(str::to_ascii_lowercase).collect())
});
const FROM_AND_TO: Text<Option<(String, String)>> =
    Text::new("off, or two words: what to replace and with what", |text| {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["off"] => Ok(None),
            [from, to] => Ok(Some((from.into(), to.into()))),
            _ => Err(format!("{text:?} is neither off nor two words")),
        }
    })
    .or_off();
const USER_AGENTS: Text<Pattern> = Text::new("a regex", |text| {
    Pattern::new(
        if text == "msie6" {
            r"MSIE [4-6]\.(?!.*SV1)"
        } else {
            text
        },
        true,
    )
});

settings! {
    /// Makes every path of the host, other Ingresses' too, a case-insensitive regex.
    USE_REGEX: Bool = Bool, key("use-regex").default("false").annotation(Low, Ignore).not_in_policy();
    /// The path sent upstream, with $1 for the groups of the Ingress path. It implies use-regex, unless it equals the path.
    REWRITE_TARGET: Text<String> = TEXT, key("rewrite-target").annotation(Medium, Ignore).check(CAPTURE_CHARS);
    /// Sent as X-Forwarded-Prefix when rewrite-target rewrites.
    X_FORWARDED_PREFIX: Text<String> = TEXT, key("x-forwarded-prefix").annotation(Medium, Refuse).check(CAPTURE_CHARS);
    /// The Host header sent upstream.
    UPSTREAM_VHOST: Text<String> = TEXT, key("upstream-vhost").annotation(Low, Refuse).check(REGEX_CHARS);
    /// More names, wildcards and ~regexes for the host. The oldest Ingress that has it counts, and a real host wins.
    SERVER_ALIAS: List<Text<String>> = List(TEXT),
        key("server-alias").annotation(High, Refuse).not_in_policy().check(r"[\w.~/:^$\[\](){}*+?|&=\\,\n-]*");

    /// Redirects / to this path, for the whole host.
    APP_ROOT: Text<String> = TEXT, key("app-root").annotation(Medium, Ignore).check(CAPTURE_CHARS);
    /// Answers with a redirect to this URL.
    PERMANENT_REDIRECT: Text<String> = TEXT, key("permanent-redirect").annotation(Medium, Refuse).check(URL_CHARS);
    /// The status of permanent-redirect, from 300 to 308.
    PERMANENT_REDIRECT_CODE: Integer = Integer, key("permanent-redirect-code").default("301").annotation(Low, Refuse);
    /// Answers with a redirect to this http or https URL. It beats permanent-redirect.
    TEMPORAL_REDIRECT: Text<String> = TEXT, key("temporal-redirect").annotation(Medium, Refuse).check(URL_CHARS);
    /// The status of temporal-redirect, from 300 to 307.
    TEMPORAL_REDIRECT_CODE: Integer = Integer, key("temporal-redirect-code").default("302").annotation(Low, Refuse);
    /// Redirects the host's name with www. added or taken away to the host.
    FROM_TO_WWW_REDIRECT: Bool = Bool, key("from-to-www-redirect").default("false").annotation(Low, Refuse);

    /// The start of a backend's Location or Refresh header that proxy-redirect-to replaces.
    PROXY_REDIRECT_FROM: Text<String> = TEXT.or_off(),
        key("proxy-redirect-from").default("off").annotation(Medium, Ignore).check(URL_CHARS).route_field("proxyRedirectFrom");
    /// What replaces proxy-redirect-from.
    PROXY_REDIRECT_TO: Text<String> = TEXT.or_off(),
        key("proxy-redirect-to").default("off").annotation(Medium, Ignore).check(URL_CHARS).route_field("proxyRedirectTo");
    /// Replaces the Domain of a backend's cookies.
    PROXY_COOKIE_DOMAIN: Text<Option<(String, String)>> = FROM_AND_TO,
        key("proxy-cookie-domain").default("off").annotation(Medium, Ignore).check(BASIC_CHARS).route_field("proxyCookieDomain");
    /// Replaces the start of the Path of a backend's cookies.
    PROXY_COOKIE_PATH: Text<Option<(String, String)>> = FROM_AND_TO,
        key("proxy-cookie-path").default("off").annotation(Medium, Ignore).check(URL_CHARS).route_field("proxyCookiePath");

    /// Adds CORS headers for allowed origins, and answers their OPTIONS requests with 204 before any access check.
    ENABLE_CORS: Bool = Bool, key("enable-cors").default("false").annotation(Low, Ignore);
    /// *, or a list of null and scheme://host:port, where the host may start with *. An invalid value allows no origin.
    CORS_ALLOW_ORIGIN: CommaList = CommaList, key("cors-allow-origin").default("*").annotation(Medium, Ignore);
    /// Access-Control-Allow-Methods.
    CORS_ALLOW_METHODS: CommaList = CommaList,
        key("cors-allow-methods").default("GET, PUT, POST, DELETE, PATCH, OPTIONS").annotation(Medium, Ignore).check("([A-Za-z]+,?)+");
    /// Access-Control-Allow-Headers.
    CORS_ALLOW_HEADERS: CommaList = CommaList,
        key("cors-allow-headers")
            .default("DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,Authorization")
            .annotation(Medium, Ignore).check(r"[\w,-]*");
    /// Access-Control-Expose-Headers.
    CORS_EXPOSE_HEADERS: CommaList = CommaList, key("cors-expose-headers").annotation(Medium, Ignore).check(r"(([\w-]+|\*),?)+");
    /// Sends Access-Control-Allow-Credentials.
    CORS_ALLOW_CREDENTIALS: Bool = Bool, key("cors-allow-credentials").default("true").annotation(Low, Ignore);
    /// Access-Control-Max-Age, in seconds.
    CORS_MAX_AGE: Integer = Integer, key("cors-max-age").default("1728000").annotation(Low, Ignore);

    /// Compresses responses with gzip.
    USE_GZIP: Bool = Bool, key("use-gzip").default("false").route_field("useGzip");
    /// gzip's level.
    GZIP_LEVEL: Count = Count(1, 9), key("gzip-level").default("1").route_field("gzipLevel");
    /// A response that declares fewer bytes is not gzipped.
    GZIP_MIN_LENGTH: Count = ANY_COUNT, key("gzip-min-length").default("256").route_field("gzipMinLength");
    /// What is gzipped besides text/html.
    GZIP_TYPES: Text<Vec<String>> = MEDIA_TYPES,
        key("gzip-types").default(COMPRESSIBLE.split_at(BROTLI_ONLY.len()).1).route_field("gzipTypes");
    /// Clients whose User-Agent matches get no gzip.
    GZIP_DISABLE: Text<Pattern> = USER_AGENTS, key("gzip-disable").route_field("gzipDisable");
    /// Compresses responses with Brotli, which comes before gzip.
    ENABLE_BROTLI: Bool = Bool, key("enable-brotli").default("false").route_field("enableBrotli");
    /// Brotli's level.
    BROTLI_LEVEL: Count = Count(0, 11), key("brotli-level").default("4").route_field("brotliLevel");
    /// A response that declares fewer bytes is not compressed with Brotli.
    BROTLI_MIN_LENGTH: Count = ANY_COUNT, key("brotli-min-length").default("20").route_field("brotliMinLength");
    /// What is compressed with Brotli besides text/html.
    BROTLI_TYPES: Text<Vec<String>> = MEDIA_TYPES, key("brotli-types").default(COMPRESSIBLE).route_field("brotliTypes");
}

const BROTLI_ONLY: &str = "application/xml+rss ";
const COMPRESSIBLE: &str = "application/xml+rss application/atom+xml application/javascript application/x-javascript \
    application/json application/rss+xml application/vnd.ms-fontobject application/x-font-ttf \
    application/x-web-app-manifest+json application/xhtml+xml application/xml font/opentype image/svg+xml image/x-icon \
    text/css text/javascript text/plain text/x-component";
