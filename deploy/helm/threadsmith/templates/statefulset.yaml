{{- if and (gt (int .Values.replicas) 1) (not (and (regexMatch "(?i)postgres" .Values.config) (regexMatch "(?i)bucket" .Values.config))) }}
{{- fail "More than one replica needs a PostgreSQL database.url and an artifacts.bucket in the config" }}
{{- end }}
# A node is its data folder, so each pod keeps a volume of its own.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "threadsmith.name" . }}
  labels: {{- include "threadsmith.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "threadsmith.name" . }}
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "threadsmith.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "threadsmith.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ .Values.config | sha256sum | quote }}
    spec:
      # Kubernetes allows an unmasked /proc only in a user namespace.
      hostUsers: false
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: threadsmith
          image: {{ required "Set image to the one that you built from deploy/Dockerfile" .Values.image | quote }}
          env:
            - name: THREADSMITH_SERVER__DRAIN
              value: {{ printf "%ds" (int .Values.drainSeconds) }}
          envFrom:
            - secretRef:
                name: {{ required "Set existingSecret to the Secret that holds the tokens and keys" .Values.existingSecret | quote }}
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: "/readyz?for=traffic", port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            # The kernel mounts a new /proc only where none of the present one is masked.
            procMount: Unmasked
            seccompProfile: {{ toJson .Values.seccompProfile }}
            appArmorProfile: {{ toJson .Values.appArmorProfile }}
          volumeMounts:
            - {name: config, mountPath: /etc/threadsmith, readOnly: true}
            - {name: data, mountPath: /var/lib/threadsmith}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: {{ include "threadsmith.name" . }}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size }}
