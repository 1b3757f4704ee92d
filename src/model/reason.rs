//! Why the proxy answers a request itself.

/// Declares `Reason` from one row for each: its status, unless a setting gives another, what it means, and what to do.
macro_rules! reasons {
    ($($phase:literal { $($name:ident = $status:literal, $text:literal, $advice:literal;)* })*) => {
        /// The cause of an answer that came from the proxy and not from a backend.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[derive(strum::IntoStaticStr, strum::VariantArray)]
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

            /// What to do about it, in Markdown.
            pub fn advice(self) -> &'static str {
                match self {
                    $($(Self::$name => $advice,)*)*
                }
            }
        }
    };
}

// 494 to 497 are nginx's own codes. An error page can take them, and they go out as 400.
reasons! {
    "request" {
        MalformedRequest = 400, "its request line or a header is malformed",
            "Mend the client. The error log says what was wrong.";
        TargetTooLong = 414, "its request line is longer than largeClientHeaderBuffers allows",
            "Raise `largeClientHeaderBuffers`, or send less in the URL.";
        HeadersTooLarge = 494, "its headers are larger than largeClientHeaderBuffers allows",
            "Raise `largeClientHeaderBuffers`. Large cookies are the usual cause.";
        PlainHttpOnHttpsPort = 497, "it is plain HTTP on the HTTPS port",
            "Use `https://`, or point the load balancer at the HTTP port.";
        MethodNotAllowed = 405, "TRACE and CONNECT are never served",
            "Use another method.";
        UnknownTransferCoding = 501, "its Transfer-Encoding is not chunked",
            "Send the body in chunks, or with a length.";
        MisdirectedRequest = 421, "the handshake was for another name, and the host wants a client certificate or has another listener",
            "Browsers try again on a new connection. Other clients must send the host's name as SNI.";
        ClientCertificateMissing = 496, "the host wants a client certificate, and this request has none",
            "Give the client a certificate, or set `auth-tls-verify-client` to `optional`.";
        ClientCertificateRefused = 495, "the host does not accept the client's certificate",
            "Read the cause in the error log, and check `ca.crt` and `ca.crl` of `auth-tls-secret`.";
        BodyBroken = 400, "its body is malformed, or ends too early",
            "Look at the client, and at what is between it and the proxy.";
        BodyTimeout = 408, "its body paused for longer than clientBodyTimeout",
            "Raise `clientBodyTimeout` if clients pause for that long.";
    }
    "route" {
        NoRoute = 404, "no location of the host takes the path",
            "Run `tidegate explain` on the URL. An error page or `X-Accel-Redirect` may name a path that is not valid.";
        NoMatchingRule = 404, "no rule of the Gateway's routes matches it",
            "Run `tidegate explain` on the URL, and read the `Accepted` condition of the route.";
        InvalidRule = 500, "its rule has no backend, or a backend or a filter that is not valid",
            "Read the conditions of the route, and of its backend's BackendTLSPolicy.";
        InternalLocation = 404, "the location is internal, so only a rewrite or an error page reaches it",
            "Ask for a public path, or take `internal` out of the snippet.";
        NoProxyPass = 404, "the location neither proxies nor answers, and there are no files to serve",
            "Give the snippet's location a `proxy_pass` or a `return`.";
        UnknownNamedLocation = 500, "the host has no location of that name",
            "Define that `location @name` in a server snippet of the host.";
        HealthCheck = 200, "it is the health check path",
            "Nothing. `--health-check-path` names the path.";
    }
    "rewrite" {
        SnippetReturn = 200, "a snippet answers with return",
            "If that is not wanted, find the `return` with `tidegate explain`.";
        CorsPreflight = 204, "it is a CORS preflight",
            "Nothing. With `enable-cors`, the proxy answers each OPTIONS request of an allowed origin.";
        InvalidRewrite = 500, "a rewrite or a set gives a path or a value that is empty, invalid or too long",
            "Correct `rewrite-target`, or the snippet's `rewrite` or `set`.";
        TooManyRewrites = 500, "it was rewritten or redirected internally more than ten times",
            "Find the loop with `tidegate explain`.";
        RegexTooComplex = 500, "the request has spent its budget for matching, or maps are nested too deeply",
            "Simplify the regexes of the host's paths and snippets. Nested repeats cost most.";
    }
        "cache" {
        PreconditionFailed = 412, "its If-Match or If-Unmodified-Since does not hold for the cached response",
            "Nothing. The client has another version.";
        RangeNotSatisfiable = 416, "its Range is malformed, or lies outside the cached response",
            "Nothing. The client may ask for the whole.";
    }
    "redirect" {
        HttpsRedirect = 308, "it is redirected to HTTPS",
            "If it loops, TLS ends in front of the proxy: trust that peer's `X-Forwarded-Proto`, or set `ssl-redirect` to false.";
        WwwRedirect = 308, "it is redirected to or from www",
            "If that is not wanted, remove `from-to-www-redirect`.";
        AppRootRedirect = 302, "it is redirected to the app-root",
            "If that is not wanted, remove `app-root`.";
        AnnotatedRedirect = 301, "it is redirected by permanent-redirect or temporal-redirect",
            "If that is not wanted, remove the annotation.";
        RewriteRedirect = 302, "it is redirected by a rewrite",
            "A `rewrite` redirects if it has the flag `redirect` or `permanent`, or its target is a URL.";
        FilterRedirect = 302, "it is redirected by a RequestRedirect filter",
            "If that is not wanted, remove the filter from the route.";
        SlashRedirect = 301, "it is redirected to the same path with a final slash",
            "To serve the path without its slash, write it so in the Ingress.";
        SignInRedirect = 302, "it is redirected to sign in",
            "If it loops, check that the auth server's cookie covers this host.";
        ErrorPageRedirect = 302, "it is redirected to an error page",
            "Look at `auth-tls-error-page`, or at the snippet's `error_page`.";
    }
    "limit" {
        BodyTooLarge = 413, "the body is longer than proxyBodySize allows",
            "Raise `proxy-body-size`.";
        RateLimited = 503, "the client is over a limit on requests",
            "Raise `limit-rps` or `limit-rpm`. If all clients have one address, see to the real one first.";
        GlobalRateLimited = 429, "the client is over global-rate-limit",
            "Raise `global-rate-limit`. Without a store each replica lets only its share through.";
        ConnectionLimited = 503, "the client is over a limit on connections",
            "Raise `limit-connections`. If all clients have one address, see to the real one first.";
        PasswordQueueFull = 503, "too many requests wait for a password hash",
            "Someone may be guessing passwords. Add `limit-rps`, or use a cheaper hash.";
        MemoryShareExceeded = 503, "its Ingress or its connection holds its whole share of memoryBudget",
            "Mend slow or hung pods, lower their timeouts, or give the replicas more memory.";
        SpillShareExceeded = 503, "its body must be taken whole, and outgrew its share of spillBudget",
            "Raise `spillBudget`, or have the client send a `Content-Length`.";
        ConnectionShareExceeded = 503, "its backend holds its whole share of the file descriptors",
            "Mend slow or hung pods, lower their timeouts, or raise the limit on open files.";
    }
    "guard" {
        RouteClosed = 503, "the route is closed, since a guard cannot be enforced",
            "Do what the `Closed` Event or the route's conditions say. `tidegate explain` names the object.";
        PathFenced = 503, "the path is closed for a refused Ingress that has guards",
            "Do what the Ingress's `Refused` Event says.";
        GeoIpDatabaseMissing = 503, "the script reads a GeoIP2 database that is missing",
            "Mount the database. The `ResolvedRefs` condition names it.";
        AddressBlocked = 403, "blockCIDRs refuses this client",
            "Change `blockCIDRs` if the client is wanted.";
        HeaderBlocked = 403, "blockUserAgents or blockReferers refuses this request",
            "Change that field if the request is wanted.";
        AddressDenied = 403, "the source ranges refuse this client",
            "Compare the client in the error log with the ranges. A load balancer's address there means that the real one is lost.";
        SubjectMismatch = 403, "the subject of the client's certificate does not match auth-tls-match-cn",
            "Change the annotation, or issue the client another certificate.";
        ClientCertificateSkipped = 403, "the host requires a client certificate, which only HTTPS can carry",
            "Use `https://`.";
        PasswordMissing = 401, "it takes a password, and the request has no Authorization header",
            "Nothing. A browser now asks for the password.";
        PasswordWrong = 401, "the user or the password is wrong",
            "Check the entry in `auth-secret`.";
        AuthDenied = 401, "the auth server refuses the request",
            "Read the auth server's log.";
        AuthFailed = 500, "the auth request got no answer, or a status other than 2xx, 401 and 403",
            "Check `auth-url`. The error log has the status or the cause.";
        FirewallDenied = 403, "a rule of ModSecurity denies it",
            "The error log names the rule. If it is wrong here, remove it with `SecRuleRemoveById`.";
        FirewallUnavailable = 503, "ModSecurity cannot inspect it",
            "Run the image whose tag ends in `-waf`, and read the Ingress's Events. Under load, add replicas.";
    }
    "backend" {
        NoDefaultBackend = 404, "there is no default backend with endpoints",
            "No Ingress has this host and path. `tidegate explain` says why.";
        NoEndpoints = 503, "its Service is missing or has no endpoints",
            "Check the Service's name, port and selector, and why its pods are not ready.";
        InvalidBackend = 500, "the route's backend or URL is not valid",
            "Check what the variables in the URL of `proxy_pass` come to.";
        UpstreamUnresolved = 502, "the upstream's name cannot be resolved, or its address is denied",
            "Check the name, the cluster's DNS and `deniedUpstreamCIDRs`.";
        UpstreamTlsUnusable = 502, "the TLS settings for the upstream cannot be used",
            "Correct `proxy-ssl-ciphers` and `proxy-ssl-protocols`. The error log has the cause.";
        UpstreamUnreachable = 502, "no connection to the upstream could be made",
            "Check the Service's `targetPort` and `backend-protocol`, and that the pod listens on more than `127.0.0.1`. During rollouts, give it a `preStop` sleep.";
        UpstreamConnectTimeout = 504, "connecting to the upstream timed out",
            "A NetworkPolicy or the node drops packets from tidegate's pods.";
        UpstreamTimeout = 504, "the upstream was silent for too long",
            "Raise `proxy-read-timeout`, in seconds without a unit: `\"120\"`.";
        RuleTimeout = 504, "it took longer than the timeouts of its rule allow",
            "Raise `timeouts.request` or `timeouts.backendRequest` in the HTTPRoute.";
        UpstreamBroken = 502, "the upstream closed the connection before it answered",
            "The pod crashed, or it speaks TLS or gRPC and `backend-protocol` does not say so.";
        UpstreamInvalid = 502, "the upstream's response is not valid",
            "Check `backend-protocol`. The error log has the cause.";
        BodyNotKept = 502, "X-Accel-Redirect names a location that needs the body again, and that was streamed",
            "Turn `proxy-request-buffering` on.";
        UpstreamIntercepted = 502, "an error page takes the upstream's status",
            "Read the backend's log. `custom-http-errors` lists the statuses.";
    }
    "proxy" {
        SpillFailed = 500, "the body cannot be written to disk",
            "Give `--spill-dir` more room, or turn `proxyRequestBuffering` off.";
        InternalError = 500, "tidegate met a fault of its own",
            "Please report it, with the log line that says `a panic`.";
    }
}
