{{- if and .Values.cluster.enabled .Values.cluster.jobs.replicas }}
{{- with merge (dict "suffix" "-jobs") (pick $ "Values" "Release" "Chart") }}
# Only for the metrics of these pods.
apiVersion: v1
kind: Service
metadata:
  {{- include "floeberg.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "floeberg.selector" . | nindent 4 }}
  ports:
    - name: api
      port: 8181
      targetPort: api
{{- end }}
{{- end }}
