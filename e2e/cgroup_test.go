package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/internal/cgroup"
	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/rig"
	"fireworks/runtimes"
)

func TestCgroupsStopAProcessThatTakesMemoryOrForks(t *testing.T) {
	tree := must(cgroup.Open(t.Context(), 1<<30))
	var trees []string
	confined := func(script string) (output string, ranOut bool) {
		cmd := exec.CommandContext(t.Context(), "/usr/bin/python3", "-ISc", "import os\ninput()\n"+script)
		var printed strings.Builder
		cmd.Stdout = &printed
		begin := must(cmd.StdinPipe())
		must(0, cmd.Start())
		pid := strconv.Itoa(cmd.Process.Pid)
		group := must(tree.Confine(whisk.NewID(), cmd.Process.Pid, 1))
		must(0, group.LimitMemory(100<<20))
		if group.SetIdle(true) == nil {
			equal(t, "whether it is idle", cgroupValue(pid, "cpu", "cpu.idle", "cpu.idle"), "1")
			must(0, group.SetIdle(false))
		}
		equal(t, "its weight is the usual one", slices.Contains([]string{"1024", "100"}, cgroupValue(pid, "cpu", "cpu.shares", "cpu.weight")), true)
		must(0, group.SetYielding(true))
		equal(t, "its processor time", cgroupValue(pid, "cpu", "cpu.cfs_quota_us", "cpu.max"), "150000")
		trees = treesOf(pid)
		must(fmt.Fprintln(begin))
		_ = cmd.Wait()
		ranOut = group.RanOutOfMemory()
		must(0, group.Close())
		return printed.String(), ranOut
	}
	output, ranOut := confined("print(len(b'x' * (200 << 20)))")
	equal(t, "taking memory", []any{output, ranOut}, []any{"", true})
	// A child that has ended counts until it is waited for.
	output, ranOut = confined("for n in range(200):\n try: os.fork() or os._exit(0)\n except OSError: break\nprint(n)\nfor _ in range(n): os.wait()")
	equal(t, "forking", []any{output, ranOut}, []any{"127\n", false})

	must(0, must(cgroup.Open(t.Context(), 1<<30)).Close())
	equal(t, "its cgroups after another instance has come and gone", existing(trees), trees)
	must(0, tree.Close())
	equal(t, "its cgroups at the end", existing(trees), []string{})
	t.Log(must(cgroup.Check()), "under", filepath.Dir(trees[0]))
}

func TestCgroupsOfVersion2WorkForATerminalAServiceAndAContainer(t *testing.T) {
	if rig.Nested() {
		t.Skip("it needs an emulated host of its own, and `make test-vms` gives it one")
	}
	image := must((&runtimes.Cache{Dir: cacheDir(), Progress: os.Stderr}).Get(t.Context(), kinds.All[1]))
	var console strings.Builder
	err := rig.Host{
		Image: image, Dir: filepath.Join(t.TempDir(), "host"), Netdev: "user,restrict=on", Console: func(line string) { fmt.Fprintln(&console, line) },
		Command: []string{"sh", "-ec", `
			top=/sys/fs/cgroup
			mkdir $top/terminal $top/service $top/container
			echo $$ >$top/terminal/cgroup.procs
			"$@"
			sh -ec 'echo $$ >/sys/fs/cgroup/service/cgroup.procs; exec "$@"' sh "$@"
			echo $$ >$top/container/cgroup.procs
			unshare --cgroup --mount sh -ec 'umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; "$@"' sh "$@"
			ls -d $top/container/fireworks-main`,
			"sh", must(os.Executable()), "-alone", "-test.v", "-test.run=TestCgroupsStop"},
	}.Run(t.Context())
	if output := console.String(); err != nil || strings.Count(output, "version 2 under /sys/fs/cgroup\n") != 2 || !strings.Contains(output, "version 2 under /sys/fs/cgroup/service\n") {
		t.Errorf("%v:\n%s", err, output)
	}
}

func TestAServicesVMsStayInItsCgroup(t *testing.T) {
	own, v2 := cgroupOf(strconv.Itoa(os.Getpid()), "pids")
	if v2 {
		own = "/sys/fs/cgroup"
		must(testbed.Shell("echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control"))
	}
	service := must(os.MkdirTemp(own, "service-"))
	t.Cleanup(func() { must(testbed.Shell("find " + service + " -type d -delete")) })
	checkForLeaks(t)
	c := newCommand(t, "standalone", "--listen", "127.0.0.1:0", "--params", "kafka", "--kafka-brokers", rig.KafkaAddress, "--kafka-topic", whisk.NewID())
	c.Path, c.Args = "/bin/sh", append([]string{"sh", "-ec", `echo $$ >"$0/cgroup.procs"; exec "$@"`, service}, c.Args...)
	launch(t, c).awaitMetric(t, "fireworks_pool_spares 1")
	trees := treesOf(hypervisors()[0])
	equal(t, "where its VMs are", filepath.Dir(trees[2]), service)
	must(0, c.Process.Signal(syscall.SIGTERM))
	equal(t, "how it ended, and the cgroups that it left", []any{c.Wait(), existing(trees)}, []any{nil, []string{}})
}
