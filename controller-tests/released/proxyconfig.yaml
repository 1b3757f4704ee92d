# Every field of the first release.
apiVersion: tidegate.dev/v1
kind: ProxyConfig
metadata:
  name: default
spec:
  accessLogPath: /dev/stdout
  addHeaders:
    X-Edge: tidegate
  allowBackendServerHeader: false
  allowCrossNamespaceResources: false
  allowSnippetAnnotations: false
  allowedSnippetDirectives:
  - return
  - more_set_headers
  annotationValueWordBlocklist:
  - load_module
  annotationsRiskLevel: High
  blockCIDRs:
  - 198.51.100.0/24
  blockReferers:
  - ~*spam
  blockUserAgents:
  - ~*badbot
  brotliLevel: 4
  brotliMinLength: 20
  brotliTypes: application/xml+rss application/atom+xml application/javascript application/x-javascript application/json application/rss+xml application/vnd.ms-fontobject application/x-font-ttf application/x-web-app-manifest+json application/xhtml+xml application/xml font/opentype image/svg+xml image/x-icon text/css text/javascript text/plain text/x-component
  clientBodyBufferSize: 16k
  clientBodyTimeout: '60'
  clientHeaderTimeout: '60'
  computeFullForwardedFor: false
  customHTTPErrors:
  - 404
  defaultBackendService: app/web
  defaultSSLCertificate: app/default
  defaultType: text/html
  deniedUpstreamCIDRs:
  - 127.0.0.0/8
  - ::1/128
  - 169.254.0.0/16
  - fe80::/10
  - 0.0.0.0/8
  - ::/128
  denylistSourceRange:
  - 203.0.113.0/24
  disableAccessLog: false
  disableHTTPAccessLog: false
  disableIPv6DNS: false
  disableProxyInterceptErrors: false
  disableStreamAccessLog: false
  disableSvcExternalName: false
  enableAccessLogForDefaultBackend: false
  enableAuthAccessLog: false
  enableBrotli: false
  enableCCEMatchModes: false
  enableModsecurity: false
  enableOCSP: false
  enableOWASPModsecurityCRS: false
  enableOpentelemetry: false
  enableOpentracing: false
  enableRealIP: false
  enableSSLPassthrough: false
  enableSyslog: false
  enableUnderscoresInHeaders: false
  errorLogLevel: notice
  errorLogPath: /dev/stderr
  forceSSLRedirect: false
  forwardedForHeader: X-Forwarded-For
  forwardedHostHeader: X-Forwarded-Host
  generateRequestID: true
  globalAllowedResponseHeaders:
  - X-Team
  globalAuthAlwaysSetCookie: false
  globalAuthCacheDuration:
  - 200 1m
  globalAuthCacheKey: $remote_user
  globalAuthMethod: GET
  globalAuthRequestRedirect: /
  globalAuthResponseHeaders:
  - X-User
  globalAuthSignin: https://sso.example.com/start
  globalAuthSigninRedirectParam: rd
  globalAuthSnippet: proxy_set_header X-Realm shop;
  globalAuthURL: http://sso.example.com/verify
  gzipDisable: msie6
  gzipLevel: 1
  gzipMinLength: 256
  gzipTypes: application/atom+xml application/javascript application/x-javascript application/json application/rss+xml application/vnd.ms-fontobject application/x-font-ttf application/x-web-app-manifest+json application/xhtml+xml application/xml font/opentype image/svg+xml image/x-icon text/css text/javascript text/plain text/x-component
  hideHeaders:
  - X-Powered-By
  hsts: true
  hstsIncludeSubdomains: true
  hstsMaxAge: '31536000'
  hstsPreload: false
  http2MaxConcurrentStreams: 128
  httpAccessLogPath: /dev/stdout
  httpRedirectCode: '308'
  httpSnippet: map $http_x_tier $tier { default free; }
  ignoreInvalidHeaders: true
  ipAllowListStrategy:
    depth: 0
  keepAlive: '75'
  keepAliveRequests: 1000
  largeClientHeaderBuffers: 4 8k
  limitConnStatusCode: '503'
  limitConnZoneVariable: $binary_remote_addr
  limitRate: 0
  limitRateAfter: 0
  limitReqStatusCode: '503'
  loadBalance: round_robin
  locationSnippet: 'more_set_headers "X-Tier: $tier";'
  logFormatEscapeJSON: false
  logFormatEscapeNone: false
  logFormatStream: '[$remote_addr] [$time_local] $protocol $status $bytes_sent $bytes_received $session_time'
  logFormatUpstream: $remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $request_length $request_time [$proxy_upstream_name] [$proxy_alternative_upstream_name] $upstream_addr $upstream_response_length $upstream_response_time $upstream_status $req_id
  modsecuritySnippet: SecRuleEngine On
  noAuthLocations:
  - /.well-known/acme-challenge
  noTLSRedirectLocations:
  - /.well-known/acme-challenge
  opentelemetryOperationName: request
  opentelemetryTrustIncomingSpan: true
  otelMaxExportBatchSize: 512
  otelMaxQueueSize: 2048
  otelSampler: AlwaysOn
  otelSamplerParentBased: true
  otelSamplerRatio: 0.01
  otelScheduleDelayMillis: 5000
  otelServiceName: nginx
  otlpCollectorHost: collector.example.com
  otlpCollectorPort: 4317
  preserveHeaderCase: false
  preserveTrailingSlash: false
  proxyAddOriginalURIHeader: false
  proxyBodySize: 8m
  proxyBufferSize: 8k
  proxyBuffering: 'off'
  proxyBuffersNumber: 4
  proxyConnectTimeout: '60'
  proxyCookieDomain: 'off'
  proxyCookiePath: 'off'
  proxyHTTPVersion: '1.1'
  proxyMaxTempFileSize: 1024m
  proxyNextUpstream: error timeout
  proxyNextUpstreamTimeout: '0'
  proxyNextUpstreamTries: 3
  proxyProtocolHeaderTimeout: 5s
  proxyReadTimeout: '60'
  proxyRealIPCIDR:
  - 0.0.0.0/0
  proxyRedirectFrom: 'off'
  proxyRedirectTo: 'off'
  proxyRequestBuffering: 'off'
  proxySSLLocationOnly: false
  proxySendTimeout: '60'
  proxySetHeaders:
    X-Via: tidegate
  proxyStreamNextUpstream: true
  proxyStreamNextUpstreamTimeout: 600s
  proxyStreamNextUpstreamTries: 3
  proxyStreamResponses: 1
  proxyStreamTimeout: 600s
  relativeRedirects: false
  retryNonIdempotent: false
  sendTimeout: '60'
  serverSnippet: location = /robots.txt { return 204; }
  serverTokens: false
  serviceUpstream: false
  skipAccessLogURLs:
  - /ping
  sslCiphers: ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384:ECDHE-RSA-AES256-GCM-SHA384:ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-RSA-CHACHA20-POLY1305
  sslECDHCurve: auto
  sslProtocols: TLSv1.2 TLSv1.3
  sslRedirect: true
  sslRejectHandshake: false
  sslSessionCache: true
  sslSessionCacheSize: 10m
  sslSessionTickets: false
  sslSessionTimeout: 10m
  streamAccessLogPath: /dev/stdout
  strictValidatePathType: true
  syslogHost: syslog.example.com
  syslogPort: 514
  tcpServices:
  - port: 5432
    service: app/web
    servicePort: 80
    acceptProxyProtocol: false
    sendProxyProtocol: true
  udpServices:
  - port: 5353
    service: app/dns
    servicePort: 53
  upstreamKeepaliveConnections: 320
  upstreamKeepaliveRequests: 10000
  upstreamKeepaliveTime: 1h
  upstreamKeepaliveTimeout: '60'
  useForwardedHeaders: true
  useGeoIP2: false
  useGzip: false
  useHTTP2: true
  usePortInRedirects: false
  useProxyProtocol: false
  whitelistSourceRange:
  - 0.0.0.0/0
  workerShutdownTimeout: 240s
