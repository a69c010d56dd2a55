{{- with .Values.monitoring }}
{{- if .podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "rightsizer.metadata" $ }}
    {{- with .podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "rightsizer.selector" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: prometheus
      # A series' namespace and container are the workload's, not this pod's.
      honorLabels: true
{{- end }}
{{- if .prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "rightsizer.metadata" $ }}
    {{- with .prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- $.Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "rightsizer.metadata" $ }}
    {{- with .grafanaDashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  rightsizer.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
