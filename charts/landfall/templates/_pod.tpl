{{/*
The pod of any component. It takes the root context, the component, its settings, and the parts of its
container that are its own. The flags that name the clusters are added to the container's arguments.
*/}}
{{- define "landfall.pod" -}}
{{- $ := first . }}
{{- $component := list $ (index . 1) }}
{{- $settings := index . 2 }}
{{- $container := index . 3 }}
{{- $args := append $container.args (print "--namespace=" (include "landfall.machineNamespace" $)) }}
{{- $volumes := $settings.extraVolumes | default list }}
{{- $mounts := $settings.extraVolumeMounts | default list }}
{{- with $settings.targetKubeconfigSecret }}
{{- $args = concat $args (list "--control-kubeconfig=inClusterConfig" "--target-kubeconfig=/var/run/target/kubeconfig") }}
{{- $volumes = append $volumes (dict "name" "target" "secret" (dict "secretName" .)) }}
{{- $mounts = append $mounts (dict "name" "target" "mountPath" "/var/run/target" "readOnly" true) }}
{{- end -}}
metadata:
  labels: {{- merge (include "landfall.labels" $component | fromYaml) ($settings.podLabels | default dict) | toYaml | nindent 4 }}
  {{- with $settings.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "landfall.name" $component }}
  enableServiceLinks: false
  securityContext: {{- toYaml $.Values.podSecurityContext | nindent 4 }}
  containers:
    - name: {{ last $component }}
      image: {{ $container.image | default (include "landfall.image" $) | quote }}
      imagePullPolicy: {{ $.Values.image.pullPolicy }}
      args: {{- concat $args ($settings.extraArgs | default list) | toYaml | nindent 8 }}
      securityContext: {{- toYaml $.Values.containerSecurityContext | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
      {{- $optional := dict "env" $settings.extraEnv "resources" $settings.resources "volumeMounts" $mounts }}
      {{- include "landfall.unlessEmpty" (merge $optional (omit $container "image" "args")) | nindent 6 }}
  # A rollout must not keep landfall itself off a node.
  tolerations:
    - {key: deployment.machine.sapcloud.io/prefer-no-schedule, operator: Exists}
    - {key: status-taint.cluster-autoscaler.kubernetes.io/landfall-fence, operator: Exists}
    {{- with $settings.tolerations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  affinity:
    {{- with $settings.affinity }}
    {{- toYaml . | nindent 4 }}
    {{- else }}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {{- include "landfall.selector" $component | nindent 16 }}
    {{- end }}
  {{- $optional = pick $settings "nodeSelector" "priorityClassName" "topologySpreadConstraints" }}
  {{- include "landfall.unlessEmpty" (merge $optional (dict "volumes" $volumes "imagePullSecrets" $.Values.imagePullSecrets)) | nindent 2 }}
{{- end }}

{{- define "landfall.unlessEmpty" -}}
{{- $filled := dict }}
{{- range $key, $value := . }}{{ if $value }}{{ $_ := set $filled $key $value }}{{ end }}{{ end }}
{{- with $filled }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "landfall.container.controller" -}}
args:
  - controller
  - --steering={{ .steering }}
  - --move-ahead={{ .moveAhead }}
  - --log-format={{ .logFormat }}
  - --v={{ .verbosity }}
ports: [{name: http, containerPort: 10258}]
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{- define "landfall.container.simulated" -}}
args: [provider, simulated, --real-cluster]
{{- end }}

{{- define "landfall.container.hosts" -}}
args: [provider, hosts, --job-namespace={{ .jobNamespace }}]
{{- end }}

{{- define "landfall.container.sidecar" -}}
image: {{ .image | quote }}
command: {{ toJson .command }}
args: [--port=10259]
ports: [{name: http, containerPort: 10259}]
livenessProbe:
  httpGet: {path: /healthz, port: http}
  initialDelaySeconds: 30
  timeoutSeconds: 5
{{- end }}
