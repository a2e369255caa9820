package standalone

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	osexec "os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

const (
	serverVariable = "FIREWORKS_TEST_SERVER"
)

// A remote is a server in a process of its own, so that its memory can be told from its clients'.
type remote struct {
	t        *testing.T
	pid      int
	url, key string
}

// hoarder is an invoker whose builders are busy: it holds each action that it is to prepare until that is abandoned.
// A record has as many bytes of logs as the call asks for.
type hoarder struct{}

func (hoarder) Epoch() invoker.Epoch { return 0 }

func (hoarder) Forget(string, *whisk.Action) error { return nil }

func (hoarder) Prepare(ctx context.Context, r invoker.Request) error {
	<-ctx.Done()
	runtime.KeepAlive(r)
	return nil
}

func (hoarder) Invoke(_ context.Context, r invoker.Request) *whisk.Activation {
	line := strings.Repeat("x", 1<<10)
	return &whisk.Activation{
		ID: r.ActivationID, Namespace: r.Namespace, Name: r.Action.Name, Start: time.Now().UnixMilli(),
		Logs:     slices.Repeat([]string{line}, decode[struct{ Logs int }](string(r.Params)).Logs/len(line)),
		Response: whisk.Response{Result: fmt.Appendf(nil, `{"digest":%q}`, r.Action.Code.Digest)},
	}
}

// openRemote runs the calling test again in a new process, where it serves until its input ends.
func openRemote(t *testing.T) *remote {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector multiplies a process's memory, so `make test-memory` runs this")
	}
	if os.Getenv(serverVariable) != "" {
		f := open(t, func(c *Config) { c.Invoker = hoarder{} })
		fmt.Println(httptest.NewServer(f).URL, f.key)
		must(io.Copy(io.Discard, os.Stdin))
		t.SkipNow()
	}
	server := osexec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=10m")
	server.Env, server.Stderr = append(os.Environ(), serverVariable+"=1"), os.Stderr
	input, output := must(server.StdinPipe()), bufio.NewReader(must(server.StdoutPipe()))
	must(0, server.Start())
	t.Cleanup(func() {
		input.Close()
		if last, _ := io.ReadAll(output); server.Wait() != nil {
			t.Errorf("the server failed: %s", last)
		}
	})
	r := &remote{t: t, pid: server.Process.Pid}
	must(fmt.Fscanln(output, &r.url, &r.key))
	return r
}

// begin returns once the reply's headers have come.
func (r *remote) begin(line string, body io.Reader) io.ReadCloser {
	method, path, _ := strings.Cut(line, " ")
	request := must(http.NewRequestWithContext(r.t.Context(), method, r.url+"/api/v1/namespaces/_/"+path, body))
	id, secret, _ := strings.Cut(r.key, ":")
	request.SetBasicAuth(id, secret)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.t.Errorf("%s: %v", line, err)
		return http.NoBody
	} else if response.StatusCode != http.StatusOK {
		r.t.Errorf("%s: %s", line, response.Status)
	}
	return response.Body
}

func (r *remote) ok(line, body string) string {
	return string(must(io.ReadAll(r.begin(line, strings.NewReader(body)))))
}

func (r *remote) checkPeak(most uint64) {
	peak := must(must(procfs.NewProc(r.pid)).NewStatus()).VmHWM
	r.t.Logf("peak RSS: %d MiB", peak>>20)
	if peak > most {
		r.t.Errorf("the server held more than %d MiB", most>>20)
	}
}

func randomArchive(size int) (code, digest string) {
	archive := make([]byte, size)
	must(rand.NewChaCha8([32]byte{}).Read(archive))
	return base64.StdEncoding.EncodeToString(archive), fmt.Sprintf("%x", sha256.Sum256(archive))
}

func withCode(code string) string { return `{"exec":{"kind":"nodejs:20","code":"` + code + `"}}` }

func TestTwelveLargeUploadsAtOnceFitInTheServersMemory(t *testing.T) {
	r := openRemote(t)
	code, digest := randomArchive(47 << 20)
	body := withCode(code)
	// Each reply repeats the code, and none is read until all have begun.
	replies := make([]io.ReadCloser, 12)
	var uploads sync.WaitGroup
	for i := range replies {
		uploads.Go(func() { replies[i] = r.begin(fmt.Sprint("PUT actions/a", i), strings.NewReader(body)) })
	}
	uploads.Wait()
	for i, reply := range replies {
		if !strings.Contains(string(must(io.ReadAll(reply))), `"code":"`+code+`"`) {
			t.Errorf("reply %d lacks the code", i)
		}
	}
	for i := range replies {
		same(t, "the code that ran", r.ok(fmt.Sprint("POST actions/a", i, "?blocking=true&result=true"), ""), `{"digest":"`+digest+`"}`)
	}
	r.checkPeak(128 << 20)
}

func TestStalledReadersOfLargeRecordsFitInTheServersMemory(t *testing.T) {
	r := openRemote(t)
	r.ok("PUT actions/a", withCode("x()"))
	// One in ten has the most logs that an action may write.
	total := 0
	for i := range 200 {
		logs := 1 << 20
		if i%10 == 9 {
			logs = 10 << 20
		}
		total += logs
		r.ok("POST actions/a?blocking=true", fmt.Sprintf(`{"logs":%d}`, logs))
	}
	var pages []io.ReadCloser
	for range 4 {
		pages = append(pages, r.begin("GET activations?docs=true&limit=200", nil))
	}
	r.ok("PUT actions/b", withCode("x()"))
	r.ok("POST actions/b?blocking=true", "")
	var readers sync.WaitGroup
	for _, page := range pages {
		readers.Go(func() {
			if size, err := io.Copy(io.Discard, page); err != nil || size < int64(total) {
				t.Errorf("a page had %d bytes for %d of logs: %v", size, total, err)
			}
		})
	}
	readers.Wait()
	r.checkPeak(512 << 20)
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // A sync.Pool keeps its buffers through one collection.
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestCodeThatIsNeverCalledLeavesTheHeap(t *testing.T) {
	f := open(t)
	const size = whisk.MaxCodeOnHeap / 4 * 3
	code, _ := randomArchive(size)
	before := liveHeap()
	for i := range 8 {
		f.ok(fmt.Sprint("PUT actions/a", i), withCode(code))
		same(t, "the code to prepare", len((<-f.vms.prepared).Action.Code.Bytes), size)
		// A stranger's guess at its URL is no call either.
		f.expect(fmt.Sprint("GET ", web, "a", i), "", http.StatusNotFound)
	}
	f.working.Wait()
	if grown := liveHeap() - before; grown >= size {
		t.Errorf("the heap grew by %d KiB", grown>>10)
	}
	runtime.KeepAlive(code)
}

func TestCalledCodeIsKeptUpToALimitAndSharedBeyondIt(t *testing.T) {
	f := open(t)
	const size = whisk.MaxCodeOnHeap / 4 * 3
	f.memory.code = newCodeCache(size * 5 / 2)
	code, _ := randomArchive(size)
	before := liveHeap()
	for _, name := range strings.Fields("slow a b c d") {
		f.ok("PUT actions/"+name, withCode(code))
		<-f.vms.prepared
	}
	f.working.Wait()
	// The others push the code of the first call out of the cache before the second comes.
	for range 2 {
		f.expect("POST actions/slow", "", http.StatusAccepted)
		for _, name := range strings.Fields("a b c d") {
			f.invoke(name, "")
		}
		runtime.GC()
	}
	close(f.vms.release)
	copies := map[*byte]bool{}
	for _, r := range f.take() {
		if r.Action.Name == "slow" {
			copies[&r.Action.Code.Bytes[0]] = true
		}
	}
	same(t, "copies for the calls that ran together", len(copies), 1)
	f.working.Wait()
	same(t, "actions whose code is held", (liveHeap()-before+size/2)/size, 2)
	f.ok("DELETE actions/d", "")
	same(t, "those after a deletion", (liveHeap()-before+size/2)/size, 1)
	runtime.KeepAlive(code)
}
