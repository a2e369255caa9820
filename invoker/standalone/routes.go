package standalone

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/keys"
	"fireworks/invoker/standalone/store"
)

// methods are those of one path.
type methods map[string]handler

const (
	get  = http.MethodGet
	put  = http.MethodPut
	post = http.MethodPost
	del  = http.MethodDelete
)

func (s *Server) route() {
	const namespace = "/api/v1/namespaces/{namespace}"
	action := methods{get: s.getAction, put: s.putAction, del: s.deleteAction, post: s.invokeAction}
	private := map[string]methods{
		namespace + "/actions/{name}":           action,
		namespace + "/actions/{package}/{name}": action,
		namespace + "/actions/{package}/{$}":    {get: s.listPackageActions},
		namespace + "/packages/{name}":          {get: s.getPackage, put: s.putPackage, del: s.deletePackage},
		namespace + "/triggers/{name}":          {get: s.getTrigger, put: s.putTrigger, del: s.deleteTrigger, post: s.fireTrigger},
		namespace + "/rules/{name}":             {get: s.getRule, put: s.putRule, del: s.deleteRule, post: s.switchRule},
		namespace + "/activations/{id}/{part}":  {get: s.getActivation},
	}
	// These are the same with a slash at the end.
	for path, h := range map[string]handler{
		"/api/v1/namespaces":            func(c *call) (reply, error) { return ok([]string{c.namespace}) },
		namespace + "/limits":           s.describeLimits,
		namespace + "/actions":          s.listActions,
		namespace + "/packages":         s.listPackages,
		namespace + "/triggers":         s.listTriggers,
		namespace + "/rules":            s.listRules,
		namespace + "/activations":      s.listActivations,
		namespace + "/activations/{id}": s.getActivation,
	} {
		private[path], private[path+"/{$}"] = methods{get: h}, methods{get: h}
	}

	// These may name another namespace. Their handlers reach it only through openPackage.
	sharing := map[string][]string{
		namespace + "/actions/{package}/{name}": {get, post},
		namespace + "/actions/{package}/{$}":    {get},
		namespace + "/packages/{name}":          {get},
		namespace + "/packages":                 {get},
		namespace + "/packages/{$}":             {get},
	}

	s.routes = http.NewServeMux()
	for path, m := range private {
		s.routes.Handle(path, s.serve(s.choose(m, func(c *call) error {
			err := s.authorize(c)
			if isForbidden(err) && slices.Contains(sharing[path], c.method()) && checkName(c.owner()) == nil {
				return nil
			}
			return err
		})))
	}
	for path, h := range map[string]handler{
		"/{$}": s.describeServer, "/api/v1": describeAPI, "/api/v1/{$}": describeAPI, "/healthz": s.health, "/ping": s.ping,
	} {
		s.routes.Handle(path, s.serve(s.choose(methods{get: h}, func(*call) error { return nil })))
	}
	const invokers, swagger = "separate invokers: ask /healthz", "Swagger pages"
	for path, err := range map[string]error{
		"/invokers": lacking(invokers), "/invokers/": lacking(invokers),
		"/api/v1/api-docs": lacking(swagger), "/api/v1/docs": lacking(swagger), "/": store.ErrNotFound,
	} {
		s.routes.Handle(path, s.serve(func(*call) (reply, error) { return reply{}, err }))
	}
}

// notInPaths matches what a URL's path may not hold, and what browsers and curl send all the same, such as |.
var notInPaths = regexp.MustCompile(`[^\w.~!$&'()*+,;=:@\[\]%/-]+`)

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// With one of those in it, net/url would escape the whole path anew from its decoded form, and %2F would become a slash.
	r.URL.RawPath = notInPaths.ReplaceAllStringFunc(r.URL.RawPath, url.PathEscape)
	// The mux would redirect a path that is not clean, and the end of a web action's path is the action's business.
	if strings.HasPrefix(r.URL.EscapedPath(), webPrefix) {
		s.serve(s.callWebAction).ServeHTTP(w, r)
		return
	}
	if isGatewayPath(r.URL.EscapedPath()) {
		s.serve(s.callRoute).ServeHTTP(w, r)
		return
	}
	s.routes.ServeHTTP(w, r)
}

// validTransaction is the form in which a caller may choose the ID that its request has in logs and in actions.
var validTransaction = regexp.MustCompile(`^[\w.-]{1,128}$`)

func (s *Server) serve(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := &call{origin: origin{transaction: r.Header.Get("X-Request-ID"), received: time.Now()}, request: r, header: w.Header(), config: &s.config, memory: &s.memory}
		defer c.close()
		c.parent = s.config.Tracer.ParentInHeader(r.Header)
		if !validTransaction.MatchString(c.transaction) {
			c.transaction = whisk.NewID()
		}
		c.header.Set("X-Request-ID", c.transaction)
		answer, err := c.handle(h)
		if err == nil {
			err = c.send(w, answer)
		}
		if err == nil {
			return
		}
		refused := s.explain(err, c.transaction)
		if errors.Is(err, errCutShort) {
			panic(http.ErrAbortHandler)
		}
		c.close()
		c.discardBody()
		_ = c.send(w, reply{refused.status, map[string]string{"code": c.transaction, "error": refused.text}}) // All text can be encoded.
	}
}

func (c *call) allowBrowsers(methods string) {
	c.header.Set("Access-Control-Allow-Origin", "*")
	c.header.Set("Access-Control-Allow-Headers", "Authorization, Origin, X-Requested-With, Content-Type, Accept, User-Agent")
	c.header.Set("Access-Control-Allow-Methods", methods)
}

func (c *call) wrongMethod(allowed string) error {
	c.header.Set("Allow", allowed)
	return refuse(http.StatusMethodNotAllowed, "HTTP method not allowed, supported methods: %s", allowed)
}

// method is the request's, with HEAD as GET.
func (c *call) method() string {
	if c.request.Method == http.MethodHead {
		return get
	}
	return c.request.Method
}

// choose returns a handler that passes the calls that admit lets in to their method's.
func (s *Server) choose(m methods, admit func(*call) error) handler {
	return func(c *call) (reply, error) {
		c.allowBrowsers("GET, DELETE, POST, PUT, HEAD")
		if s.ctx.Err() != nil {
			return reply{}, errUnavailable
		}
		method := c.method()
		if method == http.MethodOptions {
			return ok(nil)
		}
		if err := admit(c); err != nil {
			return reply{}, err
		}
		if m[method] == nil {
			return reply{}, c.wrongMethod(strings.Join(slices.Sorted(maps.Keys(m)), ", "))
		}
		return m[method](c)
	}
}

// authenticate returns whose key the request has.
func (s *Server) authenticate(r *http.Request) (user, error) {
	id, secret, given := r.BasicAuth()
	if !given {
		return user{}, refuse(http.StatusUnauthorized, "The resource requires authentication, which was not supplied with the request")
	}
	namespace, err := s.keys.Owner(id, secret)
	if errors.Is(err, keys.ErrUnknown) {
		return user{}, refuse(http.StatusUnauthorized, "The supplied authentication is invalid")
	}
	return user{namespace, id + ":" + secret}, err
}

func (s *Server) authorize(c *call) (err error) {
	if c.user, err = s.authenticate(c.request); err != nil {
		c.header.Set("WWW-Authenticate", `Basic realm="OpenWhisk secure realm",charset=UTF-8`)
		return err
	}
	if asked := c.request.PathValue("namespace"); asked != "" {
		return c.owns(asked)
	}
	return nil
}
