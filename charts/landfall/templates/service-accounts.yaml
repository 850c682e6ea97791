{{- range $name, $settings := include "landfall.components" . | fromYaml }}
{{- include "landfall.account" (list $ $name $settings) }}
{{- end }}
