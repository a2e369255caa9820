package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// KafkaAddress is open to all.
	KafkaAddress = ServiceIP + ":9092"
	// SecureKafkaAddress wants TLS with a client certificate, and then SASL with User and Password.
	SecureKafkaAddress = ServiceIP + ":9094"
	// User and Password log in to Kafka and to CouchDB.
	User, Password = "whisk", "made-up-password"
)

const kafkaProperties = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:9093
listeners=PLAINTEXT://` + KafkaAddress + `,SASL_SSL://` + SecureKafkaAddress + `,CONTROLLER://127.0.0.1:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
auto.create.topics.enable=false
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
broker.session.timeout.ms=120000
log.retention.check.interval.ms=5000
log.dirs=%[1]s
ssl.keystore.type=PEM
ssl.keystore.location=%[2]s
ssl.truststore.type=PEM
ssl.truststore.location=%[2]s.crt
listener.name.sasl_ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_` + User + `="` + Password + `";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
`

// StartKafka starts a real broker from the jars in a folder.
func StartKafka(jars, dir string) (*Service, error) {
	certificate, err := Certificate(dir)
	if err != nil {
		return nil, err
	}
	properties := filepath.Join(dir, "kafka.properties")
	if err := os.WriteFile(properties, fmt.Appendf(nil, kafkaProperties, filepath.Join(dir, "kafka"), certificate), 0o600); err != nil {
		return nil, err
	}
	java := func(args ...string) *exec.Cmd {
		return exec.Command("java", append([]string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", filepath.Join(jars, "*")}, args...)...)
	}
	login := "=[name=" + User + ",password=" + Password + "]"
	format := java("kafka.tools.StorageTool", "format", "--cluster-id", "ZmlyZXdvcmtzLXRlc3RzMA", "--config", properties,
		"--add-scram", "SCRAM-SHA-256"+login, "--add-scram", "SCRAM-SHA-512"+login)
	if output, err := format.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("format Kafka's storage: %w: %s", err, output)
	}
	s := &Service{
		name: "Kafka", log: filepath.Join(dir, "kafka.log"),
		command: func() *exec.Cmd { return java("kafka.Kafka", properties) },
		answers: func(ctx context.Context) error {
			client, err := kgo.NewClient(kgo.SeedBrokers(KafkaAddress))
			if err != nil {
				return err
			}
			defer client.Close()
			return client.Ping(ctx)
		},
	}
	return s, s.Start()
}
