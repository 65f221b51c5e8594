apiVersion: v1
kind: Service
metadata:
  {{- include "floeberg.metadata" . | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "floeberg.selector" . | nindent 4 }}
  ports:
    - name: api
      appProtocol: {{ include "floeberg.scheme" . }}
      port: {{ .Values.service.port }}
      targetPort: api
