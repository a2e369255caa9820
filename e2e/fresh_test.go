package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"testing"
	"time"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/invoker"
)

func seconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

func TestThirtyClonesAgreeOnNoRandomNumberAndKnowTheTime(t *testing.T) {
	s := serve(t, "--grace", "0s")
	clockPath := "/" + whisk.NewID()
	world.Web.HandleFunc(clockPath, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "%f", seconds(time.Now())) })
	type draws struct {
		Now        float64
		Drawn      map[string]string
		Seeded     []int
		ExtraTicks int
		// Clock is the guest's time, then the host's, then the guest's again.
		Clock []float64
	}
	cases := []struct {
		deployed
		sources int
		seeded  []int
	}{
		{s.deploy(t, "random-js", action{kind: node, code: testdata("random.js"), annotations: fresh}).snapshotted(), 13, []int{2027382}},
		{s.deploy(t, "random-py", action{kind: python, code: testdata("random_sources.py"), annotations: fresh, limits: object{"memory": 512}}).snapshotted(),
			14, []int{686579303, 89250953}},
	}
	for _, c := range cases {
		seen := map[string]string{}
		for range 15 {
			for _, id := range []string{c.begin(nil), c.begin(nil)} {
				r := c.await(id)
				got := result[draws](t, r)
				equal(t, "start, sources, seeded values and timer backlog",
					[]any{r.Start, len(got.Drawn), got.Seeded, got.ExtraTicks}, []any{invoker.Restore, c.sources, c.seeded, 0})
				for source, value := range got.Drawn {
					if earlier, repeated := seen[value]; repeated {
						t.Errorf("%s: %s gave %s, as %s did before", c.name, source, value, earlier)
					}
					seen[value] = source
				}
			}
		}
	}
	for _, c := range cases {
		time.Sleep(time.Until(time.Unix(0, c.snapshot().Generation).Add(time.Minute)))
		asked := seconds(time.Now())
		got := result[draws](t, c.invoke(object{"clock": "http://" + testbed.PublicIP + ":" + testbed.WebPort + clockPath}))
		t.Logf("%s: the guest's clock is behind by between %.3f and %.3f s", c.name, got.Clock[1]-got.Clock[2], got.Clock[1]-got.Clock[0])
		if got.Now < asked || got.Clock[1]-got.Clock[2] > 1 || got.Clock[0]-got.Clock[1] > 1 {
			t.Errorf("%s was asked at %f, and reports %f and %f", c.name, asked, got.Now, got.Clock)
		}
		equal(t, "timer backlog", got.ExtraTicks, 0)
	}
}

func startRedis(t *testing.T) {
	redis := exec.Command("redis-server", "--protected-mode", "no", "--save", "", "--bind", testbed.PublicIP)
	must(0, world.Outside(redis.Start))
	t.Cleanup(func() { _ = redis.Process.Kill(); _ = redis.Wait() })
	eventually(t, "Redis listens", func() bool {
		conn, err := net.Dial("tcp", testbed.PublicIP+":6379")
		return err == nil && conn.Close() == nil
	})
}

func TestAConnectionMadeAtLoadKeepsWorkingOrFailsAtOnce(t *testing.T) {
	startRedis(t)
	s := serve(t, "--grace", "0s")
	for _, c := range []struct{ kind, plain, hook string }{
		{node, `
			const client = require('redis').createClient({url: 'redis://public.test'});
			let old;
			const connected = client.connect();
			exports.main = async () => { await connected; return {count: await client.incr('js'), old}; };`, `
			const socket = require('net').connect(6379, 'public.test');
			const broken = new Promise((resolve) => socket.on('error', resolve).on('data', resolve));
			client.on('error', () => {});
			exports.afterRestore = async () => { socket.write('PING\r\n'); old = (await broken) instanceof Error ? 'failed' : 'answered'; };`},
		{python, `
import socket
connection, old = socket.create_connection(("public.test", 6379)), {}
def main(params):
    connection.sendall(b"INCR py\r\n")
    return {"count": int(connection.recv(100)[1:]), **old}`, `
def afterRestore():
    global connection
    try:
        connection.recv(1)
    except OSError:
        old["old"] = "failed"
    connection = socket.create_connection(("public.test", 6379))`},
	} {
		t.Run(c.kind, func(t *testing.T) {
			d := s.deploy(t, "no-hook", action{kind: c.kind, code: c.plain, annotations: fresh})
			d.snapshot()
			for count := 1; count <= 2; count++ {
				r := d.answers(nil, object{"count": count})
				equal(t, "start", r.Start, invoker.Cold)
				contains(t, "the reason", r.Reason, "connection to "+testbed.PublicIP+":6379", "afterRestore")
			}
			d = s.deploy(t, "hook", action{kind: c.kind, code: c.plain + c.hook, annotations: fresh}).snapshotted()
			for count := 3; count <= 4; count++ {
				equal(t, "start", d.answers(nil, object{"count": count, "old": "failed"}).Start, invoker.Restore)
			}
		})
	}
}

func TestHooksRunOnceAroundTheSnapshotAndNeverInItsTrial(t *testing.T) {
	s := serve(t)
	for kind, code := range map[string]string{
		node: `const steps = ['load'];
			function beforeSnapshot() { steps.push('before'); }
			async function afterRestore() { await new Promise((done) => require('http').get('%s', {agent: false}, done)); steps.push('after'); }
			function main() { return steps; }`,
		python: `import urllib.request
steps = ["load"]
def beforeSnapshot(): steps.append("before")
def afterRestore():
    urllib.request.urlopen("%s")
    steps.append("after")
def main(params): return steps`,
	} {
		t.Run(kind, func(t *testing.T) {
			b := newBarrier(t)
			b.open()
			d := s.deploy(t, "hooks", action{kind: kind, code: fmt.Sprintf(code, b.url())}).snapshotted()
			d.answers(nil, []string{"load", "before", "after"})
			d.answers(nil, []string{"load", "before", "after"})
			equal(t, "calls of afterRestore", b.arrived.Load(), 1)
		})
	}
}

func TestWhatCannotBeMadeFreshIsNeverRunFromASnapshot(t *testing.T) {
	s := serve(t)
	for name, c := range map[string]struct{ kind, code, reason string }{
		"child":  {python, "import subprocess\nchild = subprocess.Popen(['sleep', '1000'])\ndef main(p): return {}", "child process"},
		"worker": {node, "new (require('worker_threads').Worker)('setInterval(() => {}, 1000)', {eval: true}); exports.main = () => ({})", "worker"},
	} {
		t.Run(name, func(t *testing.T) {
			d := s.deploy(t, name, action{kind: c.kind, code: c.code})
			d.snapshot()
			r := d.answers(nil, object{})
			equal(t, "start", r.Start, invoker.Cold)
			contains(t, "the reason", r.Reason, c.reason)
		})
	}
}
