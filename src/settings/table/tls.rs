//! Handshakes with clients and with backends.

use rustls::SupportedCipherSuite;
use rustls::crypto::SupportedKxGroup;

use super::clients::TLS_VERSIONS;
use super::{BASIC_CHARS, REGEX_CHARS};
use crate::base::pattern::Pattern;
use crate::model::tls::TlsVersions;
use crate::pki::ciphers;
use crate::settings::declaration::OnInvalid::{Close, Ignore, Refuse};
use crate::settings::declaration::Risk::{High, Low, Medium};
use crate::settings::declaration::{key, settings};
use crate::settings::kinds::{Bool, Choice, Count, Switch, TEXT, Text};
use crate::settings::units::{Size, Time};

const CIPHERS: Text<Vec<SupportedCipherSuite>> = Text::new("an OpenSSL cipher list", |text| {
    let is_list = text
        .bytes()
        .all(|b| b.is_ascii_alphanumeric() || b"_+:!@=,. -".contains(&b));
    if is_list {
        Ok(ciphers::tls12_suites(text))
    } else {
        Err(format!("{text:?} is not a cipher list"))
    }
});
const CURVES: Text<Vec<&'static dyn SupportedKxGroup>> =
    Text::new("auto, or curves with colons between", ciphers::key_exchange_groups);
const SUBJECT: Text<Pattern> = Text::new("CN= and then a regex", |text| {
    if text.starts_with("CN=") {
        Pattern::new(text, false)
    } else {
        Err(format!("{text:?} does not start with CN="))
    }
});
const DEPTH: Count = Count(0, 100);
const DEFAULT_CIPHERS: &str = "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384:\
    ECDHE-RSA-AES256-GCM-SHA384:ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-RSA-CHACHA20-POLY1305";

settings! {
    /// The TLS 1.2 suites offered to clients, of which only ECDHE with AEAD exist here. For a host, the oldest
    /// Ingress that has it counts.
    SSL_CIPHERS: Text<Vec<SupportedCipherSuite>> = CIPHERS,
        key("ssl-ciphers").default(DEFAULT_CIPHERS).annotation(Low, Refuse).field("sslCiphers");
    /// The server's order of suites wins over the client's. The oldest Ingress of the host that has it counts.
    SSL_PREFER_SERVER_CIPHERS: Bool = Bool, key("ssl-prefer-server-ciphers").default("true").annotation(Low, Ignore);
    /// The key exchange groups offered to clients.
    SSL_ECDH_CURVE: Text<Vec<&'static dyn SupportedKxGroup>> = CURVES, key("ssl-ecdh-curve").default("auto").field("sslECDHCurve");
    /// The most bytes in one TLS record to a client, from 512 to 16k. Small devices need 4k or less, which costs more CPU.
    SSL_BUFFER_SIZE: Size = Size, key("ssl-buffer-size").default("16k").nginx_default("4k").field("sslBufferSize");
    /// Refuses the handshake for a name that no Ingress has.
    SSL_REJECT_HANDSHAKE: Bool = Bool, key("ssl-reject-handshake").default("false").field("sslRejectHandshake").guard();
    /// Staples a response from the OCSP responder that a certificate names. tls.crt must hold the issuer too.
    ENABLE_OCSP: Bool = Bool, key("enable-ocsp").default("false").field("enableOCSP");
    /// Remembers sessions, so that clients can resume them on the same replica.
    SSL_SESSION_CACHE: Bool = Bool, key("ssl-session-cache").default("true").field("sslSessionCache");
    /// Room for remembered sessions, at about 4,000 to the megabyte.
    SSL_SESSION_CACHE_SIZE: Size = Size, key("ssl-session-cache-size").default("10m").field("sslSessionCacheSize");
    /// How long a session can be resumed.
    SSL_SESSION_TIMEOUT: Time = Time, key("ssl-session-timeout").default("10m").field("sslSessionTimeout");
    /// Gives clients their session as a ticket, under a key that each replica makes and rotates itself.
    SSL_SESSION_TICKETS: Bool = Bool, key("ssl-session-tickets").default("false").field("sslSessionTickets");

    /// A Secret, as namespace/name, whose ca.crt and ca.crl verify client certificates for the whole host.
    AUTH_TLS_SECRET: Text<String> = TEXT,
        key("auth-tls-secret").annotation(Medium, Refuse).check(BASIC_CHARS).closes_when_empty().guard();
    /// Whether a client certificate is required, optional, or optional and of any issuer.
    AUTH_TLS_VERIFY_CLIENT: Choice = Choice::exactly(&["on", "off", "optional", "optional_no_ca"]),
        key("auth-tls-verify-client").default("on").annotation(Medium, Ignore).guard();
    /// Intermediate certificates that a client's chain may have. 0 is 1.
    AUTH_TLS_VERIFY_DEPTH: Count = DEPTH, key("auth-tls-verify-depth").default("1").annotation(Low, Ignore).guard();
    /// A URL or path for clients with a missing or bad certificate.
    AUTH_TLS_ERROR_PAGE: Text<String> = TEXT,
        key("auth-tls-error-page").annotation(High, Refuse).check(r"@[\w-]+|((https?://)?[A-Za-z0-9.-]+(:[0-9]+)?)?(/[\w.-]+)*/?").guard();
    /// Searched for in the certificate's subject; without a match the answer is 403.
    AUTH_TLS_MATCH_CN: Text<Pattern> = SUBJECT, key("auth-tls-match-cn").annotation(High, Refuse).closes_when_empty().guard();
    /// Sends the client's certificate upstream as ssl-client-cert.
    AUTH_TLS_PASS_CERTIFICATE_TO_UPSTREAM: Bool = Bool,
        key("auth-tls-pass-certificate-to-upstream").default("false").annotation(Low, Refuse).guard();

    /// A Secret, as namespace/name, whose ca.crt verifies the backend and whose tls.crt and tls.key identify the proxy.
    PROXY_SSL_SECRET: Text<String> = TEXT,
        key("proxy-ssl-secret").annotation(Medium, Refuse).check(BASIC_CHARS).closes_when_empty().guard();
    /// Verifies the backend's certificate against proxy-ssl-secret and proxy-ssl-name.
    PROXY_SSL_VERIFY: Switch = Switch, key("proxy-ssl-verify").default("off").annotation(Low, Close).guard();
    /// Intermediate certificates that the backend's chain may have. 0 is 1.
    PROXY_SSL_VERIFY_DEPTH: Count = DEPTH, key("proxy-ssl-verify-depth").default("1").annotation(Low, Ignore).guard();
    /// The name that the backend's certificate must have, and that is sent as SNI.
    PROXY_SSL_NAME: Text<String> = TEXT, key("proxy-ssl-name").annotation(High, Ignore).check(REGEX_CHARS).guard();
    /// Sends proxy-ssl-name as SNI.
    PROXY_SSL_SERVER_NAME: Switch = Switch, key("proxy-ssl-server-name").default("off").annotation(Low, Ignore).guard();
    /// TLS versions offered to the backend, with a proxy-ssl-secret.
    PROXY_SSL_PROTOCOLS: Text<TlsVersions> = TLS_VERSIONS,
        key("proxy-ssl-protocols").default("TLSv1.2").annotation(Low, Ignore).check(r"(TLSv1\.[23])*").guard();
    /// TLS 1.2 suites offered to the backend, with a proxy-ssl-secret.
    PROXY_SSL_CIPHERS: Text<Vec<SupportedCipherSuite>> = CIPHERS,
        key("proxy-ssl-ciphers").default("DEFAULT").annotation(Medium, Ignore).guard();
    /// Keeps one Ingress's proxy-ssl settings from spreading to the others of its host.
    PROXY_SSL_LOCATION_ONLY: Bool = Bool, key("proxy-ssl-location-only").default("false").field("proxySSLLocationOnly");
}
