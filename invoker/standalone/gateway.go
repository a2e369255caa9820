package standalone

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"fireworks/invoker/standalone/store"
)

const (
	// gatewayPrefix is followed by a namespace, and then by the path of one of its routes.
	gatewayPrefix = "/api/"
	// restVersion stands in that place in the paths of the REST API.
	restVersion = "v1"
	// anySegment is a path parameter in a template.
	anySegment = "{}"
)

// An api is a namespace's routes under one base path, as they are stored.
type api struct {
	routing
	BasePath string          `json:"basePath"`
	Title    string          `json:"title"`
	Swagger  json.RawMessage `json:"swagger"`
}

// routing is the part of an api that requests need.
type routing struct {
	Routes []apiRoute `json:"routes"`
	// CORS lets every site's scripts call the routes, or none. Without it, that is left to the actions.
	CORS *bool `json:"cors,omitempty"`
}

// An apiRoute leads from a method and a path to a web action.
type apiRoute struct {
	Method string `json:"method"`
	// Template has the segments of the base path and the path.
	Template []string `json:"template"`
	// Target is the path of the web action's URL.
	Target       string `json:"target"`
	TargetMethod string `json:"targetMethod"`
	// PassPath gives the action all of the path that was asked for, and not only what follows the template.
	PassPath bool              `json:"passPath,omitempty"`
	Headers  map[string]string `json:"headers,omitempty"`

	// cors is its API's.
	cors *bool
}

func segmentsOf(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

func cleanBasePath(path string) string { return "/" + strings.Join(segmentsOf(path), "/") }

func isDots(segment string) bool { return segment == "." || segment == ".." }

// begins reports whether a path begins as a template says.
func begins(path, template []string) bool {
	return len(path) >= len(template) &&
		slices.EqualFunc(path[:len(template)], template, func(got, want string) bool { return got == want || want == anySegment })
}

// compareFit is positive if a fits better than b, of two templates that a path begins with: it is longer, or it has text
// where b has its first parameter.
func compareFit(a, b []string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), slices.CompareFunc(a, b, func(x, y string) int {
		if x == y {
			return 0
		} else if y == anySegment {
			return 1
		}
		return -1
	}))
}

func isGatewayPath(escapedPath string) bool {
	rest, is := strings.CutPrefix(escapedPath, gatewayPrefix)
	namespace, _, _ := strings.Cut(rest, "/")
	return is && namespace != restVersion && namespace != ""
}

// routesAt returns the routes, one for each method, whose template fits a path best.
func (s *Server) routesAt(namespace string, path []string) (best []apiRoute, err error) {
	err = s.store.View(func(tx store.Tx) error {
		for _, basePath := range tx.BasePaths(namespace) {
			if !begins(path, segmentsOf(basePath)) {
				continue
			}
			var a routing
			if err := tx.API(namespace, basePath, &a); err != nil {
				return err
			}
			for _, r := range a.Routes {
				switch r.cors = a.CORS; {
				case !begins(path, r.Template):
				case best == nil || compareFit(r.Template, best[0].Template) > 0:
					best = []apiRoute{r}
				case slices.Equal(r.Template, best[0].Template):
					best = append(best, r)
				}
			}
		}
		return nil
	})
	if err == nil && best == nil {
		err = store.ErrNotFound
	}
	return best, err
}

// callRoute does what OpenWhisk's API gateway does, but calls the web action directly: no route makes a request of its own.
func (s *Server) callRoute(c *call) (reply, error) {
	asked := c.request.URL.EscapedPath()
	escaped := segmentsOf(strings.TrimPrefix(asked, gatewayPrefix))
	plain := make([]string, len(escaped))
	for i, segment := range escaped {
		plain[i], _ = url.PathUnescape(segment) // EscapedPath is well-formed.
	}
	// An action could take a path with dots for one that its route does not cover.
	if checkName(plain[0]) != nil || slices.ContainsFunc(plain, isDots) {
		return reply{}, store.ErrNotFound
	}
	routes, err := s.routesAt(plain[0], plain[1:])
	if err != nil {
		return reply{}, err
	}
	at := slices.IndexFunc(routes, func(r apiRoute) bool { return r.Method == c.request.Method })
	r := routes[max(at, 0)]
	if r.cors != nil {
		defer c.setCORS(*r.cors)
		if *r.cors && c.request.Method == http.MethodOptions {
			c.allowAskedHeaders()
			return ok(nil)
		}
	}
	if at < 0 {
		return reply{}, refuse(http.StatusNotFound, "This path has no route for %s.", c.request.Method)
	}

	rest := escaped[1:]
	if !r.PassPath {
		rest = rest[len(r.Template):]
	}
	if strings.HasSuffix(asked, "/") {
		rest = append(rest, "")
	}
	web, err := parseWebRoute(strings.Join(slices.Insert(rest, 0, strings.TrimSuffix(r.Target, "/")), "/"))
	if err != nil {
		return reply{}, err
	}
	forwarded := c.request.Clone(c.request.Context())
	forwarded.Method = r.TargetMethod
	forwarded.Header.Set("X-Forwarded-Url", c.site()+c.request.URL.RequestURI())
	for header, value := range r.Headers {
		forwarded.Header.Set(header, value)
	}
	c.request = forwarded
	return s.runWebAction(c, web)
}

// setCORS overrules what the action has said.
func (c *call) setCORS(enabled bool) {
	if !enabled {
		for _, name := range []string{"Allow-Origin", "Allow-Methods", "Allow-Headers", "Allow-Credentials", "Expose-Headers", "Max-Age"} {
			c.header.Del("Access-Control-" + name)
		}
		return
	}
	c.header.Set("Access-Control-Allow-Origin", cmp.Or(c.request.Header.Get("Origin"), "*"))
	c.header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, DELETE, PATCH, HEAD, OPTIONS")
	c.header.Set("Access-Control-Allow-Credentials", "true")
	c.header.Add("Vary", "Origin")
}

// site is the scheme and host by which the caller knows this server, which may be a proxy's.
func (c *call) site() string {
	scheme := "http"
	if c.request.TLS != nil || c.request.Header.Get("X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	return scheme + "://" + cmp.Or(c.request.Header.Get("X-Forwarded-Host"), c.request.Host)
}
