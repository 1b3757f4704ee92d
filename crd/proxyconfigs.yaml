apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: proxyconfigs.tidegate.dev
spec:
  group: tidegate.dev
  names:
    kind: ProxyConfig
    listKind: ProxyConfigList
    plural: proxyconfigs
    singular: proxyconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Accepted")].status
      name: Accepted
      type: string
    - jsonPath: .status.conditions[?(@.type=="ResolvedRefs")].status
      name: ResolvedRefs
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .status.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.updatedReplicas
      name: Updated
      type: integer
    - jsonPath: .status.ingresses.served
      name: Served
      type: integer
    - jsonPath: .status.ingresses.warned
      name: Warned
      type: integer
    - jsonPath: .status.ingresses.closed
      name: Closed
      type: integer
    - jsonPath: .status.ingresses.refused
      name: Refused
      type: integer
    - jsonPath: .status.ingresses.withoutPods
      name: WithoutPods
      priority: 1
      type: integer
    - jsonPath: .status.controller
      name: Controller
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: The global settings of tidegate's proxy.
        properties:
          spec:
            description: Every field is optional.
            nullable: true
            properties:
              accessLogPath:
                description: "Where the access log goes. Default: /dev/stdout."
                maxLength: 8192
                type: string
              addHeaders:
                additionalProperties:
                  maxLength: 8192
                  type: string
                description: Headers set on every response. An empty value removes the header.
                maxProperties: 256
                nullable: true
                type: object
              allowBackendServerHeader:
                description: "With serverTokens, passes on the backend's Server header. Default: false."
                type: boolean
              allowCrossNamespaceResources:
                description: "Lets annotations name Secrets and ConfigMaps of other namespaces. Default: false."
                type: boolean
              allowSnippetAnnotations:
                description: "Lets Ingresses have snippet annotations. While false, an Ingress that has one is refused. Default: false."
                type: boolean
              allowedSnippetDirectives:
                description: >-
                  The only directives that an Ingress's snippets may use; unset, all. A variable
                  in the host of proxy_pass is allowed only where proxy_pass_variable_host is
                  listed.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              annotationValueWordBlocklist:
                description: Refuses an Ingress that has one of these in the value of an annotation.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              annotationsRiskLevel:
                description: >-
                  Refuses an Ingress with a riskier annotation. Unset, it is Critical when
                  snippets are allowed, else High.
                maxLength: 8192
                pattern: ^(?i)(low|medium|high|critical)$
                type: string
              blockCIDRs:
                description: Clients that get 403 on every route.
                items:
                  maxLength: 8192
                  pattern: ^[0-9a-fA-F:.]+(/[0-9]+)?$
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              blockReferers:
                description: Referer values that get 403 on every host.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              blockUserAgents:
                description: User-Agent values that get 403 on every host.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              brotliLevel:
                description: "Brotli's level. Default: 4."
                format: int64
                maximum: 11
                minimum: 0
                type: integer
              brotliMinLength:
                description: "A response that declares fewer bytes is not compressed with Brotli. Default: 20."
                format: int64
                minimum: 0
                type: integer
              brotliTypes:
                description: "What is compressed with Brotli besides text/html. Default: application/xml+rss application/atom+xml application/javascript application/x-javascript application/json application/rss+xml application/vnd.ms-fontobject application/x-font-ttf application/x-web-app-manifest+json application/xhtml+xml application/xml font/opentype image/svg+xml image/x-icon text/css text/javascript text/plain text/x-component."
                maxLength: 8192
                type: string
              clientBodyBufferSize:
                description: "How much of a request body is kept in memory. Past it a buffered body goes to disk, and a streamed one can no longer be sent again. Default: 16k. The annotation client-body-buffer-size beats it."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^[0-9]+([kKmMgG]|[KMG]i)?$
                x-kubernetes-int-or-string: true
              clientBodyTimeout:
                description: "Longest silence within a request body. Default: 60."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              clientHeaderTimeout:
                description: "Longest time for a whole request header, and for a TLS handshake. Default: 60."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              computeFullForwardedFor:
                description: "With useForwardedHeaders, appends the peer to X-Forwarded-For instead of replacing the header. Default: false."
                type: boolean
              customHTTPErrors:
                description: >-
                  Statuses whose page comes from the default backend, with X-Code and its family
                  of headers. The annotation custom-http-errors beats it.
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
              defaultBackendService:
                description: >-
                  The Service, as namespace/name, for requests that match no host or no path of
                  their host. Its first port is used.
                maxLength: 8192
                pattern: ^[a-z0-9.-]+/[a-z0-9.-]+$
                type: string
              defaultSSLCertificate:
                description: >-
                  The TLS Secret, as namespace/name, for hosts without a certificate. Unset, a
                  self-signed one is made.
                maxLength: 8192
                pattern: ^[a-z0-9.-]+/[a-z0-9.-]+$
                type: string
              defaultType:
                description: "Content-Type of the text that the proxy answers with itself. Default: text/html."
                maxLength: 8192
                type: string
              deniedUpstreamCIDRs:
                description: "Addresses that an ExternalName Service or a URL in an annotation may not lead to. With --files the default leaves out loopback. Default: 127.0.0.0/8, ::1/128, 169.254.0.0/16, fe80::/10, 0.0.0.0/8, ::/128."
                items:
                  maxLength: 8192
                  pattern: ^[0-9a-fA-F:.]+(/[0-9]+)?$
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              denylistSourceRange:
                description: >-
                  Clients that get 403, whatever the allow list says. The annotation
                  denylist-source-range beats it.
                items:
                  maxLength: 8192
                  pattern: ^[0-9a-fA-F:.]+(/[0-9]+)?$
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              disableAccessLog:
                description: "Turns the access log off. Default: false."
                type: boolean
              disableHTTPAccessLog:
                description: "Turns the access log of HTTP requests off. Default: false."
                type: boolean
              disableIPv6DNS:
                description: "Looks up no IPv6 addresses for upstream names. Default: false."
                type: boolean
              disableProxyInterceptErrors:
                description: "Leaves the backend's own error responses alone. The annotation cannot undo what the global list turned on. Default: false. The annotation disable-proxy-intercept-errors beats it."
                type: boolean
              disableStreamAccessLog:
                description: "Turns the access log of streams off. Default: false."
                type: boolean
              disableSvcExternalName:
                description: "ExternalName Services cannot be backends. Default: false."
                type: boolean
              enableAccessLogForDefaultBackend:
                description: "Logs the requests that match no Ingress. Default: false."
                type: boolean
              enableAuthAccessLog:
                description: "Logs the requests to an authentication service. Default: false."
                type: boolean
              enableBrotli:
                description: "Compresses responses with Brotli, which comes before gzip. Default: false."
                type: boolean
              enableCCEMatchModes:
                description: "Lets the annotation kubernetes.io/ingress.property of Huawei CCE say how ImplementationSpecific paths match. Default: false."
                type: boolean
              enableModsecurity:
                description: "Inspects requests with ModSecurity, which only detects until a snippet says SecRuleEngine On. Default: false. The annotation enable-modsecurity beats it."
                type: boolean
              enableOCSP:
                description: "Staples a response from the OCSP responder that a certificate names. tls.crt must hold the issuer too. Default: false."
                type: boolean
              enableOWASPModsecurityCRS:
                description: "Adds the OWASP Core Rule Set to the rules of enableModsecurity. Default: false."
                type: boolean
              enableOpentelemetry:
                description: "Traces requests. The field also traces reconciles. Default: false. The annotation enable-opentelemetry beats it."
                type: boolean
              enableOpentracing:
                description: "The older name of the switch for traces. They go out by OTLP all the same. Default: false. The annotation enable-opentracing beats it."
                type: boolean
              enableRealIP:
                description: "Takes only the client's address from a trusted peer's header. Default: false."
                type: boolean
              enableSSLPassthrough:
                description: "Lets Ingresses have ssl-passthrough. Default: false."
                type: boolean
              enableSyslog:
                description: "Sends the access log and the error log to syslogHost over UDP. Default: false."
                type: boolean
              enableUnderscoresInHeaders:
                description: "Counts an underscore as valid in the name of a request header. Default: false."
                type: boolean
              errorLogLevel:
                description: >-
                  The least severe messages about requests and connections that are logged.
                  Unset, it is notice, or debug with --v=5.
                maxLength: 8192
                pattern: ^(debug|info|notice|warn|error|crit|alert|emerg)$
                type: string
              errorLogPath:
                description: "Where messages about requests and connections go. Default: /dev/stderr."
                maxLength: 8192
                type: string
              forceSSLRedirect:
                description: "Redirects HTTP to HTTPS even without a certificate. Default: false. The annotation force-ssl-redirect beats it."
                type: boolean
              forwardedForHeader:
                description: "The header in which a trusted peer gives the client's address. Default: X-Forwarded-For."
                maxLength: 8192
                pattern: ^[A-Za-z0-9_-]+$
                type: string
              forwardedHostHeader:
                description: "The header that is sent upstream as X-Original-Forwarded-Host. Default: X-Forwarded-Host."
                maxLength: 8192
                pattern: ^[A-Za-z0-9_-]+$
                type: string
              gatewayAddress:
                description: "Own gives each Gateway a Service and an address. Shared puts Gateways on the address of the Ingresses. Default: Own."
                enum:
                - Own
                - Shared
                type: string
              gatewayAllowedMetadata:
                description: >-
                  What the labels and annotations of a Gateway's spec.infrastructure must start
                  with. Unset, all are allowed.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              gatewayDialect:
                description: "Ingress has Gateways answer as Ingresses do, on the shared address, with ingress-nginx's defaults and paths. Default: Standard."
                enum:
                - Standard
                - Ingress
                type: string
              gatewayNamespaces:
                description: The namespaces that may have Gateways. Unset, all may.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              gatewayPortRange:
                description: "The ports of the replicas that the Services of Gateways lead to. Default: 20000-29999."
                maxLength: 8192
                pattern: ^[0-9]+-[0-9]+$
                type: string
              gatewayServiceAnnotations:
                additionalProperties:
                  maxLength: 8192
                  type: string
                description: >-
                  Annotations for each Gateway's Service. They beat those of its
                  spec.infrastructure.
                maxProperties: 64
                type: object
              gatewayServiceType:
                description: "The type of each Gateway's Service. Default: LoadBalancer."
                enum:
                - LoadBalancer
                - NodePort
                - ClusterIP
                type: string
              generateRequestID:
                description: "Makes up an X-Request-ID when the client sent none. Default: true."
                type: boolean
              globalAllowedResponseHeaders:
                description: The only headers that custom-headers may set, in the same letter case.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              globalAuthAlwaysSetCookie:
                description: "As auth-always-set-cookie, for globalAuthURL. Default: false."
                type: boolean
              globalAuthCacheDuration:
                description: >-
                  As auth-cache-duration, for globalAuthURL. Unset, only a response that gives
                  its own lifetime is cached.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              globalAuthCacheKey:
                description: As auth-cache-key, for globalAuthURL.
                maxLength: 8192
                type: string
              globalAuthMethod:
                description: As auth-method, for globalAuthURL.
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
                type: string
              globalAuthRequestRedirect:
                description: As auth-request-redirect, for globalAuthURL.
                maxLength: 8192
                type: string
              globalAuthResponseHeaders:
                description: As auth-response-headers, for globalAuthURL.
                items:
                  maxLength: 8192
                  pattern: ^[A-Za-z0-9_-]+$
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              globalAuthSignin:
                description: As auth-signin, for globalAuthURL.
                maxLength: 8192
                type: string
              globalAuthSigninRedirectParam:
                description: "As auth-signin-redirect-param, for globalAuthURL. Default: rd."
                maxLength: 8192
                type: string
              globalAuthSnippet:
                description: nginx directives for the request to globalAuthURL.
                maxLength: 262144
                type: string
              globalAuthURL:
                description: >-
                  External auth for every Ingress that has no auth-url and does not set
                  enable-global-auth to false.
                maxLength: 8192
                type: string
              globalRateLimitStatusCode:
                description: "The answer to a request over global-rate-limit. Default: 429."
                maxLength: 32
                maximum: 599
                minLength: 1
                minimum: 400
                pattern: ^[45][0-9][0-9]$
                x-kubernetes-int-or-string: true
              gzipDisable:
                description: Clients whose User-Agent matches get no gzip.
                maxLength: 8192
                type: string
              gzipLevel:
                description: "gzip's level. Default: 1."
                format: int64
                maximum: 9
                minimum: 1
                type: integer
              gzipMinLength:
                description: "A response that declares fewer bytes is not gzipped. Default: 256."
                format: int64
                minimum: 0
                type: integer
              gzipTypes:
                description: "What is gzipped besides text/html. Default: application/atom+xml application/javascript application/x-javascript application/json application/rss+xml application/vnd.ms-fontobject application/x-font-ttf application/x-web-app-manifest+json application/xhtml+xml application/xml font/opentype image/svg+xml image/x-icon text/css text/javascript text/plain text/x-component."
                maxLength: 8192
                type: string
              hideHeaders:
                description: Headers removed from upstream responses.
                items:
                  maxLength: 8192
                  pattern: ^[A-Za-z0-9_-]+$
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              hostOwners:
                description: >-
                  Gives hosts to exactly these namespaces. A host that no entry covers belongs to
                  the namespace that claimed it first.
                items:
                  properties:
                    hosts:
                      description: >-
                        Names; *.example.com for every name under it, at any depth; _ for the rules
                        without a host; or * for all. The most specific entry decides.
                      items:
                        maxLength: 253
                        pattern: ^(\*|(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?)$
                        type: string
                      maxItems: 20000
                      type: array
                      x-kubernetes-list-type: atomic
                    namespaces:
                      description: The namespaces that may use them, or * for any.
                      items:
                        maxLength: 63
                        pattern: ^(\*|[a-z0-9-]+)$
                        type: string
                      maxItems: 20000
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - hosts
                  - namespaces
                  type: object
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              hsts:
                description: "Sends Strict-Transport-Security on HTTPS responses. Default: true."
                type: boolean
              hstsIncludeSubdomains:
                description: "Adds includeSubDomains to Strict-Transport-Security. Default: true."
                type: boolean
              hstsMaxAge:
                description: "The max-age of Strict-Transport-Security. Default: 31536000."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              hstsPreload:
                description: "Adds preload to Strict-Transport-Security. Default: false."
                type: boolean
              http2MaxConcurrentStreams:
                description: "Streams that one HTTP/2 connection may have open. Default: 128."
                format: int64
                maximum: 65536
                minimum: 1
                type: integer
              httpAccessLogPath:
                description: Where the access log of HTTP requests goes, in place of accessLogPath.
                maxLength: 8192
                type: string
              httpRedirectCode:
                description: "Status of the redirects to HTTPS and to or from www. Default: 308."
                maxLength: 32
                maximum: 308
                minLength: 1
                minimum: 301
                pattern: ^30[1278]$
                x-kubernetes-int-or-string: true
              httpSnippet:
                description: nginx directives for the http block, such as map, geo and limit_req_zone.
                maxLength: 262144
                type: string
              httpsRedirectPort:
                description: >-
                  A port that answers every request with a redirect to HTTPS, for a load balancer
                  that ends TLS itself.
                format: int64
                maximum: 65535
                minimum: 1
                type: integer
              httpsRedirectPortCode:
                description: "Status of the redirects on httpsRedirectPort. Default: 308."
                maxLength: 32
                maximum: 308
                minLength: 1
                minimum: 301
                pattern: ^30[1278]$
                x-kubernetes-int-or-string: true
              ignoreInvalidHeaders:
                description: "Drops request headers whose names have more than letters, digits and hyphens. Default: true."
                type: boolean
              ipAllowListStrategy:
                description: >-
                  How allow lists choose the address to test. Deny lists, limits and logs are not
                  affected.
                properties:
                  depth:
                    description: "Tests this entry of X-Forwarded-For, counted from the right. Default: 0, off."
                    format: int64
                    maximum: 1000
                    minimum: 0
                    type: integer
                  excludedIPs:
                    description: Without depth, tests the rightmost entry that is not among these.
                    items:
                      maxLength: 8192
                      pattern: ^[0-9a-fA-F:.]+(/[0-9]+)?$
                      type: string
                    maxItems: 20000
                    type: array
                    x-kubernetes-list-type: atomic
                  ipv6Subnet:
                    description: "Cuts an IPv6 address to this prefix, except with excludedIPs. Default: 0, off."
                    format: int64
                    maximum: 128
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-map-type: atomic
              keepAlive:
                description: "How long a client connection may idle. 0 turns keep-alive off. Default: 75."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              keepAliveRequests:
                description: "Requests after which a client connection is closed. Default: 1000."
                format: int64
                minimum: 0
                type: integer
              largeClientHeaderBuffers:
                description: "The size limits the request line (414) and each header line (400); count times size limits the whole header. Default: 4 8k."
                maxLength: 8192
                pattern: ^[0-9]+ +[0-9]+[kKmM]?$
                type: string
              limitAcrossReplicas:
                description: "Makes limit-rps and limit-rpm count the requests of all replicas together. Default: false."
                type: boolean
              limitConnStatusCode:
                description: "The answer to a request over limit-connections. Default: 503."
                maxLength: 32
                maximum: 599
                minLength: 1
                minimum: 400
                pattern: ^[45][0-9][0-9]$
                x-kubernetes-int-or-string: true
              limitConnZoneVariable:
                description: "What tells clients apart for the three limits. A request for which it is empty is not limited. Default: $binary_remote_addr."
                maxLength: 8192
                type: string
              limitRate:
                description: "KiB a second for each response, where it is buffered. 0 is off. Default: 0. The annotation limit-rate beats it."
                format: int64
                maximum: 1000000000
                minimum: 0
                type: integer
              limitRateAfter:
                description: "KiB of a response that are sent before limit-rate holds. Default: 0. The annotation limit-rate-after beats it."
                format: int64
                maximum: 1000000000
                minimum: 0
                type: integer
              limitReqStatusCode:
                description: "The answer to a request over limit-rps or limit-rpm. Default: 503."
                maxLength: 32
                maximum: 599
                minLength: 1
                minimum: 400
                pattern: ^[45][0-9][0-9]$
                x-kubernetes-int-or-string: true
              loadBalance:
                description: "How endpoints are chosen. Only round_robin and ewma work alone. The oldest Ingress of a Service port decides. Default: round_robin. The annotation load-balance beats it."
                enum:
                - round_robin
                - ewma
                - chash
                - chashsubset
                - sticky_balanced
                - sticky_persistent
                type: string
              locationSnippet:
                description: nginx directives for every path, after its configuration-snippet.
                maxLength: 262144
                type: string
              logFormatEscapeJSON:
                description: "Escapes the values in the access log for use in JSON strings. Default: false."
                type: boolean
              logFormatEscapeNone:
                description: "Escapes only line breaks in the access log. It overrules logFormatEscapeJSON. Default: false."
                type: boolean
              logFormatStream:
                description: "The line that the access log has for each TCP connection, UDP session and passed-through connection. Default: [$remote_addr] [$time_local] $protocol $status $bytes_sent $bytes_received $session_time."
                maxLength: 8192
                type: string
              logFormatUpstream:
                description: "The line that the access log has for each request. Default: $remote_addr - $remote_user [$time_local] \"$request\" $status $body_bytes_sent \"$http_referer\" \"$http_user_agent\" $request_length $request_time [$proxy_upstream_name] [$proxy_alternative_upstream_name] $upstream_addr $upstream_response_length $upstream_response_time $upstream_status $req_id."
                maxLength: 8192
                type: string
              memoryBudget:
                description: >-
                  The memory that all requests and connections together may hold, at least 16Mi.
                  Unset, it is half of the container's memory limit, or 512Mi without one.
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^[0-9]+([kKmMgG]|[KMG]i)?$
                x-kubernetes-int-or-string: true
              modsecuritySnippet:
                description: >-
                  ModSecurity's rules and settings, in place of the base configuration. An
                  Ingress's come before the global ones. The annotation modsecurity-snippet beats it.
                maxLength: 262144
                type: string
              noAuthLocations:
                description: "Ingress paths that start with one of these need no password or external auth. Address lists still hold. Default: /.well-known/acme-challenge."
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              noTLSRedirectLocations:
                description: "Ingress paths that start with one of these are never redirected to HTTPS, and need no client certificate over plain HTTP. Default: /.well-known/acme-challenge."
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              opentelemetryOperationName:
                description: "The name of a request's span. The annotation takes no variables, and counts only beside enable-opentelemetry: \"true\". The annotation opentelemetry-operation-name beats it."
                maxLength: 8192
                type: string
              opentelemetryTrustIncomingSpan:
                description: "Continues the trace in a client's traceparent header. The annotation counts only beside enable-opentelemetry: \"true\". Default: true. The annotation opentelemetry-trust-incoming-span beats it."
                type: boolean
              otelMaxExportBatchSize:
                description: "How many spans are sent at once. Default: 512."
                format: int64
                maximum: 1000000
                minimum: 1
                type: integer
              otelMaxQueueSize:
                description: "How many spans may wait to be sent. More are dropped. Default: 2048."
                format: int64
                maximum: 1000000
                minimum: 1
                type: integer
              otelSampler:
                description: "Which traces are kept. Default: AlwaysOn."
                maxLength: 8192
                pattern: ^(AlwaysOn|AlwaysOff|TraceIdRatioBased)$
                type: string
              otelSamplerParentBased:
                description: "Lets the sampling decision in a client's traceparent overrule otelSampler. Default: true."
                type: boolean
              otelSamplerRatio:
                description: "The share of traces that TraceIdRatioBased keeps. Default: 0.01."
                maximum: 1
                minimum: 0
                type: number
              otelScheduleDelayMillis:
                description: "How many milliseconds a span may wait for its batch to fill. Default: 5000."
                format: int64
                maximum: 3600000
                minimum: 1
                type: integer
              otelServiceName:
                description: "The service.name of spans. Default: nginx."
                maxLength: 8192
                type: string
              otlpCollectorHost:
                description: >-
                  The collector that takes OTLP over gRPC. Unset, OTEL_EXPORTER_OTLP_ENDPOINT
                  names it.
                maxLength: 8192
                pattern: ^[\]\[A-Za-z0-9_.:-]*$
                type: string
              otlpCollectorPort:
                description: "The port of otlpCollectorHost. Default: 4317."
                format: int64
                maximum: 65535
                minimum: 1
                type: integer
              preserveHeaderCase:
                description: "Passes HTTP/1 header names on in the letter case that they came in, for peers that wrongly depend on it. Otherwise each word is capitalised, which costs less CPU. It holds for new connections. Default: false."
                type: boolean
              preserveTrailingSlash:
                description: "Keeps a final slash in the redirect to HTTPS. Default: false. The annotation preserve-trailing-slash beats it."
                type: boolean
              proxyAddOriginalURIHeader:
                description: "Sends X-Original-URI upstream. Default: false."
                type: boolean
              proxyBodySize:
                description: "Largest request body, buffered or not; a larger one gets 413. 0 is no limit. Default: 1m. The annotation proxy-body-size beats it."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^[0-9]+([kKmMgG]|[KMG]i)?$
                x-kubernetes-int-or-string: true
              proxyBufferSize:
                description: "Size of one response buffer. It does not limit the response header. Default: 8k. The annotation proxy-buffer-size beats it."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^[0-9]+([kKmMgG]|[KMG]i)?$
                x-kubernetes-int-or-string: true
              proxyBuffering:
                description: "Reads the response ahead of the client. The response header X-Accel-Buffering overrules it. Default: off. The annotation proxy-buffering beats it."
                enum:
                - true
                - false
                - "on"
                - "off"
                x-kubernetes-preserve-unknown-fields: true
              proxyBuffersNumber:
                description: "Buffers in memory for each buffered response. Default: 4. The annotation proxy-buffers-number beats it."
                format: int64
                minimum: 0
                type: integer
              proxyConnectTimeout:
                description: "Longest wait for an upstream connection. Default: 60. The annotation proxy-connect-timeout beats it."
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
                description: "Replaces the Domain of a backend's cookies. Default: off. The annotation proxy-cookie-domain beats it."
                maxLength: 8192
                x-kubernetes-preserve-unknown-fields: true
              proxyCookiePath:
                anyOf:
                - enum:
                  - false
                - not:
                    pattern: ^$x
                  pattern: ""
                description: "Replaces the start of the Path of a backend's cookies. Default: off. The annotation proxy-cookie-path beats it."
                maxLength: 8192
                x-kubernetes-preserve-unknown-fields: true
              proxyHTTPVersion:
                description: "The HTTP version spoken upstream. Default: 1.1. The annotation proxy-http-version beats it."
                enum:
                - "1.0"
                - "1.1"
                type: string
              proxyMaxTempFileSize:
                description: "How much of a buffered response may go to disk. 0 is none. Default: 1024m. The annotation proxy-max-temp-file-size beats it."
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
                description: "What moves a request to an endpoint that it has not tried. A POST, PATCH or LOCK that was sent moves only with non_idempotent. Default: error timeout. The annotation proxy-next-upstream beats it."
                maxLength: 8192
                x-kubernetes-preserve-unknown-fields: true
              proxyNextUpstreamTimeout:
                description: "Time after which no retry starts. 0 is no limit. Default: 0. The annotation proxy-next-upstream-timeout beats it."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              proxyNextUpstreamTries:
                description: "Most tries, the first included. 0 is one for each endpoint. Default: 3. The annotation proxy-next-upstream-tries beats it."
                format: int64
                minimum: 0
                type: integer
              proxyProtocolHeaderTimeout:
                description: "Longest wait for the PROXY protocol header. Default: 5s."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              proxyReadTimeout:
                description: "Longest silence while reading from upstream. It also ends idle upgraded connections. Default: 60. The annotation proxy-read-timeout beats it."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              proxyRealIPCIDR:
                description: "The trusted peers. The default is the private, shared and loopback ranges, which include pods and clients behind source NAT; ipAllowListStrategy takes that default only with useForwardedHeaders. Default: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,100.64.0.0/10,127.0.0.0/8,fc00::/7,::1/128."
                items:
                  maxLength: 8192
                  pattern: ^[0-9a-fA-F:.]+(/[0-9]+)?$
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              proxyRedirectFrom:
                anyOf:
                - enum:
                  - false
                - not:
                    pattern: ^$x
                  pattern: ""
                description: "The start of a backend's Location or Refresh header that proxy-redirect-to replaces. Default: off. The annotation proxy-redirect-from beats it."
                maxLength: 8192
                x-kubernetes-preserve-unknown-fields: true
              proxyRedirectTo:
                anyOf:
                - enum:
                  - false
                - not:
                    pattern: ^$x
                  pattern: ""
                description: "What replaces proxy-redirect-from. Default: off. The annotation proxy-redirect-to beats it."
                maxLength: 8192
                x-kubernetes-preserve-unknown-fields: true
              proxyRequestBuffering:
                description: "Takes the whole request body before contacting upstream. Default: off. The annotation proxy-request-buffering beats it."
                enum:
                - true
                - false
                - "on"
                - "off"
                x-kubernetes-preserve-unknown-fields: true
              proxySSLLocationOnly:
                description: "Keeps one Ingress's proxy-ssl settings from spreading to the others of its host. Default: false."
                type: boolean
              proxySendTimeout:
                description: "Longest stall while writing to upstream. Default: 60. The annotation proxy-send-timeout beats it."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              proxySetHeaders:
                additionalProperties:
                  maxLength: 8192
                  type: string
                description: Headers added to every upstream request, beside the built-in ones.
                maxProperties: 256
                nullable: true
                type: object
              proxyStreamNextUpstream:
                description: "Moves a stream to another endpoint when one cannot be reached. Default: true."
                type: boolean
              proxyStreamNextUpstreamTimeout:
                description: "Time after which no retry of a stream starts. 0 is no limit. Default: 600s."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              proxyStreamNextUpstreamTries:
                description: "Most tries for a stream, the first included. 0 is one for each endpoint. Default: 3."
                format: int64
                minimum: 0
                type: integer
              proxyStreamResponses:
                description: "The replies that each datagram gets. A UDP session ends once all have come. Default: 1."
                format: int64
                minimum: 0
                type: integer
              proxyStreamTimeout:
                description: "Longest silence of a TCP connection or a UDP session. 0 is no limit. Default: 600s."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              rateLimitStore:
                description: >-
                  The Valkey or Redis server through which replicas share their counts, as
                  redis://host:port/database, or rediss:// for TLS. Unset, each replica enforces its
                  share of a limit.
                maxLength: 8192
                pattern: ^[A-Za-z]+://[^@?]+$
                type: string
              rateLimitStoreSecret:
                description: A Secret for rateLimitStore, with any of the keys password, username and ca.crt.
                maxLength: 8192
                pattern: ^[a-z0-9.-]+/[a-z0-9.-]+$
                type: string
              relativeRedirects:
                description: "Leaves the scheme and host out of the proxy's redirects to a path. The annotation cannot turn it off. Default: false. The annotation relative-redirects beats it."
                type: boolean
              responseCache:
                description: "Caches the responses that allow it, as RFC 9111 has it for a shared cache. ingress-nginx lacks it. Default: false. The annotation response-cache beats it."
                type: boolean
              retryNonIdempotent:
                description: "Adds non_idempotent to the retry conditions of every route. Default: false."
                type: boolean
              sendTimeout:
                description: "How long a client may take nothing of a response. Then its connection is closed, or its HTTP/2 stream reset. Default: 60."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              serverSnippet:
                description: >-
                  nginx directives for the whole host. The oldest Ingress's annotation counts,
                  and the field's follow it. The annotation server-snippet beats it.
                maxLength: 262144
                type: string
              serverTokens:
                description: "Sends a Server header. Default: false."
                type: boolean
              serviceUpstream:
                description: "Sends to the Service's cluster IP instead of its pods. Default: false. The annotation service-upstream beats it."
                type: boolean
              skipAccessLogURLs:
                description: Requests for these are not logged.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              spillBudget:
                description: "The disk that all buffered bodies together may take in --spill-dir. With 0, what outgrows memory is streamed. Default: 1g."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^[0-9]+([kKmMgG]|[KMG]i)?$
                x-kubernetes-int-or-string: true
              sslBufferSize:
                description: "The most bytes in one TLS record to a client, from 512 to 16k. Small devices need 4k or less, which costs more CPU. Default: 16k."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^[0-9]+([kKmMgG]|[KMG]i)?$
                x-kubernetes-int-or-string: true
              sslCiphers:
                description: "The TLS 1.2 suites offered to clients, of which only ECDHE with AEAD exist here. For a host, the oldest Ingress that has it counts. Default: ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384:ECDHE-RSA-AES256-GCM-SHA384:ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-RSA-CHACHA20-POLY1305. The annotation ssl-ciphers beats it."
                maxLength: 8192
                type: string
              sslECDHCurve:
                description: "The key exchange groups offered to clients. Default: auto."
                maxLength: 8192
                type: string
              sslProtocols:
                description: "TLS versions offered to clients. Older versions may be listed, and are not offered. Default: TLSv1.2 TLSv1.3."
                maxLength: 8192
                type: string
              sslRedirect:
                description: "Redirects HTTP to HTTPS on a host that has a certificate. Default: true. The annotation ssl-redirect beats it."
                type: boolean
              sslRejectHandshake:
                description: "Refuses the handshake for a name that no Ingress has. Default: false."
                type: boolean
              sslSessionCache:
                description: "Remembers sessions, so that clients can resume them on the same replica. Default: true."
                type: boolean
              sslSessionCacheSize:
                description: "Room for remembered sessions, at about 4,000 to the megabyte. Default: 10m."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^[0-9]+([kKmMgG]|[KMG]i)?$
                x-kubernetes-int-or-string: true
              sslSessionTickets:
                description: "Gives clients their session as a ticket, under a key that each replica makes and rotates itself. Default: false."
                type: boolean
              sslSessionTimeout:
                description: "How long a session can be resumed. Default: 10m."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              streamAccessLogPath:
                description: Where the access log of streams goes, in place of accessLogPath.
                maxLength: 8192
                type: string
              strictValidatePathType:
                description: "Refuses an Ingress that has more than letters, digits and ._-/ in a Prefix or Exact path. Default: true."
                type: boolean
              syslogHost:
                description: The syslog server.
                maxLength: 8192
                pattern: ^[\]\[A-Za-z0-9_.:-]*$
                type: string
              syslogPort:
                description: "The syslog server's UDP port. Default: 514."
                format: int64
                maximum: 65535
                minimum: 1
                type: integer
              tcpServices:
                description: TCP ports to listen on, each with the Service that it leads to.
                items:
                  properties:
                    acceptProxyProtocol:
                      description: "Each connection begins with a PROXY header, version 1 or 2. Default: false."
                      type: boolean
                    port:
                      description: The port that every replica listens on.
                      format: int64
                      maximum: 65535
                      minimum: 1
                      type: integer
                    sendProxyProtocol:
                      description: "Sends a PROXY header, version 1, to the pod. Default: false."
                      type: boolean
                    service:
                      description: The Service, as namespace/name.
                      maxLength: 8192
                      pattern: ^[a-z0-9.-]+/[a-z0-9.-]+$
                      type: string
                    servicePort:
                      description: The number or name of one of the Service's ports.
                      maxLength: 63
                      maximum: 65535
                      minimum: 1
                      pattern: ^[a-z0-9-]+$
                      x-kubernetes-int-or-string: true
                  required:
                  - port
                  - service
                  - servicePort
                  type: object
                maxItems: 1024
                type: array
                x-kubernetes-list-type: atomic
              udpServices:
                description: UDP ports to listen on, each with the Service that it leads to.
                items:
                  properties:
                    port:
                      description: The port that every replica listens on.
                      format: int64
                      maximum: 65535
                      minimum: 1
                      type: integer
                    service:
                      description: The Service, as namespace/name.
                      maxLength: 8192
                      pattern: ^[a-z0-9.-]+/[a-z0-9.-]+$
                      type: string
                    servicePort:
                      description: The number or name of one of the Service's ports.
                      maxLength: 63
                      maximum: 65535
                      minimum: 1
                      pattern: ^[a-z0-9-]+$
                      x-kubernetes-int-or-string: true
                  required:
                  - port
                  - service
                  - servicePort
                  type: object
                maxItems: 1024
                type: array
                x-kubernetes-list-type: atomic
              upstreamKeepaliveConnections:
                description: "Idle upstream connections that each worker keeps, all backends together. 0 keeps none. Default: 320."
                format: int64
                minimum: 0
                type: integer
              upstreamKeepaliveRequests:
                description: "Requests after which an upstream connection is closed. Default: 10000."
                format: int64
                minimum: 0
                type: integer
              upstreamKeepaliveTime:
                description: "Age after which an upstream connection is not used again. Default: 1h."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              upstreamKeepaliveTimeout:
                description: "How long a pooled upstream connection may idle. Default: 60."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
              useForwardedHeaders:
                description: "Takes the client's address, scheme, host and port from the X-Forwarded headers of a trusted peer. Default: false."
                type: boolean
              useGeoIP2:
                description: "Defines the $geoip2_* variables of the databases in --maxmind-edition-ids. Default: false."
                type: boolean
              useGzip:
                description: "Compresses responses with gzip. Default: false."
                type: boolean
              useHTTP2:
                description: "Offers HTTP/2 to clients. Default: true."
                type: boolean
              usePortInRedirects:
                description: "Puts the listener's port in redirects. Default: false. The annotation use-port-in-redirects beats it."
                type: boolean
              useProxyProtocol:
                description: "Requires a PROXY protocol header, version 1 or 2, on every connection. Default: false."
                type: boolean
              whitelistSourceRange:
                description: >-
                  The only clients that are let in, unless allowlist-source-range is set; others
                  get 403. The annotation whitelist-source-range beats it.
                items:
                  maxLength: 8192
                  pattern: ^[0-9a-fA-F:.]+(/[0-9]+)?$
                  type: string
                maxItems: 20000
                type: array
                x-kubernetes-list-type: atomic
              workerShutdownTimeout:
                description: "Longest wait for requests to finish at shutdown. Default: 240s."
                maxLength: 32
                minLength: 1
                minimum: 0
                pattern: ^([0-9]+(ms|s|m|h|d|w|M|y) ?)*[0-9]*$
                x-kubernetes-int-or-string: true
            type: object
          status:
            description: What the controller has made of the spec, and of the Ingresses that it serves.
            properties:
              conditions:
                description: Accepted, ResolvedRefs, Ready, Degraded and LimitsShared.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              controller:
                description: "The install that writes this status: the namespace and name of its election Lease."
                nullable: true
                type: string
              ingresses:
                description: The install's Ingresses, by verdict.
                nullable: true
                properties:
                  closed:
                    description: A guard cannot be enforced, so its paths answer 503.
                    format: int64
                    type: integer
                  refused:
                    description: It has a fault of its own.
                    format: int64
                    type: integer
                  served:
                    description: Everything is honoured.
                    format: int64
                    type: integer
                  warned:
                    description: Served, but something in it has no effect.
                    format: int64
                    type: integer
                  withoutPods:
                    description: A Service of it has no ready pod. It also counts under its verdict.
                    format: int64
                    type: integer
                required:
                - closed
                - refused
                - served
                - warned
                type: object
              lastAccepted:
                description: What every replica serves while the spec is not accepted.
                nullable: true
                properties:
                  generation:
                    description: The generation that had this spec.
                    format: int64
                    type: integer
                  spec:
                    description: Stored without a schema, so that no change of the CRD prunes it.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - generation
                - spec
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              problems:
                description: The first closed or refused Ingresses, by namespace and name.
                items:
                  properties:
                    ingress:
                      description: Its namespace and name.
                      type: string
                    message:
                      description: The annotation or field, the cause and the fix.
                      type: string
                    verdict:
                      description: Closed or Refused.
                      type: string
                  required:
                  - ingress
                  - message
                  - verdict
                  type: object
                type: array
              replicas:
                description: The number of live replicas.
                format: int64
                nullable: true
                type: integer
              updatedReplicas:
                description: The number of live replicas that serve this generation.
                format: int64
                nullable: true
                type: integer
              warnings:
                description: The first fields of the spec that have no effect.
                items:
                  type: string
                type: array
            title: ProxyConfigStatus
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
