package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/internal/files"
)

func TestDoctorRunsAnActionFromARestoreAndReportsNoSecret(t *testing.T) {
	checkForLeaks(t)
	useDataDir(t, t.TempDir())
	c := newCommand(t, "doctor", "--report", "--memory", "3000", "--kafka-password", "hush1", "--deny-egress", "0.0.0.0/0")
	c.Env = append(c.Env, "FIREWORKS_COUCHDB_URL=https://admin:hush2@hush3.example", "FIREWORKS_AES_256_KEY=hush4")
	err := c.Run()
	report := c.stdout.String() + c.stderr.String()
	if err != nil || strings.Contains(report, "hush") {
		t.Errorf("%v:\n%s", err, report)
	}
	contains(t, "the report", report, map[bool]string{false: "emulating", true: "Firecracker v"}[onFirecracker()], "nodejs:20",
		"Linux "+shell("uname -r"), "bits physical", "MTU of 1500", "--memory=3000", "--kafka-password=(set)", "--couchdb-url=(set)")
	if !regexp.MustCompile(`\nok +snapshot .* \d+\.\d s.*\nok +action +answered from a restore in \d+ ms.*\nok +outbound .* \d+ ms.*\n$`).MatchString(c.stdout.String()) {
		t.Errorf("it does not end with the action's times:\n%s", report)
	}
	equal(t, "whether it notes a lack of reflinks, and of sharing", []bool{strings.Contains(report, "note  reflinks"), strings.Contains(report, "note  sharing")},
		[]bool{!files.HasReflinks(dataDir), false})
	equal(t, "what it left in the data folder", must(filepath.Glob(dataDir+"/*/*")), nil)
}

func TestDoctorKeepsAMirrorsPasswordOutOfAFailedDownload(t *testing.T) {
	if !onFirecracker() {
		t.Skip("only a host with KVM downloads Firecracker, and `make test-firecracker` tests it")
	}
	c := newCommand(t, "doctor", "--report", "--firecracker-bin=", "--cache-dir", t.TempDir(), "--firecracker-url", "http://hush1:hush2@127.0.0.1:"+testbed.WebPort)
	// Without its tools it builds no image.
	c.Env = append(c.Env, "PATH=/nowhere")
	_ = c.Run()
	contains(t, "the progress", c.stderr.String(), "Downloading http://***@127.0.0.1")
	contains(t, "the report", c.stdout.String(), "FAIL  hypervisor", "404")
	equal(t, "whether it printed the password", strings.Contains(c.stdout.String()+c.stderr.String(), "hush"), false)
}

func TestDoctorFailsWhereAFirewallStopsGuestsAndNamesTheFix(t *testing.T) {
	checkForLeaks(t)
	nft(t, "table inet filter { chain forward { type filter hook forward priority 0; policy drop; }; }")
	defer shell("nft delete table inet filter")
	c := newCommand(t, "doctor")
	equal(t, "whether doctor fails", c.Run() != nil, true)
	const fix = "sudo nft 'insert rule inet filter forward iifname fwks* accept; insert rule inet filter forward oifname fwks* accept'"
	contains(t, "the report", c.stdout.String(), "ok    action", "FAIL  outbound", fix)
	contains(t, "a server's log", serve(t).stderr.String(), "level=WARN", fix)
}

func TestASlowKernelIsNamedByDoctorAndAtStartUp(t *testing.T) {
	if !onFirecracker() {
		t.Skip("only KVM is slowed, and `make test-firecracker` tests it")
	}
	for path, content := range map[string]string{
		"/proc/sys/kernel/osrelease": "6.1.0-40-amd64\n", "/sys/module/kvm/parameters/nx_huge_pages": "Y\n",
	} {
		shell("mount --bind " + tempFile(t, "stand-in", content) + " " + path)
		t.Cleanup(func() { shell("umount " + path) })
	}
	if strings.Contains(string(must(os.ReadFile("/proc/self/mounts"))), "favordynmods") {
		t.Skip("this host has the remedy")
	}
	const cause = "each new VM can take 30 to 70 ms longer under "
	contains(t, "a server's log", serve(t).stderr.String(), cause)
	// Without its tools doctor stops before the action, which is not needed here.
	c := newCommand(t, "doctor")
	c.Env = append(c.Env, "PATH=/usr/bin")
	_ = c.Run()
	contains(t, "doctor's report", c.stdout.String(), "warn  speed        "+cause)
}
