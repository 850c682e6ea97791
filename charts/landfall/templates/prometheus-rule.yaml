{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
{{- $scope := dict "namespace" $.Release.Namespace "job" (include "landfall.fullname" $) }}
{{- $held := "Paused|Outdated|OutsideWindow|Queued|Soaking|AwaitingSelection|Halted|InvalidPolicy|UpdatesFailed" }}
{{- $alerts := $.Files.Get "files/alerts.yaml" | replace "$held" $held | replace "$release" (printf "namespace=%q, job=%q" $scope.namespace $scope.job) | fromYaml -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- merge (include "landfall.metadata" (list $ "controller") | fromYaml) (pick . "labels") | toYaml | nindent 2 }}
spec:
  groups:
    - name: landfall
      rules:
        {{- $runbook := .runbookUrl }}
        {{- range $name, $settings := .alerts }}
        {{- if $settings.enabled }}
        {{- $alert := get $alerts $name }}
        - alert: {{ $name }}
          expr: {{ trim $alert.expr | quote }}
          for: {{ $settings.for }}
          labels: {{- merge (pick $settings "severity") $scope | toYaml | nindent 12 }}
          annotations:
            {{- omit $alert "expr" | toYaml | nindent 12 }}
            {{- with $runbook }}
            runbook_url: {{ print . "#" (lower $name) | quote }}
            {{- end }}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
