{{- range $name, $settings := include "landfall.components" . | fromYaml }}
{{- include "landfall.access" (list $ $name $settings "control") }}
{{- end }}
