{{- with .Values.monitoring.dashboard }}
{{- if .enabled -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (include "landfall.metadata" (list $ "dashboard") | fromYaml) (pick . "labels" "annotations") | toYaml | nindent 2 }}
data:
  landfall.json: | {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
