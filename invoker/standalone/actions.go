package standalone

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"fireworks/internal/whisk"
	"fireworks/invoker"
)

// validName is OpenWhisk's rule for names.
var validName = regexp.MustCompile(`^(\w|\w[\w@ .&-]{0,254}[\w@.&-])$`)

type exec struct {
	Kind   string  `json:"kind,omitempty"`
	Code   *string `json:"code,omitempty"`
	Binary bool    `json:"binary"`
	Main   string  `json:"main,omitempty"`
}

// An actionDoc is an action as the API shows it and the database keeps it.
type actionDoc struct {
	Namespace   string          `json:"namespace"`
	Name        string          `json:"name"`
	Version     string          `json:"version"`
	Publish     bool            `json:"publish"`
	Updated     int64           `json:"updated"`
	Exec        exec            `json:"exec"`
	Limits      whisk.Limits    `json:"limits"`
	Annotations whisk.KeyValues `json:"annotations"`
	Parameters  whisk.KeyValues `json:"parameters,omitzero"`
}

// A deployment is an action in the form that the invoker takes.
type deployment struct {
	action   *whisk.Action
	defaults whisk.KeyValues
	// abandon stops the making of its first snapshot.
	abandon context.CancelFunc
}

// archiveBytes decodes code that is an archive. OpenWhisk too goes by whether the text is base64.
func archiveBytes(code string) ([]byte, bool) {
	content, err := base64.StdEncoding.DecodeString(strings.TrimSpace(code))
	return content, err == nil && len(content) > 0
}

func newDeployment(doc *actionDoc) *deployment {
	content := []byte(*doc.Exec.Code)
	if doc.Exec.Binary {
		content, _ = archiveBytes(*doc.Exec.Code)
	}
	return &deployment{defaults: doc.Parameters, abandon: func() {}, action: &whisk.Action{
		Path: doc.Namespace, Name: doc.Name, Version: doc.Version, Kind: doc.Exec.Kind, Main: doc.Exec.Main,
		Code: whisk.NewCode(content, doc.Exec.Binary), Limits: doc.Limits, Annotations: doc.Annotations,
	}}
}

func (s *Server) request(d *deployment, params whisk.KeyValues) invoker.Request {
	return invoker.Request{
		Action: d.action, Namespace: namespace, Subject: namespace, APIKey: s.Key,
		Params: slices.Concat(d.defaults, params).Object(), InitArgs: d.defaults.InitKeys(),
	}
}

func (s *Server) deployment(name string) (*deployment, error) {
	s.catalog.Lock()
	defer s.catalog.Unlock()
	if s.deployed[name] == nil {
		doc, err := s.store.action(namespace, name)
		if err != nil {
			return nil, err
		}
		s.deployed[name] = newDeployment(doc)
	}
	return s.deployed[name], nil
}

// replace drops what the invoker has of an action, and starts on its successor's snapshot if there is one. The caller
// holds the catalog.
func (s *Server) replace(name string, successor *deployment) {
	if old := s.deployed[name]; old != nil {
		old.abandon()
		delete(s.deployed, name)
	}
	var action *whisk.Action
	if successor != nil {
		action = successor.action
	}
	if err := s.config.Invoker.Forget(namespace+"/"+name, action); err != nil {
		s.config.Log.Error("could not remove an action's snapshots", "action", name, "error", err)
	}
	if successor == nil {
		return
	}
	ctx, abandon := context.WithCancel(s.ctx)
	successor.abandon, s.deployed[name] = abandon, successor
	s.background(func() {
		defer abandon()
		err := s.config.Invoker.Prepare(ctx, s.request(successor, nil))
		// The developer hears of a fault in the code when the action is invoked, as in OpenWhisk.
		if _, developers := errors.AsType[*invoker.CodeError](err); err != nil && !developers && !errors.Is(err, context.Canceled) {
			s.config.Log.Error("could not prepare an action", "action", name, "error", err)
		}
	})
}

func (s *Server) listActions(_ http.ResponseWriter, r *http.Request) (reply, error) {
	skip, limit, err := page(r)
	if err != nil {
		return reply{}, err
	}
	docs, err := s.store.actions(namespace)
	if err != nil {
		return reply{}, err
	}
	slices.SortFunc(docs, func(a, b *actionDoc) int { return cmp.Compare(b.Updated, a.Updated) })
	summaries := []*actionDoc{}
	for _, doc := range docs[min(skip, int64(len(docs))):] {
		if int64(len(summaries)) < limit {
			doc.Exec, doc.Parameters = exec{Binary: doc.Exec.Binary}, nil
			summaries = append(summaries, doc)
		}
	}
	return ok(summaries)
}

func (s *Server) getAction(_ http.ResponseWriter, r *http.Request) (reply, error) {
	doc, err := s.store.action(namespace, r.PathValue("name"))
	if err != nil {
		return reply{}, err
	}
	if r.URL.Query().Get("code") == "false" {
		doc.Exec.Code = nil
	}
	return ok(doc)
}

func (s *Server) deleteAction(_ http.ResponseWriter, r *http.Request) (reply, error) {
	s.catalog.Lock()
	defer s.catalog.Unlock()
	doc, err := s.store.action(namespace, r.PathValue("name"))
	if err != nil {
		return reply{}, err
	}
	if err := s.store.deleteAction(namespace, doc.Name); err != nil {
		return reply{}, err
	}
	s.replace(doc.Name, nil)
	return ok(doc)
}

// An actionChange is the body of a PUT. What it leaves out stays as it is.
type actionChange struct {
	Exec           *exec
	Limits         json.RawMessage
	Parameters     whisk.KeyValues
	Annotations    whisk.KeyValues
	DelAnnotations []string
	Publish        *bool
	Version        string
}

func (s *Server) putAction(_ http.ResponseWriter, r *http.Request) (reply, error) {
	name := r.PathValue("name")
	if !validName.MatchString(name) {
		return reply{}, refuse(http.StatusBadRequest, "The name of the entity contains illegal characters.")
	}
	// There is room for the largest archive in base64, with its parameters and annotations.
	body, err := readBody(r, whisk.MaxCode/3*4+4*whisk.MaxPayload)
	if err != nil {
		return reply{}, err
	}
	var change actionChange
	if err := json.Unmarshal(body, &change); err != nil {
		return reply{}, malformed(err)
	}

	s.catalog.Lock()
	defer s.catalog.Unlock()
	doc, err := s.store.action(namespace, name)
	switch {
	case errors.Is(err, errNotFound):
		doc = &actionDoc{Namespace: namespace, Name: name, Version: "0.0.0", Limits: whisk.DefaultLimits, Parameters: whisk.KeyValues{}}
		if change.Annotations.Get("provide-api-key") == nil {
			change.Annotations = change.Annotations.With("provide-api-key", false)
		}
	case err != nil:
		return reply{}, err
	case r.URL.Query().Get("overwrite") != "true":
		return reply{}, refuse(http.StatusConflict, "resource already exists")
	}
	if err := s.apply(change, doc); err != nil {
		return reply{}, err
	}
	d := newDeployment(doc)
	if size := len(d.action.Code.Bytes); size > whisk.MaxCode {
		return reply{}, tooLarge("exec", int64(size), whisk.MaxCode)
	}
	if err := s.store.putAction(*doc); err != nil {
		return reply{}, err
	}
	s.replace(name, d)
	return ok(doc)
}

func (s *Server) apply(change actionChange, doc *actionDoc) error {
	if change.Exec != nil {
		doc.Exec = *change.Exec
	} else if doc.Exec.Kind == "" {
		return refuse(http.StatusBadRequest, "exec undefined")
	}
	kind, err := s.config.Aliases.Resolve(doc.Exec.Kind)
	if err != nil {
		return malformed(err)
	}
	if doc.Exec.Code == nil {
		return malformed(fmt.Errorf("'code' must be a string defined in 'exec' for '%s' actions", doc.Exec.Kind))
	}
	// As in OpenWhisk, an action keeps the version that was the default when its code was stored.
	if strings.HasSuffix(doc.Exec.Kind, ":default") {
		doc.Exec.Kind = kind.Name
	}
	_, doc.Exec.Binary = archiveBytes(*doc.Exec.Code)

	if change.Limits != nil {
		if err := json.Unmarshal(change.Limits, &doc.Limits); err != nil {
			return malformed(err)
		}
	}
	if err := doc.Limits.Check(); err != nil {
		return refuse(http.StatusBadRequest, "requirement failed: %v", err)
	}
	if change.Parameters != nil {
		doc.Parameters = change.Parameters
	}
	doc.Annotations = slices.DeleteFunc(doc.Annotations, func(a whisk.KeyValue) bool { return slices.Contains(change.DelAnnotations, a.Key) })
	for _, annotation := range change.Annotations {
		doc.Annotations = doc.Annotations.With(annotation.Key, annotation.Value)
	}
	doc.Annotations = doc.Annotations.With("exec", doc.Exec.Kind)
	for what, values := range map[string]whisk.KeyValues{"parameters": doc.Parameters, "annotations": doc.Annotations} {
		if size := values.Size(); size > whisk.MaxPayload {
			return tooLarge(what, int64(size), whisk.MaxPayload)
		}
	}
	if err := invoker.CheckAnnotations(doc.Annotations); err != nil {
		return malformed(err)
	}

	if change.Publish != nil {
		doc.Publish = *change.Publish
	}
	var major, minor, patch uint
	if _, err := fmt.Sscanf(cmp.Or(change.Version, doc.Version), "%d.%d.%d", &major, &minor, &patch); err != nil {
		return malformed(errors.New("a version is three numbers, such as 1.0.0"))
	}
	if change.Version == "" {
		patch++
	}
	doc.Version, doc.Updated = fmt.Sprintf("%d.%d.%d", major, minor, patch), time.Now().UnixMilli()
	return nil
}
