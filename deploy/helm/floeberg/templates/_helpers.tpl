{{- define "floeberg.name" -}}
{{- if contains .Chart.Name .Release.Name -}}
{{- .Release.Name -}}
{{- else -}}
{{- printf "%s-%s" .Release.Name .Chart.Name | trunc 63 | trimSuffix "-" -}}
{{- end -}}
{{- end -}}

{{- define "floeberg.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}{{ .suffix | default "" }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "floeberg.metadata" -}}
name: {{ include "floeberg.name" . }}{{ .suffix | default "" }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "floeberg.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "floeberg.scheme" -}}
{{- if .Values.tlsSecretName }}https{{ else }}http{{ end -}}
{{- end -}}

{{/* A variable from the Secret. Takes the values, the variable's name, the key, and whether it is optional. */}}
{{- define "floeberg.secretVariable" -}}
- name: {{ index . 1 }}
  valueFrom:
    secretKeyRef:
      name: {{ (index . 0).secretName | quote }}
      key: {{ index . 2 }}
      optional: {{ index . 3 }}
{{- end -}}
