{{/* The invoker's flags are variables, so that a command run in its pod has them too. */}}
{{- define "fireworks.env" -}}
- name: FIREWORKS_NAME
  valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
{{- range $flag, $value := include "fireworks.flags" . | fromYaml }}
{{- if toString $value }}
- name: FIREWORKS_{{ $flag }}
  value: {{ include "fireworks.text" $value }}
{{- end }}
{{- end }}
{{- range $flag, $source := include "fireworks.references" . | fromYaml }}
- name: FIREWORKS_{{ $flag }}
  valueFrom: {{ toJson $source }}
{{- end }}
{{- with (.Values.s3).secret }}
{{- range $key := list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
- name: {{ $key }}
  valueFrom: {secretKeyRef: {name: {{ quote $.Values.s3.secret }}, key: {{ $key }}}}
{{- end }}
{{- end }}
{{- with (.Values.tracing).headersSecret }}
- name: OTEL_EXPORTER_OTLP_HEADERS
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: headers}}
{{- end }}
{{- range $name, $value := (.Values.tracing).env }}
- name: {{ $name }}
  value: {{ include "fireworks.text" (ternary $value (toJson $value) (kindIs "string" $value)) }}
{{- end }}
{{- /* These come last, because Kubernetes expands only variables that stand before. */}}
{{- if .Values.egress.systemPackages }}
{{- /* Tenants call the feeds' actions, which call the API by HTTPS whatever its URL says. */}}
- name: FIREWORKS_SHARE_SERVICE
  value: "whisk.system=$(FIREWORKS_API_HOST),whisk.system={{ .Values.openwhisk.release }}-nginx.{{ include "fireworks.domain" . }}:443"
{{- end }}
{{- with include "fireworks.services" . }}
- name: FIREWORKS_ALLOW_SERVICE
  value: {{ quote . }}
{{- end }}
{{- end -}}

{{- define "fireworks.flags" -}}
{{- $kafka := .Values.kafka -}}
{{- $ownBroker := printf "%[1]s-kafka-0.%[1]s-kafka.%s:9092" .Values.openwhisk.release (include "fireworks.domain" .) -}}
{{- $aliases := list -}}
{{- range $from, $to := .Values.invoker.kindAliases }}{{ $aliases = append $aliases (printf "%s=%s" $from $to) }}{{ end -}}
{{- $kindImages := list -}}
{{- range $kind, $image := .Values.invoker.kindImages }}{{ $kindImages = append $kindImages (printf "%s=%s" $kind $image) }}{{ end -}}
{{- /* `helm upgrade --reuse-values` from a release that had no such values leaves them out, and the flags' defaults apply. */ -}}
{{- $images := .Values.actionImages | default dict -}}
{{- $logins := list -}}
{{- range $i, $secret := $images.pullSecrets -}}
{{- $logins = append $logins (printf "%s=/etc/fireworks-images/login-%d.json" ($secret.namespace | default "") $i | trimPrefix "=") -}}
{{- end -}}
LISTEN: ":8080"
FIRST_ID: {{ int .Values.invoker.firstId | quote }}
MEMORY: {{ int .Values.invoker.memoryMiB | quote }}
DRAIN_TIMEOUT: "{{ include "fireworks.drainSeconds" . }}s"
HYPERVISOR: {{ quote .Values.invoker.hypervisor }}
PARAMS: {{ quote .Values.invoker.params }}
KIND_ALIAS: {{ join "," $aliases | quote }}
KIND_IMAGE: {{ join "," $kindImages | quote }}
RUNTIMES_MANIFEST: "{{ if .Values.invoker.runtimesConfigMap }}/etc/fireworks-images/runtimes.json{{ end }}"
MAX_ACTION_CPUS: "{{ with .Values.invoker.maxActionCpus }}{{ int . }}{{ end }}"
MAX_PAYLOAD: "{{ with .Values.invoker.maxPayloadMiB }}{{ int . }}{{ end }}"
REGISTRY_AUTH: {{ join "," $logins | quote }}
REGISTRY_MIRROR: {{ join "," $images.mirrors | quote }}
ALLOW_REGISTRY: {{ join "," $images.allowedRegistries | quote }}
IMAGE_DISK: "{{ with $images.diskMiB }}{{ int . }}{{ end }}"
SNAPSHOT_DISK: {{ int .Values.snapshots.diskMiB | quote }}
ALLOW_EGRESS: {{ join "," .Values.egress.allow | quote }}
DENY_EGRESS: {{ include "fireworks.denied" . | quote }}
MANAGED_FRACTION: {{ quote .Values.openwhisk.managedFraction }}
BLACKBOX_FRACTION: "{{ if hasKey .Values.openwhisk "blackboxFraction" }}{{ .Values.openwhisk.blackboxFraction }}{{ end }}"
STORE_BLOCKING_RESULT_LEVEL: {{ .Values.openwhisk.storeBlockingResultLevel | default "" | quote }}
STORE_NON_BLOCKING_RESULT_LEVEL: {{ .Values.openwhisk.storeNonBlockingResultLevel | default "" | quote }}
{{- range $name := list "bucket" "prefix" "url" "region" }}
S3_{{ upper $name }}: {{ get ($.Values.s3 | default dict) $name | quote }}
{{- end }}
SCHEDULER: {{ .Values.openwhisk.scheduler | default "" | quote }}
TAGS: {{ join "," .Values.invoker.tags | quote }}
DEDICATED_NAMESPACES: {{ join "," .Values.invoker.dedicatedNamespaces | quote }}
{{- if eq (.Values.openwhisk.scheduler | default "") "fpc" }}
ETCD_ENDPOINTS: {{ join "," (.Values.etcd).endpoints | default (printf "%s-etcd.%s:2379" .Values.openwhisk.release (include "fireworks.domain" .)) | quote }}
CLUSTER_NAME: {{ (.Values.etcd).clusterName | default "" | quote }}
{{- end }}
OTLP_ENDPOINT: {{ (.Values.tracing).otlpEndpoint | default "" | quote }}
USER_EVENTS: {{ quote .Values.openwhisk.userEvents }}
KAFKA_BROKERS: {{ join "," $kafka.brokers | default $ownBroker | quote }}
KAFKA_REPLICATION: {{ int $kafka.replication | quote }}
KAFKA_TLS: {{ quote $kafka.tls.enabled }}
KAFKA_SASL: {{ quote $kafka.sasl.mechanism }}
TOPIC_PREFIX: {{ quote $kafka.topicPrefix }}
EVENTS_TOPIC_PREFIX: {{ quote $kafka.eventsTopicPrefix }}
{{- range $flag, $file := include "fireworks.files" . | fromYaml }}
{{ $flag }}: /etc/fireworks/{{ $flag }}
{{- end }}
{{- end -}}

{{/* The invoker closes the API's Service address by itself. It cannot know the servers behind that, which may be public. */}}
{{- define "fireworks.denied" -}}
{{- $denied := .Values.egress.deny -}}
{{- if .Values.egress.denyApiServer -}}
{{- $slice := lookup "discovery.k8s.io/v1" "EndpointSlice" "default" "kubernetes" -}}
{{- if eq ($slice.addressType | default "") "IPv4" -}}
{{- range $slice.endpoints }}{{ $denied = concat $denied .addresses }}{{ end -}}
{{- end -}}
{{- end -}}
{{- join "," $denied -}}
{{- end -}}

{{/* The gateway's port has no login, so it and CouchDB are only for calls in whisk.system's own name, as its web actions' are. The schema lets no "$" into the other services. */}}
{{- define "fireworks.services" -}}
{{- $services := list -}}
{{- if .Values.egress.systemPackages -}}
{{- $port := .Values.egress.apiGatewayPort | default 9000 | int -}}
{{- $services = list (printf "whisk.system=%s-apigateway.%s:%d" .Values.openwhisk.release (include "fireworks.domain" .) $port) "whisk.system=$(FIREWORKS_COUCHDB_URL)" -}}
{{- end -}}
{{- range $namespace, $list := .Values.egress.services }}{{ range $list }}{{ $services = append $services (print $namespace "=" .) }}{{ end }}{{ end -}}
{{- join "," $services -}}
{{- end -}}

{{/* The flags whose values are in ConfigMaps and Secrets. */}}
{{- define "fireworks.references" -}}
{{- $release := .Values.openwhisk.release -}}
API_HOST: {configMapKeyRef: {name: "{{ $release }}-whisk.config", key: whisk_internal_api_host_url}}
COUCHDB_URL: {configMapKeyRef: {name: "{{ $release }}-db.config", key: db_url}}
DB_ACTIONS: {configMapKeyRef: {name: "{{ $release }}-db.config", key: db_whisk_actions}}
DB_ACTIVATIONS: {configMapKeyRef: {name: "{{ $release }}-db.config", key: db_whisk_activations}}
DB_SUBJECTS: {configMapKeyRef: {name: "{{ $release }}-db.config", key: db_whisk_auths}}
COUCHDB_USER: {secretKeyRef: {name: "{{ $release }}-db.auth", key: db_username}}
COUCHDB_PASSWORD: {secretKeyRef: {name: "{{ $release }}-db.auth", key: db_password}}
{{- if .Values.kafka.sasl.mechanism }}
KAFKA_USER: {secretKeyRef: {name: {{ quote .Values.kafka.sasl.secret }}, key: username}}
KAFKA_PASSWORD: {secretKeyRef: {name: {{ quote .Values.kafka.sasl.secret }}, key: password}}
{{- end }}
{{- with .Values.openwhisk.encryptionSecret }}
AES_128_KEY: {secretKeyRef: {name: {{ quote . }}, key: aes-128, optional: true}}
AES_256_KEY: {secretKeyRef: {name: {{ quote . }}, key: aes-256, optional: true}}
{{- end }}
{{- end -}}

{{/* The flags that name a file, which is one key of a Secret. */}}
{{- define "fireworks.files" -}}
{{- with .Values.openwhisk.apiCaSecret }}
API_CA_FILE: {secret: {{ quote . }}, key: ca.crt}
{{- end }}
{{- with .Values.couchdb.caSecret }}
COUCHDB_CA_FILE: {secret: {{ quote . }}, key: ca.crt}
{{- end }}
{{- with (.Values.etcd).caSecret }}
ETCD_CA_FILE: {secret: {{ quote . }}, key: ca.crt}
{{- end }}
{{- with (.Values.etcd).clientSecret }}
ETCD_CERT_FILE: {secret: {{ quote . }}, key: tls.crt}
ETCD_KEY_FILE: {secret: {{ quote . }}, key: tls.key}
{{- end }}
{{- with (.Values.s3).caSecret }}
S3_CA_FILE: {secret: {{ quote . }}, key: ca.crt}
{{- end }}
{{- with (.Values.tracing).caSecret }}
OTLP_CA_FILE: {secret: {{ quote . }}, key: ca.crt}
{{- end }}
{{- with (.Values.actionImages).caSecret }}
REGISTRY_CA_FILE: {secret: {{ quote . }}, key: ca.crt}
{{- end }}
{{- with .Values.kafka.tls }}
{{- if and (not .enabled) (or .caSecret .clientSecret) }}{{ fail "kafka.tls names a Secret, but kafka.tls.enabled is false" }}{{ end }}
{{- with .caSecret }}
KAFKA_CA_FILE: {secret: {{ quote . }}, key: ca.crt}
{{- end }}
{{- with .clientSecret }}
KAFKA_CERT_FILE: {secret: {{ quote . }}, key: tls.crt}
KAFKA_KEY_FILE: {secret: {{ quote . }}, key: tls.key}
{{- end }}
{{- end }}
{{- end -}}
