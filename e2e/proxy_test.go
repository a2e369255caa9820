package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"fireworks/e2e/testbed"
	"fireworks/internal/wire"
	netsetup "fireworks/netns-setup"
)

const (
	viaHost    = "http://198.18.0.1:3128/"
	whoami     = ":" + testbed.WebPort + "/whoami"
	apiWhoami  = "http://198.18.0.1:3233/whoami"
	noSuchName = "no such host"
)

// admitted is a peer in a slot that has been given to a tenant. egress is the annotation's value, if it is not empty.
func admitted(t *testing.T, network *netsetup.Network, owner, caller, egress string) *peer {
	p, tenant := newPeer(), netsetup.Tenant{Owner: owner, Caller: caller}
	hangUp(p.restore(t, network, false))
	if egress != "" {
		tenant.Egress = must(netsetup.ParseHostList([]byte(egress)))
	}
	check(t, p.slot.Admit(t.Context(), tenant))
	return p
}

func (p *peer) dialContext(_ context.Context, network, address string) (conn net.Conn, err error) {
	err = p.Do(func() (err error) { conn, err = net.DialTimeout(network, address, patience); return err })
	return conn, err
}

// get returns the status and the body, or "refused". The URL's host must be an address.
func (p *peer) get(url string) string {
	client := http.Client{Transport: &http.Transport{DialContext: p.dialContext, DisableKeepAlives: true}, Timeout: patience}
	response, err := client.Get(url)
	if err != nil {
		return "refused"
	}
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(must(io.ReadAll(response.Body)))))
}

func (p *peer) lookUp(name, network string) string {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return p.dialContext(ctx, network, wire.GatewayIP+":53")
	}}
	addresses, err := resolver.LookupHost(context.Background(), name+".")
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		return failure.Err
	}
	return strings.Join(addresses, " ")
}

func (p *peer) notes() string { return logTime.ReplaceAllString(string(p.slot.TakeNotes()), "") }

// run has a program of this machine use the peer's network.
func (p *peer) run(t *testing.T, env []string, argv ...string) string {
	if _, err := exec.LookPath(argv[0]); err != nil {
		t.Skipf("%s is not installed", argv[0])
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env = append(env, "PATH="+os.Getenv("PATH"))
	var output []byte
	if err := p.Do(func() (err error) { output, err = cmd.CombinedOutput(); return err }); err != nil {
		return fmt.Sprint(err, ": ", string(output))
	}
	return string(output)
}

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func serveSite(t *testing.T, handler http.HandlerFunc) (site *testbed.Site, certificateFile string) {
	site, certificateFile = must(world.ServeSite(handler)), filepath.Join(t.TempDir(), "site.pem")
	t.Cleanup(site.Close)
	check(t, os.WriteFile(certificateFile, []byte(site.Certificate), 0o600))
	return site, certificateFile
}

// servePlain starts an HTTP server on all the addresses outside, and returns its port.
func servePlain(t *testing.T, handler http.HandlerFunc) string {
	var listener net.Listener
	check(t, world.Outside(func() (err error) { listener, err = net.Listen("tcp4", ":0"); return err }))
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func TestTheProxyReachesWhatAGuestReachesAndNothingElse(t *testing.T) {
	checkForLeaks(t)
	const web, rewritten, denied = ":" + testbed.WebPort, "203.0.113.77", "203.0.113.78"
	for address, to := range map[string]string{rewritten: testbed.PrivateIP, denied: testbed.PublicIP} {
		rule := " PREROUTING -d " + address + " -j DNAT --to-destination " + to
		shell("iptables -t nat -A" + rule)
		t.Cleanup(func() { shell("iptables -t nat -D" + rule) })
	}
	redirect := func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.RawQuery, http.StatusFound) }
	redirector, service := servePlain(t, redirect), ":"+servePlain(t, world.Web.ServeHTTP)
	network, log, _ := openNetwork(t, netsetup.Config{
		AllowEgress: prefixes(testbed.AllowedIP+"/32", "198.18.0.0/15", "169.0.0.0/8"), DenyEgress: prefixes(denied + "/32"),
		Grants: []netsetup.Grant{{Namespace: "system", Service: testbed.PublicIP + service}, {Namespace: "system", Service: testbed.PrivateIP + service, Shared: true}},
	})
	check(t, network.DenyServices(t.Context(), []string{testbed.PublicName + service}))
	for _, c := range []struct {
		owner, caller     string
		platforms, shared bool
	}{{"system", "system", true, true}, {"system", "other", false, true}, {"other", "system", false, false}, {"other", "other", false, false}} {
		p := admitted(t, network, c.owner, c.caller, "")
		open := map[string]bool{
			testbed.PublicIP + web: true, testbed.AllowedIP + web: true, testbed.PublicIP + service: c.platforms, testbed.PrivateIP + service: c.shared,
			testbed.PrivateIP + web: false, testbed.LinkLocalIP + web: false, testbed.HostIP + web: false, rewritten + web: false, denied + web: false,
		}
		for _, hostEnd := range strings.Fields(shell(`ip -o -4 address | awk '$2 ~ /^fwks/ { sub("/.*", "", $4); print $4 }'`)) {
			open[hostEnd+web] = false
		}
		for address, want := range open {
			url := "http://" + address + "/whoami"
			for _, way := range []string{"", viaHost, viaHost + "http://" + testbed.PublicName + ":" + redirector + "/?"} {
				equal(t, fmt.Sprint(c, " reaches ", way, url), p.get(way+url) == "200 "+testbed.HostIP, want)
			}
		}
		p.close()
	}
	contains(t, "the server's log", log.String(), "vm=proxy to=")

	// The host itself listens on this port, at all of its addresses.
	p := admitted(t, network, "other", "other", "")
	defer p.close()
	for _, host := range []string{testbed.PrivateName, "127.0.0.1", "0.0.0.0"} {
		want := "the request to " + host + web + " failed: the connection was refused, by the server or by the operator's egress rules"
		equal(t, host, []string{p.get(viaHost + "http://" + host + whoami), p.notes()}, []string{"502 " + want, "stderr: fireworks: " + want + "\n"})
	}
	for host, why := range map[string]string{"[::1]": "no host name or IPv4 address", "127.1": "no host name or IPv4 address", "unknown.test": "has no IPv4 address"} {
		contains(t, host, p.get(viaHost+"http://"+host+whoami), "502 ", why)
	}
	site, _ := serveSite(t, redirect)
	contains(t, "a site that no authority vouches for", p.get(viaHost+"https://"+testbed.PublicName+":"+site.Port), "502 ", "unknown authority")
}

func TestTheProxyKeepsAConnectionForTheNextVMOfTheSameOwnerAndCaller(t *testing.T) {
	checkForLeaks(t)
	port := servePlain(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) })
	network, _, _ := openNetwork(t, netsetup.Config{})
	var seen []string
	for _, tenant := range [][2]string{{"a", "a"}, {"a", "b"}, {"b", "a"}, {"b", "b"}, {"a", "a"}} {
		p := admitted(t, network, tenant[0], tenant[1], "")
		seen = append(seen, p.get(viaHost+"http://"+testbed.PublicName+":"+port))
		p.close()
	}
	equal(t, fmt.Sprint("the connections in ", seen), []any{len(map[string]bool{seen[0]: true, seen[1]: true, seen[2]: true, seen[3]: true}), seen[4]}, []any{4, seen[0]})
}

func TestAListOfHostsLeavesASlotNoOtherWayOut(t *testing.T) {
	checkForLeaks(t)
	network, _, _ := openNetwork(t, netsetup.Config{APIAddress: "127.0.0.1:" + testbed.WebPort})
	const reached, listed, unlisted = "200 " + testbed.HostIP, "listed." + testbed.PublicName, "unlisted." + testbed.PublicName
	// Its namespace has a connection to a host that it may not reach.
	free := admitted(t, network, "a", "a", "")
	equal(t, "a guest without a list", free.get(viaHost+"http://"+testbed.PublicName+whoami), reached)
	free.close()

	p := admitted(t, network, "a", "a", `["`+listed+`", "`+testbed.PrivateName+`"]`)
	link := shell(`ip -o link | grep -o 'fwks[0-9-]*' | tail -1`)
	sent := func() string { return shell("ip -s link show " + link + " | sed -n 4p") }
	before := sent()
	equal(t, "a listed host", []string{p.get(viaHost + "http://" + listed + whoami), p.lookUp(listed, "udp"), p.notes()}, []string{reached, testbed.PublicIP, ""})
	for _, c := range []struct {
		try        func() string
		want, note string
	}{
		{func() string { return p.get("http://" + testbed.PublicIP + whoami) }, "refused", "refused a direct connection to " + publicWeb},
		{func() string { return p.get(viaHost + "http://" + testbed.PublicName + whoami) }, "403 ", `"public.test": fireworks-egress does not list it`},
		{func() string { return p.get(viaHost + "http://" + testbed.PublicIP + whoami) }, "403 ", `"203.0.113.10": fireworks-egress does not list it`},
		{func() string { return p.get(viaHost + "https://" + unlisted) }, "403 ", `refused a connection to "` + unlisted},
		{func() string { return p.get(viaHost + "http://" + testbed.PrivateName + whoami) }, "502 ", "the operator's egress rules"},
		{func() string { return p.lookUp(unlisted, "udp") }, noSuchName, `refused a look-up of "` + unlisted},
		{func() string { return p.lookUp(unlisted, "tcp") }, "", "refused a look-up over TCP"},
		{func() string { return p.get(apiWhoami) }, "refused", "does not list __OW_API_HOST"},
		{func() string { return p.get(viaHost + apiWhoami) }, "403 ", "does not list __OW_API_HOST"},
	} {
		contains(t, "the answer for "+c.note, c.try(), c.want)
		contains(t, "the action's log", p.notes(), c.note)
	}
	// The slot answers these with ICMP, to the source that they claim.
	must(p.Shell("ip address add " + testbed.PublicIP + "/32 dev eth0"))
	check(t, p.Do(func() error {
		for _, source := range []string{wire.GuestIP, testbed.PublicIP} {
			conn := must(net.DialUDP("udp4", &net.UDPAddr{IP: net.ParseIP(source)}, &net.UDPAddr{IP: net.ParseIP(testbed.AllowedIP), Port: 53}))
			must(conn.Write([]byte("a secret")))
			conn.Close()
		}
		return nil
	}))
	// This follows them through the tap.
	equal(t, "a listed host", p.get(viaHost+"http://"+listed+whoami), reached)
	contains(t, "the action's log", p.notes(), "refused a direct connection to "+testbed.AllowedIP+":53")
	equal(t, "what has left the slot, and whether the name has", []any{sent(), world.WasLookedUp(unlisted), world.WasLookedUp(listed)}, []any{before, false, true})
	p.close()

	for list, want := range map[string][]bool{`[]`: {false, false, false, false, false}, `["__OW_API_HOST"]`: {false, false, false, true, true}, "": {true, true, true, true, true}} {
		p := admitted(t, network, "a", "a", list)
		equal(t, "what is reached with "+list, []bool{
			p.get("http://"+testbed.PublicIP+whoami) == reached, p.get(viaHost+"http://"+listed+whoami) == reached, p.lookUp(listed, "udp") == testbed.PublicIP,
			p.get(apiWhoami) == "200 127.0.0.1", p.get(viaHost+apiWhoami) == "200 127.0.0.1",
		}, want)
		p.close()
	}
}

func TestARequestToTheAPIHostThroughTheProxyCountsAsACallOfIt(t *testing.T) {
	checkForLeaks(t)
	var p atomic.Pointer[peer]
	report := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, p.Load().slot.CallsAPI()) }
	api := httptest.NewServer(http.HandlerFunc(report))
	defer api.Close()
	network, _, _ := openNetwork(t, netsetup.Config{APIAddress: api.Listener.Addr().String()})
	p.Store(admitted(t, network, "a", "a", ""))
	defer p.Load().close()
	equal(t, "during another request", p.Load().get(viaHost+"http://"+testbed.PublicName+":"+servePlain(t, report)), "200 false")
	equal(t, "during that request", p.Load().get(viaHost+apiWhoami), "200 true")
	eventually(t, "the call has ended", func() bool { return !p.Load().slot.CallsAPI() })
}

func TestUnchangedClientsReachListedHostsThroughTheirVariables(t *testing.T) {
	checkForLeaks(t)
	site, certificate := serveSite(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") })
	network, _, _ := openNetwork(t, netsetup.Config{})
	p := admitted(t, network, "a", "a", `["*.public.test"]`)
	defer p.close()
	env := (&netsetup.HostList{}).Environment([]string{"SSL_CERT_FILE=" + certificate, "CURL_CA_BUNDLE=" + certificate})
	for _, argv := range [][]string{
		{"curl", "--silent"},
		{"python3", "-c", "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).read().decode(), end='')"},
	} {
		t.Run(argv[0], func(t *testing.T) {
			equal(t, "HTTPS", p.run(t, env, append(argv, "https://a.public.test:"+site.Port)...), "reached")
			equal(t, "HTTP", p.run(t, env, append(argv, "http://a.public.test"+whoami)...), testbed.HostIP)
			contains(t, "another host", p.run(t, env, append(argv, "https://public.test:"+site.Port)...), "exit status")
			equal(t, "the log", p.notes(), "stderr: fireworks: refused a connection to \"public.test\": fireworks-egress does not list it\n")
		})
	}
}

func TestTheModulesMoveBytesAndFilesWholeOrFail(t *testing.T) {
	checkForLeaks(t)
	port := servePlain(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/large":
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(strings.Repeat("0123456789", 300_000)))
		case "/short":
			w.Header().Set("Content-Length", "200000")
			fallthrough
		case "/cut":
			fmt.Fprint(w, strings.Repeat("x", 100_000))
			panic(http.ErrAbortHandler)
		case "/missing":
			http.Error(w, "gone", http.StatusNotFound)
		default:
			body := must(io.ReadAll(r.Body))
			fmt.Fprintf(w, "%s %s %s %s %d %d %.10s", r.Method, r.RequestURI, r.UserAgent(), r.Header.Get("X-Key"), r.ContentLength, len(body), body)
		}
	})
	network, _, _ := openNetwork(t, netsetup.Config{})
	p := admitted(t, network, "a", "a", `["public.test"]`)
	defer p.close()
	const want = `GET /a%20%C3%A9/../%2F?q=1 fireworks k 0 0 
POST / mine  2 2 é
PUT / fireworks  0 0 
PUT / fireworks  3000000 3000000 0123456789
POST / fireworks  3000000 3000000 0123456789
404 GET got 404 Not Found gone
403 refused a connection to "other.test": fireworks-egress does not list it
failed failed failed failed failed
file 3000000
`
	env := []string{"PYTHONPATH=../runtimes/python", "NODE_PATH=../runtimes/node", "PYTHONDONTWRITEBYTECODE=1", "PYTHONUTF8=1"}
	for program, script := range map[string]string{"python3": "testdata/transfers.py", "node": "testdata/transfers.js"} {
		t.Run(program, func(t *testing.T) {
			equal(t, "the output", p.run(t, env, program, script, "http://public.test:"+port, t.TempDir()), want)
		})
	}
}
