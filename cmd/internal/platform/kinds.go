package platform

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"fireworks/internal/kinds"
)

// kindSettings say what runs each kind.
type kindSettings struct {
	aliases, images map[string]string
	manifestFile    string
}

func (k *kindSettings) addFlags(flags *pflag.FlagSet) {
	flags.StringToStringVar(&k.aliases, "kind-alias", nil, "run one kind as another, as in nodejs:16=nodejs:20; can be repeated")
	flags.StringToStringVar(&k.images, "kind-image", nil, "run a kind on an OCI image, as in nodejs:14=openwhisk/action-nodejs-v14; can be repeated")
	flags.StringVar(&k.manifestFile, "runtimes-manifest", "", "OpenWhisk's runtimes.json `file`, which names the other kinds' images (default: what --api-host lists, or the stock ones)")
}

// Kinds is the table that the flags make.
func (s *Settings) Kinds() (kinds.Table, error) {
	manifest := kinds.Stock
	if path := s.kinds.manifestFile; path != "" {
		text, err := os.ReadFile(path)
		if err == nil {
			manifest, err = kinds.ParseManifest(text)
		}
		if err != nil {
			return kinds.Table{}, fmt.Errorf("--runtimes-manifest: %w", err)
		}
	}
	table, err := kinds.NewTable(s.kinds.aliases, s.kinds.images, manifest)
	if s.askManifest != nil && s.kinds.manifestFile == "" {
		table = table.Following(s.askManifest)
	}
	return table, err
}

// HasManifest reports whether --runtimes-manifest is given.
func (s *Settings) HasManifest() bool { return s.kinds.manifestFile != "" }

// DefaultManifest takes the place of the stock manifest, unless --runtimes-manifest does. It is asked for each activation on
// an OCI image.
func (s *Settings) DefaultManifest(ask func() (kinds.Manifest, error)) { s.askManifest = ask }
