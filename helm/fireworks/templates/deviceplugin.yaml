{{- if eq .Values.devices.from "plugin" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "fireworks.name" . }}-devices
  labels: {{- include "fireworks.labels" (list . "devices") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "fireworks.selector" (list . "devices") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "fireworks.labels" (list . "devices") | nindent 8 }}
    spec:
      {{- include "fireworks.pod" . | nindent 6 }}
      containers:
        - name: devices
          {{- include "fireworks.image" . | nindent 10 }}
          command:
            - fireworks-deviceplugin
            - -resource={{ include "fireworks.deviceResource" . }}
            - -kvm={{ eq .Values.invoker.hypervisor "firecracker" }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext:
            # The kubelet's folder is root's.
            runAsUser: 0
            {{- include "fireworks.unprivileged" . | nindent 12 }}
          volumeMounts:
            - {name: kubelet, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - name: kubelet
          hostPath: {path: {{ quote .Values.devices.kubeletPluginDir }}, type: Directory}
{{- end }}
