package standalone

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"fireworks/invoker/standalone/store"
)

// apiManagement is the package whose web actions `wsk api` calls on a cluster. Here the server answers in their place.
const apiManagement = systemNamespace + "/apimgmt"

// An apiRequest is the parameters of one of those actions. Clients also send a tenant and a token for the gateway, which are
// not read: the caller's key says whose APIs are meant.
type apiRequest struct {
	// BasePath may be an API's name instead.
	BasePath, RelPath, Operation, ResponseType string
	APIDoc                                     json.RawMessage
}

// An apiChange is a whole Swagger document, or one route to add.
type apiChange struct {
	Swagger                                              json.RawMessage
	APIName, GatewayBasePath, GatewayPath, GatewayMethod string
	PathParameters                                       json.RawMessage
	Action                                               struct {
		Namespace, Name string
		SecureKey       json.RawMessage
	}
}

func (s *Server) manageAPIs(c *call, action string) (_ reply, err error) {
	manage := map[string]func(*call, apiRequest) (reply, error){"createApi": s.createAPI, "getApi": s.listAPIs, "deleteApi": s.deleteAPI}[action]
	if manage == nil {
		return reply{}, store.ErrNotFound
	}
	if c.allowBrowsers(webMethods); c.request.Method == http.MethodOptions {
		return ok(nil)
	}
	if c.user, err = s.authenticate(c.request); err != nil {
		return reply{}, err
	}
	r := apiRequest{BasePath: c.query("basepath"), RelPath: c.query("relpath"), Operation: c.query("operation"), ResponseType: c.query("responsetype")}
	// A document comes as a string, in which its indentation and quotes take room.
	if err := c.decode(func() (body, error) { return c.receive(4 * maxAPI) }, &r); err != nil {
		return reply{}, err
	}
	return manage(c, r)
}

// creationFailure and deletionFailure have the status and the first words that a cluster's have.
func creationFailure(cause error) error {
	return refuse(http.StatusBadGateway, "API creation failure: %v", cause)
}

func deletionFailure(cause error) error {
	return refuse(http.StatusBadGateway, "API deletion failure: %v", cause)
}

// unquoted is for JSON that clients send either as it is or in a string.
func unquoted(value json.RawMessage) json.RawMessage {
	if text, is := asString(value); is {
		return []byte(text)
	}
	return value
}

// eachAPI visits the caller's API with a base path, those with a name, or all if neither is given.
func (u user) eachAPI(tx store.Tx, pathOrName string, visit func(*api) error) error {
	byPath := strings.HasPrefix(pathOrName, "/")
	for _, basePath := range tx.BasePaths(u.namespace) {
		if byPath && basePath != cleanBasePath(pathOrName) {
			continue
		}
		var a api
		err := tx.API(u.namespace, basePath, &a)
		if err == nil && (byPath || pathOrName == "" || a.Title == pathOrName) {
			err = visit(&a)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findAPI returns the document of the one API with that base path or name, or nil.
func (u user) findAPI(tx store.Tx, pathOrName string, failure func(error) error) (doc *swagger, err error) {
	err = u.eachAPI(tx, pathOrName, func(a *api) (err error) {
		if doc != nil {
			return failure(fmt.Errorf("both %s and %s have the name '%s': give the base path", doc.basePath, a.BasePath, pathOrName))
		}
		doc, err = parseSwagger(a.Swagger)
		return err
	})
	return doc, err
}

func (c *call) showAPI(a *api) object {
	address := c.site() + gatewayPrefix + url.PathEscape(c.namespace)
	for _, segment := range segmentsOf(a.BasePath) {
		address += "/" + url.PathEscape(segment)
	}
	return object{"namespace": c.namespace, "tenantId": c.namespace, "gwApiActivated": true, "gwApiUrl": address, "apidoc": a.Swagger}
}

func (s *Server) listAPIs(c *call, r apiRequest) (reply, error) {
	var skip, limit int
	for name, value := range map[string]*int{"skip": &skip, "limit": &limit} {
		var err error
		if *value, err = strconv.Atoi(cmp.Or(c.query(name), "0")); err != nil || *value < 0 {
			return reply{}, badQuery(name, "'%s' is not a count", c.query(name))
		}
	}
	list, seen := c.newBuffer(), 0
	if _, err := io.WriteString(list, `{"apis":[`); err != nil {
		return reply{}, err
	}
	if err := s.store.View(func(tx store.Tx) error {
		return c.eachAPI(tx, r.BasePath, func(a *api) (err error) {
			if seen++; seen <= skip || limit > 0 && seen-skip > limit {
				return nil
			} else if seen-skip > 1 {
				_, err = io.WriteString(list, ",")
			}
			return cmp.Or(err, writeJSON(list, object{"id": a.BasePath, "key": a.BasePath, "value": c.showAPI(a)}))
		})
	}); err != nil {
		return reply{}, err
	}
	_, err := io.WriteString(list, "]}")
	return reply{http.StatusOK, list}, err
}

func (s *Server) createAPI(c *call, r apiRequest) (reply, error) {
	var ch apiChange
	if c.namespace == restVersion {
		return reply{}, creationFailure(errors.New("the routes of a namespace named " + restVersion + " would hide the REST API"))
	} else if r.APIDoc == nil {
		return reply{}, creationFailure(errors.New("apidoc is required"))
	} else if err := decodeJSON(unquoted(r.APIDoc), &ch); err != nil {
		return reply{}, err
	}
	var a *api
	if err := s.store.Update(func(tx store.Tx) error {
		doc, err := c.changedSwagger(tx, ch, cmp.Or(r.ResponseType, "json"))
		if err != nil {
			return err
		}
		if a, err = doc.compile(); err != nil {
			return creationFailure(err)
		} else if len(a.Routes) == 0 {
			return creationFailure(errors.New("the Swagger document has no operations"))
		}
		return cmp.Or(tx.PutAPI(c.namespace, a.BasePath, a), c.checkRoutesDiffer(tx))
	}); err != nil {
		return reply{}, err
	}
	return ok(c.showAPI(a))
}

// changedSwagger returns the document that a change brings, or the one that it adds a route to.
func (c *call) changedSwagger(tx store.Tx, ch apiChange, responseType string) (*swagger, error) {
	if ch.Swagger != nil {
		text := unquoted(ch.Swagger)
		if ch.GatewayBasePath != "" {
			return nil, creationFailure(errors.New("swagger and gatewayBasePath cannot be given together"))
		} else if tooDeep(text) {
			return nil, malformed(errTooDeep)
		}
		doc, err := parseSwagger(text)
		if err != nil {
			return nil, creationFailure(err)
		}
		return doc, nil
	}
	policies, err := c.routePolicies(ch, responseType)
	if err != nil {
		return nil, creationFailure(err)
	}
	// A name that no API has is taken for a base path without its slash.
	basePath := cleanBasePath(ch.GatewayBasePath)
	doc, err := c.findAPI(tx, ch.GatewayBasePath, creationFailure)
	if doc == nil && err == nil {
		doc, err = c.findAPI(tx, basePath, creationFailure)
	}
	if err != nil {
		return nil, err
	} else if doc == nil {
		doc = newSwagger(basePath, cmp.Or(ch.APIName, ch.GatewayBasePath))
	}
	doc.add(ch.GatewayPath, strings.ToLower(ch.GatewayMethod), ch.PathParameters, policies)
	return doc, nil
}

// routePolicies checks a route that is to be added, and says it as a Swagger document would.
func (c *call) routePolicies(ch apiChange, responseType string) ([]policy, error) {
	namespace := ch.Action.Namespace
	if namespace == "_" {
		namespace = c.namespace
	}
	action, err := parseName(namespace + "/" + ch.Action.Name)
	switch {
	case ch.GatewayBasePath == "" || ch.GatewayPath == "":
		return nil, errors.New("apidoc needs a swagger, or a gatewayBasePath and a gatewayPath")
	case !slices.Contains(verbs, strings.ToLower(ch.GatewayMethod)):
		return nil, fmt.Errorf("the gatewayMethod '%s' is none of %s", ch.GatewayMethod, strings.Join(verbs, ", "))
	case err != nil || namespace == "":
		return nil, fmt.Errorf("'/%s/%s' is not an action's full name", namespace, ch.Action.Name)
	case renderers["."+responseType] == nil:
		return nil, fmt.Errorf("the response type '%s' is none of json, http, text, html and svg", responseType)
	}
	pkg, _ := action.pkg()
	web := url.URL{Path: webPrefix + pkg.Path + "/" + cmp.Or(pkg.Name, defaultPackage) + "/" + action.Name + "." + responseType}
	target := c.site() + web.EscapedPath()
	if responseType == "http" {
		target += requestPath
	}
	policies := []policy{{Invoke: &invokePolicy{TargetURL: target, Verb: "keep"}}}
	if secret, is := scalarText(ch.Action.SecureKey); is && secret != "" && string(ch.Action.SecureKey) != "false" {
		policies = append(policies, policy{Set: &setPolicy{Actions: []assignment{{headerPrefix + "X-Require-Whisk-Auth", ch.Action.SecureKey}}}})
	}
	return policies, nil
}

// checkRoutesDiffer refuses two routes for the same requests, of which one could never be reached.
func (u user) checkRoutesDiffer(tx store.Tx) error {
	homes := map[string]string{}
	return u.eachAPI(tx, "", func(a *api) error {
		for _, r := range a.Routes {
			requests := r.Method + " /" + strings.Join(r.Template, "/")
			if home, taken := homes[requests]; taken {
				return creationFailure(fmt.Errorf("two routes would answer %s, under the base paths %s and %s: delete one first", requests, home, a.BasePath))
			}
			homes[requests] = a.BasePath
		}
		return nil
	})
}

// deleteAPI removes an operation, a path or a whole API. An API goes with its last route.
func (s *Server) deleteAPI(c *call, r apiRequest) (reply, error) {
	if r.BasePath == "" {
		return reply{}, deletionFailure(errors.New("basepath is required"))
	} else if r.RelPath == "" && r.Operation != "" {
		return reply{}, deletionFailure(errors.New("an operation needs its relpath"))
	}
	return reply{http.StatusOK, object{}}, s.store.Update(func(tx store.Tx) error {
		doc, err := c.findAPI(tx, r.BasePath, deletionFailure)
		if err != nil {
			return err
		} else if doc == nil {
			return refuse(http.StatusBadGateway, "API deletion failure: API '%s' does not exist.", r.BasePath)
		}
		if r.RelPath != "" {
			if err := doc.remove(r.RelPath, strings.ToLower(r.Operation)); err != nil {
				return deletionFailure(err)
			}
			if a, err := doc.compile(); err != nil {
				return deletionFailure(err)
			} else if len(a.Routes) > 0 {
				return tx.PutAPI(c.namespace, a.BasePath, a)
			}
		}
		return tx.DeleteAPI(c.namespace, cleanBasePath(doc.basePath))
	})
}
