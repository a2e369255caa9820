{{/* The variables of the release's controller, as JSON. `helm template` cannot look them up, and gets none. */}}
{{- define "fireworks.controllerEnv" -}}
{{- $env := dict -}}
{{- $controller := lookup "apps/v1" "StatefulSet" .Release.Namespace (print .Values.openwhisk.release "-controller") -}}
{{- range dig "spec" "template" "spec" "containers" list $controller -}}
{{- range .env }}{{ $_ := set $env .name (.value | default "") }}{{ end -}}
{{- end -}}
{{- toJson $env -}}
{{- end -}}

{{/* invoker.drainSeconds, or a minute more than the release's longest time limit if that is more. */}}
{{- define "fireworks.drainSeconds" -}}
{{- $limit := get (include "fireworks.controllerEnv" . | fromJson) "CONFIG_whisk_timeLimit_max" -}}
{{- $unit := regexFind "[a-z]+" $limit | default "ms" -}}
{{- $ms := ternary 1 (get (dict "s" 1000 "m" 60000 "h" 3600000 "d" 86400000) (trunc 1 $unit) | default 0) (regexMatch "^(ms|milli)" $unit) -}}
{{- $seconds := div (mul (regexFind "[0-9]+" $limit | atoi) $ms) 1000 -}}
{{- max .Values.invoker.drainSeconds (ternary (add $seconds 60) 0 (gt $seconds 300)) -}}
{{- end -}}

{{/* An invoker would write its records where such a controller never looks. */}}
{{- define "fireworks.checkStores" -}}
{{- $env := include "fireworks.controllerEnv" . | fromJson -}}
{{- range $name, $value := $env -}}
{{- with regexFind "(Activation|Artifact)StoreProvider=\\S*(ElasticSearch|MongoDB|CosmosDB)" (print $name "=" $value) -}}
{{- fail (printf "The controller of %s has a store in %s, and fireworks works only with CouchDB. See \"Stores\" in docs/invoker.md." $.Values.openwhisk.release (regexFind "ElasticSearch|MongoDB|CosmosDB" .)) -}}
{{- end -}}
{{- end -}}
{{- end -}}
