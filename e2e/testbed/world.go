// Package testbed owns the world that the VM tests run in: stand-ins for the hosts that guests talk to and for a
// controller, and the sharing of tests between two runs.
package testbed

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// The stand-ins. All but HostIP belong to the namespace "outside", which forwards nothing and has no route to the slots.
const (
	HostIP      = "203.0.113.1"
	PublicIP    = "203.0.113.10"
	PrivateIP   = "10.99.0.10"
	AllowedIP   = "10.98.0.10"
	LinkLocalIP = "169.254.7.7"
	// PublicName and all names under it resolve to PublicIP, and PrivateName to PrivateIP.
	PublicName, PrivateName = "public.test", "private.test"
	// WebPort is open on every one of those addresses.
	WebPort = "8080"
)

// Shell runs a script and returns what it printed.
func Shell(script string) (string, error) {
	output, err := exec.Command("sh", "-euc", script).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", script, err, output)
	}
	return string(output), nil
}

// A World is the host's surroundings.
type World struct {
	// Web serves on the stand-ins' addresses and on the host's own.
	Web     *http.ServeMux
	outside Namespace
	// lookedUp has each name that the resolver has been asked for.
	lookedUp sync.Map
}

// NewWorld sets the host up as a strict one: it does not forward, its FORWARD policy is DROP, it has rules of its own,
// and it resolves through a stub on its loopback.
func NewWorld(dir string) (w *World, err error) {
	w = &World{Web: http.NewServeMux()}
	if w.outside, err = NewNamespace(); err != nil {
		return nil, err
	}
	resolvConf := filepath.Join(dir, "resolv.conf")
	if _, err := Shell(fmt.Sprintf(`
		ip link add uplink type veth peer name eth0 netns %s
		ip address add %s/24 dev uplink
		ip link set uplink up
		ip route add default via %s
		echo 0 >/proc/sys/net/ipv4/ip_forward
		iptables -P FORWARD DROP
		iptables -A INPUT -p tcp --dport 1 -j DROP
		iptables -t nat -A POSTROUTING -s 192.0.2.0/24 -j MASQUERADE
		echo nameserver 127.0.0.53 >%[4]s
		mount --bind %[4]s /etc/resolv.conf`, w.outside.Path(), HostIP, PublicIP, resolvConf)); err != nil {
		return nil, err
	}
	var outside net.Listener
	if err := w.Outside(func() (err error) {
		if _, err := Shell(fmt.Sprintf(`
			echo 0 >/proc/sys/net/ipv4/ip_forward
			for address in %s/24 %s/32 %s/32 %s/32; do ip address add $address dev eth0; done
			ip link set lo up
			ip link set eth0 up`, PublicIP, PrivateIP, AllowedIP, LinkLocalIP)); err != nil {
			return err
		}
		outside, err = net.Listen("tcp4", ":"+WebPort)
		return err
	}); err != nil {
		return nil, err
	}
	host, err := net.Listen("tcp4", ":"+WebPort)
	if err != nil {
		return nil, err
	}
	w.Web.HandleFunc("/whoami", func(rw http.ResponseWriter, r *http.Request) {
		ip, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprint(rw, ip)
	})
	for _, listener := range []net.Listener{outside, host} {
		go func() { _ = http.Serve(listener, w.Web) }()
	}
	return w, w.serveDNS()
}

// Outside runs a function in the stand-ins' namespace.
func (w *World) Outside(do func() error) error { return w.outside.Do(do) }

// WasLookedUp reports whether the resolver has ever been asked for a name.
func (w *World) WasLookedUp(name string) bool {
	_, found := w.lookedUp.Load(name)
	return found
}

func addressOf(name string) net.IP {
	if name == PrivateName {
		return net.ParseIP(PrivateIP)
	} else if strings.HasSuffix("."+name, "."+PublicName) {
		return net.ParseIP(PublicIP)
	}
	return nil
}

func (w *World) serveDNS() error {
	socket, err := net.ListenPacket("udp4", "127.0.0.53:53")
	if err != nil {
		return err
	}
	go func() {
		for buffer := make([]byte, 4096); ; {
			size, client, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			var m dnsmessage.Message
			if m.Unpack(buffer[:size]) != nil || len(m.Questions) != 1 {
				continue
			}
			m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
			q := m.Questions[0]
			name := strings.ToLower(strings.TrimSuffix(q.Name.String(), "."))
			if w.lookedUp.Store(name, true); addressOf(name) == nil {
				m.RCode = dnsmessage.RCodeNameError
			} else if q.Type == dnsmessage.TypeA {
				m.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
					Body:   &dnsmessage.AResource{A: [4]byte(addressOf(name).To4())},
				}}
			}
			if answer, err := m.Pack(); err == nil {
				_, _ = socket.WriteTo(answer, client)
			}
		}
	}()
	return nil
}
