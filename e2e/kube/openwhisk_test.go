package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"
	"time"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/rig"
)

const (
	couchServiceIP = "10.96.0.20"
	systemKey      = "made-up-uuid:made-up-system-key"
	// Bystanders are web servers that are none of the cluster's.
	privateBystander = "10.97.0.9:8080"
	publicBystander  = "203.0.113.9:8080"
	healthAction     = "invokerHealthTestAction0"
)

// release has the names and keys that a release "owdev" of openwhisk-deploy-kube has. Its servers run outside Kubernetes.
const release = `
{apiVersion: v1, kind: Namespace, metadata: {name: openwhisk}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: owdev-db.config}
data:
  db_url: http://owdev-couchdb.openwhisk.svc.cluster.local:5984
  db_whisk_actions: kube_whisks
  db_whisk_activations: kube_activations
  db_whisk_auths: kube_subjects
---
apiVersion: v1
kind: ConfigMap
metadata: {name: owdev-whisk.config}
data: {whisk_internal_api_host_url: "http://owdev-nginx.openwhisk.svc.cluster.local:80"}
---
apiVersion: v1
kind: Secret
metadata: {name: owdev-db.auth}
stringData: {db_username: ` + rig.User + `, db_password: ` + rig.Password + `}
---
{apiVersion: v1, kind: Secret, metadata: {name: owdev-whisk.auth}, stringData: {system: "` + systemKey + `"}}
`

const service = `
---
{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, spec: {clusterIP: %[2]s, ports: [{port: %[3]d}]}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
ports: [{name: "", port: %[4]d}]
endpoints: [{addresses: [` + rig.ServiceIP + `], hostname: %[1]s-0, conditions: {ready: true}}]
`

// openWhisk is a real Kafka and CouchDB, and a stand-in for the controller.
type openWhisk struct {
	*testbed.Controller
	api *http.ServeMux
}

func (o *openWhisk) start(dir string) (err error) {
	couch := make(chan error)
	go func() { _, err := rig.StartCouchDB("../../.tools/couchdb", dir); couch <- err }()
	_, err = rig.StartKafka("../../.tools/kafka", dir)
	if err := errors.Join(err, <-couch); err != nil {
		return err
	}
	o.Controller, err = testbed.NewController("kube_")
	return err
}

// publish makes the release known to Kubernetes, and serves the little of its API that the tests call.
func (o *openWhisk) publish(t *testing.T) {
	_, err := execute(release+
		fmt.Sprintf(service, "owdev-kafka", "None", 9092, 9092)+
		fmt.Sprintf(service, "owdev-couchdb", couchServiceIP, 5984, 5984)+
		fmt.Sprintf(service, "owdev-controller", "10.96.0.21", 8080, 8080)+
		fmt.Sprintf(service, "owdev-nginx", "10.96.0.22", 80, 8080), "kubectl", "create", "--filename", "-")
	check(t, err)
	revision, err := o.Store(healthAction, "nodejs:20", "function main(params) { return params }", nil)
	check(t, err)

	api := http.NewServeMux()
	o.api = api
	api.HandleFunc("GET /ping", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "pong") })
	api.HandleFunc("POST /api/v1/namespaces/whisk.system/actions/"+healthAction, func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != systemKey {
			http.Error(w, "wrong key", http.StatusUnauthorized)
		} else if record, err := o.Invoke(r.Context(), invokerID, healthAction, revision, map[string]any{}); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			if record.Response.Status != whisk.Success {
				w.WriteHeader(http.StatusBadGateway)
			}
			_ = json.NewEncoder(w).Encode(record)
		}
	})
	for _, address := range []string{privateBystander, publicBystander} {
		ip, _, _ := net.SplitHostPort(address)
		run(t, "ip", "address", "add", ip+"/32", "dev", "lo")
	}
	listener, err := net.Listen("tcp4", ":8080")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() { _ = http.Serve(listener, api) }()
}

// An action is a stored one, with a time limit that leaves room for emulation inside emulation.
type action struct {
	controller     *testbed.Controller
	name, revision string
}

func (o *openWhisk) create(t *testing.T, name, code string) action {
	limits := map[string]any{"timeout": 240_000, "memory": 256, "logs": 1, "concurrency": 1}
	revision, err := o.Store(name, "nodejs:20", code, map[string]any{"limits": limits})
	check(t, err)
	return action{o.Controller, name, revision}
}

// invoke decodes the result of an activation that succeeds.
func (a action) invoke(params, result any) (*whisk.Activation, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	record, err := a.controller.Invoke(ctx, invokerID, a.name, a.revision, params)
	if err != nil {
		return nil, err
	}
	if record.Response.Status != whisk.Success {
		return nil, fmt.Errorf("%s: %v: %s", a.name, record.Response.Status, record.Response.Result)
	}
	return record, json.Unmarshal(record.Response.Result, result)
}
