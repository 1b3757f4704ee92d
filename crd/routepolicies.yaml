apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    gateway.networking.k8s.io/policy: Inherited
  name: routepolicies.tidegate.dev
spec:
  group: tidegate.dev
  names:
    kind: RoutePolicy
    listKind: RoutePolicyList
    plural: routepolicies
    singular: routepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.ancestors[0].conditions[?(@.type=="Accepted")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: What annotations do for an Ingress, for the routes of Gateway API.
        properties:
          spec:
            description: Every field is optional.
            properties:
              affinity:
                description: >-
                  Keeps a client on one endpoint with a cookie. It beats upstreamHashBy and
                  loadBalance.
                enum:
                - cookie
                type: string
              affinityMode:
                description: balanced moves some clients when endpoints are added; persistent moves none.
                enum:
                - balanced
                - persistent
                type: string
              allowlistSourceRange:
                description: The only clients that are let in; others get 403.
                items:
                  maxLength: 8192
                  pattern: ^[0-9a-fA-F:.]+(/[0-9]+)?$
                  type: string
                maxItems: 20000
                nullable: true
                type: array
                x-kubernetes-list-type: atomic
              appRoot:
                description: Redirects / to this path, for the whole host.
                maxLength: 8192
                type: string
              authAlwaysSetCookie:
                description: Passes on the auth response's cookies whatever the backend answers.
                nullable: true
                type: boolean
              authCacheDuration:
                description: Which auth responses are cached, and for how long.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                nullable: true
                type: array
                x-kubernetes-list-type: atomic
              authCacheKey:
                description: Text and variables under which auth responses are cached.
                maxLength: 8192
                nullable: true
                type: string
              authKeepalive:
                description: >-
                  Idle connections to the auth server that each worker keeps. Unset or 0, the
                  upstream pool's limits hold.
                format: int64
                minimum: 0
                nullable: true
                type: integer
              authKeepaliveRequests:
                description: >-
                  With authKeepalive, requests after which such a connection is closed. 0 turns
                  keep-alive off.
                format: int64
                minimum: 0
                nullable: true
                type: integer
              authKeepaliveTimeout:
                description: >-
                  With authKeepalive, seconds that such a connection may idle. 0 turns keep-alive
                  off.
                format: int64
                maximum: 2147483648
                minimum: 0
                nullable: true
                type: integer
              authMethod:
                description: >-
                  The method of the auth request. Setting it also sends X-Original-URI and
                  X-Scheme.
                enum:
                - GET
                - HEAD
                - POST
                - PUT
                - PATCH
                - DELETE
                - CONNECT
                - OPTIONS
                - TRACE
                nullable: true
                type: string
              authProxySetHeaders:
                description: A ConfigMap, as namespace/name, of headers for the auth request.
                maxLength: 8192
                nullable: true
                type: string
              authRealm:
                description: The realm of the password prompt.
                maxLength: 8192
                nullable: true
                type: string
              authRequestRedirect:
                description: Sent as X-Auth-Request-Redirect, in place of the request's URI.
                maxLength: 8192
                nullable: true
                type: string
              authResponseHeaders:
                description: >-
                  Headers copied from the auth response to the upstream request. The client's own
                  never pass.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                nullable: true
                type: array
                x-kubernetes-list-type: atomic
              authSecret:
                description: The Secret with the users, as name or namespace/name.
                maxLength: 8192
                nullable: true
                type: string
              authSecretType:
                description: >-
                  auth-file reads an htpasswd or htdigest file from the key auth; auth-map has
                  one key for each user.
                enum:
                - auth-file
                - auth-map
                nullable: true
                type: string
              authSignin:
                description: Where a 401 redirects to.
                maxLength: 8192
                nullable: true
                type: string
              authSigninRedirectParam:
                description: The parameter of authSignin that gets the original URL.
                maxLength: 8192
                nullable: true
                type: string
              authSnippet:
                description: nginx directives for the auth request.
                maxLength: 262144
                nullable: true
                type: string
              authTLSErrorPage:
                description: A URL or path for clients with a missing or bad certificate.
                maxLength: 8192
                nullable: true
                type: string
              authTLSMatchCN:
                description: Searched for in the certificate's subject; without a match the answer is 403.
                maxLength: 8192
                nullable: true
                type: string
              authTLSPassCertificateToUpstream:
                description: Sends the client's certificate upstream as ssl-client-cert.
                nullable: true
                type: boolean
              authTLSSecret:
                description: >-
                  A Secret, as namespace/name, whose ca.crt and ca.crl verify client certificates
                  for the whole host.
                maxLength: 8192
                nullable: true
                type: string
              authTLSVerifyClient:
                description: >-
                  Whether a client certificate is required, optional, or optional and of any
                  issuer.
                enum:
                - "on"
                - "off"
                - optional
                - optional_no_ca
                nullable: true
                type: string
              authTLSVerifyDepth:
                description: Intermediate certificates that a client's chain may have. 0 is 1.
                format: int64
                maximum: 100
                minimum: 0
                nullable: true
                type: integer
              authType:
                description: Asks for a password. Authorization is not sent upstream.
                maxLength: 8192
                nullable: true
                pattern: ^(basic|digest)$
                type: string
              authURL:
                description: "A URL that is asked about each request: 2xx lets it in, 401 and 403 are passed on, anything else is 500."
                maxLength: 8192
                nullable: true
                type: string
              backendProtocol:
                description: The backend's protocol.
                enum:
                - HTTP
                - HTTPS
                - AUTO_HTTP
                - GRPC
                - GRPCS
                - FCGI
                type: string
              clientBodyBufferSize:
                description: >-
                  How much of a request body is kept in memory. Past it a buffered body goes to
                  disk, and a streamed one can no longer be sent again.
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^[0-9]+([kKmMgG]|[KMG]i)?$
                x-kubernetes-int-or-string: true
              configurationSnippet:
                description: nginx directives for each of the policy's paths.
                maxLength: 262144
                nullable: true
                type: string
              connectionProxyHeader:
                description: The Connection header sent upstream, on upgrades too.
                enum:
                - close
                - keep-alive
                type: string
              corsAllowCredentials:
                description: Sends Access-Control-Allow-Credentials.
                type: boolean
              corsAllowHeaders:
                description: Access-Control-Allow-Headers.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              corsAllowMethods:
                description: Access-Control-Allow-Methods.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              corsAllowOrigin:
                description: "*, or a list of null and scheme://host:port, where the host may start with *. An invalid value allows no origin."
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              corsExposeHeaders:
                description: Access-Control-Expose-Headers.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              corsMaxAge:
                description: Access-Control-Max-Age, in seconds.
                format: int64
                type: integer
              customHTTPErrors:
                description: >-
                  Statuses whose page comes from the default backend, with X-Code and its family
                  of headers.
                items:
                  maxLength: 32
                  maximum: 599
                  minLength: 1
                  minimum: 300
                  pattern: ^[345][0-9][0-9]$
                  x-kubernetes-int-or-string: true
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              customHeaders:
                description: >-
                  A ConfigMap, as namespace/name, of headers to set on responses. Each must be in
                  globalAllowedResponseHeaders.
                maxLength: 8192
                type: string
              defaultBackend:
                description: >-
                  A Service of the policy's namespace for its custom errors, and for requests to
                  a Service with no endpoints.
                maxLength: 8192
                type: string
              denylistSourceRange:
                description: Clients that get 403, whatever the allow list says.
                items:
                  maxLength: 8192
                  pattern: ^[0-9a-fA-F:.]+(/[0-9]+)?$
                  type: string
                maxItems: 20000
                nullable: true
                type: array
                x-kubernetes-list-type: atomic
              disableProxyInterceptErrors:
                description: >-
                  Leaves the backend's own error responses alone. A policy cannot undo what the
                  global list turned on.
                type: boolean
              enableAccessLog:
                description: >-
                  With false, the policy's requests are not logged. It cannot undo
                  disableAccessLog.
                type: boolean
              enableCORS:
                description: >-
                  Adds CORS headers for allowed origins, and answers their OPTIONS requests with
                  204 before any access check.
                type: boolean
              enableGlobalAuth:
                description: false exempts the policy from globalAuthURL.
                type: boolean
              enableModsecurity:
                description: >-
                  Inspects requests with ModSecurity, which only detects until a snippet says
                  SecRuleEngine On.
                nullable: true
                type: boolean
              enableOWASPCoreRules:
                description: >-
                  Adds the OWASP Core Rule Set. False does not take away that of
                  enableOWASPModsecurityCRS.
                nullable: true
                type: boolean
              enableOpentelemetry:
                description: Traces requests.
                type: boolean
              enableRewriteLog:
                description: Logs each rewrite of the policy's requests to the error log.
                type: boolean
              fastcgiIndex:
                description: The file name that $fastcgi_script_name gets after a final slash.
                maxLength: 8192
                type: string
              fastcgiParamsConfigmap:
                description: >-
                  A ConfigMap of the policy's namespace with more FastCGI parameters, such as
                  SCRIPT_FILENAME.
                maxLength: 8192
                type: string
              forceSSLRedirect:
                description: Redirects HTTP to HTTPS even without a certificate.
                type: boolean
              fromToWWWRedirect:
                description: Redirects the host's name with www. added or taken away to the host.
                type: boolean
              globalRateLimit:
                description: >-
                  Requests in each globalRateLimitWindow for each key and policy, over all
                  replicas. 0 is off.
                format: int64
                maximum: 1000000000
                minimum: 0
                nullable: true
                type: integer
              globalRateLimitIgnoredCidrs:
                description: Clients exempt from globalRateLimit.
                items:
                  maxLength: 8192
                  pattern: ^[0-9a-fA-F:.]+(/[0-9]+)?$
                  type: string
                maxItems: 20000
                nullable: true
                type: array
                x-kubernetes-list-type: atomic
              globalRateLimitKey:
                description: >-
                  Text and variables that tell clients apart for globalRateLimit. Where it is
                  empty, the client's address does.
                maxLength: 8192
                nullable: true
                type: string
              globalRateLimitWindow:
                description: >-
                  The sliding window of globalRateLimit, in whole seconds. Without one there is
                  no limit.
                maxLength: 8192
                nullable: true
                type: string
              limitAllowlist:
                description: Clients exempt from limitRPS, limitRPM and limitConnections.
                items:
                  maxLength: 8192
                  pattern: ^[0-9a-fA-F:.]+(/[0-9]+)?$
                  type: string
                maxItems: 20000
                nullable: true
                type: array
                x-kubernetes-list-type: atomic
              limitBurstMultiplier:
                description: A burst of the rate times this is served without delay.
                format: int64
                maximum: 1000000
                minimum: 0
                nullable: true
                type: integer
              limitConnections:
                description: Requests in flight for each client, policy and replica. 0 is off.
                format: int64
                maximum: 1000000000
                minimum: 0
                nullable: true
                type: integer
              limitRPM:
                description: Requests a minute for each client, policy and replica. 0 is off.
                format: int64
                maximum: 1000000000
                minimum: 0
                nullable: true
                type: integer
              limitRPS:
                description: Requests a second for each client, policy and replica. 0 is off.
                format: int64
                maximum: 1000000000
                minimum: 0
                nullable: true
                type: integer
              limitRate:
                description: KiB a second for each response, where it is buffered. 0 is off.
                format: int64
                maximum: 1000000000
                minimum: 0
                nullable: true
                type: integer
              limitRateAfter:
                description: KiB of a response that are sent before limitRate holds.
                format: int64
                maximum: 1000000000
                minimum: 0
                nullable: true
                type: integer
              loadBalance:
                description: How endpoints are chosen. Only round_robin and ewma work alone.
                enum:
                - round_robin
                - ewma
                - chash
                - chashsubset
                - sticky_balanced
                - sticky_persistent
                type: string
              mirrorHost:
                description: The Host header of the copy. Unset, it is the URL's host name.
                maxLength: 8192
                type: string
              mirrorRequestBody:
                description: Copies the body too, which buffers it.
                enum:
                - true
                - false
                - "on"
                - "off"
                x-kubernetes-preserve-unknown-fields: true
              mirrorTarget:
                description: >-
                  A URL that gets a copy of each request. The request's path is sent only where
                  the URL has $request_uri.
                maxLength: 8192
                type: string
              modsecuritySnippet:
                description: >-
                  ModSecurity's rules and settings, in place of the base configuration. A
                  policy's come before the global ones.
                maxLength: 262144
                nullable: true
                type: string
              modsecurityTransactionID:
                description: The request's unique_id in ModSecurity's messages, such as $request_id.
                maxLength: 8192
                type: string
              opentelemetryOperationName:
                description: The name of a request's span.
                maxLength: 8192
                type: string
              opentelemetryTrustIncomingSpan:
                description: "Continues the trace in a client's traceparent header. A policy counts only beside enableOpentelemetry: \"true\"."
                type: boolean
              permanentRedirect:
                description: Answers with a redirect to this URL.
                maxLength: 8192
                type: string
              permanentRedirectCode:
                description: The status of permanentRedirect, from 300 to 308.
                format: int64
                type: integer
              preserveTrailingSlash:
                description: Keeps a final slash in the redirect to HTTPS.
                type: boolean
              proxyBodySize:
                description: Largest request body, buffered or not; a larger one gets 413. 0 is no limit.
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^[0-9]+([kKmMgG]|[KMG]i)?$
                x-kubernetes-int-or-string: true
              proxyBufferSize:
                description: Size of one response buffer. It does not limit the response header.
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^[0-9]+([kKmMgG]|[KMG]i)?$
                x-kubernetes-int-or-string: true
              proxyBuffering:
                description: Reads the response ahead of the client.
                enum:
                - true
                - false
                - "on"
                - "off"
                x-kubernetes-preserve-unknown-fields: true
              proxyBuffersNumber:
                description: Buffers in memory for each buffered response.
                format: int64
                minimum: 0
                type: integer
              proxyConnectTimeout:
                description: Longest wait for an upstream connection.
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              proxyCookieDomain:
                anyOf:
                - enum:
                  - false
                - not:
                    pattern: ^$x
                  pattern: ""
                description: Replaces the Domain of a backend's cookies.
                maxLength: 8192
                x-kubernetes-preserve-unknown-fields: true
              proxyCookiePath:
                anyOf:
                - enum:
                  - false
                - not:
                    pattern: ^$x
                  pattern: ""
                description: Replaces the start of the Path of a backend's cookies.
                maxLength: 8192
                x-kubernetes-preserve-unknown-fields: true
              proxyHTTPVersion:
                description: The HTTP version spoken upstream.
                enum:
                - "1.0"
                - "1.1"
                type: string
              proxyMaxTempFileSize:
                description: How much of a buffered response may go to disk. 0 is none.
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^[0-9]+([kKmMgG]|[KMG]i)?$
                x-kubernetes-int-or-string: true
              proxyNextUpstream:
                anyOf:
                - enum:
                  - false
                - not:
                    pattern: ^$x
                  pattern: >-
                    ^
                    *((error|timeout|invalid_header|non_idempotent|off|http_(403|404|429|500|502|503|504)) *)+$
                description: >-
                  What moves a request to an endpoint that it has not tried. A POST, PATCH or
                  LOCK that was sent moves only with non_idempotent.
                maxLength: 8192
                x-kubernetes-preserve-unknown-fields: true
              proxyNextUpstreamTimeout:
                description: Time after which no retry starts. 0 is no limit.
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              proxyNextUpstreamTries:
                description: Most tries, the first included. 0 is one for each endpoint.
                format: int64
                minimum: 0
                type: integer
              proxyReadTimeout:
                description: >-
                  Longest silence while reading from upstream. It also ends idle upgraded
                  connections.
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              proxyRedirectFrom:
                anyOf:
                - enum:
                  - false
                - not:
                    pattern: ^$x
                  pattern: ""
                description: >-
                  The start of a backend's Location or Refresh header that proxyRedirectTo
                  replaces.
                maxLength: 8192
                x-kubernetes-preserve-unknown-fields: true
              proxyRedirectTo:
                anyOf:
                - enum:
                  - false
                - not:
                    pattern: ^$x
                  pattern: ""
                description: What replaces proxyRedirectFrom.
                maxLength: 8192
                x-kubernetes-preserve-unknown-fields: true
              proxyRequestBuffering:
                description: Takes the whole request body before contacting upstream.
                enum:
                - true
                - false
                - "on"
                - "off"
                x-kubernetes-preserve-unknown-fields: true
              proxySSLCiphers:
                description: TLS 1.2 suites offered to the backend, with a proxySSLSecret.
                maxLength: 8192
                nullable: true
                type: string
              proxySSLName:
                description: The name that the backend's certificate must have, and that is sent as SNI.
                maxLength: 8192
                nullable: true
                type: string
              proxySSLProtocols:
                description: TLS versions offered to the backend, with a proxySSLSecret.
                maxLength: 8192
                nullable: true
                type: string
              proxySSLSecret:
                description: >-
                  A Secret, as namespace/name, whose ca.crt verifies the backend and whose
                  tls.crt and tls.key identify the proxy.
                maxLength: 8192
                nullable: true
                type: string
              proxySSLServerName:
                description: Sends proxySSLName as SNI.
                enum:
                - true
                - false
                - "on"
                - "off"
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              proxySSLVerify:
                description: Verifies the backend's certificate against proxySSLSecret and proxySSLName.
                enum:
                - true
                - false
                - "on"
                - "off"
                nullable: true
                x-kubernetes-preserve-unknown-fields: true
              proxySSLVerifyDepth:
                description: Intermediate certificates that the backend's chain may have. 0 is 1.
                format: int64
                maximum: 100
                minimum: 0
                nullable: true
                type: integer
              proxySendTimeout:
                description: Longest stall while writing to upstream.
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              relativeRedirects:
                description: >-
                  Leaves the scheme and host out of the proxy's redirects to a path. A policy
                  cannot turn it off.
                type: boolean
              responseCache:
                description: >-
                  Caches the responses that allow it, as RFC 9111 has it for a shared cache.
                  ingress-nginx lacks it.
                type: boolean
              rewriteTarget:
                description: The path sent upstream, with $1 for the groups of the match's path.
                maxLength: 8192
                type: string
              satisfy:
                description: >-
                  any lets a client in that passes one of the address list, the password and
                  external auth.
                enum:
                - all
                - any
                nullable: true
                type: string
              serverSnippet:
                description: nginx directives for the whole host.
                maxLength: 262144
                nullable: true
                type: string
              serviceUpstream:
                description: Sends to the Service's cluster IP instead of its pods.
                type: boolean
              sessionCookieChangeOnFailure:
                description: >-
                  After a failed try, moves the client's cookie to the endpoint that took the
                  retry.
                type: boolean
              sessionCookieConditionalSamesiteNone:
                description: Leaves SameSite=None out for the browsers that mishandle it.
                type: boolean
              sessionCookieDomain:
                description: The affinity cookie's Domain.
                maxLength: 8192
                type: string
              sessionCookieExpires:
                description: Seconds until the affinity cookie's Expires.
                format: int64
                type: integer
              sessionCookieMaxAge:
                description: The affinity cookie's Max-Age.
                format: int64
                type: integer
              sessionCookieName:
                description: The affinity cookie's name.
                maxLength: 8192
                type: string
              sessionCookiePath:
                description: The affinity cookie's Path. Unset, it is the match's path.
                maxLength: 8192
                type: string
              sessionCookieSamesite:
                description: >-
                  The affinity cookie's SameSite. As in ingress-nginx, another letter case sets
                  none.
                enum:
                - None
                - Lax
                - Strict
                type: string
              sessionCookieSecure:
                description: Marks the affinity cookie Secure on HTTP too.
                type: boolean
              sslCiphers:
                description: The TLS 1.2 suites offered to clients, of which only ECDHE with AEAD exist here.
                maxLength: 8192
                type: string
              sslPreferServerCiphers:
                description: The server's order of suites wins over the client's.
                type: boolean
              sslRedirect:
                description: Redirects HTTP to HTTPS on a host that has a certificate.
                type: boolean
              targetRefs:
                description: >-
                  What it attaches to, in its own namespace. A policy that only filters name
                  needs none.
                items:
                  properties:
                    group:
                      enum:
                      - gateway.networking.k8s.io
                      type: string
                    kind:
                      enum:
                      - Gateway
                      - ListenerSet
                      - HTTPRoute
                      - GRPCRoute
                      - TLSRoute
                      - TCPRoute
                      - UDPRoute
                      type: string
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    sectionName:
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - group
                  - kind
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-type: atomic
              temporalRedirect:
                description: Answers with a redirect to this http or https URL. It beats permanentRedirect.
                maxLength: 8192
                type: string
              temporalRedirectCode:
                description: The status of temporalRedirect, from 300 to 307.
                format: int64
                type: integer
              upstreamHashBy:
                description: Text and variables whose value is hashed to an endpoint. It beats loadBalance.
                maxLength: 8192
                type: string
              upstreamHashBySubset:
                description: Hashes to a subset of endpoints, and picks one of those at random.
                type: boolean
              upstreamHashBySubsetSize:
                description: Endpoints in each subset. 0 is 3.
                format: int64
                minimum: 0
                type: integer
              upstreamVhost:
                description: The Host header sent upstream.
                maxLength: 8192
                type: string
              usePortInRedirects:
                description: Puts the listener's port in redirects.
                type: boolean
              xForwardedPrefix:
                description: Sent as X-Forwarded-Prefix when rewriteTarget rewrites.
                maxLength: 8192
                type: string
            type: object
          status:
            properties:
              ancestors:
                items:
                  properties:
                    ancestorRef:
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        sectionName:
                          type: string
                      required:
                      - name
                      type: object
                    conditions:
                      items:
                        properties:
                          lastTransitionTime:
                            format: date-time
                            type: string
                          message:
                            type: string
                          observedGeneration:
                            format: int64
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        - status
                        - reason
                        - message
                        - lastTransitionTime
                        type: object
                      type: array
                    controllerName:
                      type: string
                  required:
                  - ancestorRef
                  - controllerName
                  type: object
                maxItems: 16
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
