{{- define "fireworks.name" -}}
{{- ternary .Release.Name (printf "%s-fireworks" .Release.Name) (contains "fireworks" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "fireworks.selector" -}}
app.kubernetes.io/name: fireworks
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "fireworks.labels" -}}
{{ include "fireworks.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service | quote }}
{{- end -}}

{{/* An argument or a variable's value, in which Kubernetes would otherwise expand $(NAME). */}}
{{- define "fireworks.text" -}}
{{- toString . | replace "$" "$$" | quote -}}
{{- end -}}

{{- define "fireworks.image" -}}
image: {{ printf "%s:%s" (required "image.repository must name the image of `make container`" .Values.image.repository) .Values.image.tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
{{- end -}}

{{/* What all our pods share. None talks to the Kubernetes API, and a Service's variables could pass for our flags. */}}
{{- define "fireworks.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
{{- range . }}
  - name: {{ quote . }}
{{- end }}
{{- end }}
tolerations: {{ .Values.tolerations | default list | toJson }}
nodeSelector: {{ .Values.nodeSelector | default dict | toJson }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end -}}

{{- define "fireworks.unprivileged" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{/* Each release has its own, so that two can share a node. */}}
{{- define "fireworks.deviceResource" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.fireworks.internal/{{ ternary "kvm" "tun" (eq .Values.invoker.hypervisor "firecracker") }}
{{- end -}}

{{- define "fireworks.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.openwhisk.clusterDomain }}
{{- end -}}

{{- define "fireworks.dataDir" -}}
{{ clean .Values.snapshots.hostPath }}/{{ .Release.Namespace }}.{{ .Release.Name }}
{{- end -}}
