{{/*
What each component may do: `control` in the namespace of the machines, `target` in the whole target
cluster, and `targetNamespaces` in single namespaces of it.
*/}}

{{- define "landfall.rules.controller" -}}
control:
  - {apiGroups: [machine.sapcloud.io], resources: [machinedeployments], verbs: [get, list, watch, patch]}
  - {apiGroups: [machine.sapcloud.io], resources: [machinesets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [machine.sapcloud.io], resources: [machines], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [machine.sapcloud.io], resources: [machineclasses], verbs: [list, watch]}
  - {apiGroups: [machine.sapcloud.io], resources: [machinedeployments/status, machinesets/status, machines/status], verbs: [patch]}
  - {apiGroups: [landfall.dev], resources: [rolloutpolicies], verbs: [list, watch]}
  # Some clusters ask for this before they accept an owner reference with blockOwnerDeletion.
  - {apiGroups: [machine.sapcloud.io], resources: [machinedeployments/finalizers, machinesets/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- include "landfall.rules.lease" "machine-controller-manager" | nindent 2 }}
target:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  # To start an update in place again, it removes the node's condition.
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  # For moving ahead and for the fence, which any policy may switch on.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  {{- include "landfall.rules.replaceFirst" . | nindent 2 }}
{{- end }}

{{- define "landfall.rules.release" -}}
control:
  - {apiGroups: [machine.sapcloud.io], resources: [machinesets], verbs: [list, patch]}
  - {apiGroups: [machine.sapcloud.io], resources: [machines], verbs: [list]}
  {{- include "landfall.rules.lease" "machine-controller-manager" | nindent 2 }}
target:
  - {apiGroups: [""], resources: [nodes], verbs: [list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  {{- include "landfall.rules.replaceFirst" . | nindent 2 }}
{{- end }}

{{- define "landfall.rules.simulated" -}}
control:
  - {apiGroups: [machine.sapcloud.io], resources: [machines], verbs: [list, watch, patch, delete]}
  - {apiGroups: [machine.sapcloud.io], resources: [machines/status], verbs: [patch]}
  - {apiGroups: [machine.sapcloud.io], resources: [machineclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- include "landfall.rules.lease" "landfall-simulated" | nindent 2 }}
target:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [nodes/status, pods/status], verbs: [patch]}
  {{- include "landfall.rules.drain" . | nindent 2 }}
targetNamespaces:
  kube-node-lease:
    - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch]}
{{- end }}

{{- define "landfall.rules.hosts" -}}
control:
  - {apiGroups: [machine.sapcloud.io], resources: [machinedeployments, machines], verbs: [list, watch, patch]}
  - {apiGroups: [machine.sapcloud.io], resources: [machines/status], verbs: [patch]}
  - {apiGroups: [machine.sapcloud.io], resources: [machinesets, machineclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- include "landfall.rules.lease" "landfall-hosts" | nindent 2 }}
target:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  {{- include "landfall.rules.drain" . | nindent 2 }}
targetNamespaces:
  {{ quote .jobNamespace }}:
    - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, delete]}
    - {apiGroups: [""], resources: [pods/log], verbs: [get]}
{{- end }}

{{- define "landfall.rules.drain" -}}
- {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
{{- end }}

{{/* For the library that Gardener's providers share. Gardener itself grants more. */}}
{{- define "landfall.rules.sidecar" -}}
control:
  - apiGroups: [machine.sapcloud.io]
    resources: [machines, machines/status, machineclasses, machineclasses/status]
    verbs: [get, list, watch, update, patch, delete]
  - {apiGroups: [machine.sapcloud.io], resources: [machinedeployments, machinesets], verbs: [get, list, watch]}
  # Cloud credentials and user data, on which it keeps a finalizer.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, update, patch]}
  {{- include "landfall.rules.lease" "machine-controller" | nindent 2 }}
  {{- range .extraControlRules }}
  - {{ toJson . }}
  {{- end }}
target:
  - {apiGroups: [""], resources: [nodes, nodes/status], verbs: [get, list, watch, update, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch, delete]}
  {{- range .extraTargetRules }}
  - {{ toJson . }}
  {{- end }}
targetNamespaces:
  # Bootstrap tokens.
  kube-system:
    - {apiGroups: [""], resources: [secrets], verbs: [get, create, delete]}
{{- end }}

{{/* Whoever may patch a pod may change its image, so this is granted only on request. */}}
{{- define "landfall.rules.replaceFirst" -}}
{{- if .allowReplaceFirst -}}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
{{- end }}

{{/* A create cannot be limited by name. */}}
{{- define "landfall.rules.lease" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ . }}], verbs: [get, update]}
{{- end }}

{{/* It takes (list $ component settings). */}}
{{- define "landfall.account" -}}
{{- $annotations := dict "annotations" ((last .).serviceAccountAnnotations | default dict) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- merge (include "landfall.metadata" (initial .) | fromYaml) $annotations | toYaml | nindent 2 }}
{{- end }}

{{/* A component's rights in one cluster. It takes (list $ component settings "control"). */}}
{{- define "landfall.access" -}}
{{- $ := first . }}
{{- $component := list $ (index . 1) }}
{{- $settings := index . 2 }}
{{- $rules := include (print "landfall.rules." (last $component)) $settings | fromYaml }}
{{- if eq (last .) "control" }}
{{- include "landfall.grant" (list $component "control" (include "landfall.machineNamespace" $) $rules.control) }}
{{- else if not $settings.targetKubeconfigSecret }}
{{- include "landfall.grant" (list $component "target" "" $rules.target) }}
{{- range $namespace, $rules := $rules.targetNamespaces }}
{{- include "landfall.grant" (list $component "target" $namespace $rules) }}
{{- end }}
{{- end }}
{{- end }}

{{/* A role and its binding. With no namespace they are cluster-wide. */}}
{{- define "landfall.grant" -}}
{{- $component := first . }}
{{- $ := first $component }}
{{- if $.Values.rbac.create }}
{{- $namespace := index . 2 }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
{{- $account := include "landfall.metadata" $component | fromYaml }}
{{- /* Releases of one name in two namespaces must not share a role. */}}
{{- $metadata := set (omit $account "namespace") "name" (join ":" (list $account.namespace $account.name (index . 1))) }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml (last .) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $metadata.name }}}
subjects: [{kind: ServiceAccount, name: {{ quote $account.name }}, namespace: {{ quote $account.namespace }}}]
{{- end }}
{{- end }}
