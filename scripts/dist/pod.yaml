# A second proxy stands in for the applications.
apiVersion: tidegate.dev/v1
kind: ProxyConfig
metadata: {name: default}
spec: {allowSnippetAnnotations: true, disableAccessLog: true, keepAliveRequests: 5000}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: pod
  annotations:
    nginx.ingress.kubernetes.io/server-snippet: |
      set $a "TEXT";
      location /page { add_header X-Frame-Options DENY; return 200 $a$a$a; }
      location /assets { add_header ETag '"1"'; add_header Cache-Control "public, max-age=600"; return 200 $a; }
      location /api { default_type application/json; return 200 '{"items": [1, 2, 3]}'; }
      location /missing { return 404; }
      location /large { set $b $a$a$a$a$a$a$a$a; sub_filter 10 $b; sub_filter_once off; sub_filter_types *; return 200 $a; }
      location ~ ^/(orders|items|upload|verify) { return 200 ok; }
spec:
  ingressClassName: nginx
  rules:
  - http:
      paths:
      - {path: /unused, pathType: Exact, backend: {service: {name: none, port: {number: 80}}}}
