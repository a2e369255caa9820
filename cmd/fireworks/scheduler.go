package main

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/pflag"

	"fireworks/cmd/internal/cli"
	"fireworks/invoker"
	"fireworks/invoker/openwhisk/fpc"
)

// schedulerSettings say which protocol an invoker speaks, and how it reaches the FPC scheduler's etcd.
type schedulerSettings struct {
	name                      string
	settings                  fpc.Settings
	caFile, certFile, keyFile string
}

func (s *schedulerSettings) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.name, "scheduler", "sharding", "what places the cluster's activations: sharding (the ShardingContainerPoolBalancer) or fpc")
	flags.StringSliceVar(&s.settings.Endpoints, "etcd-endpoints", []string{"127.0.0.1:2379"}, "with fpc: etcd's servers, as host:port or as URLs")
	flags.StringVar(&s.caFile, "etcd-ca-file", "", "PEM `file` of the authorities that sign etcd's certificates; it, a client certificate or an https URL means TLS")
	flags.StringVar(&s.certFile, "etcd-cert-file", "", "PEM `file` of a client certificate for etcd")
	flags.StringVar(&s.keyFile, "etcd-key-file", "", "PEM `file` of that certificate's key")
	flags.StringVar(&s.settings.User, "etcd-user", "", "user for etcd")
	flags.StringVar(&s.settings.Password, "etcd-password", "", "its password; set FIREWORKS_ETCD_PASSWORD to keep it off the command line")
	flags.StringVar(&s.settings.Cluster, "cluster-name", "whisk", "with fpc: the schedulers' whisk.cluster.name")
	flags.StringSliceVar(&s.settings.Tags, "tags", nil, "with fpc: what actions can ask for with the annotation invoker-resources")
	flags.StringSliceVar(&s.settings.DedicatedNamespaces, "dedicated-namespaces", nil, "with fpc: the only namespaces whose calls come here")
}

// fpc returns nil for the sharding balancer.
func (s *schedulerSettings) fpc(pool invoker.PoolConfig) (_ *fpc.Settings, err error) {
	settings := s.settings
	switch name := strings.ToLower(strings.TrimSpace(s.name)); {
	case name == "sharding" && len(settings.Tags)+len(settings.DedicatedNamespaces) > 0:
		return nil, errors.New("--tags and --dedicated-namespaces need --scheduler fpc, since the sharding balancer ignores them")
	case name == "sharding":
		return nil, nil
	case name != "fpc":
		return nil, fmt.Errorf("unknown --scheduler %q: use sharding or fpc", s.name)
	}
	settings.PauseAfter, settings.KeepPaused = pool.Grace, pool.IdleTimeout
	settings.Tags, settings.DedicatedNamespaces, settings.Endpoints = trimmed(settings.Tags), trimmed(settings.DedicatedNamespaces), trimmed(settings.Endpoints)
	secure := s.caFile+s.certFile+s.keyFile != ""
	for at, text := range settings.Endpoints {
		if !strings.Contains(text, "://") {
			text = "//" + text
		}
		endpoint, err := url.Parse(text)
		if err != nil || endpoint.Hostname() == "" || endpoint.Port() == "" {
			return nil, errors.New("--etcd-endpoints must be like etcd:2379 or https://etcd:2379")
		}
		settings.Endpoints[at], secure = endpoint.Host, secure || endpoint.Scheme == "https"
	}
	if secure {
		settings.TLS, err = cli.Identifying("--etcd", s.caFile, s.certFile, s.keyFile)
	}
	return &settings, err
}

func trimmed(texts []string) (kept []string) {
	for _, text := range texts {
		if text = strings.TrimSpace(text); text != "" {
			kept = append(kept, text)
		}
	}
	return kept
}
