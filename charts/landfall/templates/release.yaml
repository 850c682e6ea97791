{{- /* It runs once the controller is gone, which would put the marks back. So it brings its own rights. */}}
{{- if .Values.releaseOnUninstall.enabled }}
{{- $settings := omit .Values.controller "extraArgs" "podLabels" "affinity" "topologySpreadConstraints" }}
{{- include "landfall.account" (list $ "release" $settings) }}
{{- include "landfall.access" (list $ "release" $settings "control") }}
{{- include "landfall.access" (list $ "release" $settings "target") }}
{{- $metadata := include "landfall.metadata" (list $ "release") | fromYaml }}
{{- $pod := include "landfall.pod" (list $ "release" $settings (dict "args" (list "release"))) | fromYaml }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- merge $metadata (dict "annotations" (dict "helm.sh/hook-weight" "1")) | toYaml | nindent 2 }}
spec:
  activeDeadlineSeconds: {{ .Values.releaseOnUninstall.timeoutSeconds }}
  template: {{- merge $pod (dict "spec" (dict "restartPolicy" "Never")) | toYaml | nindent 4 }}
{{- end }}
