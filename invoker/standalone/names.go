package standalone

import (
	"encoding/json"
	"errors"
	"regexp"
	"strings"
)

const (
	maxName = 256
	// systemNamespace holds the built-in packages.
	systemNamespace = "whisk.system"
)

// validName is OpenWhisk's rule for each part of a name.
var validName = regexp.MustCompile(`^(\w|\w[\w@ .&-]*[\w@.&-])$`)

func checkName(part string) error {
	if len(part) > maxName {
		return badRequest("Name segment longer than allowed: %d > %d.", len(part), maxName)
	}
	if !validName.MatchString(part) {
		return badRequest("The name of the entity contains illegal characters.")
	}
	return nil
}

// A name is an entity's. Path is the namespace, then the package if there is one.
type name struct {
	Path string `json:"path"`
	Name string `json:"name"`
}

func (n name) String() string { return n.Path + "/" + n.Name }

// pkg returns the name of the package, if the entity is in one.
func (n name) pkg() (name, bool) {
	namespace, pkg, inPackage := strings.Cut(n.Path, "/")
	return name{namespace, pkg}, inPackage
}

func parseName(text string) (name, error) {
	parts := strings.Split(strings.TrimPrefix(text, "/"), "/")
	if len(parts) < 2 || len(parts) > 3 {
		return name{}, errors.New("a full name is /namespace/name or /namespace/package/name")
	}
	for _, part := range parts {
		if err := checkName(part); err != nil {
			return name{}, err
		}
	}
	return name{strings.Join(parts[:len(parts)-1], "/"), parts[len(parts)-1]}, nil
}

// UnmarshalJSON takes a name as an object, which is how it is shown, or as text, which is how clients send it.
func (n *name) UnmarshalJSON(data []byte) (err error) {
	var text string
	if json.Unmarshal(data, &text) != nil {
		var parts struct{ Path, Name string }
		if json.Unmarshal(data, &parts) == nil {
			text = parts.Path + "/" + parts.Name
		}
	}
	*n, err = parseName(text)
	return err
}

// spell returns the namespace that the user means. "_" is the user's own.
func (u user) spell(namespace string) string {
	if namespace == "_" {
		return u.namespace
	}
	return namespace
}

// owns refuses every namespace but the user's.
func (u user) owns(namespace string) error {
	if u.spell(namespace) != u.namespace {
		return forbidden(namespace)
	}
	return nil
}

// qualify returns a name that the user has sent, with "_" spelled out. Whether the user may use it is for resolveAction.
func (u user) qualify(n name) name {
	namespace := n.namespace()
	n.Path = u.spell(namespace) + n.Path[len(namespace):]
	return n
}

// own is qualify for a name that has to be in the user's namespace.
func (u user) own(n name) (name, error) { return u.qualify(n), u.owns(n.namespace()) }

// owner returns the namespace that the URL names. It is the caller's, except on the routes to shared packages.
func (c *call) owner() string { return c.spell(c.request.PathValue("namespace")) }

// name returns the entity that the URL names.
func (c *call) name() (name, error) {
	n := name{c.owner(), c.request.PathValue("name")}
	if pkg := c.request.PathValue("package"); pkg != "" {
		if err := checkName(pkg); err != nil {
			return n, err
		}
		n.Path += "/" + pkg
	}
	return n, checkName(n.Name)
}

func (n name) namespace() string {
	namespace, _, _ := strings.Cut(n.Path, "/")
	return namespace
}
