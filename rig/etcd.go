package rig

import (
	"context"
	"os/exec"
	"path/filepath"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const (
	// EtcdAddress is open to all, and SecureEtcdAddress wants TLS with a client certificate.
	EtcdAddress       = ServiceIP + ":2379"
	SecureEtcdAddress = ServiceIP + ":2389"
)

// StartEtcd starts a real etcd from a conda prefix, and returns a client for it too.
func StartEtcd(prefix, dir, certificate string) (*Service, *etcd.Client, error) {
	client, err := etcd.New(etcd.Config{Endpoints: []string{EtcdAddress}, Logger: zap.NewNop()})
	if err != nil {
		return nil, nil, err
	}
	urls := "http://" + EtcdAddress + ",https://" + SecureEtcdAddress
	s := &Service{
		name: "etcd", log: filepath.Join(dir, "etcd.log"),
		command: func() *exec.Cmd {
			return exec.Command(filepath.Join(prefix, "bin/etcd"), "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", urls, "--advertise-client-urls", urls,
				// Kubernetes' etcd has the usual address for peers.
				"--listen-peer-urls", "http://"+ServiceIP+":2380",
				"--cert-file", certificate, "--key-file", certificate, "--trusted-ca-file", certificate+".crt", "--client-cert-auth")
		},
		answers: func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			_, err := client.Get(ctx, "any")
			return err
		},
	}
	return s, client, s.Start()
}
