// Package hosts tests fireworks in fresh roots of other Debian releases, which also stand in for Ubuntu's. `make test-hosts`
// runs it.
package hosts

import (
	"cmp"
	"os"
	"regexp"
	"strings"
	"testing"
)

const action = `echo 'function main({n}) { return {twice: 2 * n}; }' >double.js`

func layers() string {
	return cmp.Or(os.Getenv("FIREWORKS_CACHE_DIR"), "/var/cache/fireworks") + "/layers"
}

func contains(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("%q is missing from:\n%s", part, output)
		}
	}
}

func TestMakeRunWorksForANewUser(t *testing.T) {
	for _, suite := range []string{"bookworm", "trixie"} {
		t.Run(suite, func(t *testing.T) {
			r := bootstrap(t, suite, "make")
			run(t, "sh", "-ec", `mkdir "$0"; cd ../..; git -c safe.directory='*' ls-files -z --cached --others --exclude-standard | tar --null -T - -c | tar -x -C "$0"`, r.dir+"/home/user/fireworks")
			output := r.asUser(t, "sudo chown -R user fireworks; cd fireworks; make run; sudo bin/fireworks doctor")
			contains(t, output, `"start":1161,`, `"primes":5133,`, "ok    outbound")
			if restores := regexp.MustCompile(`(?m)^restore: `).FindAllString(output, -1); len(restores) != 3 {
				t.Errorf("%d of three answers came from a restore:\n%s", len(restores), output)
			}
			t.Log(regexp.MustCompile(`Using .*`).FindString(output))
		})
	}
}

// Debian 11 as it was released has the keyring of 2021, as Ubuntu 22.04 does, and an older mmdebstrap, apt and QEMU.
func TestDebian11BuildsAnImageWithItsOldKeyringAndIsToldThatItsQEMUIsTooOld(t *testing.T) {
	r := bootstrap(t, "bullseye", "iptables", "mmdebstrap", "qemu-system-x86")
	// Its own Python is older than any promised host's. Ubuntu 22.04 has 3.10.
	run(t, "sh", "-ec", `cp -a "$0"/runtime-python3.10-*/root/opt/runtime "$1/opt/"; ln -s /opt/runtime/bin/python3 "$1/usr/local/bin/"`, layers(), r.dir)
	output := r.withProgram(t).asUser(t, action+`
		sudo find /usr/share/keyrings /etc/apt/trusted.gpg.d \( -name '*bookworm*' -o -name '*trixie*' \) -delete
		cat /usr/share/keyrings/debian-archive-bullseye-*.gpg | sudo tee /usr/share/keyrings/debian-archive-keyring.gpg >/dev/null
		sudo mmdebstrap --simulate bookworm /dev/null http://deb.debian.org/debian || echo 'the keyring does not know Debian 12'
		sudo -E fireworks image nodejs:20
		! sudo fireworks run double.js --hypervisor qemu`)
	contains(t, output, "NO_PUBKEY", "the keyring does not know Debian 12", "Built the nodejs:20 image", `version 5.2.0`, "works with QEMU 6.2 to 11")
}

func TestTheNewestQEMURestoresAnAction(t *testing.T) {
	r := bootstrap(t, "sid", "iptables", "qemu-system-x86").withProgram(t)
	run(t, "sh", "-ec", `mkdir -p "$1/layers"; cp -a "$0"/image-nodejs20-* "$1/layers"`, layers(), r.dir+"/var/cache/fireworks")
	output := r.asUser(t, action+"; sudo fireworks run double.js -p n 21 --hypervisor qemu")
	contains(t, output, `{"twice":42}`, "\nrestore: ")
	t.Log(regexp.MustCompile(`Using .*`).FindString(output))
}
