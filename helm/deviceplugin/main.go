// Command deviceplugin hands /dev/net/tun and /dev/kvm to one pod of a Kubernetes node. A volume cannot do that: the
// container's device cgroup refuses to open them unless the container is privileged or a device plugin names them.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	kubelet "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

const (
	// kvmEntry shows that the node has KVM, to a container that has none of the node's devices.
	kvmEntry        = "/sys/class/misc/kvm"
	pollInterval    = time.Second
	registerTimeout = 30 * time.Second
)

func main() {
	resource := flag.String("resource", "", "name of the extended resource to offer")
	kvm := flag.Bool("kvm", true, "hand out /dev/kvm as well as /dev/net/tun")
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()

	p := &plugin{resource: *resource, paths: []string{"/dev/net/tun"}}
	if *kvm {
		if _, err := os.Stat(kvmEntry); err != nil {
			slog.Error("this node has no KVM: load its module, or change the chart's nodeSelector", "error", err)
			os.Exit(1)
		}
		p.paths = append(p.paths, "/dev/kvm")
	}
	for ctx.Err() == nil {
		if err := p.serve(ctx); err != nil && ctx.Err() == nil {
			slog.Error("offer the devices", "error", err)
			os.Exit(1)
		}
	}
}

type plugin struct {
	kubelet.UnimplementedDevicePluginServer
	resource string
	paths    []string
}

// serve returns when its socket is gone, which is how a restarted kubelet asks its plugins to register again.
func (p *plugin) serve(ctx context.Context) error {
	socket := filepath.Join(kubelet.DevicePluginPath, fmt.Sprintf("fireworks-%.8x.sock", sha256.Sum256([]byte(p.resource))))
	if err := os.Remove(socket); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	kubelet.RegisterDevicePluginServer(server, p)
	go func() { _ = server.Serve(listener) }() // It ends only with Stop.
	defer server.Stop()
	if err := p.register(ctx, filepath.Base(socket)); err != nil {
		return fmt.Errorf("register with the kubelet: %w", err)
	}
	slog.Info("offering devices", "resource", p.resource, "paths", p.paths)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pollInterval):
			if _, err := os.Stat(socket); errors.Is(err, os.ErrNotExist) {
				return nil
			}
		}
	}
}

func (p *plugin) register(ctx context.Context, endpoint string) error {
	conn, err := grpc.NewClient("unix://"+kubelet.KubeletSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, registerTimeout)
	defer cancel()
	request := &kubelet.RegisterRequest{Version: kubelet.Version, Endpoint: endpoint, ResourceName: p.resource}
	_, err = kubelet.NewRegistrationClient(conn).Register(ctx, request, grpc.WaitForReady(true))
	return err
}

func (p *plugin) GetDevicePluginOptions(context.Context, *kubelet.Empty) (*kubelet.DevicePluginOptions, error) {
	return &kubelet.DevicePluginOptions{}, nil
}

// ListAndWatch offers one unit, so that no other pod can have the devices from us while the invoker does.
func (p *plugin) ListAndWatch(_ *kubelet.Empty, stream kubelet.DevicePlugin_ListAndWatchServer) error {
	if err := stream.Send(&kubelet.ListAndWatchResponse{Devices: []*kubelet.Device{{ID: "0", Health: kubelet.Healthy}}}); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (p *plugin) Allocate(_ context.Context, request *kubelet.AllocateRequest) (*kubelet.AllocateResponse, error) {
	grant := &kubelet.ContainerAllocateResponse{}
	for _, path := range p.paths {
		// The jailer makes nodes of its own for both devices, hence the m.
		grant.Devices = append(grant.Devices, &kubelet.DeviceSpec{HostPath: path, ContainerPath: path, Permissions: "rwm"})
	}
	response := &kubelet.AllocateResponse{}
	for range request.ContainerRequests {
		response.ContainerResponses = append(response.ContainerResponses, grant)
	}
	return response, nil
}
