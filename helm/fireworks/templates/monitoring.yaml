{{- if .Values.metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "fireworks.name" . }}
  labels: {{ merge (include "fireworks.labels" (list . "monitoring") | fromYaml) (.Values.metrics.serviceMonitor.labels | default dict) | toJson }}
spec:
  selector:
    matchLabels: {{- include "fireworks.selector" (list . "invoker") | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ quote .Values.metrics.serviceMonitor.interval }}}
{{- end }}
{{- if .Values.metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fireworks.name" . }}-dashboard
  labels: {{ merge (include "fireworks.labels" (list . "monitoring") | fromYaml) (.Values.metrics.dashboard.labels | default dict) | toJson }}
data:
  fireworks.json: {{ .Files.Get "dashboard.json" | quote }}
{{- end }}
{{- if .Values.metrics.fromNamespace }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "fireworks.name" . }}-metrics
  labels: {{- include "fireworks.labels" (list . "monitoring") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "fireworks.selector" (list . "invoker") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Values.metrics.fromNamespace }}}
        - podSelector:
            matchLabels: {{- include "fireworks.selector" (list . "test") | nindent 14 }}
{{- end }}
