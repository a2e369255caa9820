package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	etcd "go.etcd.io/etcd/client/v3"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/rig"
)

const (
	etcdServiceIP = "10.96.0.23"
	guestKey      = "made-up-uuid:made-up-guest-key"
)

// A report is what an invoker says of itself in etcd.
type report struct {
	Status                    string
	Tags, DedicatedNamespaces []string
}

func (o *operator) underFPC(t *testing.T) {
	dir := filepath.Join(o.dir, "fpc")
	check(t, os.Mkdir(dir, 0o700))
	certificate, err := rig.Certificate(o.dir)
	check(t, err)
	_, client, err := rig.StartEtcd("../../.tools/etcd", dir, certificate)
	check(t, err)
	defer client.Close()
	scheduler, err := testbed.NewScheduler()
	check(t, err)
	defer scheduler.Close()
	_, err = execute(fmt.Sprintf(service, "owdev-etcd", etcdServiceIP, 2379, 2379), "kubectl", "create", "--filename", "-")
	check(t, err)
	run(t, "kubectl", "create", "secret", "generic", "guest", "--from-literal", "auth="+guestKey)
	api := &fpcAPI{Controller: o.Controller, scheduler: scheduler, stored: map[string]string{}}
	o.api.Handle("/api/v1/namespaces/_/actions/{name}", api)

	run(t, helm("install", "openwhisk.scheduler=fpc", "invoker.dedicatedNamespaces={guest}", "invoker.tags={microvm}",
		"openwhisk.testSecret=guest", "egress.allow={10.0.0.0/8}")...)
	var got report
	eventually(t, "the invoker is up", func() bool {
		found, err := client.Get(t.Context(), "whisk/invokers/", etcd.WithPrefix())
		return err == nil && len(found.Kvs) == 1 && json.Unmarshal(found.Kvs[0].Value, &got) == nil && got.Status == "up"
	})
	if !slices.Equal(got.Tags, []string{"microvm"}) || !slices.Equal(got.DedicatedNamespaces, []string{"guest"}) {
		t.Errorf("the invoker reports %+v", got)
	}
	run(t, "kubectl", "rollout", "status", daemonSet, "--timeout", "10m")
	run(t, "helm", "test", "fireworks")
	api.mu.Lock()
	defer api.mu.Unlock()
	if want := `["microvm"]`; api.demanded != want || api.answered != 1 || len(api.stored) != 0 {
		t.Errorf("helm test asked for the tags %s, got %d answers, and left %v", api.demanded, api.answered, api.stored)
	}

	closed := []string{etcdServiceIP + ":2379", rig.EtcdAddress, fmt.Sprint(rig.ServiceIP, ":", scheduler.Port)}
	want := map[string]string{"answer": "pong", privateBystander: "open"}
	for _, target := range closed {
		want[target] = "ECONNREFUSED"
	}
	record, err := api.invoke(t.Context(), o.probe.name, o.probe.revision, map[string]any{"targets": append(closed, privateBystander)})
	check(t, err)
	var reached map[string]string
	if check(t, json.Unmarshal(record.Response.Result, &reached)); !maps.Equal(reached, want) {
		t.Errorf("a guest's connections:\n got %v\nwant %v", reached, want)
	}
}

// fpcAPI stands in for a controller under the FPC scheduler, for the namespace guest.
type fpcAPI struct {
	*testbed.Controller
	scheduler *testbed.Scheduler

	mu sync.Mutex
	// stored has the actions' revisions, and demanded the latest action's invoker-resources.
	stored   map[string]string
	demanded string
	answered int
}

func (a *fpcAPI) invoke(ctx context.Context, name, revision string, content any) (*whisk.Activation, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	message, id := testbed.Message(name, revision, content)
	text, err := whisk.Marshal(message)
	if err != nil {
		return nil, err
	}
	a.scheduler.Enqueue(text)
	if err := a.Send(ctx, invokerID, a.scheduler.Order(name, revision)); err != nil {
		return nil, err
	}
	return a.Await(ctx, id)
}

func (a *fpcAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if user, password, _ := r.BasicAuth(); user+":"+password != guestKey {
		http.Error(w, "wrong key", http.StatusUnauthorized)
	} else if answer, err := a.answer(r); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else {
		_ = json.NewEncoder(w).Encode(answer)
	}
}

func (a *fpcAPI) answer(r *http.Request) (_ *whisk.Activation, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch name := r.PathValue("name"); r.Method {
	case http.MethodPut:
		var body struct {
			Exec        struct{ Code string }
			Annotations whisk.KeyValues
		}
		if err = json.NewDecoder(r.Body).Decode(&body); err == nil {
			a.demanded = string(body.Annotations[0].Value)
			a.stored[name], err = a.Store(name, "nodejs:20", body.Exec.Code, nil)
		}
	case http.MethodPost:
		a.answered++
		return a.invoke(r.Context(), name, a.stored[name], map[string]any{})
	case http.MethodDelete:
		delete(a.stored, name)
	}
	return nil, err
}
