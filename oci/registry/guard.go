package registry

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"fireworks/oci/internal/fault"
)

var (
	// notPublic has the ranges that netns-setup refuses to guests, those kept for documentation, and their like in IPv6.
	notPublic = prefixes(
		"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24",
		"192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",
		"2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20")
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
)

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// isPublic is false for the host's own addresses too.
func isPublic(address netip.Addr, own []netip.Addr) bool {
	address = address.WithZone("").Unmap()
	if nat64.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	inside := slices.ContainsFunc(notPublic, func(p netip.Prefix) bool { return p.Contains(address) })
	return !inside && !slices.Contains(own, address) && (address.Is4() || globalIPv6.Contains(address))
}

func ownAddresses() ([]netip.Addr, error) {
	assigned, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, each := range assigned {
		if prefix, err := netip.ParsePrefix(each.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, err
}

var errPlainHTTP = errors.New("plain HTTP is only for a listed registry on loopback")

// A guard makes every connection, so it sees those for redirects and tokens too.
type guard struct {
	listed map[string]bool // by host:port, as a URL spells it
	proxy  func(*url.URL) (*url.URL, error)
}

// parseHost splits HOST[:PORT].
func parseHost(text string) (host, port string, err error) {
	parsed, err := url.Parse("//" + text)
	if err != nil || parsed.Host != text || parsed.Hostname() == "" || strings.ContainsAny(text, "*,") ||
		strings.Contains(parsed.Hostname(), ":") && text[0] != '[' {
		return "", "", errors.New("give HOST or HOST:PORT, with no scheme, path or wildcard")
	}
	if number, err := strconv.ParseUint(parsed.Port(), 10, 16); parsed.Port() != "" && (err != nil || number == 0) {
		return "", "", errors.New("a port is a number from 1 to 65535")
	}
	return strings.ToLower(parsed.Hostname()), parsed.Port(), nil
}

// endpoints returns what HOST[:PORT] stands for. A host alone does not open its other ports, where other services are.
func endpoints(text string) ([]string, error) {
	host, port, err := parseHost(text)
	if err != nil {
		return nil, err
	}
	if port != "" {
		return []string{net.JoinHostPort(host, port)}, nil
	}
	return []string{net.JoinHostPort(host, "443"), net.JoinHostPort(host, "80")}, nil
}

func (g *guard) lists(endpoint string) bool { return g.listed[strings.ToLower(endpoint)] }

// judge decides on one address that an endpoint's name has led to.
func (g *guard) judge(endpoint string, address netip.Addr, plain bool) error {
	if !g.lists(endpoint) {
		own, err := ownAddresses()
		if err != nil {
			return fmt.Errorf("list this host's addresses: %w", err)
		}
		if !isPublic(address, own) {
			return fault.New("The address of %s is not public, so it is used only if --allow-registry lists it.",
				fault.Quote(strings.TrimSuffix(endpoint, ":443")))
		}
	}
	if plain && (!g.lists(endpoint) || !address.Unmap().IsLoopback()) {
		return errPlainHTTP
	}
	return nil
}

const dialTimeout = 10 * time.Second

// dial judges each address just before it connects, so a name that answers differently each time gains nothing.
func (g *guard) dial(ctx context.Context, endpoint string, plain bool) (net.Conn, error) {
	if !plain {
		proxy, err := g.proxy(&url.URL{Scheme: "https", Host: endpoint})
		if err != nil {
			return nil, err
		}
		if proxy != nil {
			return g.dialThrough(ctx, proxy, endpoint)
		}
	}
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		parsed, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return g.judge(endpoint, parsed.Addr(), plain)
	}}
	conn, err := dialer.DialContext(ctx, "tcp", endpoint)
	if errors.Is(err, errPlainHTTP) {
		return nil, errPlainHTTP // As a net.OpError it would pass for a host that cannot be reached.
	}
	return conn, err
}
