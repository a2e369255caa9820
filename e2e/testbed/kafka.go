package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaAddress is not on the loopback, so that the tests reach it from inside the emulated host as well.
const (
	kafkaIP      = "10.97.0.1"
	KafkaAddress = kafkaIP + ":9092"
)

const kafkaProperties = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:9093
listeners=PLAINTEXT://` + KafkaAddress + `,CONTROLLER://127.0.0.1:9093
controller.listener.names=CONTROLLER
offsets.topic.replication.factor=1
auto.create.topics.enable=false
broker.session.timeout.ms=120000
log.dirs=%s
`

// StartKafka starts a real broker from the jars in a folder. It ends with the tests' PID namespace.
func StartKafka(jars, dir string) error {
	properties := filepath.Join(dir, "kafka.properties")
	if err := os.WriteFile(properties, fmt.Appendf(nil, kafkaProperties, filepath.Join(dir, "kafka")), 0o600); err != nil {
		return err
	}
	if _, err := Shell("ip address add " + kafkaIP + "/32 dev lo"); err != nil {
		return err
	}
	java := func(args ...string) *exec.Cmd {
		return exec.Command("java", append([]string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(jars, "*")}, args...)...)
	}
	format := java("kafka.tools.StorageTool", "format", "--cluster-id", "ZmlyZXdvcmtzLXRlc3RzMA", "--config", properties)
	if output, err := format.CombinedOutput(); err != nil {
		return fmt.Errorf("format Kafka's storage: %w: %s", err, output)
	}
	if err := java("kafka.Kafka", properties).Start(); err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(KafkaAddress))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for err = client.Ping(ctx); err != nil && ctx.Err() == nil; err = client.Ping(ctx) {
		time.Sleep(200 * time.Millisecond)
	}
	if err != nil {
		return fmt.Errorf("wait for Kafka: %w", err)
	}
	return nil
}
