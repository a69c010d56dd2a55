{{- if .Values.rbac.create }}
{{- /* A role for each set of rules of _rules.tpl, in this namespace or, for "", in the whole cluster. */}}
{{- range $rules, $namespace := dict "cluster" "" "workload" .Values.watchNamespace "lease" .Release.Namespace }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $name := printf "%s:%s:%s" $.Release.Namespace (include "rightsizer.name" $) $rules }}
{{- $metadata := dict "name" $name "labels" (include "rightsizer.labels" $ | fromYaml) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- include (printf "rightsizer.%sRules" $rules) $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "rightsizer.serviceAccount" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
