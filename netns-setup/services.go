package netsetup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"fireworks/internal/wire"
)

const (
	// FewClients is what one guest may have open to a service that it needs only briefly. Each takes descriptors of ours.
	FewClients = 16
	// An action may wait for many others at once.
	apiClients, dnsQueries = 256, 64

	dialTimeout = 5 * time.Second
	// dnsTimeout is for each resolver, so that a second one is tried before the guest gives up.
	dnsTimeout = 2 * time.Second
)

// Serve answers the guest's TCP connections to an address of the slot, until the slot closes. A handler knows its
// client by the slot that it was given to, and the connection is closed when the handler returns.
func (s *Slot) Serve(ip string, port, maxClients int, handle func(context.Context, *net.TCPConn)) error {
	var listener net.Listener
	err := s.Do(func() (err error) {
		config := net.ListenConfig{KeepAlive: -1}
		config.SetMultipathTCP(false)
		listener, err = config.Listen(s.ctx, "tcp4", net.JoinHostPort(ip, fmt.Sprint(port)))
		return err
	})
	if err != nil {
		return err
	}
	stopListening := s.closeWithSlot(listener)
	s.serving.Go(func() {
		defer stopListening()
		for clients := make(chan struct{}, maxClients); ; {
			clients <- struct{}{}
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			s.serving.Go(func() {
				defer func() { <-clients }()
				// If the slot closes or we are killed, an orderly close would keep the namespace alive, waiting for the guest.
				guest := conn.(*net.TCPConn)
				_ = guest.SetLinger(0)
				stop := context.AfterFunc(s.ctx, func() { conn.Close() })
				handle(s.ctx, guest)
				if stop() {
					_ = guest.SetLinger(-1)
					conn.Close()
				}
			})
		}
	})
	return nil
}

// forwardServices offers DNS, the proxy and the API host at the gateway address. The host makes the onward connections, so a
// resolver or an API on its loopback works.
func (s *Slot) forwardServices() error {
	err := errors.Join(s.serveDNS(), s.Serve(wire.GatewayIP, proxyPort, proxyClients, s.serveProxy),
		s.Serve(wire.GatewayIP, 53, FewClients, func(ctx context.Context, guest *net.TCPConn) {
			if s.hostList() == nil {
				s.splice(ctx, guest, resolvers())
			} else {
				s.notes.add("refused a look-up over TCP: with fireworks-egress, DNS is over UDP only")
			}
		}))
	if api := s.network.config.APIAddress; api != "" {
		err = errors.Join(err, s.Serve(wire.GatewayIP, wire.APIPort, apiClients, func(ctx context.Context, guest *net.TCPConn) {
			if err := s.permit(apiAddress); err != nil {
				s.notes.add(err.Error())
				return
			}
			s.apiCalls.Add(1)
			defer s.apiCalls.Add(-1)
			s.splice(ctx, guest, []string{api})
		}))
	}
	return err
}

// CallsAPI reports whether the guest has a connection to the API host.
func (s *Slot) CallsAPI() bool { return s.apiCalls.Load() > 0 }

// splice joins the guest to the first target that answers.
func (s *Slot) splice(ctx context.Context, guest *net.TCPConn, targets []string) {
	for _, target := range targets {
		conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", target)
		if err != nil {
			continue
		}
		defer s.closeWithSlot(conn)()
		sent := make(chan struct{})
		go func() {
			defer close(sent)
			_, _ = io.Copy(conn, guest)
			_ = conn.(*net.TCPConn).CloseWrite()
		}()
		_, _ = io.Copy(guest, conn)
		_ = guest.CloseWrite()
		<-sent
		return
	}
}

func (s *Slot) serveDNS() error {
	var socket net.PacketConn
	if err := s.Do(func() (err error) { socket, err = net.ListenPacket("udp4", wire.GatewayIP+":53"); return err }); err != nil {
		return err
	}
	stopListening := s.closeWithSlot(socket)
	s.serving.Go(func() {
		defer stopListening()
		buffer := make([]byte, 4096)
		for queries := make(chan struct{}, dnsQueries); ; {
			queries <- struct{}{}
			size, guest, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			query := slices.Clone(buffer[:size])
			s.serving.Go(func() {
				defer func() { <-queries }()
				if answer := s.resolve(query); answer != nil {
					_, _ = socket.WriteTo(answer, guest)
				}
			})
		}
	})
	return nil
}

// resolve relays one query. When no resolver answers it says so, since silence would make the guest wait and retry.
func (s *Slot) resolve(query []byte) []byte {
	const headerLen, isResponse, serverFailure = 12, 0x80, 2
	if len(query) < headerLen {
		return nil
	} else if list := s.hostList(); list != nil {
		return s.resolveListed(query, list)
	}
	for _, resolver := range resolvers() {
		if answer, err := s.exchange(resolver, query); err == nil {
			return answer
		}
	}
	query[2], query[3] = query[2]|isResponse, serverFailure
	return query
}

func (s *Slot) exchange(resolver string, query []byte) ([]byte, error) {
	conn, err := net.Dial("udp", resolver)
	if err != nil {
		return nil, err
	}
	defer s.closeWithSlot(conn)()
	if _, err := conn.Write(query); err != nil {
		return nil, err
	}
	if err := conn.SetDeadline(time.Now().Add(dnsTimeout)); err != nil {
		return nil, err
	}
	answer := make([]byte, 4096)
	size, err := conn.Read(answer)
	return answer[:size], err
}

// resolvers reads the host's file each time, since a laptop's changes with its network.
func resolvers() (found []string) {
	content, _ := os.ReadFile("/etc/resolv.conf")
	for line := range strings.Lines(string(content)) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == "nameserver" {
			found = append(found, net.JoinHostPort(fields[1], "53"))
		}
	}
	return found
}
