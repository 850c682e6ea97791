{{/* Short enough for the longest suffix. */}}
{{- define "landfall.fullname" -}}
{{- ternary .Release.Name (print .Release.Name "-landfall") (contains "landfall" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "landfall.machineNamespace" -}}
{{- .Values.machineNamespace | default .Release.Namespace -}}
{{- end }}

{{- define "landfall.image" -}}
{{- with .Values.image -}}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end }}

{{/* The templates below take the root context and a component: (list $ "controller"). */}}

{{- define "landfall.name" -}}
{{- include "landfall.fullname" (first .) }}{{ if ne (last .) "controller" }}-{{ last . }}{{ end -}}
{{- end }}

{{- define "landfall.selector" -}}
app.kubernetes.io/name: landfall
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "landfall.labels" -}}
{{- $ := first . -}}
{{ include "landfall.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ print $.Chart.Name "-" $.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* As YAML, so that a template can add to it. */}}
{{- define "landfall.metadata" -}}
name: {{ include "landfall.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "landfall.labels" . | nindent 2 }}
{{- if eq (last .) "release" }}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- end }}

{{/* The components that run all the time, as YAML: the settings of each, by its name. */}}
{{- define "landfall.components" -}}
{{- $components := dict "controller" .Values.controller }}
{{- range $name, $provider := .Values.providers }}
{{- if $provider.enabled }}
{{- if ne (empty $provider.targetKubeconfigSecret) (empty $.Values.controller.targetKubeconfigSecret) }}
{{- fail (printf "set both controller.targetKubeconfigSecret and providers.%s.targetKubeconfigSecret, or neither" $name) }}
{{- end }}
{{- $_ := set $components $name $provider }}
{{- end }}
{{- end }}
{{- toYaml $components }}
{{- end }}
