{{- define "rightsizer.name" -}}
{{ contains "rightsizer" .Release.Name | ternary .Release.Name (print .Release.Name "-rightsizer") | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "rightsizer.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{ .Values.serviceAccount.name | default (include "rightsizer.name" .) | quote }}
{{- else -}}
{{ required "set serviceAccount.name when serviceAccount.create is false" .Values.serviceAccount.name | quote }}
{{- end }}
{{- end }}

{{- define "rightsizer.selector" -}}
app.kubernetes.io/name: rightsizer
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rightsizer.labels" -}}
{{ include "rightsizer.selector" . }}
app.kubernetes.io/component: recommender
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object in the release's namespace. It ends in its labels, so more can follow. */}}
{{- define "rightsizer.metadata" -}}
metadata:
  name: {{ include "rightsizer.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rightsizer.labels" . | nindent 4 }}
{{- end }}

{{- define "rightsizer.image" -}}
{{- with .Values.image -}}
{{ required "set image.repository: no image is published, so build and push one (docs/install.md)" .repository }}
{{- if or .tag (not .digest) }}:{{ required "set image.tag or image.digest" .tag }}{{ end }}
{{- with .digest }}@{{ . }}{{ end }}
{{- end }}
{{- end }}

{{/* Releases that serve the same VPAs share a lease, and those that serve other namespaces do not. */}}
{{- define "rightsizer.lease" -}}
{{- $name := eq .Values.recommenderName "default" | ternary "vpa-recommender" .Values.recommenderName -}}
{{ list $name .Values.watchNamespace "lease" | compact | join "-" }}
{{- end }}

{{- define "rightsizer.args" -}}
- --recommender-name={{ .Values.recommenderName }}
- --leader-elect=true
- --leader-elect-resource-namespace={{ .Release.Namespace }}
- --leader-elect-resource-name={{ include "rightsizer.lease" . }}
- --fit-nodes={{ .Values.fitNodes }}
- --per-container-metrics={{ .Values.monitoring.perContainerMetrics }}
{{- with .Values.watchNamespace }}
- --vpa-object-namespace={{ . }}
{{- end }}
{{- if eq .Values.metricsSource "external" }}
- --use-external-metrics=true
{{- else if eq .Values.metricsSource "prometheus" }}
{{- $_ := required "metricsSource=prometheus needs prometheus.address" .Values.prometheus.address }}
- --metrics-source=prometheus
{{- end }}
{{- with .Values.prometheus.address }}
- {{ print "--prometheus-address=" . | quote }}
{{- end }}
{{- with .Values.prometheus.selector }}
- {{ print "--prometheus-selector=" . | quote }}
{{- end }}
{{- if .Values.createVPAs.enabled }}
- --create-vpas=true
{{- with .Values.createVPAs.namespaceSelector }}
- {{ print "--create-vpas-namespace-selector=" . | quote }}
{{- end }}
{{- end }}
{{- if .Values.report.enabled }}
- --dashboard-address=127.0.0.1:8080
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
