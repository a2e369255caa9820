package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"fireworks/e2e/testbed"
	"fireworks/internal/whisk"
	"fireworks/rig"
)

// restrict leaves an invoker the rights that a strict cluster gives it, and returns the flags with which it logs in.
func (c cluster) restrict(admin *kadm.Client) []string {
	t, ctx := c.t, c.t.Context()
	check(t, must(admin.CreateTopics(ctx, 1, 1, nil, c.Prefix+"invoker0", c.Prefix+"fireworks-params-0")).Error())
	user := "User:" + rig.User
	for _, acls := range []*kadm.ACLBuilder{
		kadm.NewACLs().Clusters().Deny(user).DenyHosts("*").Operations(kadm.OpCreate, kadm.OpIdempotentWrite).ResourcePatternType(kadm.ACLPatternLiteral),
		kadm.NewACLs().Topics(c.Prefix).Allow(user).AllowHosts("*").Operations(kadm.OpRead, kadm.OpWrite, kadm.OpDescribeConfigs).ResourcePatternType(kadm.ACLPatternPrefixed),
	} {
		for _, created := range must(admin.CreateACLs(ctx, acls)) {
			check(t, created.Err)
		}
		t.Cleanup(func() { must(admin.DeleteACLs(context.WithoutCancel(ctx), acls)) })
	}
	check(t, rig.Couch("PUT", c.Prefix+"whisks/_design/rights", object{
		"validate_doc_update": `function (doc) { if (doc.ids) throw({forbidden: "read-only"}) }`,
	}, nil))
	certificate := must(rig.Certificate(filepath.Dir(dataDir)))
	return []string{
		"--kafka-brokers", rig.SecureKafkaAddress, "--kafka-ca-file", certificate, "--kafka-cert-file", certificate, "--kafka-key-file", certificate,
		"--kafka-sasl", "plain", "--kafka-user", rig.User, "--kafka-password", rig.Password,
	}
}

// storeInS3 stores an action as a controller with an S3 attachment store does, and returns the flags that lead there.
func (c cluster) storeInS3(name, code string) []string {
	t := c.t
	server, client, err := rig.StartS3("../.tools/s3", t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	check(t, client.MakeBucket(t.Context(), "code", minio.MakeBucketOptions{}))
	must(client.PutObject(t.Context(), "code", "ow/whiskentity/guest/"+name+"/an-id", strings.NewReader(code), int64(len(code)), minio.PutObjectOptions{}))
	must(c.Store(name, node, "", object{"exec": object{"kind": node, "code": object{"attachmentName": "s3:an-id"}}}))
	t.Setenv("AWS_ACCESS_KEY_ID", rig.User)
	t.Setenv("AWS_SECRET_ACCESS_KEY", rig.Password)
	return []string{"--s3-url", "http://" + rig.S3Address, "--s3-bucket", "code", "--s3-prefix", "ow"}
}

func TestAnInvokerFitsIntoAStrictClusterThatOverloadsIt(t *testing.T) {
	c := newCluster(t)
	admin := kadm.NewClient(must(kgo.NewClient(kgo.SeedBrokers(rig.KafkaAddress))))
	t.Cleanup(admin.Close)
	must(admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new(fmt.Sprint(2<<20 + 6068))}}, c.Prefix+"completed0"))
	s3Flags := c.storeInS3("far away", "function main() { return {from: 's3'} }")
	private, own := testbed.PrivateIP+":"+testbed.WebPort, testbed.AllowedIP+":"+testbed.WebPort
	m := c.join("a", append(append(c.restrict(admin), s3Flags...), "--memory", "700", "--queue-length", "2", "--grace", "1s", "--user-events", "--store-blocking-result-level", "STORE_FAILURES",
		"--share-service", "guest="+rig.CouchDBURL, "--share-service", "guest="+private, "--allow-service", "guest="+own)...)
	check(t, rig.Couch("GET", c.Prefix+"activations/fireworks:invoker-ids", nil, nil))
	revision := must(c.Store("fetch", node, fetcher, nil))
	long := must(c.Store("long", node, `function main() { return ['x'.repeat(1.5e6)] }`, nil))

	t.Run("the backlog stays in Kafka", func(t *testing.T) {
		b, ids := newBarrier(t), []string{}
		for range 8 {
			message, id := testbed.Message("fetch", revision, object{"urls": []string{b.url()}})
			c.send(m, message)
			ids = append(ids, id)
		}
		b.await(t, 2)
		time.Sleep(time.Second)
		committed, _ := must(admin.FetchOffsets(t.Context(), c.Prefix+"invoker0")).Lookup(c.Prefix+"invoker0", 0)
		equal(t, "the calls that run, and those that have been taken", []int64{int64(b.arrived.Load()), committed.At}, []int64{2, 4})
		b.open()
		for _, id := range ids {
			contains(t, "the result", string(c.completion("0", id).Response), `"statusCode":0`)
		}
		eventually(t, "the events have come, on the topic with the prefix", func() bool { return len(c.Seen("events")) == len(ids) })
		if rig.Couch("GET", c.Prefix+"activations/"+url.PathEscape("guest/"+ids[0]), nil, nil) == nil {
			t.Error("a blocking call's success has been stored")
		}
	})

	t.Run("an action that is too large is no system error", func(t *testing.T) {
		limits := whisk.DefaultLimits
		limits.MemoryMB = 1024
		activation := c.invoke(m, "huge", must(c.Store("huge", node, echo, object{"limits": limits})), nil)
		equal(t, "whether it is one", c.completion("0", activation.ID).IsSystemError, false)
		contains(t, "its record", string(c.record("guest", activation.ID)), "--memory is 700 MiB")
	})

	t.Run("the limit on payloads is the controllers'", func(t *testing.T) {
		response := c.invoke(m, "long", long, nil).Response
		equal(t, "the status and size", []int{int(response.Status), len(response.Result)}, []int{0, 1_500_004})
	})

	t.Run("code comes from S3", func(t *testing.T) {
		equal(t, "the result", c.invoke(m, "far away", "", nil).Response.Result, object{"from": "s3"})
		for want, flags := range map[string][]string{
			"0 of 4 stored actions": nil, "S3 answered 400 NoSuchBucket": {"--s3-bucket", "other"}, "S3 answered 404 NoSuchKey": {"--s3-prefix", "other"}, "no --s3-bucket": {"--s3-bucket", ""},
		} {
			doctor := newCommand(t, slices.Concat([]string{"doctor", "--cluster"}, c.databaseFlags(), s3Flags, flags)...)
			equal(t, "whether doctor passes", doctor.Run() == nil, flags == nil)
			contains(t, "its report", doctor.stdout.String(), want)
		}
	})

	t.Run("a service is open only to its namespace's actions", func(t *testing.T) {
		c.put("whisks", "team/fetch", object{"namespace": "team", "name": "fetch", "exec": object{"kind": node, "code": fetcher}})
		for _, row := range []struct{ owner, caller, want string }{
			{"guest", "guest", "open open open shut"}, {"guest", "team", "shut open shut shut"}, {"team", "guest", "shut shut shut shut"},
		} {
			message, id := testbed.Message("fetch", "", object{"urls": []string{rig.CouchDBURL, "http://" + private + "/whoami", "http://" + own + "/whoami", "http://" + rig.KafkaAddress}})
			message["action"], message["user"].(object)["namespace"] = object{"path": row.owner, "name": "fetch"}, object{"name": row.caller}
			var result struct{ Got []string }
			check(t, json.Unmarshal(c.call(m, message, id).Response.Result, &result))
			for at, got := range result.Got {
				result.Got[at] = map[bool]string{true: "shut", false: "open"}[got == "ECONNREFUSED"]
			}
			equal(t, "CouchDB, a shared service, an allowed one and Kafka for "+row.owner+"'s action, called by "+row.caller, strings.Join(result.Got, " "), row.want)
		}
		opened := func() bool { return strings.Contains(must(testbed.Shell("iptables -S")), testbed.PrivateIP) }
		equal(t, "whether a rule opens it", opened(), true)
		c.remove("fetch", revision)
		c.remove("long", long)
		var far struct {
			Rev string `json:"_rev"`
		}
		check(t, rig.Couch("GET", c.Prefix+"whisks/"+url.PathEscape("guest/far away"), nil, &far))
		c.remove("far away", far.Rev)
		eventually(t, "the rules have gone with their VMs", func() bool { return !opened() })
	})
	equal(t, "whether it is up", c.Up(m.id), true)
}
