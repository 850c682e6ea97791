{{- range $name, $settings := include "landfall.components" . | fromYaml }}
{{- include "landfall.access" (list $ $name $settings "target") }}
{{- end }}
