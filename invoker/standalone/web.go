package standalone

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"fireworks/internal/whisk"
	"fireworks/invoker/standalone/keys"
	"fireworks/invoker/standalone/store"
)

const (
	webPrefix  = "/api/v1/web/"
	webMethods = "OPTIONS, GET, DELETE, POST, PUT, HEAD, PATCH"
)

var errNotAdmitted = refuse(http.StatusUnauthorized, "Authentication is possible but has failed or not yet been provided.")

// A webRoute is what a web action's URL says.
type webRoute struct {
	action name
	render renderer
	// rest is the path after the action's name, still escaped.
	rest string
}

func parseWebRoute(escapedPath string) (route webRoute, err error) {
	parts := strings.SplitN(strings.TrimPrefix(escapedPath, webPrefix), "/", 4)
	if len(parts) < 3 {
		return route, store.ErrNotFound
	} else if len(parts) == 4 {
		route.rest = "/" + parts[3]
	}
	for i, part := range parts[:3] {
		if parts[i], err = url.PathUnescape(part); err != nil {
			return route, store.ErrNotFound
		}
	}
	extension := path.Ext(parts[2])
	if route.render = renderers[extension]; route.render == nil {
		route.render = renderHTTP
	} else {
		parts[2] = strings.TrimSuffix(parts[2], extension)
	}
	if slices.ContainsFunc(parts[:3], func(part string) bool { return checkName(part) != nil }) {
		return route, store.ErrNotFound
	}
	route.action = name{parts[0], parts[2]}
	if parts[1] != defaultPackage {
		route.action.Path += "/" + parts[1]
	}
	return route, nil
}

// exported answers alike for all that is not exported, so that strangers learn nothing of what exists.
func exported(t *target, err error) (*target, error) {
	if missing(err) || isForbidden(err) || err == nil && !t.marked("web-export") {
		return nil, store.ErrNotFound
	}
	return t, err
}

func (s *Server) callWebAction(c *call) (reply, error) {
	if !slices.Contains(strings.Split(webMethods, ", "), c.request.Method) {
		return reply{}, c.wrongMethod(webMethods)
	}
	route, err := parseWebRoute(c.request.URL.EscapedPath())
	if err != nil {
		return reply{}, err
	} else if route.action.Path == apiManagement {
		return s.manageAPIs(c, route.action.Name)
	}
	return s.runWebAction(c, route)
}

// runWebAction runs an action as its owner, for a caller that needs no key.
func (s *Server) runWebAction(c *call, route webRoute) (_ reply, err error) {
	c.namespace = route.action.namespace()
	if c.key, err = s.keys.Key(c.namespace); errors.Is(err, keys.ErrUnknown) {
		return reply{}, store.ErrNotFound
	} else if err != nil {
		return reply{}, err
	}
	t, err := exported(s.find(c.namespace, route.action))
	if err != nil {
		return reply{}, err
	}
	preflight := c.request.Method == http.MethodOptions
	if !t.marked("web-custom-options") {
		c.allowBrowsers(webMethods)
		c.allowAskedHeaders()
		if preflight {
			return ok(nil)
		}
	}
	// A key that is not ours may be meant for the action, so its holder is a stranger like any other.
	caller, _ := s.authenticate(c.request)
	shut := func(t *target) bool {
		return !preflight && !admits(t.Annotations.Get("require-whisk-auth"), c.request, caller)
	}
	if shut(t) {
		return reply{}, errNotAdmitted
	}
	sent, err := c.receive(s.config.MaxPayload)
	if err != nil {
		return reply{}, err
	}
	// A caller has code brought into memory only once it is admitted and has sent all. The action may have changed by then.
	started, err := s.start(c.origin, route.action, sent.size(), func(t *target) (whisk.KeyValues, error) {
		if _, err := exported(t, nil); err != nil {
			return nil, err
		} else if shut(t) {
			return nil, errNotAdmitted
		}
		content, err := sent.take()
		if err != nil {
			return nil, err
		}
		return c.webParams(t, content, route.rest, caller)
	})
	if missing(err) {
		return reply{}, store.ErrNotFound
	} else if err != nil {
		return reply{}, err
	}
	a := c.await(started, maxWait)
	switch {
	case a == nil:
		return reply{}, refuse(http.StatusAccepted, "Response not yet ready.")
	case a.Response.Status == whisk.Success:
		return route.render(a.Response.Result, c.header)
	case a.Response.Status == whisk.ApplicationError:
		return route.render(member(a.Response.Result, "error"), c.header)
	}
	// What went wrong is for the owner, who finds it in the record.
	return reply{}, badRequest("There was an error processing your request.")
}

func (c *call) allowAskedHeaders() {
	if asked := c.request.Header.Get("Access-Control-Request-Headers"); asked != "" {
		c.header.Set("Access-Control-Allow-Headers", asked)
	}
}

// admits applies the annotation require-whisk-auth: true asks for any namespace's key, and text or a number is a secret.
func admits(required json.RawMessage, r *http.Request, caller user) bool {
	switch string(required) {
	case "", "false":
		return true
	case "true":
		return caller.namespace != ""
	}
	secret, usable := scalarText(required)
	sent := r.Header.Values("X-Require-Whisk-Auth")
	return usable && len(sent) > 0 && subtle.ConstantTimeCompare([]byte(sent[0]), []byte(secret)) == 1
}
