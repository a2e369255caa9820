package registry

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
)

// An AuthFile is a Docker config.json. It serves all namespaces if Namespace is empty.
type AuthFile struct{ Namespace, Path string }

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\xef\xbb\xbf")) }

// read returns the file's logins by registry. Docker's own loader is not used, because it runs credential helpers.
func (f AuthFile) read() (map[string]authn.AuthConfig, error) {
	text, err := os.ReadFile(f.Path)
	if err != nil {
		return nil, fmt.Errorf("--registry-auth: %w", err)
	}
	var file struct {
		Auths       map[string]authn.AuthConfig
		CredsStore  string
		CredHelpers map[string]string
	}
	// The decoder's error could quote a password.
	if json.Unmarshal(withoutBOM(text), &file) != nil {
		return nil, fmt.Errorf(`--registry-auth: %s is not a Docker config.json: it must be JSON in UTF-8, and each "auth" USER:PASSWORD in base64`, f.Path)
	}
	hasAuths := file.Auths != nil
	maps.DeleteFunc(file.Auths, func(_ string, login authn.AuthConfig) bool { return login == authn.AuthConfig{} })
	if len(file.Auths) == 0 && (file.CredsStore != "" || len(file.CredHelpers) > 0) {
		return nil, fmt.Errorf(`--registry-auth: %s names only credential helpers, which are never run: put the logins themselves under "auths"`, f.Path)
	}
	if !hasAuths {
		return nil, fmt.Errorf(`--registry-auth: %s is not a Docker config.json: it has no "auths"`, f.Path)
	}
	return file.Auths, nil
}

// loginFor reads the files anew, so a change counts at once. A namespace's own files come before those for all.
func loginFor(files []AuthFile, namespace string, repository name.Repository) (authn.AuthConfig, error) {
	for _, owner := range []string{namespace, ""} {
		for _, file := range files {
			if file.Namespace != owner {
				continue
			}
			logins, err := file.read()
			if err != nil {
				return authn.AuthConfig{}, err
			}
			var found authn.AuthConfig
			best := -1
			for _, key := range slices.Sorted(maps.Keys(logins)) {
				if closeness := match(key, repository); closeness > best {
					found, best = logins[key], closeness
				}
			}
			if best >= 0 {
				return found, nil
			}
		}
	}
	return authn.AuthConfig{}, nil
}

// match says how closely a key of "auths" names a repository, or is -1. As in Kubernetes, a key may have a path, and a star
// for one part of the host's name.
func match(key string, repository name.Repository) int {
	key = strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://")
	host, prefix, _ := strings.Cut(strings.TrimSuffix(key, "/"), "/")
	if prefix == "v1" || prefix == "v2" {
		prefix = ""
	}
	if prefix != "" && !strings.HasPrefix(repository.RepositoryStr()+"/", prefix+"/") {
		return -1
	}
	host, wanted := canonical(host), canonical(repository.RegistryStr())
	if host == wanted {
		return 2*len(prefix) + 1
	}
	parts := strings.NewReplacer(".", "/", ":", "/:")
	if matches, _ := path.Match(parts.Replace(host), parts.Replace(wanted)); matches && strings.Contains(host, "*") {
		return 2 * len(prefix)
	}
	return -1
}

// canonical gives each registry one spelling.
func canonical(host string) string {
	host = strings.TrimSuffix(strings.ToLower(host), ":443")
	if host == "docker.io" || host == "registry-1.docker.io" {
		return name.DefaultRegistry
	}
	return host
}
