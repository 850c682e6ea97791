{{- /* They are templates, because Helm never upgrades what is in crds/. `landfall crds` writes the file. */}}
{{- if .Values.crds.enabled }}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- if or $.Values.crds.gardener (ne $crd.spec.group "machine.sapcloud.io") }}
{{- /* Deleting a CRD deletes its machines. */}}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $labels := include "landfall.labels" (list $ "crds") | fromYaml }}
---
{{ merge $crd (dict "metadata" (dict "annotations" $keep "labels" $labels)) | toYaml }}
{{- end }}
{{- end }}
{{- end }}
