{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
{{- $component := list $ "controller" -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- merge (include "landfall.metadata" $component | fromYaml) (pick . "labels") | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "landfall.selector" $component | nindent 6 }}
  endpoints: [{port: http, path: /metrics, interval: {{ .interval }}}]
{{- end }}
{{- end }}
