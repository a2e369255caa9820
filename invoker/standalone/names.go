package standalone

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"
)

const (
	maxName = 256
	// systemNamespace holds the catalog, the feeds and the API gateway of a cluster.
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

// owns refuses every namespace but the user's, and in the same words whether or not it exists.
func (u user) owns(namespace string) error {
	switch namespace {
	case "_", u.namespace:
		return nil
	case systemNamespace:
		return lacking("/whisk.system, and so none of its packages and feeds")
	}
	return refuse(http.StatusForbidden, "The supplied authentication is not authorized to access '%s'.", namespace)
}

// own returns a name that the user has sent, with "_" spelled out.
func (u user) own(n name) (name, error) {
	pkg, inPackage := n.pkg()
	n.Path = u.namespace
	if inPackage {
		n.Path += "/" + pkg.Name
	}
	return n, u.owns(pkg.Path)
}

// name returns the entity that the URL names.
func (c *call) name() (name, error) {
	n := name{c.namespace, c.request.PathValue("name")}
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
