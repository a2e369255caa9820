package hosts

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"fireworks/e2e/testbed"
)

// A root is a machine that has only just been installed, with a user who may use sudo.
type root struct{ dir string }

func run(t *testing.T, command ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command[0], err, output)
	}
	return string(output)
}

func bootstrap(t *testing.T, suite string, packages ...string) root {
	if os.Geteuid() != 0 {
		t.Fatal("these tests need root: run them with `make test-hosts`")
	}
	// /tmp may be a small tmpfs.
	dir, err := os.MkdirTemp("/var/tmp", "fireworks-hosts-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = exec.Command("rm", "-rf", "--one-file-system", dir).Run() })
	r := root{dir + "/root"}
	run(t, "chmod", "755", dir)
	// Unstable's index is valid for a week, and a mirror may lag by more.
	run(t, "mmdebstrap", "--mode=root", "--variant=minbase", "--dpkgopt=force-unsafe-io", `--aptopt=Acquire::Check-Valid-Until "false"`,
		"--include=ca-certificates,passwd,sudo,"+strings.Join(packages, ","), suite, r.dir, "http://deb.debian.org/debian")
	// It trusts the authorities that this machine does, since a network may have its own.
	run(t, "sh", "-ec", `cp /etc/ssl/certs/ca-certificates.crt "$0/etc/ssl/certs/"
		echo 127.0.0.1 localhost "$(uname -n)" >"$0/etc/hosts"
		chroot "$0" useradd --create-home user
		printf '%s\n' 'user ALL=(ALL) NOPASSWD: ALL' 'Defaults env_keep += "*_proxy *_CERT *_CERTS *_CERT_FILE"' >"$0/etc/sudoers.d/user"`, r.dir)
	return r
}

func (r root) withProgram(t *testing.T) root {
	run(t, "cp", "../../bin/fireworks", r.dir+"/usr/bin/")
	return r
}

// asUser runs a script in the user's home. The root has a network with no route, in which only a proxy on the loopback
// leads to the package registries. Guests cannot reach that.
func (r root) asUser(t *testing.T, script string) (output string) {
	t.Helper()
	network, err := testbed.NewNamespace()
	var proxy net.Listener
	if err == nil {
		defer network.Close()
		err = network.Do(func() (err error) {
			if _, err = testbed.Shell("ip link set lo up"); err == nil {
				proxy, err = net.Listen("tcp4", "127.0.0.1:0")
			}
			return err
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	defer proxy.Close()
	go func() { _ = http.Serve(proxy, http.HandlerFunc(relay)) }()
	const enter, authorities = `mount --bind "$0" "$0"; cd "$0"
		mount -t proc proc proc; mount --rbind /sys sys; mount --rbind /dev dev
		mkdir -p old; pivot_root . old; umount --lazy /old
		"$@"`, "/etc/ssl/certs/ca-certificates.crt"
	url := "http://" + proxy.Addr().String()
	return run(t, "nsenter", "--net="+network.Path(), "unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", enter, r.dir,
		"setpriv", "--reuid=user", "--regid=user", "--init-groups", "env", "-i", "--chdir=/home/user", "HOME=/home/user", "PATH=/usr/local/bin:/usr/bin:/bin",
		"http_proxy="+url, "https_proxy="+url, "SSL_CERT_FILE="+authorities, "PIP_CERT="+authorities, "NODE_EXTRA_CA_CERTS="+authorities, "sh", "-ec", script)
}

func relay(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}}).ServeHTTP(w, r)
		return
	}
	server, err := net.DialTimeout("tcp", r.Host, time.Minute)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(server, client); server.Close() }()
	_, _ = io.Copy(client, server)
}
