package e2e

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/internal/wire"
	"fireworks/invoker"
	"fireworks/rig"
)

// A barrier holds the guests that call it until the test lets them go, and tells each the address that it came from.
type barrier struct {
	path    string
	arrived atomic.Int32
	open    func()
}

func newBarrier(t *testing.T) *barrier {
	closed, open := context.WithCancel(t.Context())
	b := &barrier{path: "/" + whisk.NewID(), open: open}
	world.Web.HandleFunc(b.path, func(w http.ResponseWriter, r *http.Request) {
		b.arrived.Add(1)
		<-closed.Done()
		ip, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprint(w, ip)
	})
	return b
}

func (b *barrier) url() string { return "http://" + testbed.PublicIP + ":" + testbed.WebPort + b.path }

func (b *barrier) await(t *testing.T, count int32) {
	t.Helper()
	eventually(t, fmt.Sprint(count, " guests are at the barrier"), func() bool { return b.arrived.Load() >= count })
}

func TestEightClonesRunAtOnceAndShareOnlyTheSnapshot(t *testing.T) {
	for _, c := range []struct{ params, kind, file string }{
		{"direct", node, "clone.js"}, {"direct", python, "clone.py"}, {"kafka", python, "clone.py"}, {"kcat", python, "clone.py"},
	} {
		t.Run(c.params+"/"+c.kind, func(t *testing.T) {
			const count = 8
			topic := "params-" + whisk.NewID()
			s := serve(t, "--params", c.params, "--kafka-brokers", rig.KafkaAddress, "--kafka-topic", topic)
			d := s.deploy(t, "clone", action{kind: c.kind, code: testdata(c.file) + ballast[c.kind], annotations: fresh})
			d.snapshotted()
			memory := mergedFiles()[0]
			checksum := checksumOf(memory)

			b := newBarrier(t)
			var ids []string
			for i := range count {
				ids = append(ids, d.begin(object{
					"name": fmt.Sprint("secret", i), "mmds": wire.MMDSIP, "server": testbed.PublicIP + ":" + testbed.WebPort, "path": b.path,
				}))
				// An emulated host has one slow processor, on which eight starts of kcat outlast the time for fetching parameters.
				if c.params == "kcat" && rig.Nested() {
					began := time.Now()
					b.await(t, int32(i+1))
					t.Logf("clone %d reached the barrier in %v", i, time.Since(began).Round(time.Second))
				}
			}
			b.await(t, count)
			checkSharing(t, memory, count)
			b.open()

			var vms []string
			for i, id := range ids {
				r, name := d.await(id), fmt.Sprint("secret", i)
				equal(t, "start", r.Start, invoker.Restore)
				equal(t, "what a clone saw", result[object](t, r), object{
					"vm": r.VM, "name": name, "seenAs": testbed.HostIP, "fromLoad": "written at load",
					"tmp": []string{"from-load", name}, "cwd": []string{name},
				})
				vms = append(vms, r.VM)
			}
			slices.Sort(vms)
			equal(t, "distinct VM IDs", len(slices.Compact(slices.Clone(vms))), count)
			equal(t, "the snapshot's checksum", checksumOf(memory), checksum)
			// Other tests make topics meanwhile.
			equal(t, "topics that are named after a VM", slices.DeleteFunc(listTopics(t), func(name string) bool {
				return !slices.ContainsFunc(vms, func(vm string) bool { return strings.Contains(name, vm) })
			}), []string{})
			if c.params != "direct" {
				equal(t, "VMs with a record at the broker", keysAtBroker(t, topic, count), vms)
			}
		})
	}
}

// eachPage skips holes and pages of zeros, since reading a hole can fill it.
func eachPage(path string, visit func(offset int64, page []byte)) {
	file := must(os.Open(path))
	defer file.Close()
	page, zeros := make([]byte, 4096), make([]byte, 4096)
	for offset := int64(0); ; {
		start, err := file.Seek(offset, unix.SEEK_DATA)
		if err != nil {
			return
		}
		end := must(file.Seek(start, unix.SEEK_HOLE))
		data := bufio.NewReaderSize(io.NewSectionReader(file, start, end-start), 256<<10)
		for offset = start; offset < end; offset += 4096 {
			if must(io.ReadFull(data, page)); !bytes.Equal(page, zeros) {
				visit(offset, page)
			}
		}
	}
}

func checksumOf(path string) (sum uint32) {
	eachPage(path, func(offset int64, page []byte) { sum = crc32.Update(sum+uint32(offset>>12), crc32.IEEETable, page) })
	return sum
}

// checkSharing looks at each hypervisor's mapping of the memory file. PSS splits a page among those that map it, so
// the clones' PSS of the pages that they have not copied adds up to far less than their RSS.
func checkSharing(t *testing.T, memory string, count int) {
	var stat unix.Stat_t
	if err := unix.Stat(memory, &stat); err != nil {
		t.Fatal(err)
	}
	kib, mappers := map[string]int{}, map[string]bool{}
	for _, pid := range hypervisors() {
		for _, m := range mappingsOf(pid) {
			if m.inode == fmt.Sprint(stat.Ino) {
				mappers[pid] = true
				equal(t, "the mapping's mode", m.mode, "rw-p")
				for name, value := range m.kib {
					kib[name] += value
				}
			}
		}
	}
	equal(t, "hypervisors that map the snapshot", len(mappers), count)
	rss, pss := kib["Rss"]-kib["Anonymous"], kib["Pss"]-kib["Anonymous"]
	t.Logf("for each clone: RSS %d KiB, PSS %d KiB, copied %d KiB", kib["Rss"]/count, kib["Pss"]/count, kib["Anonymous"]/count)
	if rss == 0 || pss*3 > rss {
		t.Errorf("the snapshot's pages are not shared: RSS %d KiB, PSS %d KiB", rss, pss)
	}
}

func kafkaClient(t *testing.T, options ...kgo.Opt) *kgo.Client {
	client := must(kgo.NewClient(append(options, kgo.SeedBrokers(rig.KafkaAddress))...))
	t.Cleanup(client.Close)
	return client
}

func listTopics(t *testing.T) []string {
	return append([]string{}, must(kadm.NewClient(kafkaClient(t)).ListTopics(t.Context())).Names()...)
}

// keysAtBroker reads the topic as any consumer would, and checks that this reveals no parameter.
func keysAtBroker(t *testing.T, topic string, count int) (keys []string) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for client := kafkaClient(t, kgo.ConsumeTopics(topic)); len(keys) < count && ctx.Err() == nil; {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			if bytes.Contains(r.Value, []byte("secret")) {
				t.Errorf("a record is readable at the broker: %q", r.Value)
			}
			if len(r.Value) > 0 {
				keys = append(keys, string(r.Key))
			}
		})
	}
	slices.Sort(keys)
	return keys
}

// countBytesFrom returns a meter of what reaches the host from that TCP address from now on.
func countBytesFrom(t *testing.T, address string) func() int {
	ip, port, _ := net.SplitHostPort(address)
	rule := " INPUT -s " + ip + " -p tcp --sport " + port
	must(testbed.Shell("iptables -I" + rule))
	t.Cleanup(func() { must(testbed.Shell("iptables -D" + rule)) })
	return func() int {
		return must(strconv.Atoi(strings.Fields(must(testbed.Shell("iptables -nvxL INPUT | grep spt:" + port)))[1]))
	}
}

func TestGuestFetchesItsOwnRecordFromTheBrokerAndNoOther(t *testing.T) {
	topic := "params-" + whisk.NewID()
	s := serve(t, "--params", "kafka", "--kafka-brokers", rig.KafkaAddress, "--kafka-topic", topic)
	other := s.deploy(t, "other", action{kind: python, code: "def main(p): return p", annotations: unsnapshotted})
	large := object{"text": strings.Repeat("é", 500_000)}
	fromBroker := countBytesFrom(t, rig.KafkaAddress)
	otherVM := other.answers(large, large).VM
	equal(t, "megabytes that the broker sent for one of parameters", fromBroker()/1_000_000, 1)

	d := s.deploy(t, "fetcher", action{kind: python, code: testdata("eval.py"), annotations: object{"fireworks-snapshot": false}})
	type fetched struct {
		Status      int
		Hex, Stderr string
	}
	kcat := func(broker string, args ...string) fetched {
		return result[fetched](t, d.invoke(object{"argv": append([]string{"kcat", "-b", broker}, args...), "code": `
import subprocess
done = subprocess.run(params["argv"], capture_output=True, timeout=120, input=b"forged")
result = {"status": done.returncode, "hex": done.stdout.hex(), "stderr": done.stderr.decode()}`}))
	}
	gateway := fmt.Sprint(wire.GatewayIP, ":", wire.KafkaPort)
	consume := func(name string) fetched {
		return kcat(gateway, "-C", "-q", "-c", "1", "-f", "%s", "-t", name, "-p", "0", "-o", "beginning")
	}
	ownVM := d.invoke(object{"code": ""}).VM

	var stored []byte
	client := kafkaClient(t, kgo.ConsumeTopics(topic))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for stored == nil && ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			if string(r.Key) == ownVM {
				stored = r.Value
			}
		})
	}
	equal(t, "the guest's record", consume(ownVM), fetched{Hex: fmt.Sprintf("%x", stored)})
	for _, name := range []string{otherVM, topic} {
		got := consume(name)
		contains(t, "kcat's complaint", got.Stderr, "Topic authorization failed")
		equal(t, "what it read of "+name, got.Hex, "")
	}
	contains(t, "kcat's complaint about the real broker", kcat(rig.KafkaAddress, "-L", "-m", "3").Stderr, "Connection refused")
}
