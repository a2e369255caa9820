package kube

import (
	"fmt"
	"strings"
	"testing"
)

const controllerSet = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: looked-up-controller}
spec:
  replicas: 0
  selector: {matchLabels: {name: none}}
  template:
    metadata: {labels: {name: none}}
    spec: {containers: [{name: controller, image: none, env: [{name: EMPTY}, {name: %s, value: %q}]}]}
`

// followsTheController needs a running API server.
func followsTheController(t *testing.T) {
	const timeLimit = "CONFIG_whisk_timeLimit_max"
	for _, c := range []struct{ name, value, want string }{
		{timeLimit, "5m", "terminationGracePeriodSeconds: 420"},
		{timeLimit, "1 h", "terminationGracePeriodSeconds: 3720"},
		{timeLimit, "600000", variable("DRAIN_TIMEOUT", "660s")},
		{"CONFIG_whisk_spi_ActivationStoreProvider", "org.apache.openwhisk.core.database.elasticsearch.ElasticSearchActivationStoreProvider", "a store in ElasticSearch"},
		{"CONTROLLER_OPTS", "-Dwhisk.spi.ArtifactStoreProvider=org.apache.openwhisk.core.database.mongodb.MongoDBArtifactStoreProvider", "a store in MongoDB"},
	} {
		_, err := execute(fmt.Sprintf(controllerSet, c.name, c.value), "kubectl", "apply", "--filename", "-")
		check(t, err)
		if manifests, err := render("openwhisk: {release: looked-up}", "--dry-run=server"); !strings.Contains(fmt.Sprint(manifests, err), c.want) {
			t.Errorf("with %s=%s, there is no %q: %v", c.name, c.value, c.want, err)
		}
	}
}
