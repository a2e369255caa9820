package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"fireworks/e2e/testbed"
)

// startSystemd boots a container with the unit installed, and returns a function that runs a script in it.
func startSystemd(t *testing.T) (inside func(script string) string) {
	dir := must(os.MkdirTemp("", "fireworks-systemd-"))
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	flags := "FIREWORKS_SPARES=1\nFIREWORKS_STANDBY=0\nFIREWORKS_BOOT_TIMEOUT=" + patience.String() + "\n"
	for _, name := range []string{"FIREWORKS_HYPERVISOR", "FIREWORKS_FIRECRACKER_BIN", "FIREWORKS_CACHE_DIR"} {
		flags += name + "=" + os.Getenv(name) + "\n"
	}
	check(t, os.Mkdir(filepath.Join(dir, "lib"), 0o755))
	check(t, os.WriteFile(filepath.Join(dir, "lib", "environment"), []byte(flags), 0o600))

	container := exec.Command("testbed/confine.sh", dir, "testdata/systemd.sh", program, "../packaging/fireworks.service")
	container.Stdout, container.Stderr = os.Stdout, os.Stdout
	container.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	linked := must(container.StdinPipe())
	check(t, container.Start())
	t.Cleanup(func() {
		_ = container.Process.Signal(syscall.SIGTERM)
		check(t, container.Wait())
	})
	shell(fmt.Sprint("ip link add container type veth peer name eth0 netns ", container.Process.Pid))
	t.Cleanup(func() { shell("ip link delete container") })
	check(t, linked.Close())

	var init string
	run := func(script string) (string, error) {
		output, err := exec.Command("nsenter", "--target", init, "--all", "sh", "-ec", script).CombinedOutput()
		return strings.TrimSpace(string(output)), err
	}
	eventually(t, "systemd is up", func() bool {
		init, _ = testbed.Shell("grep -lx systemd /proc/[0-9]*/comm | cut -d/ -f3")
		init = strings.TrimSpace(init)
		state, _ := run("systemctl is-active multi-user.target")
		return state == "active"
	})
	return func(script string) string {
		t.Helper()
		output, err := run(script)
		if err != nil {
			journal, _ := run("journalctl --no-pager --lines 40")
			t.Fatalf("%s: %v\n%s\n%s", script, err, output, journal)
		}
		return output
	}
}

func TestTheUnitAnswersAnActionRestartsAfterAKillAndStopsCleanly(t *testing.T) {
	checkForLeaks(t)
	inside := startSystemd(t)
	const state = `iptables -S; iptables -t nat -S; ip -o link | cut -d: -f2; grep -r . /proc/sys/net/ipv4/conf/*/forwarding
		find /sys/fs/cgroup -name 'fireworks*'; ls /var/lib/fireworks/run/* /var/lib/fireworks/wskprops 2>/dev/null || true`
	before := inside(state)
	listening := func(times int) {
		eventually(t, "it listens", func() bool {
			if inside("systemctl show --value -p NRestarts fireworks") > fmt.Sprint(times-1) {
				t.Fatal(inside("journalctl -u fireworks"))
			}
			return strings.Count(inside("journalctl -u fireworks"), "Listening on") == times
		})
	}
	api := func(method, path, body string) string {
		return inside(fmt.Sprintf(`curl -sS --noproxy '*' --fail-with-body -u "$(/usr/local/bin/fireworks namespace key guest)" -X %s -H 'Content-Type: application/json' -d '%s' '%s'`,
			method, body, "http://127.0.0.1:3233/api/v1/namespaces/_/"+path))
	}
	answers := func() {
		contains(t, "the record", api("POST", "actions/double?blocking=true", `{"n": 21}`), `"result":{"twice":42}`, `"start":"restore"`)
	}

	inside("systemctl daemon-reload; systemctl enable --now fireworks")
	listening(1)
	api("PUT", "actions/double", `{"exec": {"kind": "nodejs:20", "code": "function main(p) { return {twice: 2 * p.n}; }"}}`)
	inside("/usr/local/bin/fireworks explain --wait double")
	answers()
	contains(t, "a VM's cgroups", procFile(hypervisors()[0], "cgroup"), "/fireworks.service/fireworks-vms-")

	inside("kill -KILL $(systemctl show --value -p MainPID fireworks)")
	listening(2)
	answers()

	inside("systemctl stop fireworks")
	equal(t, "how it stopped", strings.Fields(inside("systemctl show -p Result -p ExecMainStatus -p ActiveState fireworks | sort")),
		[]string{"ActiveState=inactive", "ExecMainStatus=0", "Result=success"})
	equal(t, "what it left", []any{inside(state), hypervisors()}, []any{before, nil})
}
