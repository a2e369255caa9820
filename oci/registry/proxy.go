package registry

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"fireworks/oci/internal/fault"
)

// dialThrough connects through a proxy. The proxy is given a name only if that is listed. Otherwise it gets an address that
// has been judged here, since its own lookup could get another answer. http.Transport's Proxy always passes the name.
func (g *guard) dialThrough(ctx context.Context, proxy *url.URL, endpoint string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*dialTimeout)
	defer cancel()
	if g.lists(endpoint) {
		return tunnel(ctx, proxy, endpoint, endpoint)
	}
	host, port, err := net.SplitHostPort(endpoint)
	if err != nil {
		return nil, err
	}
	shown := fault.Quote(strings.TrimSuffix(endpoint, ":443"))
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, fault.Registry("The address of %s cannot be found, and the proxy looks up only names that --allow-registry lists.", shown)
	}
	for _, address := range addresses[:min(len(addresses), 4)] {
		if err = g.judge(endpoint, address, false); err != nil {
			continue
		}
		var conn net.Conn
		if conn, err = tunnel(ctx, proxy, net.JoinHostPort(address.Unmap().String(), port), endpoint); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// tunnel asks the proxy for a connection to target, which is endpoint or an address of it.
func tunnel(ctx context.Context, proxy *url.URL, target, endpoint string) (net.Conn, error) {
	var conn net.Conn
	var err error
	switch proxy.Scheme {
	case "http":
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "80")))
	case "https":
		conn, err = new(tls.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), "443")))
	default:
		return nil, fault.Registry("The invoker's HTTPS_PROXY does not start with http:// or https://.")
	}
	if err != nil {
		return nil, fault.Registry("The proxy that the invoker's HTTPS_PROXY names cannot be reached.")
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if proxy.User != nil {
		password, _ := proxy.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)))
	}
	var response *http.Response
	if err = request.Write(conn); err == nil {
		// In TLS the client speaks first, so the buffer cannot take anything that follows the response.
		response, err = http.ReadResponse(bufio.NewReader(io.LimitReader(conn, 64<<10)), request)
	}
	if stop() && err == nil && response.StatusCode == http.StatusOK {
		return conn, nil
	}
	conn.Close()
	shown := fault.Quote(strings.TrimSuffix(endpoint, ":443"))
	if target != endpoint {
		return nil, fault.Registry("The proxy did not connect to the address of %s, and it is given only names that --allow-registry lists.", shown)
	}
	return nil, fault.Registry("The proxy did not connect to %s.", shown)
}
