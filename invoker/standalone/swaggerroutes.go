package standalone

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const (
	// maxAPI bounds an API as it is stored, since each request for one of its routes reads all of it.
	maxAPI = 1 << 20
	// maxRoutePath bounds a route's path, with the base path.
	maxRoutePath = 1024
	// requestPath at the end of a target-url stands for the path that was asked for.
	requestPath  = "$(request.path)"
	headerPrefix = "message.headers."
)

var (
	errTwoSwitches = errors.New("an assembly may have one operation-switch")
	errAPITooLarge = fmt.Errorf("an API may take %d bytes, with its Swagger document: divide it among several base paths", maxAPI)
)

// compile checks the document, and works out its routes. It makes each operation's x-openwhisk, which is what wsk shows, agree
// with the target-url, which is what counts.
func (doc *swagger) compile() (*api, error) {
	base, err := templateOf(doc.basePath)
	if err != nil {
		return nil, err
	} else if slices.Contains(base, anySegment) {
		return nil, fmt.Errorf("the base path (%s) cannot have parameters", doc.basePath)
	}
	policiesOf, err := doc.policies()
	if err := cmp.Or(checkDemands(doc.members, doc.configKey), err); err != nil {
		return nil, err
	}
	for path, item := range doc.paths {
		for key := range item {
			if !slices.Contains(verbs, key) && key != "parameters" && !strings.HasPrefix(key, "x-") {
				return nil, fmt.Errorf("the path '%s' has '%s', which is none of %s", path, key, strings.Join(verbs, ", "))
			}
		}
		if err := checkDemands(item, ""); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	a := &api{BasePath: cleanBasePath(doc.basePath), Title: doc.title, routing: routing{CORS: doc.config.CORS.Enabled}}
	ids, size := doc.operationIDs(), 0
	for path, verb := range doc.operations() {
		r, err := doc.compileOperation(path, verb, policiesOf, ids)
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", strings.ToUpper(verb), path, err)
		}
		// Each route has its own copy of the policies that all share.
		if size += len(raw(r)); size > maxAPI {
			return nil, errAPITooLarge
		}
		a.Routes = append(a.Routes, r)
	}
	if a.Swagger = doc.text(); size+len(a.Swagger) > maxAPI {
		return nil, errAPITooLarge
	}
	return a, nil
}

// checkDemands refuses the members by which a document asks a gateway to turn callers away, or for more that this one lacks.
func checkDemands(members rawObject, except string) error {
	for _, key := range slices.Sorted(maps.Keys(members)) {
		demands := key == "security" || key == "securityDefinitions" || strings.HasPrefix(key, "x-gateway-") ||
			strings.HasPrefix(key, "x-ibm-") && key != "x-ibm-name"
		if demands && key != except && !slices.Contains([]string{"null", "[]", "{}"}, string(raw(members[key]))) {
			return fmt.Errorf("fireworks standalone does not enforce '%s': remove it, and make the check in the action or in a proxy", key)
		}
	}
	return nil
}

// policies returns a function that gives an operation's: those that all share, then its own.
func (doc *swagger) policies() (func(id string) []policy, error) {
	shared, own := doc.config.Assembly.Execute, map[string][]policy{}
	choice := doc.operationSwitch()
	for _, p := range shared {
		if p.Switch != nil && p.Switch != choice {
			return nil, errTwoSwitches
		}
	}
	for _, c := range cmp.Or(choice, &switchPolicy{}).Cases {
		if slices.ContainsFunc(c.Execute, func(p policy) bool { return p.Switch != nil }) {
			return nil, errTwoSwitches
		}
		for _, id := range c.Operations {
			if _, twice := own[id]; twice {
				return nil, fmt.Errorf("the operation-switch has two cases for '%s'", id)
			}
			own[id] = c.Execute
		}
	}
	return func(id string) []policy { return slices.Concat(shared, own[id]) }, nil
}

func (doc *swagger) compileOperation(path, verb string, policiesOf func(id string) []policy, ids map[string]bool) (r apiRoute, err error) {
	var operation rawObject
	if json.Unmarshal(doc.paths[path][verb], &operation) != nil || operation == nil {
		return r, errors.New("an operation is an object")
	} else if !strings.HasPrefix(path, "/") {
		return r, errors.New("a path begins with a slash")
	}
	r = apiRoute{Method: strings.ToUpper(verb), Headers: map[string]string{}}
	r.Template, err = templateOf(doc.basePath + path)
	if err := cmp.Or(err, checkDemands(operation, "")); err != nil {
		return r, err
	}
	id, _ := asString(operation["operationId"])
	invoke, err := r.follow(policiesOf(id))
	if err != nil {
		return r, err
	} else if invoke == nil {
		return r, fmt.Errorf("%s has no target-url for the operationId '%s'", doc.configKey, id)
	}
	action, err := r.aim(invoke)
	if err != nil {
		return r, err
	}
	if err := checkPathParameters(path, invoke.TargetURL, doc.paths[path]["parameters"], operation["parameters"]); err != nil {
		return r, err
	}
	if id == "" {
		operation["operationId"] = raw(newOperationID(path, verb, ids))
	}
	pkg, _ := action.pkg()
	operation["x-openwhisk"] = raw(object{
		"namespace": pkg.Path, "package": pkg.Name, "action": action.Name, "url": strings.TrimSuffix(invoke.TargetURL, requestPath),
	})
	doc.paths[path][verb] = raw(operation)
	return r, nil
}

// follow notes the headers that the policies set, and returns the one that names the action, if there is one.
func (r *apiRoute) follow(policies []policy) (invoke *invokePolicy, err error) {
	for _, p := range policies {
		if p.Invoke != nil && invoke != nil {
			return nil, errors.New("the assembly has more than one invoke for it")
		}
		invoke = cmp.Or(invoke, p.Invoke)
		for _, a := range cmp.Or(p.Set, &setPolicy{}).Actions {
			header, isHeader := strings.CutPrefix(a.Set, headerPrefix)
			value, scalar := scalarText(a.Value)
			if !isHeader || !httpguts.ValidHeaderFieldName(header) || !scalar || !httpguts.ValidHeaderFieldValue(value) {
				return nil, fmt.Errorf("cannot set '%s': set-variable gives %sNAME one line of text", a.Set, headerPrefix)
			}
			r.Headers[strings.ToLower(header)] = value
		}
	}
	return invoke, nil
}

// webURL leaves out the host, which is never contacted: a document that was written for a cluster calls this server's actions.
var webURL = regexp.MustCompile(`^(?:https?://)?[^/?#]*(` + webPrefix + `[^?#$]*)(` + regexp.QuoteMeta(requestPath) + `)?$`)

// aim makes the route lead to a web action, and returns its name.
func (r *apiRoute) aim(invoke *invokePolicy) (name, error) {
	errElsewhere := fmt.Errorf("the target-url '%s' is not a web action's: a route can lead only to %sNAMESPACE/PACKAGE/ACTION on this server",
		invoke.TargetURL, webPrefix)
	parts := webURL.FindStringSubmatch(invoke.TargetURL)
	if parts == nil {
		return name{}, errElsewhere
	}
	web, err := parseWebRoute(parts[1])
	if err != nil {
		return name{}, errElsewhere
	}
	r.Target, r.PassPath, r.TargetMethod = parts[1], parts[2] != "", r.Method
	if verb := strings.ToLower(invoke.Verb); slices.Contains(verbs, verb) {
		r.TargetMethod = strings.ToUpper(verb)
	} else if verb != "keep" && verb != "" {
		return name{}, fmt.Errorf("the verb '%s' is neither keep nor one of %s", invoke.Verb, strings.Join(verbs, ", "))
	}
	return web.action, nil
}

var pathParameter = regexp.MustCompile(`^\{([^{}]+)\}$`)

// checkPathParameters sees that each is declared, and that it will reach the action.
func checkPathParameters(path, targetURL string, lists ...json.RawMessage) error {
	declared, refers := map[string]bool{}, false
	for _, list := range lists {
		var parameters []struct {
			Name string
			Ref  string `json:"$ref"`
		}
		if list != nil && json.Unmarshal(list, &parameters) != nil {
			return errors.New("parameters are a list of objects with names")
		}
		for _, p := range parameters {
			declared[p.Name], refers = true, refers || p.Ref != ""
		}
	}
	for _, segment := range segmentsOf(path) {
		switch parameter := pathParameter.FindStringSubmatch(segment); {
		case parameter == nil:
		case !strings.HasSuffix(targetURL, ".http"+requestPath):
			return errors.New("an action receives path parameters only with the response type http, and a target-url that ends in .http" + requestPath)
		case !declared[parameter[1]] && !refers:
			return fmt.Errorf("the path parameter '%s' is not among the parameters that are declared for it", parameter[1])
		}
	}
	return nil
}

func templateOf(path string) ([]string, error) {
	if len(path) > maxRoutePath {
		return nil, fmt.Errorf("a path may have %d bytes", maxRoutePath)
	}
	template := segmentsOf(path)
	for i, segment := range template {
		if pathParameter.MatchString(segment) {
			template[i] = anySegment
		} else if strings.ContainsAny(segment, "{}") {
			return nil, fmt.Errorf("'%s' cannot be in a path: a parameter is all that stands between two slashes", segment)
		} else if strings.ContainsAny(segment, "?#%") || isDots(segment) || strings.ContainsFunc(segment, func(r rune) bool { return r < ' ' }) {
			return nil, fmt.Errorf("%q cannot be in a path, since a URL would read it differently", segment)
		}
	}
	return template, nil
}
