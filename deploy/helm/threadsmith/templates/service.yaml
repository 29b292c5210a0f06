apiVersion: v1
kind: Service
metadata:
  name: {{ include "threadsmith.name" . }}
  labels: {{- include "threadsmith.labels" . | nindent 4 }}
spec:
  selector: {{- include "threadsmith.labels" . | nindent 4 }}
  ports:
    - name: http
      port: 8080
      targetPort: http
