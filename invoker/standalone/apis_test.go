package standalone

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"fireworks/invoker/standalone/keys"
)

const (
	createAPI = "POST /api/v1/web/whisk.system/apimgmt/createApi.http?accesstoken=any&spaceguid=guest"
	getAPI    = "GET /api/v1/web/whisk.system/apimgmt/getApi.http?accesstoken=any&spaceguid=guest"
	deleteAPI = "DELETE /api/v1/web/whisk.system/apimgmt/deleteApi.http?accesstoken=any&spaceguid=guest"
)

// routeTo takes what follows `wsk api create`, and gives the request's body. More is for the members of the action.
func routeTo(words string, more ...string) string {
	w := strings.Fields(words)
	parameters := []object{}
	for _, segment := range segmentsOf(w[1]) {
		parameters = append(parameters, object{"name": strings.Trim(segment, "{}"), "in": "path"})
	}
	return fmt.Sprintf(`{"apidoc":{"apiName":"shop","gatewayBasePath":%q,"gatewayPath":%q,"gatewayMethod":%q,"pathParameters":%s,"action":{%s}}}`,
		w[0], w[1], w[2], raw(parameters), strings.Join(append(more, fmt.Sprintf(`"namespace":"_","name":%q`, w[3])), ","))
}

func withWebActions(t *testing.T, names ...string) *fixture {
	f := open(t)
	for _, name := range names {
		f.action(name, pairs("annotations", `{"web-export":true}`))
	}
	return f
}

// reached says which action a stranger's request runs, and with what method and path, or else gives the status.
func (f *fixture) reached(line string) string {
	f.t.Helper()
	got := f.as("").send(line, "")
	for _, r := range f.take() {
		params := decode[object](string(r.Params))
		return strings.TrimSpace(fmt.Sprintln(r.Action.Name, params["__ow_method"], params["__ow_path"]))
	}
	return fmt.Sprint(got.Code)
}

type shownAPI struct {
	GwAPIURL string
	APIDoc   json.RawMessage
}

func (f *fixture) apis(query string) (shown []shownAPI) {
	f.t.Helper()
	for _, a := range decode[struct{ APIs []struct{ Value shownAPI } }](f.ok(getAPI+query, "")).APIs {
		shown = append(shown, a.Value)
	}
	return shown
}

func TestARequestTakesTheRouteThatFitsItBest(t *testing.T) {
	f := withWebActions(t, "a", "b", "c", "d")
	for _, words := range []string{
		"/club /books/{isbn} GET a", "/club /books/{id} DELETE b", "/club /books/new GET c", "/club /books/isbn GET d", "/club/books /{isbn}/cover GET b",
	} {
		f.ok(createAPI+"&responsetype=http", routeTo(words))
	}
	f.ok(createAPI, routeTo("/ /plain POST a"), `"gwApiUrl":"http://127.0.0.1:13233/api/guest"`)
	f.ok(createAPI, routeTo("/café / GET b"), `/api/guest/caf%C3%A9"`)
	for line, want := range map[string]string{
		"GET /api/guest/club/books/7":             "a get /club/books/7",
		"GET /api/guest/club/books/a%2Fb%20c/":    "a get /club/books/a%2Fb%20c/",
		"GET /api/guest/club/books/a|b%2Fcover":   "a get /club/books/a%7Cb%2Fcover",
		"GET /api/guest/club/books/é\xff%2F%25+;": "a get /club/books/%C3%A9%FF%2F%25+;",
		"GET /api/v1/web/guest/default/a/^%2F":    "a get /%5E%2F",
		"GET /api/guest/club/books/7/more":        "a get /club/books/7/more",
		"DELETE /api/guest/club/books/7":          "b delete /club/books/7",
		"GET /api/guest/club/books/new":           "c get /club/books/new",
		"GET /api/guest/club/books/isbn":          "d get /club/books/isbn",
		"GET /api/guest/club/books/7/cover":       "b get /club/books/7/cover",
		"POST /api/guest/plain":                   "a post",
		"POST /api/guest/plain/more":              "a post /more",
		"GET /api/guest/caf%C3%A9":                "b get",
		"DELETE /api/guest/club/books/new":        "404",
		"GET /api/guest/club/books":               "404",
		"GET /api/guest/club/books/7/%2e%2e/x":    "404",
		"POST /api/guest/plainer":                 "404",
		"POST /api/other/plain":                   "404",
		"GET /api/guest":                          "404",
		"GET /api/guest%2Fclub/books/7":           "404",
	} {
		same(t, line, f.reached(line), want)
	}
	f.ok(createAPI, routeTo("/ /plain POST c"))
	same(t, "a route that was made again", f.reached("POST /api/guest/plain"), "c post")
	f.action("c", pairs("annotations", `{"web-export":false}`))
	same(t, "a route to an action that is not exported", f.reached("POST /api/guest/plain"), "404")
}

func TestTheResponseTypeChoosesHowAResultIsSent(t *testing.T) {
	f := withWebActions(t, "return")
	for responseType, want := range map[string]string{
		"":     `200 application/json {"statusCode":201,"body":"<b>"}`,
		"http": "201 text/html; charset=UTF-8 <b>",
		"text": "200 text/plain; charset=UTF-8 <b>",
		"html": "200 text/html; charset=UTF-8 <b>",
		"svg":  "200 image/svg+xml <b>",
	} {
		f.ok(createAPI+"&responsetype="+responseType, routeTo("/a /b POST return"))
		got := f.as("").send("POST /api/guest/a/b", `{"value":{"statusCode":201,"body":"<b>"}}`, "Content-Type", jsonType)
		same(t, responseType, fmt.Sprint(got.Code, " ", got.Header().Get("Content-Type"), " ", got.Body), want)
	}
	f.expect(createAPI+"&responsetype=xml", routeTo("/a /b POST return"), http.StatusBadGateway, "response type 'xml'")
}

func TestARouteSendsTheSecretThatItWasMadeWith(t *testing.T) {
	f := open(t)
	for _, secret := range []string{`"open sesame"`, "9007199254740993"} {
		f.action("a", pairs("annotations", `{"web-export":true,"require-whisk-auth":`+secret+`}`))
		f.ok(createAPI, routeTo("/a /with GET a", `"secureKey":`+secret))
		f.ok(createAPI, routeTo("/a /without GET a"))
		same(t, "with "+secret, f.reached("GET /api/guest/a/with"), "a get")
		same(t, "without "+secret, f.reached("GET /api/guest/a/without"), "401")
	}
	f.action("a", pairs("annotations", `{"require-whisk-auth":true}`))
	f.ok(createAPI, routeTo("/a /with GET a", `"secureKey":true`, `"authkey":"`+f.key+`"`))
	same(t, "without a key", f.reached("GET /api/guest/a/with"), "401")
	f.ok("GET /api/guest/a/with", "", `"__ow_user":"guest"`, `"x-forwarded-url":"http://127.0.0.1:13233/api/guest/a/with"`)
}

func TestAPIsAreListedAndDeletedByBasePathOrName(t *testing.T) {
	f := withWebActions(t, "a")
	f.ok(getAPI, "", `{"apis":[]}`)
	f.ok(createAPI, routeTo("/one /x GET a"), `"title":"shop"`, `"operationId":"getX"`,
		`"x-openwhisk":{"action":"a","namespace":"guest","package":"","url":"http://127.0.0.1:13233/api/v1/web/guest/default/a.json"}`)
	f.ok(createAPI, routeTo("shop /x PUT a"), `"basePath":"/one"`)
	f.ok(createAPI, routeTo("/one/ /y GET p/a"), `"package":"p"`)
	f.ok(createAPI, routeTo("/two /x GET a"))
	for query, want := range map[string]string{
		"&limit=0": "one two", "&basepath=shop": "one two", "&basepath=/two": "two", "&limit=1": "one", "&skip=1&limit=30": "two", "&basepath=/on": "",
	} {
		var got []string
		for _, a := range f.apis(query) {
			got = append(got, strings.TrimPrefix(a.GwAPIURL, "http://127.0.0.1:13233/api/guest/"))
		}
		same(t, query, strings.Join(got, " "), want)
	}
	for query, want := range map[string]string{
		"": "basepath is required", "&basepath=shop": "give the base path", "&basepath=/three": "API '/three' does not exist",
		"&basepath=/one&relpath=/z": "path '/z' does not exist", "&basepath=/one&relpath=/y&operation=PUT": "operation 'put' does not exist",
		"&basepath=/one&operation=GET": "needs its relpath",
	} {
		f.expect(deleteAPI+query, "", http.StatusBadGateway, want)
	}
	f.ok(deleteAPI+"&basepath=/two", "")
	f.ok(deleteAPI+"&basepath=shop&relpath=/x&operation=GET", "")
	same(t, "what is left", f.reached("GET /api/guest/two/x")+f.reached("GET /api/guest/one/x")+f.reached("PUT /api/guest/one/x"), "404404a put")
	same(t, "the document has the deleted operation", strings.Contains(f.ok(getAPI, ""), "getX"), false)
	f.ok(deleteAPI+"&basepath=/one&relpath=/x", "")
	f.ok(deleteAPI+"&basepath=/one&relpath=/y&operation=GET", "")
	f.ok(getAPI, "", `{"apis":[]}`)
}

func TestANamespaceNeitherSeesNorTakesTheRoutesOfAnother(t *testing.T) {
	f := withWebActions(t, "a", "b")
	f.ok(createAPI, routeTo("/a /x GET a"))
	other := f.as(must(keys.In(f.config.DataDir).Create("gues")))
	other.ok(getAPI, "", `{"apis":[]}`)
	other.expect(deleteAPI+"&basepath=/a", "", http.StatusBadGateway, "does not exist")
	other.ok(createAPI, routeTo("/a /x GET b"), "/api/gues/a")
	other.ok(createAPI, routeTo("t/a /x GET b"), "/api/gues/t/a")
	same(t, "the first one's route", f.reached("GET /api/guest/a/x"), "a get")
	same(t, "the first one's APIs", len(f.apis("")), 1)
	for _, line := range []string{createAPI, getAPI, deleteAPI + "&basepath=/a"} {
		f.as("").expect(line, routeTo("/a /x GET b"), http.StatusUnauthorized)
	}
	f.as(must(keys.In(f.config.DataDir).Create("v1"))).expect(createAPI, routeTo("/a /x GET b"), http.StatusBadGateway, "REST API")
}

func TestRoutesOutlastTheServer(t *testing.T) {
	f := withWebActions(t, "a")
	f.ok(createAPI, routeTo("/a /x GET a"))
	before := f.apis("")
	must(0, f.Close())
	f = open(t, func(c *Config) { c.DataDir = f.config.DataDir })
	same(t, "the APIs", f.apis(""), before)
	same(t, "the route", f.reached("GET /api/guest/a/x"), "a get")
}

const sampleSwagger = `{
	"swagger": "2.0", "basePath": "/s", "info": {"title": "Sample", "version": "1"}, "security": [], "x-note": 1.50,
	"paths": {
		"/items/{id}": {"parameters": [{"name": "id", "in": "path"}], "get": {"operationId": "read"}, "put": {"operationId": "write"}},
		"/ping": {"get": {"operationId": "ping"}}
	},
	"x-gateway-configuration": {"cors": {"enabled": true}, "assembly": {"execute": [
		{"set-variable": {"actions": [{"set": "message.headers.X-Shop", "value": "north"}]}},
		{"operation-switch": {"otherwise": [], "case": [
			{"operations": ["read", "write"], "execute": [
				{"invoke": {"target-url": "https://cluster.test/api/v1/web/guest/default/a.http$(request.path)", "verb": "keep"}}]},
			{"operations": ["ping"], "execute": [{"invoke": {"target-url": "https://cluster.test/api/v1/web/guest/default/b.json", "verb": "post"}}]}
		]}}
	]}}
}`

// sampleWith is the body of `wsk api create --config-file`, after some replacements in the sample.
func sampleWith(changes ...string) string {
	return string(raw(object{"apidoc": object{"swagger": strings.NewReplacer(changes...).Replace(sampleSwagger)}}))
}

func TestASwaggerDocumentReplacesItsAPIAndCanBeEdited(t *testing.T) {
	f := withWebActions(t, "a", "b")
	f.ok(createAPI, routeTo("/s /old GET a"))
	f.ok(createAPI, sampleWith(), `"x-note":1.50`, `"action":"b"`)
	same(t, "the old route", f.reached("GET /api/guest/s/old"), "404")
	same(t, "a route that changes the verb", f.reached("GET /api/guest/s/ping"), "b post")
	same(t, "the header", strings.Contains(f.send("GET /api/guest/s/ping", "", "X-Shop", "south").Body.String(), `"x-shop":"north"`), true)
	f.take()

	f.ok(createAPI+"&responsetype=http", routeTo("/s /items/{id} GET b"))
	f.ok(deleteAPI+"&basepath=Sample&relpath=/ping", "")
	saved := f.apis("")
	f.ok(deleteAPI+"&basepath=/s", "")
	f.ok(createAPI, string(raw(object{"apidoc": object{"swagger": saved[0].APIDoc}})))
	same(t, "the API from what get gave", f.apis(""), saved)
	same(t, "the replaced operation", f.reached("GET /api/guest/s/items/1"), "b get /s/items/1")
	same(t, "the one that shared its case", f.reached("PUT /api/guest/s/items/1"), "a put /s/items/1")

	const invoke = `{"invoke":{"target-url":"/api/v1/web/guest/default/b"}}`
	for _, policy := range []string{invoke, `{"operation-switch":{"case":[{"operations":["misnamed"],"execute":[` + invoke + `]}]}}`} {
		f.ok(createAPI, `{"apidoc":{"swagger":{"basePath":"/s","info":{},"paths":{"/only":{"get":{"operationId":"only"}}},`+
			`"x-ibm-configuration":{"assembly":{"execute":[`+policy+`]}}}}}`)
		same(t, policy, f.reached("GET /api/guest/s/only"), "b get")
	}
}

func TestWhatTheGatewayWouldNotDoIsRefusedAndChangesNothing(t *testing.T) {
	f := open(t)
	f.ok(createAPI, sampleWith())
	f.ok(createAPI, routeTo("/ /t/ping GET a"))
	before := f.apis("")
	const top, target = `"security": []`, "https://cluster.test/api/v1/web/guest/default/b.json"
	for _, c := range [][3]string{
		{top, `"security": [{"key": []}]`, "enforce 'security'"},
		{top, `"securityDefinitions": {"key": {"type": "apiKey"}}`, "enforce 'securityDefinitions'"},
		{top, `"x-ibm-rate-limit": [{"rate": 1}]`, "enforce 'x-ibm-rate-limit'"},
		{top, `"x-gateway-rate-limit": [{"rate": 1}]`, "enforce 'x-gateway-rate-limit'"},
		{top, `"x-ibm-configuration": {"cors": {}}`, "enforce 'x-ibm-configuration'"},
		{top, `"x-long": "` + strings.Repeat("x", maxAPI) + `"`, "may take 1048576 bytes"},
		{`"operationId": "ping"`, `"operationId": "ping", "security": [{"key": []}]`, "GET /ping: fireworks standalone does not enforce"},
		{`"/ping": {`, `"/ping": {"x-gateway-rate-limit": [1], `, "enforce"},
		{`"/ping": {`, `"/ping": {"$ref": "other.json", `, "'$ref'"},
		{`"enabled": true`, `"enabled": true, "allow-origin": "a.test"`, "allow-origin"},
		{`"set-variable"`, `"jwt-validate"`, "jwt-validate"},
		{"message.headers.X-Shop", "message.body.shop", "cannot set"},
		{`"north"`, `"a\r\nb"`, "cannot set"},
		{target, "https://service.test/orders", "not a web action's"},
		{target, "https://service.test/?/api/v1/web/guest/default/b", "not a web action's"},
		{target, target + "?a=1", "not a web action's"},
		{target, "https://cluster.test/api/v1/web/../namespaces/_", "not a web action's"},
		{`"post"`, `"trace"`, "the verb 'trace'"},
		{`["ping"]`, `["pong"]`, "no target-url for the operationId 'ping'"},
		{`["ping"]`, `["ping", "read"]`, "two cases"},
		{"$(request.path)", "", "only with the response type http"},
		{`"name": "id"`, `"name": "other"`, "path parameter 'id'"},
		{"/items/{id}", "/items/{id}.json", "between two slashes"},
		{"/ping", "/ping?a=1", "cannot be in a path"},
		{`"/s"`, `"/{s}"`, "cannot have parameters"},
		{`"/s"`, `"/t"`, "two routes would answer GET /t/ping"},
		{`"basePath"`, `"base"`, "missing the basePath"},
		{`{"operationId": "ping"}`, "null", "is an object"},
		{"x-gateway-configuration", "x-other", "has no x-ibm-configuration"},
	} {
		f.expect(createAPI, sampleWith(c[0], c[1]), http.StatusBadGateway, "API creation failure", c[2])
	}
	f.expect(createAPI, routeTo("/s /items/{id} GET a"), http.StatusBadGateway, "response type http")
	f.expect(createAPI, routeTo("/s /x TRACE a"), http.StatusBadGateway, "gatewayMethod")
	f.expect(createAPI, routeTo("/s /x GET ../a"), http.StatusBadGateway, "full name")
	same(t, "the APIs", f.apis(""), before)
}

func TestAnAPISaysWhetherOtherSitesMayCallIt(t *testing.T) {
	f := withWebActions(t, "b")
	for setting, want := range map[string]string{
		`{"enabled": true}`:  "200 https://shop.test X-Mine, 200 https://shop.test true",
		`{"enabled": false}`: "404  , 200  ",
		`{}`:                 "404  , 200 * ",
	} {
		f.ok(createAPI, sampleWith(`{"enabled": true}`, setting))
		asked := f.send("OPTIONS /api/guest/s/ping", "", "Origin", "https://shop.test", "Access-Control-Request-Headers", "X-Mine")
		got := f.send("GET /api/guest/s/ping", "", "Origin", "https://shop.test")
		const allow = "Access-Control-Allow-"
		same(t, setting, fmt.Sprintf("%d %s %s, %d %s %s", asked.Code, asked.Header().Get(allow+"Origin"), asked.Header().Get(allow+"Headers"),
			got.Code, got.Header().Get(allow+"Origin"), got.Header().Get(allow+"Credentials")), want)
		same(t, "the activations", len(f.take()), 1)
	}
}
