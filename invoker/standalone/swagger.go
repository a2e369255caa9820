package standalone

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"fireworks/internal/whisk"
)

// A swagger is the document that describes an API: its routes, and in an extension the action that each leads to.
type swagger struct {
	// members has all of the document. The fields below are written back into it.
	members  rawObject
	basePath string
	title    string
	// paths maps a path to its operations by verb, beside members such as "parameters".
	paths map[string]rawObject
	// configKey is the name under which the document has its config.
	configKey string
	config    gatewayConfig
}

type rawObject = map[string]json.RawMessage

// A gatewayConfig has a field for all that may be in it, so that what the gateway would not do is refused.
type gatewayConfig struct {
	Assembly struct {
		Execute []policy   `json:"execute"`
		Catch   []struct{} `json:"catch,omitempty"`
	} `json:"assembly"`
	CORS struct {
		Enabled *bool `json:"enabled,omitempty"`
	} `json:"cors,omitzero"`
	// These three ask nothing of a gateway. IBM's tools write them.
	Enforced json.RawMessage `json:"enforced,omitempty"`
	Testable json.RawMessage `json:"testable,omitempty"`
	Phase    json.RawMessage `json:"phase,omitempty"`
}

type policy struct {
	Invoke *invokePolicy `json:"invoke,omitempty"`
	Set    *setPolicy    `json:"set-variable,omitempty"`
	Switch *switchPolicy `json:"operation-switch,omitempty"`
}

type policyLabel struct {
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
}

type invokePolicy struct {
	policyLabel
	TargetURL string `json:"target-url"`
	Verb      string `json:"verb"`
}

type setPolicy struct {
	policyLabel
	Actions []assignment `json:"actions"`
}

type assignment struct {
	Set   string          `json:"set"`
	Value json.RawMessage `json:"value"`
}

type switchPolicy struct {
	policyLabel
	Cases     []switchCase `json:"case"`
	Otherwise []struct{}   `json:"otherwise,omitempty"`
}

// A switchCase has the policies of some operations, which it names by their IDs.
type switchCase struct {
	Operations []string `json:"operations"`
	Execute    []policy `json:"execute"`
}

const ibmConfig, gatewayConfigKey = "x-ibm-configuration", "x-gateway-configuration"

var verbs = []string{"get", "put", "post", "delete", "patch", "head", "options"}

// raw is for values that can always be encoded.
func raw(value any) json.RawMessage {
	text, _ := whisk.Marshal(value)
	return text
}

// newSwagger starts an API as OpenWhisk does, which is with CORS.
func newSwagger(basePath, title string) *swagger {
	doc := &swagger{
		members:  rawObject{"swagger": raw("2.0"), "info": raw(object{"title": title, "version": "1.0.0"}), "basePath": raw(basePath)},
		basePath: basePath, title: title, paths: map[string]rawObject{}, configKey: ibmConfig,
	}
	doc.config.CORS.Enabled = new(true)
	return doc
}

func parseSwagger(text []byte) (*swagger, error) {
	doc := &swagger{configKey: ibmConfig}
	if err := json.Unmarshal(withoutMark(text), &doc.members); err != nil {
		return nil, fmt.Errorf("the Swagger document is not a JSON object: %w", err)
	}
	var info struct{ Title, Version string }
	if err := cmp.Or(doc.need("basePath", &doc.basePath), doc.need("paths", &doc.paths), doc.need("info", &info)); err != nil {
		return nil, err
	}
	doc.title = info.Title
	if doc.members[gatewayConfigKey] != nil {
		doc.configKey = gatewayConfigKey
	}
	if doc.members[doc.configKey] == nil {
		return nil, errors.New("the Swagger document has no " + ibmConfig + ", which says what action each operation calls")
	}
	decoder := json.NewDecoder(bytes.NewReader(doc.members[doc.configKey]))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&doc.config); err != nil {
		return nil, fmt.Errorf("%s asks for what fireworks standalone does not do: %s", doc.configKey, strings.TrimPrefix(err.Error(), "json: "))
	}
	doc.pairLoneCase()
	return doc, nil
}

// pairLoneCase gives a document's only case to its only operation, whatever name the case has for it. The two names differ in
// wskdeploy's example, which people start from.
func (doc *swagger) pairLoneCase() {
	ids, choice := slices.Collect(maps.Keys(doc.operationIDs())), doc.operationSwitch()
	if len(ids) == 1 && ids[0] != "" && choice != nil && len(choice.Cases) == 1 {
		choice.Cases[0].Operations = ids
	}
}

func (doc *swagger) need(member string, into any) error {
	if doc.members[member] == nil {
		return fmt.Errorf("swagger is missing the %s field", member)
	} else if err := json.Unmarshal(doc.members[member], into); err != nil {
		return fmt.Errorf("the Swagger document's %s is malformed: %w", member, err)
	}
	return nil
}

func (doc *swagger) text() json.RawMessage {
	doc.members["paths"], doc.members[doc.configKey] = raw(doc.paths), raw(doc.config)
	return raw(doc.members)
}

// operations gives each one's path and verb, in order.
func (doc *swagger) operations() iter.Seq2[string, string] {
	return func(yield func(path, verb string) bool) {
		for _, path := range slices.Sorted(maps.Keys(doc.paths)) {
			for _, verb := range verbs {
				if doc.paths[path][verb] != nil && !yield(path, verb) {
					return
				}
			}
		}
	}
}

func (doc *swagger) operationIDs() map[string]bool {
	ids := map[string]bool{}
	for path, verb := range doc.operations() {
		id, _ := asString(member(doc.paths[path][verb], "operationId"))
		ids[id] = true
	}
	return ids
}

var wordInPath = regexp.MustCompile(`\w[\w-]*`)

// newOperationID gives OpenWhisk's, such as getBooksIsbn, and takes it. Paths that differ only in punctuation or case would share
// one, and with it their action, so a number is added then.
func newOperationID(path, verb string, taken map[string]bool) string {
	stem := verb
	for _, word := range wordInPath.FindAllString(path, -1) {
		stem += strings.ToUpper(word[:1]) + strings.ToLower(word[1:])
	}
	id := stem
	for n := len(taken); taken[id]; n++ {
		id = stem + strconv.Itoa(n)
	}
	taken[id] = true
	return id
}

// add makes or replaces an operation.
func (doc *swagger) add(path, verb string, parameters json.RawMessage, policies []policy) {
	delete(doc.paths[path], verb)
	doc.dropUnusedCases()
	id := newOperationID(path, verb, doc.operationIDs())
	operation := object{"operationId": id, "responses": object{"default": object{"description": "Default response"}}}
	if parameters != nil {
		operation["parameters"] = parameters
	}
	if doc.paths[path] == nil {
		doc.paths[path] = rawObject{}
	}
	doc.paths[path][verb] = raw(operation)
	choice := doc.operationSwitch()
	if choice == nil {
		choice = &switchPolicy{}
		doc.config.Assembly.Execute = append(doc.config.Assembly.Execute, policy{Switch: choice})
	}
	choice.Cases = append(choice.Cases, switchCase{[]string{id}, policies})
}

// remove takes away an operation or, without a verb, all of a path's.
func (doc *swagger) remove(path, verb string) error {
	item := doc.paths[path]
	if verb == "" && item == nil {
		return fmt.Errorf("path '%s' does not exist in the API", path)
	} else if verb != "" && (item[verb] == nil || !slices.Contains(verbs, verb)) {
		return fmt.Errorf("path '%s' with operation '%s' does not exist in the API", path, verb)
	}
	delete(item, verb)
	if verb == "" || !slices.ContainsFunc(verbs, func(verb string) bool { return item[verb] != nil }) {
		delete(doc.paths, path)
	}
	doc.dropUnusedCases()
	return nil
}

func (doc *swagger) operationSwitch() *switchPolicy {
	for _, p := range doc.config.Assembly.Execute {
		if p.Switch != nil {
			return p.Switch
		}
	}
	return nil
}

func (doc *swagger) dropUnusedCases() {
	choice, used := doc.operationSwitch(), doc.operationIDs()
	if choice == nil {
		return
	}
	for i, c := range choice.Cases {
		choice.Cases[i].Operations = slices.DeleteFunc(c.Operations, func(id string) bool { return !used[id] })
	}
	choice.Cases = slices.DeleteFunc(choice.Cases, func(c switchCase) bool { return len(c.Operations) == 0 })
}
