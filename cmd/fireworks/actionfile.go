package main

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"fireworks/cmd/internal/platform"
	"fireworks/internal/kinds"
	"fireworks/internal/whisk"
	"fireworks/invoker"
)

// pairFlags take two words, as wsk's do.
var pairFlags = []string{"-p", "--param", "-a", "--annotation"}

// joinPairs makes one word of a pair flag's two, since pflag gives a flag only one. No argument can hold a NUL.
func joinPairs(args []string) []string {
	var joined []string
	for len(args) > 0 {
		if slices.Contains(pairFlags, args[0]) && len(args) >= 3 {
			joined, args = append(joined, args[0], args[1]+"\x00"+args[2]), args[3:]
		} else {
			joined, args = append(joined, args[0]), args[1:]
		}
	}
	return joined
}

// splitPairs undoes joinPairs.
func splitPairs(args []string) (split []string) {
	for _, arg := range args {
		split = append(split, strings.Split(arg, "\x00")...)
	}
	return split
}

// pairs is the value of a pair flag. As in wsk, a value that is no JSON is a string.
type pairs whisk.KeyValues

func (p *pairs) Type() string   { return "KEY VALUE" }
func (p *pairs) String() string { return "" }

func (p *pairs) Set(text string) error {
	key, value, found := strings.Cut(text, "\x00")
	if !found {
		// A variable holds both words in one.
		if key, value, found = strings.Cut(text, " "); !found {
			return errors.New("it takes two words, a key and a value")
		}
	}
	if json.Valid([]byte(value)) {
		*p = pairs(whisk.KeyValues(*p).With(key, json.RawMessage(value)))
	} else {
		*p = pairs(whisk.KeyValues(*p).With(key, value))
	}
	return nil
}

// An actionFile is the flags that make an action of a file.
type actionFile struct {
	kind, main  string
	docker      string
	native      bool
	annotations pairs
	limits      whisk.Limits
}

func (f *actionFile) addFlags(flags *pflag.FlagSet) {
	f.limits = whisk.DefaultLimits
	flags.StringVar(&f.kind, "kind", "", "the runtime, such as nodejs:20 or python:3.11 (default: by the file's name)")
	flags.StringVar(&f.main, "main", "", `the entry point (default "main")`)
	flags.VarP(&f.annotations, "annotation", "a", "an annotation, such as fireworks-warmup; can be repeated")
}

// request reads the action, and refuses what can be refused without a VM. Only --docker can do without a path.
func (f *actionFile) request(path string, maxCode int64, s *platform.Settings) (invoker.Request, kinds.Kind, error) {
	action := &whisk.Action{
		Path: "guest", Name: "action", Version: "0.0.1", Kind: f.kind, Main: cmp.Or(f.main, "main"), Image: f.docker, Limits: f.limits,
		Annotations: append(whisk.KeyValues{}.With("provide-api-key", false), f.annotations...),
	}
	kind, err := f.complete(action, path, maxCode, s)
	kind, annotationsErr := invoker.CheckAnnotations(kind, action.Annotations, s.MaxCPUs())
	return invoker.Request{Namespace: "guest", Subject: "guest", Action: action}, kind, cmp.Or(err, annotationsErr)
}

// complete gives an action its kind and its code.
func (f *actionFile) complete(action *whisk.Action, path string, maxCode int64, s *platform.Settings) (kind kinds.Kind, err error) {
	content := inMemory(nil)
	if path != "" || f.docker == "" {
		action.Name = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		if content, err = openAtMost(path, maxCode); err != nil {
			return kind, err
		}
	}
	if f.native {
		action.Image = kinds.Native
	}
	if action.Image != "" {
		action.Kind = kinds.Blackbox
	} else if action.Kind = cmp.Or(f.kind, guessKind(path, content)); action.Kind == "" {
		return kind, fmt.Errorf("cannot tell the language of %s: add --kind, such as --kind nodejs:20", path)
	} else if action.Kind == kinds.Blackbox {
		return kind, errors.New("give --docker IMAGE in place of --kind blackbox")
	}
	table, err := s.Kinds()
	if err != nil {
		return kind, err
	}
	if kind, err = table.ResolveAction(action.Kind, action.Image); err != nil {
		return kind, err
	}
	action.Code, err = codeOf(path, content, kind)
	return kind, err
}

// languages goes by a file's extension, or by a name in a zip.
var languages = map[string]string{
	".js": "nodejs", ".mjs": "nodejs", ".cjs": "nodejs", "index.js": "nodejs", "index.mjs": "nodejs", "package.json": "nodejs",
	".py": "python", "__main__.py": "python",
	".jar": "java", ".go": "go", ".php": "php", ".rb": "ruby", ".rs": "rust", ".swift": "swift",
}

func guessKind(path string, content *io.SectionReader) string {
	names := []string{strings.ToLower(filepath.Ext(path))}
	if archive, err := zip.NewReader(content, content.Size()); err == nil {
		for _, file := range archive.File {
			names = append(names, strings.TrimPrefix(file.Name, "./"))
		}
	}
	for _, name := range names {
		if language, known := languages[name]; known {
			return language + ":default"
		}
	}
	return ""
}

// readParams returns the parameters in a file, if one is named, with those of the command line on top.
func readParams(path string, given pairs, limit int) (json.RawMessage, error) {
	var params whisk.KeyValues
	if path != "" {
		text, err := readAtMost(path, int64(limit))
		if err != nil {
			return nil, err
		}
		if text, err = withoutBOM(text); err == nil {
			params, err = whisk.ParseObject(text)
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("%s, line %d: %w", path, 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	object := append(params, given...).Object()
	if !utf8.Valid(object) {
		return nil, errors.New("the parameters are not UTF-8 text: save them as UTF-8")
	}
	if len(object) > limit {
		return nil, fmt.Errorf("the parameters are larger than the limit of %d MB", limit>>20)
	}
	return object, nil
}
