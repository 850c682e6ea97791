{{- range $name, $settings := include "landfall.components" . | fromYaml }}
{{- $component := list $ $name }}
{{- $container := include (print "landfall.container." $name) $settings | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "landfall.metadata" $component | nindent 2 }}
spec:
  replicas: {{ $settings.replicas }}
  selector:
    matchLabels: {{- include "landfall.selector" $component | nindent 6 }}
  template: {{- include "landfall.pod" (list $ $name $settings $container) | nindent 4 }}
{{- if $.Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "landfall.metadata" $component | nindent 2 }}
spec:
  # Neither a lone replica nor a broken one may block the drain of its own node.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "landfall.selector" $component | nindent 6 }}
{{- end }}
{{- end }}
