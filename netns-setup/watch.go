package netsetup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// watchRules puts our rules back when something else removes them, as reloading a firewall does. The kernel announces
// changes only for iptables' nft back end, and costs nothing in between.
func (n *Network) watchRules() (stop func(), err error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_NETFILTER)
	if err != nil {
		return nil, fmt.Errorf("watch the host's rules: %w", err)
	}
	changes := os.NewFile(uintptr(fd), "nftables")
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: 1 << (unix.NFNLGRP_NFTABLES - 1)}); err != nil {
		return nil, errors.Join(fmt.Errorf("watch the host's rules: %w", err), changes.Close())
	}
	watching, cancel := context.WithCancel(context.Background())
	changed, done := make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(changed)
		for buffer := make([]byte, 64<<10); ; {
			if _, err := changes.Read(buffer); err != nil && !errors.Is(err, unix.ENOBUFS) {
				return
			}
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}()
	go func() {
		defer close(done)
		for range changed {
			if n.firewall.hooked() {
				continue
			}
			n.config.Log.Error("the guests' firewall rules were removed, and are being put back")
			for err := n.reinstall(watching); err != nil && watching.Err() == nil; err = n.reinstall(watching) {
				n.config.Log.Error("could not put the guests' rules back", "error", err)
				time.Sleep(time.Second)
			}
		}
	}()
	return func() { cancel(); changes.Close(); <-done }, nil
}

func (n *Network) reinstall(ctx context.Context) error {
	n.guard.mu.Lock()
	defer n.guard.mu.Unlock()
	return n.firewall.install(ctx, n.config, n.guard.denied)
}
