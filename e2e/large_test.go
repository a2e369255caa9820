package e2e

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"fireworks/internal/whisk"
	"fireworks/invoker"
	"fireworks/rig"
)

func (s *server) peakMiB() uint64 {
	return must(must(procfs.NewProc(s.Process.Pid)).NewStatus()).VmHWM >> 20
}

func TestAnActionOf3GiBWith200MiBOfCodeRunsAndItsLimitsHold(t *testing.T) {
	s := serve(t, "--max-action-memory", "3072", "--max-action-time", "1h", "--max-code-size", "201", "--memory", "3200")
	weights := make([]byte, 200<<20)
	must(rand.Read(weights))
	d := s.deploy(t, "large", action{
		kind: python, limits: object{"memory": 3072, "timeout": 3_600_000},
		code: zipOf(entry{name: "__main__.py", content: testdata("eval.py")}, entry{name: "weights", content: string(weights)}),
	}).snapshotted()
	// The limit would not hold both that memory and the code.
	const touch = `
import mmap, os, time, zlib
memory = mmap.mmap(-1, params["mib"] << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
with open("weights", "rb") as file:
    checksum = zlib.crc32(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
result = [int(os.environ["__OW_DEADLINE"]) / 1000 - time.time() > 3000, checksum]`
	equal(t, "the start", d.answers(object{"code": touch, "mib": 3000}, []any{true, crc32.ChecksumIEEE(weights)}).Start, invoker.Restore)
	d.fails(object{"code": touch, "mib": 3200}, developerError, "The action exhausted its memory and was aborted.")
	if peak := s.peakMiB(); peak > 200 {
		t.Errorf("the server has had %d MiB, which is room for all of the code", peak)
	}
}

func TestARaisedPayloadLimitHoldsBothWays(t *testing.T) {
	const mib = 6 // Kafka's topic has no room for that.
	s := serveImages(t, "--params", "kafka", "--kafka-brokers", rig.KafkaAddress, "--kafka-topic", whisk.NewID(), "--max-payload", strconv.Itoa(mib))
	text := strings.Repeat("é", (mib<<20-100)/2)
	for kind, code := range map[string]string{
		node: "function main(p) { return [p.text.repeat(p.times)] }", python: "def main(p):\n    return [p['text'] * p['times']]\n",
	} {
		d := s.deploy(t, "echo", action{kind: kind, code: code, annotations: object{"fireworks-snapshot": false}})
		plain := strings.Repeat("x", mib<<20-100)
		equal(t, "the same text from "+kind, result[[]string](t, d.invoke(object{"text": plain, "times": 1}))[0] == plain, true)
		d.fails(object{"text": plain[:mib<<19], "times": 2}, applicationError, fmt.Sprint(" > ", mib<<20, " bytes"))
	}
	d := s.deploy(t, "echo", action{kind: blackbox, image: pushed("static"), annotations: object{"fireworks-snapshot": false}})
	equal(t, "the same text from an image", result[[]string](t, d.invoke(object{"body": `["` + text + `"]`}))[0] == text, true)
}

func TestAnActionGetsTheProcessorsThatItAsksForAndTheirClocksAgree(t *testing.T) {
	s := serve(t, "--max-action-cpus", "2")
	status, body := s.call("PUT", "actions/greedy", object{
		"exec": object{"kind": node, "code": echo}, "annotations": []object{{"key": "fireworks-cpus", "value": 3}},
	})
	contains(t, "the refusal", fmt.Sprint(status, string(body)), "400", "from 1 to 2", "--max-action-cpus")

	d := s.deploy(t, "pair", action{kind: python, code: testdata("eval.py"), annotations: object{"fireworks-cpus": 2, "fireworks-reuse": false}}).snapshotted()
	time.Sleep(2 * time.Second) // A clone's clocks have that to make up.
	r := d.answers(object{"code": `
import os, time
times = []
for cpu in [0, 1] * 5:
    os.sched_setaffinity(0, {cpu})
    times.append(time.monotonic())
result = [os.cpu_count(), times == sorted(times), times[-1] - times[0] < 2]`}, []any{2, true, true})
	equal(t, "the start", r.Start, invoker.Restore)
}
