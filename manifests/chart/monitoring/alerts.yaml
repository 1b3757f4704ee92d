# Every alert keeps the labels that tell installs apart.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tidegate
spec:
  groups:
    - name: tidegate.traffic
      rules:
        - alert: TidegateDown
          # An install whose pods are all gone has no target any more, and is known by those of the last day.
          expr: |
            (count by (namespace, service) (max_over_time(up{job="tidegate"}[1d]))
              unless sum by (namespace, service) (up{job="tidegate"}) > 0)
            or absent_over_time(up{job="tidegate"}[1h])
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: "No replica of tidegate {{ $labels.namespace }}/{{ $labels.service }} can be scraped."
        - alert: TidegateServerErrors
          expr: |
            sum by (controller_class, controller_namespace, namespace, ingress) (rate(tidegate_requests{status=~"5.."}[5m]))
              / sum by (controller_class, controller_namespace, namespace, ingress) (rate(tidegate_requests[5m])) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.ingress }} answers {{ $value | humanizePercentage }} of its requests with a 5xx."
        - alert: TidegateSlowBackend
          # By the response's head, since websockets and downloads are long by design.
          expr: |
            histogram_quantile(0.95, sum by (controller_class, controller_namespace, namespace, ingress, le)
              (rate(tidegate_header_duration_seconds_bucket[5m]))) > 5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "The backend of {{ $labels.namespace }}/{{ $labels.ingress }} takes over 5 s to answer one request in 20."
        - alert: TidegateNoReadyPods
          expr: max by (controller_class, controller_namespace, namespace, ingress) (tidegate_orphan_ingress{type="no-endpoint"}) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "A Service of {{ $labels.namespace }}/{{ $labels.ingress }} has no ready pod; the Ingress's Events name it."
        - alert: TidegateSheddingLoad
          expr: |
            sum by (controller_class, controller_namespace, budget) (rate(tidegate_over_share_total{action=~"refused|broken_off"}[5m])) > 0
          for: 6m
          labels: {severity: critical}
          annotations:
            summary: "Requests are refused or broken off for lack of {{ $labels.budget }}; the error log names whose."
        - alert: TidegateCertificateExpiring
          expr: (min by (class, namespace, secret_name) (tidegate_ssl_expire_time_seconds) - time()) / 86400 < 14
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: 'The certificate in {{ $labels.namespace }}/{{ $labels.secret_name }} has {{ $value | printf "%.0f" }} days left.'
    - name: tidegate.configuration
      rules:
        - alert: TidegateConfigNotAccepted
          expr: min by (controller_class, controller_namespace, name) (tidegate_config_accepted) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "The ProxyConfig {{ $labels.name }} is not accepted; its condition Accepted says why."
        - alert: TidegateIngressNotServed
          expr: max by (controller_class, controller_namespace, verdict) (tidegate_ingresses{verdict=~"closed|refused"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} Ingresses are {{ $labels.verdict }}; the ProxyConfig's status.problems names them."
        - alert: TidegateUnresolvedReferences
          expr: max by (controller_class, controller_namespace, kind, namespace, name) (tidegate_unresolved_references) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "The {{ $labels.kind }} {{ $labels.name }} names something that is missing or unusable; its Events say what."
        - alert: TidegateReplicasDisagree
          expr: |
            (stddev by (controller_class, controller_namespace) (tidegate_config_generation) > 0)
              or max by (controller_class, controller_namespace) (tidegate_config_hash)
              - min by (controller_class, controller_namespace) (tidegate_config_hash) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Replicas serve different settings or routes; tidegate ui shows which.
        - alert: TidegateWatchFailing
          expr: sum by (controller_class, controller_namespace, controller_pod, watch, cause) (rate(tidegate_watch_failures_total[2m])) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "The watch of {{ $labels.watch }} is {{ $labels.cause }}, so {{ $labels.controller_pod }} misses changes."
        - alert: TidegateApiServerUnreachable
          # A watch on a connection that has gone silent does not fail for minutes.
          expr: min by (controller_class, controller_namespace, controller_pod) (tidegate_lease_renewed) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.controller_pod }} cannot renew its Lease, and may miss changes."
        - alert: TidegateReconcilesFailing
          expr: sum by (controller_class, controller_namespace, reconciler) (rate(tidegate_reconcile_errors_total[10m])) > 0
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: "The {{ $labels.reconciler }} reconciler keeps failing, so status may be stale. Traffic does not depend on it."
    - name: tidegate.process
      rules:
        - alert: TidegateDroppingLogLines
          expr: sum by (controller_class, controller_namespace, controller_pod) (rate(tidegate_log_lines_dropped_total{log="access"}[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.controller_pod }} drops access log lines, because they are not read fast enough."
        - alert: TidegateRunningOutOfFiles
          expr: process_open_fds{job="tidegate"} / process_max_fds{job="tidegate"} > 0.8
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."
