package openwhisk

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"fireworks/internal/whisk"
)

// A document is an entity of the actions database. Only an action has a kind.
type document struct {
	ID                       string `json:"_id"`
	Rev                      string `json:"_rev"`
	Namespace, Name, Version string
	Updated                  int64
	Exec                     struct {
		Kind, Main, Image string
		Binary            bool
		// Jar is the old name of Code.
		Code, Jar json.RawMessage
	}
	Limits      whisk.Limits
	Annotations whisk.KeyValues
	Parameters  parameters
}

// parameters are an entity's defaults as they are stored.
type parameters []struct {
	whisk.KeyValue
	Encryption string
}

// A storedAction is one revision of an action, with its own parameters.
type storedAction struct {
	*whisk.Action
	revision   string
	parameters parameters
}

// size counts a file too, which bounds how many are open and how much of the disk they hold.
func (a *storedAction) size() int {
	if size := int(a.Code.Size()); size > len(a.Code.Bytes) {
		return max(2<<20, size/16) + a.parameters.size()
	}
	return len(a.Code.Bytes) + a.parameters.size()
}

func parseDocument(text []byte) (*document, error) {
	// Documents of older releases lack some limits.
	doc := &document{Limits: whisk.DefaultLimits}
	if err := json.Unmarshal(text, doc); err != nil {
		return nil, &refusal{whisk.InternalError, "Action version is not compatible and cannot be invoked."}
	}
	if doc.Exec.Code == nil {
		doc.Exec.Code = doc.Exec.Jar
	}
	return doc, nil
}

var (
	errDeleted = &refusal{whisk.ApplicationError, "Action could not be found or may have been deleted."}
	// errNoAttachment may pass: a controller stores the document first, and its attachment in the next revision.
	errNoAttachment = &refusal{errDeleted.status, errDeleted.reason}
	errUnknownForm  = &refusal{whisk.DeveloperError, "The action's code is stored in a form that this invoker does not know."}
)

func (d *Database) document(ctx context.Context, id string) (*document, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	text, err := d.persist(ctx, http.MethodGet, path(d.config.Actions, id), nil)
	if statusOf(err) == http.StatusNotFound {
		return nil, errDeleted
	} else if err != nil {
		return nil, err
	}
	return parseDocument(text)
}

// executable is false for sequences, which controllers run, and for all that is no action.
func (doc *document) executable() bool { return doc.Exec.Kind != "" && doc.Exec.Kind != "sequence" }

// code returns what the document itself holds of it, or else the name of its attachment. One in S3 keeps its scheme.
func (doc *document) code() (code whisk.Code, attachment string, err error) {
	var text string
	if doc.Exec.Code == nil || json.Unmarshal(doc.Exec.Code, &text) == nil {
		// OpenWhisk takes a string for an archive if it is base64, whatever the document says.
		if archive, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text)); err == nil && len(archive) > 0 {
			return whisk.NewCode(archive, true), "", nil
		}
		if doc.Exec.Image != "" && strings.TrimSpace(text) == "" {
			text = ""
		}
		return whisk.NewCode([]byte(text), false), "", nil
	}
	var stored struct{ AttachmentName string }
	if err := json.Unmarshal(doc.Exec.Code, &stored); err != nil {
		return code, "", errUnknownForm
	}
	switch scheme, rest, hasScheme := strings.Cut(stored.AttachmentName, ":"); {
	case !hasScheme || scheme == "couch" || scheme == "s3":
		// A proxy in front of CouchDB may resolve dots, even between escaped slashes, and so leave the document.
		if attachment = strings.TrimPrefix(stored.AttachmentName, "couch:"); !isPlain(strings.TrimPrefix(attachment, inS3)) {
			return code, "", errUnknownForm
		}
		return code, attachment, nil
	case scheme == "mem":
		content, err := base64.URLEncoding.DecodeString(rest)
		return whisk.NewCode(content, doc.Exec.Binary), "", err
	default:
		return code, "", &refusal{whisk.DeveloperError, fmt.Sprintf("The action's code is in the store '%.20s', and this invoker reads only CouchDB and S3.", scheme)}
	}
}

func isPlain(name string) bool { return name != "." && fs.ValidPath(name) }

// action fetches the code, if need be.
func (d *Database) action(ctx context.Context, doc *document, codeDir string) (*whisk.Action, error) {
	if !doc.executable() {
		return nil, errDeleted
	}
	code, attachment, err := doc.code()
	if attachment != "" {
		code, err = d.attachment(ctx, doc, attachment, codeDir)
	}
	if err != nil {
		return nil, err
	}
	return &whisk.Action{
		Path: doc.Namespace, Name: doc.Name, Version: doc.Version, Kind: doc.Exec.Kind, Main: doc.Exec.Main, Image: doc.Exec.Image,
		Code: code, Limits: doc.Limits, Annotations: doc.Annotations,
	}, nil
}

func (p parameters) size() (bytes int) {
	for _, param := range p {
		bytes += len(param.Key) + len(param.Value)
	}
	return bytes
}

// open decrypts them.
func (p parameters) open(keys Keys) (params whisk.KeyValues, err error) {
	for _, param := range p {
		if param.Value, err = keys.open(param.Encryption, param.Value); err != nil {
			return nil, err
		}
		params = append(params, param.KeyValue)
	}
	return params, nil
}
