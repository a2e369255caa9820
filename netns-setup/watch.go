package netsetup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// watch calls react after the kernel has announced a change that matters, until stop is called. Changes that come together
// get one call. It costs nothing in between.
func watch(protocol int, groups []int, matters func([]byte) bool, react func(context.Context)) (stop func(), err error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
	if err != nil {
		return nil, fmt.Errorf("watch the host's network: %w", err)
	}
	changes, address := os.NewFile(uintptr(fd), "netlink"), &unix.SockaddrNetlink{Family: unix.AF_NETLINK}
	for _, group := range groups {
		address.Groups |= 1 << (group - 1)
	}
	if err := unix.Bind(fd, address); err != nil {
		return nil, errors.Join(fmt.Errorf("watch the host's network: %w", err), changes.Close())
	}
	watching, cancel := context.WithCancel(context.Background())
	changed, done := make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(changed)
		for buffer := make([]byte, 64<<10); ; {
			// ENOBUFS means that announcements were lost.
			size, err := changes.Read(buffer)
			if err != nil && !errors.Is(err, unix.ENOBUFS) {
				return
			} else if err == nil && !matters(buffer[:size]) {
				continue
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
			react(watching)
		}
	}()
	return func() { cancel(); changes.Close(); <-done }, nil
}

// watchRules puts our rules back when something else removes them, as reloading a firewall does. The kernel announces
// changes only for iptables' nft back end.
func (n *Network) watchRules() (stop func(), err error) {
	known := n.warnOfObstacles(nil)
	return watch(unix.NETLINK_NETFILTER, []int{unix.NFNLGRP_NFTABLES}, func([]byte) bool { return true }, func(ctx context.Context) {
		if !n.firewall.hooked() {
			n.config.Log.Error("the guests' firewall rules were removed, and are being put back")
			n.insist(ctx, "could not put the guests' rules back", n.reinstall)
		}
		known = n.warnOfObstacles(known)
	})
}

// watchForwarding follows links that come, and others who turn the host's forwarding on or off.
func (n *Network) watchForwarding() (stop func(), err error) {
	return watch(unix.NETLINK_ROUTE, []int{unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV4_NETCONF}, concernsForwarding, func(ctx context.Context) {
		n.insist(ctx, "could not forward the guests' traffic", n.forward)
	})
}

func (n *Network) insist(ctx context.Context, complaint string, do func(context.Context) error) {
	for err := do(ctx); err != nil && ctx.Err() == nil; err = do(ctx) {
		n.config.Log.Error(complaint, "error", err)
		time.Sleep(time.Second)
	}
}

func (n *Network) reinstall(ctx context.Context) error {
	n.guard.mu.Lock()
	defer n.guard.mu.Unlock()
	n.guard.rules = ""
	return n.firewall.install(ctx, n.config, n.serviceRules())
}

func (n *Network) forward(ctx context.Context) error {
	return exclusively(ctx, n.firewall.forward)
}

// warnOfObstacles logs those that are not known yet, and returns all that there are.
func (n *Network) warnOfObstacles(known []Obstacle) []Obstacle {
	found, err := n.Obstacles()
	if err != nil {
		n.config.Log.Debug("could not read the host's nftables", "error", err)
		return known
	}
	for _, obstacle := range found {
		if !slices.Contains(known, obstacle) {
			n.config.Log.Warn("an nftables chain drops what the host forwards, so guests may reach nothing outside", "chain", obstacle.Chain, "fix", obstacle.Fix)
		}
	}
	return found
}
