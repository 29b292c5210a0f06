apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "threadsmith.name" . }}
  labels: {{- include "threadsmith.labels" . | nindent 4 }}
data:
  threadsmith.toml: {{ required "Give the config with --set-file config=threadsmith.toml" .Values.config | toJson }}
