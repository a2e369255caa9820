package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"fireworks/e2e/testbed"
	"fireworks/internal/wire"
	"fireworks/invoker"
)

const reach = `
import socket, urllib.request
result = {}
for host in params["hosts"]:
    try:
        result[host] = urllib.request.urlopen(f"http://{host}/whoami", timeout=60).read().decode()
    except OSError as error:
        result[host] = type(error.reason).__name__`

func TestGuestsReachTheOutsideAndWhatIsAllowedAndNothingInside(t *testing.T) {
	s := serve(t, "--allow-egress", testbed.AllowedIP+"/24", "--allow-egress", "198.18.0.0/15", "--spares", "0")
	d := s.deploy(t, "reach", action{kind: python, code: testdata("eval.py"), annotations: object{"fireworks-snapshot": false}})
	vm := d.invoke(object{"code": ""}).VM

	// Another VM, whose slot the allowance above must not open.
	neighbour := s.deploy(t, "neighbour", action{kind: python, code: testdata("eval.py"), annotations: object{"fireworks-snapshot": false}})
	neighbour.answers(object{"code": ""}, object{})
	slots := strings.Fields(must(testbed.Shell(`ip -o -4 address | awk '$2 ~ /^fwks/ { sub("/.*", "", $4); print $4 }'`)))
	equal(t, "slots", len(slots), 2)

	web := ":" + testbed.WebPort
	want := object{
		testbed.PublicIP + web: testbed.HostIP, testbed.PublicName + web: testbed.HostIP, testbed.AllowedIP + web: testbed.HostIP,
		"unknown.test" + web: "gaierror", wire.GatewayIP + web: "ConnectionRefusedError",
	}
	refused := []string{testbed.PrivateIP + web, testbed.LinkLocalIP + web, testbed.HostIP + web}
	for _, hostEnd := range slots {
		refused = append(refused, hostEnd+web)
	}
	refused = append(refused, fmt.Sprint(netip.MustParseAddr(slots[1]).Next(), ":", wire.AgentPort))
	for _, address := range refused {
		want[address] = "ConnectionRefusedError"
	}
	d.answers(object{"code": reach, "hosts": slices.Collect(maps.Keys(want))}, want)
	for _, address := range refused {
		contains(t, "the server's log", s.stderr.String(), "vm="+vm+" to="+address)
	}

	// While it runs, the host still routes for nobody else, and keeps its own rules.
	contains(t, "the host's rules", must(testbed.Shell("iptables -S; iptables -t nat -S")),
		"-P FORWARD DROP", "-A INPUT -p tcp -m tcp --dport 1 -j DROP", "-A POSTROUTING -s 192.0.2.0/24 -j MASQUERADE", "-A FIREWORKS-GUARD -i uplink -j DROP")
}

func TestASecondInstanceLeavesTheFirstItsNetwork(t *testing.T) {
	s := serve(t)
	d := s.deploy(t, "first", action{kind: python, code: testdata("eval.py"), annotations: object{"fireworks-snapshot": false}})
	target := testbed.PublicIP + ":" + testbed.WebPort
	params, want := object{"code": reach, "hosts": []string{target}}, object{target: testbed.HostIP}
	d.answers(params, want)
	second := succeeds(t, "run", "testdata/eval.py", "-a", "fireworks-snapshot", "false", "-t", "300000",
		"-p", "code", reach, "-p", "hosts", `["`+target+`"]`)
	equal(t, "the second instance's answer", json.RawMessage(second.stdout.String()), want)
	d.answers(params, want)
}

func TestAnActionFetchesThroughTheHostAndIsHeldToItsListFromLoadingOn(t *testing.T) {
	site, certificate := serveSite(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") })
	t.Setenv("SSL_CERT_FILE", certificate)
	s, url := serveImages(t), "https://"+testbed.PublicName+":"+site.Port

	d := s.deploy(t, "listed", action{
		kind: python, code: testdata("egress.py"),
		annotations: object{"fireworks-egress": []string{testbed.PublicName}, "fireworks-warmup": object{"when": "warming"}, "fireworks-jit": false},
		parameters:  []object{{"key": "SITE", "value": url, "init": true}, {"key": "CERTIFICATE", "value": site.Certificate, "init": true}},
	}).snapshotted()
	held := object{"module": "reached", "client": "reached", "direct": "ConnectionRefusedError", "name": "gaierror"}
	r := d.answers(object{"when": "called"}, object{"loading": held, "warming": held, "called": held})
	equal(t, "the start", r.Start, invoker.Restore)
	for _, when := range []string{"loading", "warming", "called"} {
		name := when + "." + testbed.PublicName
		contains(t, "the log", r.lines(), `stderr: fireworks: refused a look-up of "`+name, "refused a direct connection to "+publicWeb)
		equal(t, "whether the resolver has heard of "+name, world.WasLookedUp(name), false)
	}

	// Its own module of that name is found first, and ours from outside its folder.
	r = s.deploy(t, "free", action{kind: node, annotations: unsnapshotted, code: zipOf(
		entry{name: "node_modules/fireworks-http/index.js", content: `exports.get = () => 'own';`},
		entry{name: "index.js", content: `exports.main = async ({ url }) => {
			require('fs').writeFileSync('/tmp/ours.mjs', 'export { get } from "fireworks-http";');
			const ours = await import('/tmp/ours.mjs');
			return [require('fireworks-http').get(), String(await ours.get(url)), process.env.HTTPS_PROXY ?? 'no variable'];
		};`},
	)}).answers(object{"url": url}, []string{"own", "reached", "no variable"})
	equal(t, "its log", r.lines(), "")

	d = s.deploy(t, "image", action{kind: blackbox, image: pushed("static"), annotations: object{"fireworks-egress": testbed.PublicName, "fireworks-snapshot": false}})
	equal(t, "a listed host", result[surroundings](t, d.invoke(object{"get": "http://" + testbed.PublicName + whoami})).Got, testbed.HostIP)
	contains(t, "the image's log", d.invoke(object{"get": "http://" + testbed.PublicIP + whoami}).lines(), "fireworks-egress does not list it")
}
