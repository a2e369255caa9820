package kube

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/rig"
)

const (
	// invokerID is the first that the install allows.
	invokerID = 2
	daemonSet = "daemonset/fireworks-invoker"
	// gate is a server that holds an action's request until its invoker has left the cluster.
	gate = "203.0.113.9:8081"
)

// probe reports what came of a connection to each target, and what the API host answers.
const probe = `
const connect = (target) => new Promise((resolve) => {
	const [host, port] = target.split(':');
	const socket = require('net').connect(port, host);
	socket.on('connect', () => { socket.destroy(); resolve('open'); }).on('error', (error) => resolve(error.code));
});
const get = (url) => new Promise((resolve, reject) => {
	require('http').get(url, (reply) => reply.on('data', (text) => resolve(String(text)))).on('error', reject);
});
async function main({ targets = [], url = process.env.__OW_API_HOST + '/ping' }) {
	const result = { answer: await get(url) };
	for (const target of targets) result[target] = await connect(target);
	return result;
}`

// An operator goes through a release's life, in order.
type operator struct {
	openWhisk
	dir   string
	probe action
}

func TestARelease(t *testing.T) {
	dir := os.Getenv(dirVariable)
	// Kafka and CouchDB would each make it.
	_, err := rig.Certificate(dir)
	check(t, err)
	o := &operator{dir: dir}
	startCluster(t, dir, func() error { return o.start(dir) })
	o.publish(t)
	o.probe = o.create(t, "probe", probe)

	for _, step := range []struct {
		name string
		do   func(*testing.T)
	}{
		{"installs", o.install},
		{"answers an activation", o.invoke},
		{"has only the chart's privileges", o.checkPrivileges},
		{"keeps guests from the cluster even in an allowed range", o.checkAllowedEgress},
		{"carries a guest's TLS behind the pod's MTU with ICMP lost", o.checkTLS},
		{"passes doctor", o.examine},
		{"passes helm test", o.helmTest},
		{"follows the controller's settings", followsTheController},
		{"lists the actions that it cannot run", o.doctor},
		{"drains in an upgrade and keeps its ID and snapshots", o.upgrade},
		{"keeps guests from the cluster by default", o.checkDefaultEgress},
		{"is removed", o.uninstall},
		{"installs under the FPC scheduler and passes helm test", o.underFPC},
		{"is removed again", o.uninstall},
	} {
		if !t.Run(step.name, step.do) {
			return
		}
	}
}

func helm(verb string, values ...string) []string {
	command := []string{"helm", verb, "fireworks", chart, "--wait", "--timeout", "10m"}
	for _, value := range append(values, "image.repository=localhost/fireworks", "image.tag=test", "image.pullPolicy=Never",
		"kafka.topicPrefix=kube_", "invoker.memoryMiB=2048", "invoker.hypervisor="+hypervisor()) {
		command = append(command, "--set", value)
	}
	return command
}

func inPod(t *testing.T, script string) string {
	t.Helper()
	return run(t, "kubectl", "exec", daemonSet, "--", "bash", "-ec", script)
}

func (o *operator) awaitInvoker(t *testing.T) {
	run(t, "kubectl", "rollout", "status", daemonSet, "--timeout", "10m")
	eventually(t, "the invoker pings", func() bool { return o.Up(invokerID) })
}

func (o *operator) install(t *testing.T) {
	run(t, helm("install", fmt.Sprint("invoker.firstId=", invokerID), "egress.allow={10.0.0.0/8}")...)
	o.awaitInvoker(t)
	if pings := o.Seen("health"); !strings.Contains(string(pings[0]), `"node-1"`) {
		t.Errorf("the invoker is not named after its node: %s", pings[0])
	}
}

func startOf(t *testing.T, record *whisk.Activation) string {
	var annotation struct{ Start string }
	index := slices.IndexFunc(record.Annotations, func(kv whisk.KeyValue) bool { return kv.Key == "fireworks" })
	if index < 0 {
		t.Fatalf("the record has no annotation fireworks: %+v", record)
	}
	check(t, json.Unmarshal(record.Annotations[index].Value, &annotation))
	t.Logf("fireworks: %s", record.Annotations[index].Value)
	return annotation.Start
}

func (o *operator) invoke(t *testing.T) {
	var result map[string]string
	record, err := o.probe.invoke(map[string]any{}, &result)
	check(t, err)
	if result["answer"] != "pong" || startOf(t, record) == "" {
		t.Errorf("the action did not reach the release's API host from a VM: %v", result)
	}
	eventually(t, "the record is stored", func() bool {
		return rig.Couch("GET", "kube_activations/guest%2F"+record.ID, nil, nil) == nil
	})
}

func (o *operator) checkPrivileges(t *testing.T) {
	capabilities, seccomp := []int{
		unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE, unix.CAP_DAC_OVERRIDE,
		unix.CAP_CHOWN, unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_KILL, unix.CAP_SYS_PTRACE,
	}, "2"
	if hypervisor() == "firecracker" {
		capabilities, seccomp = append(capabilities, unix.CAP_MKNOD), "0"
	}
	mask := 0
	for _, capability := range capabilities {
		mask |= 1 << capability
	}
	status := inPod(t, "cat /proc/1/status")
	for _, want := range []string{"Name:\tfireworks\n", fmt.Sprintf("CapBnd:\t%016x\n", mask), "Seccomp:\t" + seccomp} {
		if !strings.Contains(status, want) {
			t.Errorf("the invoker's status lacks %q:\n%s", want, status)
		}
	}
	writable := inPod(t, `for path in / /sys/fs/cgroup/{devices,freezer,systemd}/cgroup.procs /proc/sys/kernel/panic; do [ ! -w $path ] || echo $path; done
		for path in /var/run/secrets /dev/vda /dev/kmsg; do [ ! -e $path ] || echo $path; done`)
	if writable != "" {
		t.Errorf("the pod has more than it needs: %s", writable)
	}
	if confined := inPod(t, "grep -l fireworks-vms- /proc/[0-9]*/cgroup | xargs dirname | xargs stat -c %u"); !regexp.MustCompile(`^(198\d{4}\s*)+$`).MatchString(confined) {
		t.Errorf("the users of the hypervisors in cgroups are %q", confined)
	}
	if hypervisor() != "firecracker" {
		return
	}
	// The VM of the last activation is still there.
	jail := inPod(t, `process=$(dirname "$(grep -slx firecracker /proc/[0-9]*/comm | head -1)"); cat "$process/status" "$process/mountinfo"`)
	for _, want := range []string{`Uid:\t198\d{4}\t`, `CapPrm:\t0{16}`, `/firecracker/[^/ ]+/root / `} {
		if !regexp.MustCompile(want).MatchString(jail) {
			t.Errorf("Firecracker is not jailed, for nothing matches %s in:\n%s", want, jail)
		}
	}
}

// checkEgress also shows that each target is there, and that the pod itself reaches it.
func (o *operator) checkEgress(t *testing.T, open, closed []string) {
	closed = append(closed, couchServiceIP+":5984", apiServiceIP+":443", apiIP+":6443")
	want := map[string]string{"answer": "pong"}
	targets := slices.Concat(open, closed)
	for _, target := range targets {
		want[target] = "ECONNREFUSED"
		if slices.Contains(open, target) {
			want[target] = "open"
		}
	}
	inPod(t, "for target in "+strings.Join(targets, " ")+`; do : <"/dev/tcp/${target/://}"; done`)
	var got map[string]string
	_, err := o.probe.invoke(map[string]any{"targets": targets}, &got)
	check(t, err)
	if !maps.Equal(got, want) {
		t.Errorf("a guest's connections:\n got %v\nwant %v", got, want)
	}
}

func (o *operator) checkAllowedEgress(t *testing.T) {
	o.checkEgress(t, []string{publicBystander, privateBystander}, []string{rig.KafkaAddress})
}

func (o *operator) checkDefaultEgress(t *testing.T) {
	o.checkEgress(t, []string{publicBystander}, []string{privateBystander, rig.KafkaAddress, rig.ServiceIP + ":5984"})
}

func (o *operator) checkTLS(t *testing.T) {
	listener, err := net.Listen("tcp4", "203.0.113.9:8443")
	check(t, err)
	echo := testbed.ServeTLSEcho(listener)
	defer echo.Close()
	run(t, "iptables", "-A", "INPUT", "-p", "icmp", "-j", "DROP")
	var got map[string]any
	_, err = o.create(t, "tls", testbed.TLSEchoAction).invoke(map[string]any{"url": echo.URL}, &got)
	check(t, err)
	if got["echoed"] != true {
		t.Errorf("the action gave %v", got)
	}
}

func (o *operator) examine(t *testing.T) {
	if report := inPod(t, "fireworks doctor --boot-timeout 10m"); !strings.Contains(report, "ok    outbound") {
		t.Errorf("doctor printed:\n%s", report)
	}
}

func (o *operator) helmTest(t *testing.T) {
	before := len(o.Seen("completed0"))
	run(t, "helm", "test", "fireworks")
	if len(o.Seen("completed0")) == before {
		t.Error("helm test passed without an activation")
	}
	metrics := inPod(t, "curl --silent --fail http://fireworks-invoker:8080/metrics")
	dashboard, err := os.ReadFile(chart + "/dashboard.json")
	check(t, err)
	for _, name := range regexp.MustCompile(`fireworks_\w+`).FindAllString(string(dashboard), -1) {
		// That one has no series until there is an error.
		if name != "fireworks_errors_total" && !regexp.MustCompile(`(?m)^`+name+`[{ ]`).MatchString(metrics) {
			t.Errorf("the dashboard shows %s, which the invoker does not report", name)
		}
	}
}

func (o *operator) doctor(t *testing.T) {
	_, err := o.Store("legacy", "php:7.4", "<?php", nil)
	check(t, err)
	output, err := execute("", "kubectl", "exec", daemonSet, "--", "fireworks", "doctor", "--cluster")
	if err == nil || !strings.Contains(output, "guest/legacy") || strings.Contains(output, "guest/probe") {
		t.Errorf("doctor --cluster should fail, and list only guest/legacy: %v\n%s", err, output)
	}
}

// upgrade also moves to the broker's secure port, which takes every Secret that the chart has for Kafka.
func (o *operator) upgrade(t *testing.T) {
	certificate, err := rig.Certificate(o.dir)
	check(t, err)
	run(t, "kubectl", "create", "secret", "generic", "kafka", "--from-file", "ca.crt="+certificate+".crt",
		"--from-file", "tls.crt="+certificate+".crt", "--from-file", "tls.key="+certificate,
		"--from-literal", "username="+rig.User, "--from-literal", "password="+rig.Password)
	eventually(t, "the probe has a snapshot", func() bool { return strings.Contains(inPod(t, "fireworks snapshots --json"), "probe") })
	const listSnapshots = `find /var/lib/fireworks -path /var/lib/fireworks/run -prune -o -size +1M -type f -printf '%i:%T@\n'`
	before := strings.Fields(inPod(t, listSnapshots))

	listener, err := net.Listen("tcp4", gate)
	check(t, err)
	defer listener.Close()
	arrived, answered := make(chan struct{}), make(chan error, 1)
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			close(arrived)
			for o.Up(invokerID) && r.Context().Err() == nil {
				time.Sleep(100 * time.Millisecond)
			}
			fmt.Fprint(w, "drained")
		}))
	}()
	var held map[string]string
	go func() { _, err := o.probe.invoke(map[string]any{"url": "http://" + gate}, &held); answered <- err }()
	select {
	case <-arrived:
	case err := <-answered:
		t.Fatalf("the activation ended before the upgrade: %v", err)
	}

	run(t, helm("upgrade", "invoker.firstId=0", "kafka.brokers={"+rig.SecureKafkaAddress+"}",
		"kafka.tls.enabled=true", "kafka.tls.caSecret=kafka", "kafka.tls.clientSecret=kafka",
		"kafka.sasl.mechanism=scram-sha-512", "kafka.sasl.secret=kafka")...)
	if err := <-answered; err != nil || held["answer"] != "drained" {
		t.Errorf("the activation that was running did not finish: %v %v", held, err)
	}
	o.awaitInvoker(t)
	if o.Up(0) {
		t.Error("the node has taken another ID")
	}
	after := strings.Fields(inPod(t, listSnapshots))
	if len(before) == 0 || slices.ContainsFunc(before, func(file string) bool { return !slices.Contains(after, file) }) {
		t.Errorf("the snapshots' files were %v, and are %v", before, after)
	}
	record, err := o.probe.invoke(map[string]any{}, &held)
	check(t, err)
	if start := startOf(t, record); start != "restore" && start != "standby" {
		t.Errorf("the new pod's first start is %s, not from the old pod's snapshot", start)
	}
}

func (o *operator) uninstall(t *testing.T) {
	run(t, "helm", "uninstall", "fireworks", "--wait", "--cascade", "foreground")
	eventually(t, "nothing of the release is left", func() bool {
		return run(t, "kubectl", "get", "all,configmaps,endpointslices", "--selector", "app.kubernetes.io/name=fireworks", "-o", "name") == ""
	})
	if o.Up(invokerID) {
		t.Error("the invoker did not tell the controller that it left")
	}
	// An emulated node's processes are out of sight.
	if left, _ := execute("", "sh", "-c", `grep -slx -e fireworks -e firecracker /proc/[0-9]*/comm; grep -sl virtio-pmem-pc[i] /proc/[0-9]*/cmdline`); left != "" {
		t.Errorf("processes are left: %s", left)
	}
}
