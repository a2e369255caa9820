package platform

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"fireworks/cmd/internal/cli"
	netsetup "fireworks/netns-setup"
	passer "fireworks/param-passer"
)

// kafkaSettings say how to reach the brokers and log in.
type kafkaSettings struct {
	brokers                   []string
	replication               int16
	tls                       bool
	caFile, certFile, keyFile string
	sasl, user, password      string
}

func (k *kafkaSettings) addFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&k.brokers, "kafka-brokers", []string{"127.0.0.1:9092"}, "Kafka brokers, as host:port")
	flags.Int16Var(&k.replication, "kafka-replication", 1, "replicas of the topics that this process creates")
	flags.BoolVar(&k.tls, "kafka-tls", false, "speak TLS to Kafka; any of the three files implies it")
	flags.StringVar(&k.caFile, "kafka-ca-file", "", "PEM `file` of the authorities that sign Kafka's certificates (default: the system's)")
	flags.StringVar(&k.certFile, "kafka-cert-file", "", "PEM `file` of a client certificate for Kafka")
	flags.StringVar(&k.keyFile, "kafka-key-file", "", "PEM `file` of that certificate's key")
	flags.StringVar(&k.sasl, "kafka-sasl", "", "plain, scram-sha-256 or scram-sha-512")
	flags.StringVar(&k.user, "kafka-user", "", "user for --kafka-sasl")
	flags.StringVar(&k.password, "kafka-password", "", "password for --kafka-sasl; set FIREWORKS_KAFKA_PASSWORD to keep it off the command line")
}

func (k *kafkaSettings) seeds() (brokers []string) {
	for _, broker := range k.brokers {
		if broker = strings.TrimSpace(broker); !strings.Contains(broker, ":") {
			broker += ":9092"
		}
		brokers = append(brokers, broker)
	}
	return brokers
}

func (k *kafkaSettings) options() ([]kgo.Opt, error) {
	options := []kgo.Opt{kgo.SeedBrokers(k.seeds()...), kgo.ClientID("fireworks")}
	if k.tls || k.caFile+k.certFile+k.keyFile != "" {
		config, err := cli.Identifying("--kafka", k.caFile, k.certFile, k.keyFile)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(config))
	}
	switch login := (scram.Auth{User: k.user, Pass: k.password}); strings.ToLower(k.sasl) {
	case "":
	case "plain":
		options = append(options, kgo.SASL(plain.Auth{User: k.user, Pass: k.password}.AsMechanism()))
	case "scram-sha-256":
		options = append(options, kgo.SASL(login.AsSha256Mechanism()))
	case "scram-sha-512":
		options = append(options, kgo.SASL(login.AsSha512Mechanism()))
	default:
		return nil, fmt.Errorf("unknown --kafka-sasl %q: use plain, scram-sha-256 or scram-sha-512", k.sasl)
	}
	// Each user appends options of its own.
	return options[:len(options):len(options)], nil
}

// guard keeps guests from the brokers that carry their parameters, and follows changes to those until stop is called.
func (k *kafkaSettings) guard(ctx context.Context, kafka *passer.Kafka, network *netsetup.Network, log *slog.Logger) (stop func() error, err error) {
	deny := func(ctx context.Context) error {
		brokers, _ := kafka.Brokers(ctx) // While Kafka is away, those that were denied stay so.
		return network.DenyServices(ctx, append(brokers, k.seeds()...))
	}
	if err := deny(ctx); err != nil {
		return nil, err
	}
	following, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-following.Done():
				return
			case <-time.After(30 * time.Second):
			}
			if err := deny(following); err != nil {
				log.Error("could not update the guests' rules", "error", err)
			}
		}
	}()
	return func() error { cancel(); <-done; return nil }, nil
}
