//! Why the proxy answers a request itself.

/// Declares `Reason` from one row for each: its status, unless a setting gives another, and a sentence for people.
macro_rules! reasons {
    ($($phase:literal { $($name:ident = $status:literal, $text:literal;)* })*) => {
        /// The cause of an answer that came from the proxy and not from a backend.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, strum::IntoStaticStr)]
        pub enum Reason {
            $($(#[doc = $text] $name,)*)*
        }

        impl Reason {
            pub fn usual_status(self) -> u16 {
                match self {
                    $($(Self::$name => $status,)*)*
                }
            }

            /// The phase of a request in which the reason arises.
            pub fn phase(self) -> &'static str {
                match self {
                    $($(Self::$name)|* => $phase,)*
                }
            }

            pub fn describe(self) -> &'static str {
                match self {
                    $($(Self::$name => $text,)*)*
                }
            }
        }
    };
}

// 494 to 497 are nginx's own codes. An error page can take them, and they go out as 400.
reasons! {
    "request" {
        MalformedRequest = 400, "its request line or a header is malformed";
        TargetTooLong = 414, "its request line is longer than largeClientHeaderBuffers allows";
        HeadersTooLarge = 494, "its headers are larger than largeClientHeaderBuffers allows";
        PlainHttpOnHttpsPort = 497, "it is plain HTTP on the HTTPS port";
        MethodNotAllowed = 405, "TRACE and CONNECT are never served";
        UnknownTransferCoding = 501, "its Transfer-Encoding is not chunked";
        MisdirectedRequest = 421, "the host wants a client certificate, and the handshake was for another name";
        ClientCertificateMissing = 496, "the host wants a client certificate, and this request has none";
        ClientCertificateRefused = 495, "the host does not accept the client's certificate";
        BodyBroken = 400, "its body is malformed, or ends too early";
        BodyTimeout = 408, "its body paused for longer than clientBodyTimeout";
    }
    "route" {
        NoRoute = 404, "no location of the host takes the path";
        InternalLocation = 404, "the location is internal, so only a rewrite or an error page reaches it";
        NoProxyPass = 404, "the location neither proxies nor answers, and there are no files to serve";
        UnknownNamedLocation = 500, "the host has no location of that name";
        HealthCheck = 200, "it is the health check path";
    }
    "rewrite" {
        SnippetReturn = 200, "a snippet answers with return";
        CorsPreflight = 204, "it is a CORS preflight";
        InvalidRewrite = 500, "a rewrite or a set gives a path or a value that is empty, invalid or too long";
        TooManyRewrites = 500, "it was rewritten or redirected internally more than ten times";
        RegexTooComplex = 500, "the request has spent its budget for matching, or maps are nested too deeply";
    }
    "redirect" {
        HttpsRedirect = 308, "to HTTPS";
        WwwRedirect = 308, "to or from www";
        AppRootRedirect = 302, "to the app-root";
        AnnotatedRedirect = 301, "by permanent-redirect or temporal-redirect";
        RewriteRedirect = 302, "by a rewrite";
        SlashRedirect = 301, "to the same path with a final slash";
        SignInRedirect = 302, "to sign in";
        ErrorPageRedirect = 302, "to an error page";
    }
    "limit" {
        BodyTooLarge = 413, "the body is longer than proxyBodySize allows";
        RateLimited = 503, "the client is over a limit on requests";
        ConnectionLimited = 503, "the client is over a limit on connections";
        PasswordQueueFull = 503, "too many requests wait for a password hash";
        MemoryShareExceeded = 503, "its Ingress or its connection holds its whole share of memoryBudget";
        SpillShareExceeded = 503, "its body must be taken whole, and outgrew its share of spillBudget";
        ConnectionShareExceeded = 503, "its backend holds its whole share of the file descriptors";
    }
    "guard" {
        RouteClosed = 503, "the route is closed, since a guard cannot be enforced";
        PathFenced = 503, "the path is closed for a refused Ingress that has guards";
        GeoIpDatabaseMissing = 503, "the script reads a GeoIP2 database that is missing";
        AddressBlocked = 403, "blockCIDRs refuses this client";
        HeaderBlocked = 403, "blockUserAgents or blockReferers refuses this request";
        AddressDenied = 403, "the source ranges refuse this client";
        SubjectMismatch = 403, "the subject of the client's certificate does not match auth-tls-match-cn";
        ClientCertificateSkipped = 403, "the host requires a client certificate, which only HTTPS can carry";
        PasswordMissing = 401, "it takes a password, and the request has no Authorization header";
        PasswordWrong = 401, "the user or the password is wrong";
        AuthDenied = 401, "the auth server refuses the request";
        AuthFailed = 500, "the auth request got no answer, or a status other than 2xx, 401 and 403";
        FirewallDenied = 403, "a rule of ModSecurity denies it";
        FirewallUnavailable = 503, "ModSecurity cannot inspect it";
    }
    "backend" {
        NoDefaultBackend = 404, "there is no default backend with endpoints";
        NoEndpoints = 503, "its Service is missing or has no endpoints";
        InvalidBackend = 500, "the route's backend or URL is not valid";
        UpstreamUnresolved = 502, "the upstream's name cannot be resolved, or its address is denied";
        UpstreamTlsUnusable = 502, "the TLS settings for the upstream cannot be used";
        UpstreamUnreachable = 502, "no connection to the upstream could be made";
        UpstreamConnectTimeout = 504, "connecting to the upstream timed out";
        UpstreamTimeout = 504, "the upstream was silent for too long";
        UpstreamBroken = 502, "the upstream closed the connection before it answered";
        UpstreamInvalid = 502, "the upstream's response is not valid";
        BodyNotKept = 502, "X-Accel-Redirect names a location that needs the body again, and that was streamed";
        UpstreamIntercepted = 502, "an error page takes the upstream's status";
    }
    "proxy" {
        SpillFailed = 500, "the body cannot be written to disk";
        InternalError = 500, "tidegate met a fault of its own";
    }
}
