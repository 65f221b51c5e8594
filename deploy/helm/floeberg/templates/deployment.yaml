{{- $scheme := include "floeberg.scheme" . | upper -}}
{{- $hasJobs := and .Values.cluster.enabled .Values.cluster.jobs.replicas -}}
{{- $roles := list (dict "pods" (merge (dict "replicas" .Values.cluster.replicas) .Values)) -}}
{{- if $hasJobs -}}
{{- $roles = append $roles (dict "suffix" "-jobs" "pods" .Values.cluster.jobs) -}}
{{- end -}}
{{- range $role := $roles }}
{{- with merge (dict "suffix" $role.suffix) (pick $ "Values" "Release" "Chart") }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "floeberg.metadata" . | nindent 2 }}
spec:
  {{- if .Values.cluster.enabled }}
  replicas: {{ $role.pods.replicas }}
  {{- else }}
  replicas: 1
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels:
      {{- include "floeberg.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "floeberg.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      # The links of a service named floeberg would look like settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 55
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson $role.pods.nodeSelector }}
      tolerations: {{ toJson $role.pods.tolerations }}
      affinity: {{ toJson $role.pods.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: floeberg
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=0.0.0.0:8181
            - --data=/var/lib/floeberg
            - --master-key-file=/etc/floeberg/keys/master-key
            {{- if .Values.cluster.enabled }}
            - {{ printf "--storage=%s" (required "cluster.storage is needed" .Values.cluster.storage) | quote }}
            {{- end }}
            {{- if $hasJobs }}
            - --role={{ if .suffix }}jobs{{ else }}requests{{ end }}
            {{- end }}
            {{- with .Values.backup.url }}
            - {{ printf "--%s=%s" (ternary "standby" "backup" $.Values.backup.standby) . | quote }}
            - {{ printf "--backup-retention=%v" $.Values.backup.retention | quote }}
            {{- end }}
            {{- if .Values.tlsSecretName }}
            - --tls-cert=/etc/floeberg/tls/tls.crt
            - --tls-key=/etc/floeberg/tls/tls.key
            {{- end }}
            {{- if and .Values.ingress.enabled .Values.ingress.tlsSecretName (not (hasKey .Values.settings "public-url")) }}
            - {{ printf "--public-url=https://%s" .Values.ingress.host | quote }}
            {{- end }}
            {{- range $name, $value := .Values.settings }}
            {{- range $item := ternary $value (list $value) (kindIs "slice" $value) }}
            - {{ printf "--%s=%s" $name (ternary $item (toJson $item) (kindIs "string" $item)) | quote }}
            {{- end }}
            {{- end }}
          env:
            {{- include "floeberg.secretVariable" (list .Values "FLOEBERG_ROOT_ACCESS_KEY" "root-access-key" false) | nindent 12 }}
            {{- include "floeberg.secretVariable" (list .Values "FLOEBERG_ROOT_SECRET_KEY" "root-secret-key" false) | nindent 12 }}
            {{- if .Values.cluster.enabled }}
            {{- include "floeberg.secretVariable" (list .Values "FLOEBERG_DATABASE" "database-url" false) | nindent 12 }}
            {{- include "floeberg.secretVariable" (list .Values "AWS_ACCESS_KEY_ID" "aws-access-key-id" true) | nindent 12 }}
            {{- include "floeberg.secretVariable" (list .Values "AWS_SECRET_ACCESS_KEY" "aws-secret-access-key" true) | nindent 12 }}
            - name: AWS_REGION
              value: {{ quote .Values.cluster.region }}
            {{- with .Values.cluster.endpoint }}
            - name: AWS_ENDPOINT_URL
              value: {{ quote . }}
            {{- end }}
            {{- end }}
            {{- if hasPrefix "s3://" .Values.backup.url }}
            {{- include "floeberg.secretVariable" (list .Values "BACKUP_AWS_ACCESS_KEY_ID" "backup-access-key-id" true) | nindent 12 }}
            {{- include "floeberg.secretVariable" (list .Values "BACKUP_AWS_SECRET_ACCESS_KEY" "backup-secret-access-key" true) | nindent 12 }}
            - name: BACKUP_AWS_REGION
              value: {{ quote .Values.backup.region }}
            {{- with .Values.backup.endpoint }}
            - name: BACKUP_AWS_ENDPOINT_URL
              value: {{ quote . }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - name: api
              containerPort: 8181
          # A migration may take a while, and a standby's first copy a day. The port answers only after them.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: {{ ternary 43200 150 .Values.backup.standby }}
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          # Not /readyz: the database and the upstream are shared, so their outage would take every pod away at once.
          readinessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Keeps accepting until the service has stopped sending.
            preStop:
              exec:
                command: [sleep, "5"]
          resources: {{ toJson $role.pods.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/floeberg}
            - {name: keys, mountPath: /etc/floeberg/keys, readOnly: true}
            {{- if .Values.tlsSecretName }}
            - {name: tls, mountPath: /etc/floeberg/tls, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: data
          {{- if .Values.cluster.enabled }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "floeberg.name" .) }}
          {{- end }}
        - name: keys
          secret:
            secretName: {{ quote .Values.secretName }}
            defaultMode: 0440
            items:
              - {key: master-key, path: master-key}
        {{- with .Values.tlsSecretName }}
        - name: tls
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
