{{- if .Values.ingressClass.create }}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ quote .Values.ingressClass.name }}
  labels: {{ include "tidegate.labels" . }}
  {{- if .Values.ingressClass.default }}
  annotations:
    ingressclass.kubernetes.io/is-default-class: "true"
  {{- end }}
spec:
  controller: {{ quote .Values.ingressClass.controller }}
{{- end }}
