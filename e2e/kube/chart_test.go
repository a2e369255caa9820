package kube

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"fireworks/internal/kinds"
)

func render(values string, flags ...string) (string, error) {
	return execute(values, append([]string{"helm", "template", "fireworks", chart, "--set", "image.repository=registry.test/fireworks", "--values", "-"}, flags...)...)
}

// variable is how the invoker's pod gets a flag.
func variable(flag, value string) string {
	return "- name: FIREWORKS_" + flag + "\n              value: \"" + value + "\"\n"
}

func TestTheChartPassesLint(t *testing.T) {
	run(t, "helm", "lint", "--strict", chart, "--set", "image.repository=registry.test/fireworks")
}

func TestValuesReachTheManifests(t *testing.T) {
	for _, c := range []struct {
		values     string
		flags      []string
		has, lacks []string
	}{
		{values: "{}", has: []string{`fireworks.internal/kvm":1`, "-kvm=true", "terminationGracePeriodSeconds: 420", `"memory":"5120Mi"`},
			lacks: []string{"privileged: true", "ServiceMonitor", "kind: ConfigMap", "NetworkPolicy", "apparmor.security.beta"}},
		{values: "{}", flags: []string{"--kube-version", "1.29.0"}, has: []string{"apparmor.security.beta"}, lacks: []string{"appArmorProfile"}},
		{values: "devices: {from: privileged}", has: []string{"privileged: true"}, lacks: []string{"deviceplugin", "fireworks.internal"}},
		{values: "devices: {from: external, resources: {example.com/kvm: 1}}", has: []string{`"limits":{"example.com/kvm":1}`}, lacks: []string{"deviceplugin", "privileged: true"}},
		{values: "resources: {limits: {memory: 9Gi}}", has: []string{`fireworks.internal/kvm":1,"memory":"9Gi"`}},
		{values: "openwhisk: {managedFraction: 0.9}", has: []string{`value: "0.9"`}},
		{values: "snapshots: {diskMiB: 2000000}", has: []string{`value: "2000000"`}},
		{values: `invoker: {kindAliases: {"nodejs:14": "nodejs:20", "python:3": "python:3.12"}}`, has: []string{`"nodejs:14=nodejs:20,python:3=python:3.12"`}},
		{values: "{}", has: []string{variable("IMAGE_DISK", "20480"), variable("MAX_ACTION_CPUS", "4"), variable("BLACKBOX_FRACTION", "1")},
			lacks: []string{"fireworks-images", "REGISTRY", "KIND_IMAGE", "RUNTIMES_MANIFEST", "MAX_PAYLOAD"}},
		{values: `egress: {services: {team: ["db.team:5432"]}}`, flags: []string{"--namespace", "ow"}, has: []string{
			variable("SHARE_SERVICE", "whisk.system=$(FIREWORKS_API_HOST),whisk.system=owdev-nginx.ow.svc.cluster.local:443"),
			variable("ALLOW_SERVICE", "whisk.system=owdev-apigateway.ow.svc.cluster.local:9000,whisk.system=$(FIREWORKS_COUCHDB_URL),team=db.team:5432")}},
		{values: "s3: {bucket: code, url: 'https://s3.test', secret: keys, caSecret: ca}", lacks: []string{"S3_PREFIX"}, has: []string{
			variable("S3_BUCKET", "code"), variable("S3_URL", "https://s3.test"), `{name: "keys", key: AWS_SECRET_ACCESS_KEY}`, "path: S3_CA_FILE"}},
		{values: "{s3: null, egress: {systemPackages: null, services: null}, openwhisk: {storeBlockingResultLevel: null}}", lacks: []string{"S3_", "AWS_", "ALLOW_SERVICE", "STORE_BLOCKING"}},
		{values: "{openwhisk: {scheduler: fpc}, invoker: {dedicatedNamespaces: [a, b c], tags: [vm]}, etcd: {clientSecret: own}}", flags: []string{"--namespace", "ow"}, has: []string{
			variable("SCHEDULER", "fpc"), variable("ETCD_ENDPOINTS", "owdev-etcd.ow.svc.cluster.local:2379"), variable("DEDICATED_NAMESPACES", "a,b c"), variable("TAGS", "vm"), "path: ETCD_KEY_FILE"}},
		{values: "{openwhisk: {scheduler: fpc}, invoker: {dedicatedNamespaces: [a], tags: [vm]}}", has: []string{"- name: NO_CALL"}},
		{values: "{openwhisk: {scheduler: fpc}}", has: []string{"key: system"}, lacks: []string{"- name: NO_CALL"}},
		{values: "{etcd: null, openwhisk: {scheduler: null, testSecret: null}, invoker: {dedicatedNamespaces: null, tags: null}}", lacks: []string{"FIREWORKS_SCHEDULER", "ETCD", "FIREWORKS_TAGS", "DEDICATED"}},
		{values: "{tracing: null}", lacks: []string{"OTLP", "OTEL"}},
		{values: "tracing: {otlpEndpoint: 'https://otel.test:4318', caSecret: ca, headersSecret: key, env: {OTEL_BSP_MAX_QUEUE_SIZE: 2000000, OTEL_SERVICE_NAME: $(A)}}", has: []string{
			variable("OTLP_ENDPOINT", "https://otel.test:4318"), "path: OTLP_CA_FILE", `{name: "key", key: headers}`, `value: "2000000"`, `value: "$$(A)"`}},
		{values: "egress: {systemPackages: false}", lacks: []string{"ALLOW_SERVICE", "SHARE_SERVICE"}},
		{values: "openwhisk: {storeBlockingResultLevel: STORE_FAILURES}", has: []string{variable("STORE_BLOCKING_RESULT_LEVEL", "STORE_FAILURES")}},
		{values: `actionImages: {pullSecrets: [{name: hub}, {name: own, namespace: "a@b.c d"}]}`, lacks: []string{"subPath:", "imagePullSecrets"}, has: []string{
			variable("REGISTRY_AUTH", "/etc/fireworks-images/login-0.json,a@b.c d=/etc/fireworks-images/login-1.json"), "mountPath: /etc/fireworks-images,",
			`{name: "hub", items: [{key: .dockerconfigjson, path: login-0.json}]}`, `{name: "own", items: [{key: .dockerconfigjson, path: login-1.json}]}`}},
		{values: `actionImages: {allowedRegistries: [a.test, "[fd00::1]:5000"], mirrors: [a.test, ghcr.io=a.test/ghcr], caSecret: ca, diskMiB: 3000000}`, has: []string{
			variable("ALLOW_REGISTRY", "a.test,[fd00::1]:5000"), variable("REGISTRY_MIRROR", "a.test,ghcr.io=a.test/ghcr"), variable("IMAGE_DISK", "3000000"),
			variable("REGISTRY_CA_FILE", "/etc/fireworks/REGISTRY_CA_FILE"), `{name: "ca", items: [{key: ca.crt, path: REGISTRY_CA_FILE}]}`}},
		{values: `invoker: {kindImages: {"java:8": "a/java:1", "nodejs:14": a/node}, runtimesConfigMap: kinds, maxActionCpus: 8, maxPayloadMiB: 50}`, has: []string{
			variable("KIND_IMAGE", "java:8=a/java:1,nodejs:14=a/node"), variable("MAX_ACTION_CPUS", "8"), variable("MAX_PAYLOAD", "50"),
			variable("RUNTIMES_MANIFEST", "/etc/fireworks-images/runtimes.json"), "mountPath: /etc/fireworks-images,", `configMap: {name: "kinds"`}},
		{values: "openwhisk: {blackboxFraction: 0}", has: []string{variable("BLACKBOX_FRACTION", "0")}},
		// These are the values that --reuse-values takes from a release that had none for images.
		{values: "{actionImages: null, openwhisk: {blackboxFraction: null}, invoker: {kindImages: null, runtimesConfigMap: null, maxActionCpus: null, maxPayloadMiB: null}}",
			has: []string{"FIREWORKS_MEMORY"}, lacks: []string{"fireworks-images", "REGISTRY", "IMAGE_DISK", "KIND_IMAGE", "FIREWORKS_MAX_", "BLACKBOX"}},
		{values: `invoker: {extraArgs: ["--x=$(FIREWORKS_COUCHDB_PASSWORD)\"\n{{ a }}: #"]}`, has: []string{`- "--x=$$(FIREWORKS_COUCHDB_PASSWORD)\"\n{{ a }}: #"`}},
		{values: "{couchdb: {caSecret: a}, openwhisk: {apiCaSecret: b, encryptionSecret: c}}",
			has: []string{"/etc/fireworks/COUCHDB_CA_FILE", "path: COUCHDB_CA_FILE", "path: API_CA_FILE", "FIREWORKS_AES_128_KEY", "FIREWORKS_AES_256_KEY"}},
		{values: "metrics: {serviceMonitor: {enabled: true, labels: {team: a}}, dashboard: {enabled: true}, fromNamespace: watch}",
			has: []string{"kind: ServiceMonitor", `"team":"a"`, `"grafana_dashboard":"1"`, "fireworks_activations_total", `metadata.name: "watch"`}},
	} {
		manifests, err := render(c.values, c.flags...)
		check(t, err)
		for _, text := range slices.Concat(c.has, c.lacks) {
			if want := slices.Contains(c.has, text); strings.Contains(manifests, text) != want {
				t.Errorf("%s %v: should the manifests have %s? %v", c.values, c.flags, text, want)
			}
		}
	}
}

func TestWrongValuesAreRefused(t *testing.T) {
	for values, reason := range map[string]string{
		"invoker: {memory: 1}":               "'memory' not allowed",
		"invoker: {hypervisor: auto}":        "/invoker/hypervisor",
		"egress: {allow: [10.0.0.0/33]}":     "/egress/allow/0",
		`openwhisk: {release: 'a", b'}`:      "/openwhisk/release",
		"kafka: {sasl: {mechanism: plain}}":  "/kafka/sasl/secret",
		"kafka: {tls: {caSecret: a}}":        "kafka.tls.enabled is false",
		"tracing: {otlpEndpoint: otel:4318}": "/tracing/otlpEndpoint",
		"devices: {from: external}":          "/devices/resources",
		"snapshots: {hostPath: var/firewks}": "/snapshots/hostPath",

		"actionImages: {pullSecrets: [hub]}":                         "/actionImages/pullSecrets/0",
		`actionImages: {pullSecrets: [{name: a, namespace: ""}]}`:    "/actionImages/pullSecrets/0/namespace",
		`actionImages: {pullSecrets: [{name: a, namespace: "a,b"}]}`: "/actionImages/pullSecrets/0/namespace",
		`actionImages: {allowedRegistries: ["https://a.test"]}`:      "/actionImages/allowedRegistries/0",
		`actionImages: {mirrors: ["https://a.test"]}`:                "/actionImages/mirrors/0",
		`egress: {services: {team: ["$(X):1"]}}`:                     "/egress/services/team/0",
		"invoker: {maxActionCpus: 0}":                                "/invoker/maxActionCpus",
	} {
		if _, err := render(values); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s should be refused with %q: %v", values, reason, err)
		}
	}
}

func TestAddingKindsKeepsThoseOfTheManifest(t *testing.T) {
	const original = `{"blackboxes": [{"name": "b"}], "runtimes": {
		"nodejs": [{"kind": "nodejs:14", "default": true, "stemCells": [{}]}, {"kind": "nodejs:18", "image": {"name": "own"}}],
		"java": [{"kind": "java:8", "default": true}]}}`
	output, err := execute(original, "jq", "--from-file", "../../helm/openwhisk/add-kinds.jq")
	check(t, err)
	var before, after struct {
		Blackboxes any
		Runtimes   map[kinds.Language][]map[string]any
	}
	check(t, json.Unmarshal([]byte(original), &before))
	check(t, json.Unmarshal([]byte(output), &after))
	if !reflect.DeepEqual(before.Blackboxes, after.Blackboxes) {
		t.Errorf("the blackboxes have become %v", after.Blackboxes)
	}
	var listed []string
	for language, entries := range after.Runtimes {
		if old := before.Runtimes[language]; len(old) > 0 && !reflect.DeepEqual(old, entries[:len(old)]) {
			t.Errorf("%s was %v, and is %v", language, old, entries)
		}
		defaults := 0
		for _, entry := range entries {
			listed = append(listed, entry["kind"].(string))
			if entry["default"] == true {
				defaults++
			}
		}
		if defaults != 1 {
			t.Errorf("%s has %d defaults", language, defaults)
		}
	}
	want := []string{"nodejs:14", "java:8"}
	for _, kind := range kinds.All {
		want = append(want, kind.Name)
	}
	if slices.Sort(listed); !slices.Equal(listed, slices.Sorted(slices.Values(want))) {
		t.Errorf("the kinds are %v, want %v", listed, want)
	}
}
