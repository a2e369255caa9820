package platform

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"fireworks/oci"
	"fireworks/oci/registry"
)

// imageSettings say where actions' container images come from, and how much disk they get.
type imageSettings struct {
	auth, mirrors, caFiles, allowed, archives []string
	diskMiB                                   int64
}

func (i *imageSettings) addFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&i.auth, "registry-auth", nil,
		"`[NAMESPACE=]FILE`: a Docker config.json with logins to registries, for all namespaces or for one")
	flags.StringSliceVar(&i.mirrors, "registry-mirror", nil,
		"`[REGISTRY=]HOST[/PREFIX]`: a mirror to ask before that registry, or before Docker Hub")
	flags.StringSliceVar(&i.caFiles, "registry-ca-file", nil, "a PEM `FILE` with more authorities to trust for registries")
	flags.StringSliceVar(&i.allowed, "allow-registry", nil,
		"`HOST[:PORT]` of a registry on this host or in a private range that images may come from")
	flags.StringSliceVar(&i.archives, "image-archive", nil,
		"`PATH` of an archive from docker save or an OCI tool, or of a folder of them, to use before any registry")
	flags.Int64Var(&i.diskMiB, "image-disk", defaultImageDiskMiB, "`MiB` of disk for container images, of which one image may take half")
}

// config leaves Dir, Progress and Evicted to the caller. oci.Open checks the files and the hosts' names.
func (i *imageSettings) config() (oci.Config, error) {
	if i.diskMiB < 4 || i.diskMiB > 1<<30 {
		return oci.Config{}, errors.New("--image-disk must be from 4 to 1073741824 MiB")
	}
	registries := registry.Config{CAFiles: i.caFiles, Allowed: i.allowed}
	for _, text := range i.auth {
		namespace, path, ok := cutOwner(text)
		if !ok {
			return oci.Config{}, fmt.Errorf("--registry-auth %s: give FILE or NAMESPACE=FILE", text)
		}
		registries.Auth = append(registries.Auth, registry.AuthFile{Namespace: namespace, Path: path})
	}
	for _, text := range i.mirrors {
		mirrored, location, ok := cutOwner(text)
		if !ok {
			return oci.Config{}, fmt.Errorf("--registry-mirror %s: give HOST[/PREFIX] or REGISTRY=HOST[/PREFIX]", text)
		}
		registries.Mirrors = append(registries.Mirrors, registry.Mirror{Registry: mirrored, Location: location})
	}
	return oci.Config{DiskBytes: i.diskMiB << 20, Registries: registries, Archives: i.archives}, nil
}

// cutOwner splits [OWNER=]VALUE. An empty owner is refused, since an unset variable must not give a login to everybody.
func cutOwner(text string) (owner, value string, ok bool) {
	owner, value, found := strings.Cut(text, "=")
	if !found || strings.Contains(owner, "/") {
		return "", text, text != ""
	}
	return owner, value, owner != "" && value != ""
}
