package e2e

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"fireworks/rig"
)

// A scenario is what a real controller sent, and what the stock invoker made of it with a stand-in for its runtime.
type scenario struct {
	name                                                        string
	ActivationMessages, Acks, ActivationDocs, UserEvents, Inits []object
}

var notApplicable = map[string]string{
	"blackbox":                "its image was a stand-in; TestTheClusterInvokerRunsImagesAndTheManifestsKinds has real ones",
	"error-image-pull":        "our error adds the cause; TestAnImageThatCannotRunGivesOneClearError checks it",
	"error-500-without-error": "no Python action can choose its HTTP status; TestAnImageWithOneStaticProgramRunsAsItsConfigurationSays does",
	"error-container-start":   "TestAnInvokerIsHealthyOnlyWhileItCanRunActions replays it, with VMs that really cannot start",
}

// adapt makes the stand-in runtime's actions work on a real one, and gives emulated VMs time to load them.
var adapt = strings.NewReplacer(
	"def main(a):\n    log(", "import sys\ndef log(text, to='stdout'): print(text, file=getattr(sys, to), flush=True)\ndef main(a):\n    log(",
	"[log(", "[print(", "time.sleep(3)", "time.sleep(60)", "limits of 500 milli", "limits of 6000 milli",
	// Only the stand-in answers an exception with 502. OpenWhisk's Python runtime does so for a missing result.
	`raise ValueError("boom")`, "return None",
)

func loadScenario(t *testing.T, name string) (s scenario) {
	readJSON(t, "testdata/openwhisk/scenarios/"+name+".json", &s)
	s.name = name
	return s
}

// at follows keys into JSON.
func at(value any, keys ...string) any {
	for _, key := range keys {
		members, _ := value.(object)
		value = members[key]
	}
	return value
}

func decode(t *testing.T, text []byte) (value object) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	check(t, decoder.Decode(&value))
	return value
}

var cut = regexp.MustCompile(`<<\d+ \w+ cut from this capture>>`)

// differs compares JSON with a recording, in which long values are cut and the stand-in runtime has words of its own.
func differs(got, want any) string {
	switch want := want.(type) {
	case object:
		members, _ := got.(object)
		if have, need := slices.Sorted(maps.Keys(members)), slices.Sorted(maps.Keys(want)); !slices.Equal(have, need) {
			return fmt.Sprintf(": keys %v, not %v", have, need)
		}
		for key := range want {
			if difference := differs(members[key], want[key]); difference != "" {
				return "." + key + difference
			}
		}
		return ""
	case []any:
		items, _ := got.([]any)
		if gap := slices.IndexFunc(want, func(item any) bool { return strings.Contains(fmt.Sprint(item), " items cut from") }); gap >= 0 && len(items) >= len(want) {
			items = slices.Concat(items[:gap], want[gap:gap+1], items[len(items)-(len(want)-gap-1):])
		}
		if len(items) != len(want) {
			return fmt.Sprintf(": %.300s, not %.300s", fmt.Sprint(items), fmt.Sprint(want))
		}
		for i := range want {
			if difference := differs(items[i], want[i]); difference != "" {
				return fmt.Sprint("[", i, "]", difference)
			}
		}
		return ""
	case string:
		text, isText := got.(string)
		parts := cut.Split(adapt.Replace(want), 2)
		if isText && (text == parts[0] || strings.HasPrefix(want, "stand-in runtime") || len(parts) == 2 && strings.HasPrefix(text, parts[0])) {
			return ""
		}
	case json.Number:
		// The JVM writes an exponent in another form.
		if number, _ := got.(json.Number); number == want || strings.ContainsAny(want.String(), "eE") && must(number.Float64()) == must(want.Float64()) {
			return ""
		}
	default:
		if got == want {
			return ""
		}
	}
	return fmt.Sprintf(": %.200s, not %.200s", fmt.Sprint(got), fmt.Sprint(want))
}

// timeless leaves out of a record or event what depends on the moment, and on how the runtime spaces its JSON.
func timeless(t *testing.T, original any) object {
	doc := decode(t, must(json.Marshal(original)))
	for _, part := range []any{doc, doc["body"], doc["response"]} {
		members, _ := part.(object)
		for _, key := range []string{"start", "end", "duration", "updated", "_rev", "timestamp", "waitTime", "initTime"} {
			if _, present := members[key]; present {
				members[key] = true
			}
		}
		delete(members, "size")
	}
	if list, ok := doc["annotations"].([]any); ok {
		annotations := object{}
		for _, annotation := range list {
			annotations[at(annotation, "key").(string)] = at(annotation, "value")
		}
		for _, key := range []string{"initTime", "fireworks"} {
			delete(annotations, key)
		}
		if annotations["waitTime"] != nil {
			annotations["waitTime"] = true
		}
		if limits, ok := annotations["limits"].(object); ok && limits["timeout"] == json.Number("500") {
			limits["timeout"] = json.Number("6000")
		}
		doc["annotations"] = annotations
	}
	if lines, ok := doc["logs"].([]any); ok {
		for i, line := range lines {
			if text := line.(string); !cut.MatchString(text[:min(len(text), 40)]) {
				lines[i] = text[30:]
			}
		}
		// The two streams are read apart, and we keep the start of the line that passes the limit.
		slices.SortStableFunc(lines, func(a, b any) int { return cmp.Compare(streamOf(b), streamOf(a)) })
		if last := len(lines) - 1; last > 0 && strings.Contains(lines[last].(string), "Logs were truncated") {
			doc["logs"] = slices.Delete(lines, last-1, last)
		}
		// Each runtime prints an exception in its own way, before the invoker's line.
		if at(doc, "response", "statusCode") == json.Number("2") && len(lines) > 0 {
			doc["logs"] = lines[len(lines)-1:]
		}
	}
	return doc
}

func streamOf(line any) string {
	if strings.HasPrefix(line.(string), " stderr:") {
		return "stderr"
	}
	return "stdout"
}

func withID(list []object, id any, keys ...string) object {
	for _, item := range list {
		if at(item, keys...) == id {
			return item
		}
	}
	return nil
}

// storeRecorded stores the action documents that were recorded, and returns their revisions.
func (c cluster) storeRecorded() map[string]string {
	revisions := map[string]string{}
	for _, path := range must(filepath.Glob("testdata/openwhisk/actions/*.json")) {
		var recorded struct{ Doc object }
		readJSON(c.t, path, &recorded)
		attachments, _ := recorded.Doc["_attachments"].(object)
		for name := range attachments {
			// Their bytes were not recorded.
			content := []byte("def main(a):\n    return {\"ok\":True}\n" + strings.Repeat("# pad\n", 4000))
			if at(recorded.Doc, "exec", "binary") == true {
				content = zipOf(entry{name: "__main__.py", content: "def main(a):\n    return a\n"}, entry{name: "pad.txt", content: strings.Repeat("p", 30000)})
			}
			attachments[name] = object{"content_type": at(attachments[name], "content_type"), "data": content}
		}
		id := recorded.Doc["_id"].(string)
		c.put("whisks", id+"?new_edits=false", recorded.Doc)
		revisions[id] = recorded.Doc["_rev"].(string)
	}
	return revisions
}

// storeFor stores an action whose document was not recorded, from what the stock invoker gave its container.
func (c cluster) storeFor(s scenario, message object) {
	id := fmt.Sprint(at(message, "action", "path"), "/", at(message, "action", "name"))
	code := "def main(a):\n    return a\n"
	if init := withID(s.Inits, at(message, "action", "name"), "name"); init != nil {
		code = adapt.Replace(init["code"].(string))
	}
	if s.name == "error-oom" {
		code = "def main(a):\n    return {'n': len(b'x' * (400 << 20))}\n"
	}
	c.put("whisks", id+"?new_edits=false", object{
		"_rev": message["revision"], "namespace": at(message, "action", "path"), "name": at(message, "action", "name"),
		"version": at(message, "action", "version"), "annotations": []object{{"key": "provide-api-key", "value": false}},
		"limits": at(timeless(c.t, withID(s.ActivationDocs, message["activationId"], "activationId")), "annotations", "limits"),
		"exec":   object{"kind": "python:3.10", "code": object{"attachmentName": "mem:" + base64.URLEncoding.EncodeToString([]byte(code))}},
	})
}

// replay sends one recorded message, and compares the ack and the record with the stock invoker's.
func (c cluster) replay(t *testing.T, m *member, s scenario, message object) {
	id := message["activationId"].(string)
	same := func(what string, got, want any) {
		t.Helper()
		if difference := differs(got, want); difference != "" {
			t.Errorf("%s%s", what, difference)
		}
	}
	c.send(m, message)
	ack := c.completion("0", id)
	stockDoc, stockResult := withID(s.ActivationDocs, id, "activationId"), withID(s.Acks, id, "response", "activationId")
	stockCompletion := withID(s.Acks, id, "activationId")
	if stockCompletion == nil {
		stockCompletion = stockResult
	}
	equal(t, "the ack's transid", ack.Transid, stockCompletion["transid"])
	equal(t, "isSystemError", ack.IsSystemError, stockCompletion["isSystemError"])
	equal(t, "the ack's instance", slices.Sorted(maps.Keys(ack.Instance)), slices.Sorted(maps.Keys(stockCompletion["instance"].(object))))
	// Where the stock invoker lost an oversized result, ours is to be what it stored.
	if stockResult == nil && message["blocking"] == true {
		lost := maps.Clone(stockDoc)
		for _, key := range []string{"_id", "_rev", "entityType", "updated"} {
			delete(lost, key)
		}
		stockResult = object{"response": lost}
	}
	ourWords := func(doc object) object {
		// A real Python runtime refuses these results itself, in its own words.
		if s.name == "error-not-json" || s.name == "error-not-an-object" {
			doc["response"].(object)["result"] = object{"error": "stand-in runtime"}
		}
		return doc
	}
	if stockResult != nil {
		same("the ack's result", timeless(t, ack.Response), ourWords(timeless(t, stockResult["response"])))
	} else if ack.Response != nil || ack.ActivationID != id {
		t.Errorf("a non-blocking call got more than a completion: %+v", ack)
	}
	if stockDoc != nil {
		same("the record", timeless(t, c.record(stockDoc["namespace"].(string), id)), ourWords(timeless(t, stockDoc)))
	}
	if s.UserEvents == nil {
		return
	}
	var event object
	eventually(t, "the user event has come", func() bool {
		for _, text := range c.Seen("events") {
			if bytes.Contains(text, []byte(id)) {
				event = timeless(t, text)
			}
		}
		return event != nil
	})
	same("the user event", event, timeless(t, withID(s.UserEvents, id, "body", "activationId")))
}

func TestRecordedScenariosGiveTheStockInvokersAcksAndRecords(t *testing.T) {
	c := newCluster(t)
	stored := c.storeRecorded()
	certificate := must(rig.Certificate(filepath.Dir(dataDir)))
	keys := []string{"MDEyMzQ1Njc4OWFiY2RlZg==", "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY="}
	m := c.join("a", "--user-events", "--events-topic-prefix", c.Prefix, "--aes-128-key", keys[0], "--aes-256-key", keys[1],
		"--couchdb-url", rig.SecureCouchDBURL, "--couchdb-ca-file", certificate, "--kafka-ca-file", certificate,
		"--kafka-cert-file", certificate, "--kafka-key-file", certificate, "--kafka-sasl", "scram-sha-512",
		"--kafka-user", rig.User, "--kafka-password", rig.Password, "--kafka-brokers", rig.SecureKafkaAddress)

	var scenarios []scenario
	for _, path := range must(filepath.Glob("testdata/openwhisk/scenarios/*.json")) {
		scenarios = append(scenarios, loadScenario(t, strings.TrimSuffix(filepath.Base(path), ".json")))
	}
	// Later scenarios find the actions as earlier ones left them.
	slices.SortFunc(scenarios, func(a, b scenario) int {
		return cmp.Compare(a.UserEvents[0]["timestamp"].(json.Number), b.UserEvents[0]["timestamp"].(json.Number))
	})
	var ids []string
	records := 0
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			if why := notApplicable[s.name]; why != "" {
				t.Skip(why)
			}
			for _, message := range s.ActivationMessages {
				name := fmt.Sprint(at(message, "action", "path"), "/", at(message, "action", "name"))
				if revision, _ := message["revision"].(string); s.name == "error-action-deleted" {
					c.remove("large", stored[name])
				} else if revision > stored[name] {
					c.storeFor(s, message)
					stored[name] = revision
				}
				c.replay(t, m, s, message)
				if ids = append(ids, message["activationId"].(string)); len(s.ActivationDocs) > 0 {
					records++
				}
			}
		})
	}

	for _, id := range ids {
		equal(t, "acks of "+id, len(c.Acks("0", id)), 1)
	}
	var database struct {
		Count int `json:"doc_count"`
	}
	check(t, rig.Couch("GET", c.Prefix+"activations", nil, &database))
	equal(t, "stored records", database.Count, records)
	for line := range strings.Lines(m.stderr.String()) {
		secrets := append([]string{"exampleexample", rig.Password, "Ada", "from-caller", `"s3"`, "Basic "}, keys...)
		if !json.Valid([]byte(line)) || slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(line, secret) }) {
			t.Errorf("this log line is not JSON, or has a parameter or key: %s", line)
		}
	}
	_, metrics := m.get("/metrics")
	contains(t, "the metrics", metrics, `fireworks_activations_total{start="hot",status="success"} `, `fireworks_snapshots{type="base"} `,
		`fireworks_phase_seconds_count{phase="init",start="cold"} `, `fireworks_pool_vms{state="busy"} `, "fireworks_snapshot_bytes ")

	settings := map[string]string{}
	for _, topic := range must(kadm.NewClient(kafkaClient(t)).DescribeTopicConfigs(t.Context(), c.Prefix+"invoker0", c.Prefix+"fireworks-params-0")) {
		for _, setting := range topic.Configs {
			settings[strings.TrimPrefix(topic.Name, c.Prefix)+" "+setting.Key] = setting.MaybeValue()
		}
	}
	for key, want := range map[string]string{
		"invoker0 max.message.bytes": "1054644", "invoker0 retention.ms": "172800000",
		"fireworks-params-0 retention.ms": "120000", "fireworks-params-0 segment.ms": "60000",
	} {
		equal(t, key, settings[key], want)
	}
}
