{{- include "fireworks.checkStores" . }}
{{- $files := include "fireworks.files" . | fromYaml }}
{{- $logins := (.Values.actionImages).pullSecrets }}
{{- $runtimes := .Values.invoker.runtimesConfigMap }}
{{- $jailed := eq .Values.invoker.hypervisor "firecracker" }}
{{- $hasAppArmorField := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- if not $hasAppArmorField }}
{{- $_ := set $annotations "container.apparmor.security.beta.kubernetes.io/invoker" "unconfined" }}
{{- end }}
{{- $resources := dict "requests" (dict "memory" (printf "%dMi" (add .Values.invoker.memoryMiB 1024))) }}
{{- if eq .Values.devices.from "plugin" }}
{{- $_ := set $resources "limits" (dict (include "fireworks.deviceResource" .) 1) }}
{{- else if eq .Values.devices.from "external" }}
{{- $_ := set $resources "limits" (deepCopy .Values.devices.resources) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "fireworks.name" . }}-invoker
  labels: {{- include "fireworks.labels" (list . "invoker") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "fireworks.selector" (list . "invoker") | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    # Two pods on a node would have one ID.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ toJson .Values.maxUnavailable }}}
  template:
    metadata:
      labels: {{- include "fireworks.labels" (list . "invoker") | nindent 8 }}
      annotations: {{ toJson $annotations }}
    spec:
      {{- include "fireworks.pod" . | nindent 6 }}
      # After the drain it still has records to store and VMs to end.
      terminationGracePeriodSeconds: {{ add (include "fireworks.drainSeconds" .) 60 }}
      containers:
        - name: invoker
          {{- include "fireworks.image" . | nindent 10 }}
          args:
            - invoker
            {{- range .Values.invoker.extraArgs }}
            - {{ include "fireworks.text" . }}
            {{- end }}
          env: {{- include "fireworks.env" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: "/healthz?only=process", port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: "/healthz?only=process", port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ mergeOverwrite $resources (.Values.resources | default dict) | toJson }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- if eq .Values.devices.from "privileged" }}
            privileged: true
            {{- else }}
            # docs/kubernetes.md says what each of these is for.
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, NET_ADMIN, NET_RAW, NET_BIND_SERVICE, DAC_OVERRIDE, CHOWN, SETUID, SETGID, KILL, SYS_PTRACE{{ if $jailed }}, MKNOD{{ end }}]
            seccompProfile: {type: {{ ternary "Unconfined" "RuntimeDefault" $jailed }}}
            {{- if $hasAppArmorField }}
            appArmorProfile: {type: Unconfined}
            {{- end }}
            {{- end }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/fireworks}
            {{- if $files }}
            - {name: certificates, mountPath: /etc/fireworks, readOnly: true}
            {{- end }}
            {{- if or $logins $runtimes }}
            # With a subPath, the kubelet would not pass on a changed Secret.
            - {name: images, mountPath: /etc/fireworks-images, readOnly: true}
            {{- end }}
      volumes:
        - name: data
          hostPath: {path: {{ include "fireworks.dataDir" . | quote }}, type: DirectoryOrCreate}
        {{- if $files }}
        - name: certificates
          projected:
            defaultMode: 0400
            sources:
              {{- range $flag, $file := $files }}
              - secret: {name: {{ quote $file.secret }}, items: [{key: {{ $file.key }}, path: {{ $flag }}}]}
              {{- end }}
        {{- end }}
        {{- if or $logins $runtimes }}
        - name: images
          projected:
            defaultMode: 0400
            sources:
              {{- range $i, $secret := $logins }}
              - secret: {name: {{ quote $secret.name }}, items: [{key: .dockerconfigjson, path: login-{{ $i }}.json}]}
              {{- end }}
              {{- with $runtimes }}
              - configMap: {name: {{ quote . }}, items: [{key: runtimes.json, path: runtimes.json}]}
              {{- end }}
        {{- end }}
