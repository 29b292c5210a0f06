{{- define "threadsmith.name" -}}
{{- ternary .Release.Name (printf "%s-threadsmith" .Release.Name) (contains "threadsmith" .Release.Name) | trunc 46 | trimSuffix "-" -}}
{{- end -}}

{{- define "threadsmith.labels" -}}
app.kubernetes.io/name: threadsmith
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}
