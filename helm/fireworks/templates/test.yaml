{{- $ownController := printf "http://%s-controller.%s:8080" .Values.openwhisk.release (include "fireworks.domain" .) }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "fireworks.name" . }}-test
  labels: {{- include "fireworks.labels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    # A failed one stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "fireworks.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "fireworks.image" . | nindent 6 }}
      command: [sh, -c, {{ include "fireworks.text" (.Files.Get "test.sh") }}]
      env:
        - name: INVOKERS
          value: "{{ include "fireworks.name" . }}-invoker.{{ include "fireworks.domain" . }}"
        - name: SCHEDULER
          value: {{ .Values.openwhisk.scheduler | default "sharding" | quote }}
        - name: CONTROLLER
          value: {{ include "fireworks.text" (.Values.openwhisk.controllerUrl | default $ownController | trimSuffix "/") }}
        - name: TAGS
          value: {{ .Values.invoker.tags | default list | toJson | include "fireworks.text" }}
        {{- if and .Values.invoker.dedicatedNamespaces (not (and .Values.invoker.tags .Values.openwhisk.testSecret)) }}
        - name: NO_CALL
          value: with invoker.dedicatedNamespaces, it takes invoker.tags and openwhisk.testSecret to keep a call from the stock invokers
        {{- end }}
        - name: KEY
          {{- if and .Values.openwhisk.testSecret (eq (.Values.openwhisk.scheduler | default "") "fpc") }}
          valueFrom: {secretKeyRef: {name: {{ quote .Values.openwhisk.testSecret }}, key: auth}}
          {{- else }}
          valueFrom: {secretKeyRef: {name: "{{ .Values.openwhisk.release }}-whisk.auth", key: system}}
          {{- end }}
      securityContext:
        runAsUser: 65534
        runAsNonRoot: true
        {{- include "fireworks.unprivileged" . | nindent 8 }}
