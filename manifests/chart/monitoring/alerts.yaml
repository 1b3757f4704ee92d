apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tidegate
spec:
  groups:
    - name: tidegate.traffic
      rules:
        - alert: TidegateDown
          expr: (sum(up{job="tidegate"}) or vector(0)) == 0
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No tidegate replica can be scraped.
        - alert: TidegateServerErrors
          expr: |
            sum by (namespace, ingress) (rate(tidegate_requests{status=~"5.."}[5m]))
              / sum by (namespace, ingress) (rate(tidegate_requests[5m])) > 0.05
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.ingress }} answers {{ $value | humanizePercentage }} of its requests with a 5xx."
        - alert: TidegateSlowBackend
          # By the response's head, since websockets and downloads are long by design.
          expr: |
            histogram_quantile(0.95, sum by (namespace, ingress, le) (rate(tidegate_header_duration_seconds_bucket[5m]))) > 5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "The backend of {{ $labels.namespace }}/{{ $labels.ingress }} takes over 5 s to answer one request in 20."
        - alert: TidegateCertificateExpiring
          expr: (min by (namespace, secret_name) (tidegate_ssl_expire_time_seconds) - time()) / 86400 < 14
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: 'The certificate in {{ $labels.namespace }}/{{ $labels.secret_name }} has {{ $value | printf "%.0f" }} days left.'
    - name: tidegate.configuration
      rules:
        - alert: TidegateIngressNotServed
          expr: max by (controller_class, verdict) (tidegate_ingresses{verdict=~"closed|refused"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} Ingresses are {{ $labels.verdict }}; the ProxyConfig's status.problems names them."
        - alert: TidegateReplicasDisagree
          expr: |
            max by (controller_class) (tidegate_config_generation) - min by (controller_class) (tidegate_config_generation) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: Replicas serve different generations of the ProxyConfig.
        - alert: TidegateReconcilesFailing
          expr: sum by (controller_class, reconciler) (rate(tidegate_reconcile_errors_total[10m])) > 0
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: "The {{ $labels.reconciler }} reconciler keeps failing, so status may be stale. Traffic does not depend on it."
    - name: tidegate.process
      rules:
        - alert: TidegateDroppingLogLines
          expr: sum by (instance) (rate(tidegate_log_lines_dropped_total{log="access"}[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.instance }} drops access log lines, because they are not read fast enough."
        - alert: TidegateRunningOutOfFiles
          expr: process_open_fds{job="tidegate"} / process_max_fds{job="tidegate"} > 0.8
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."
