package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/pflag"

	"fireworks/cmd/internal/cli"
	"fireworks/cmd/internal/folder"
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
	// Encoding it as JSON would drop the letters.
	if !utf8.ValidString(text) {
		return errors.New("it is not UTF-8 text")
	}
	if json.Valid([]byte(value)) {
		*p = pairs(whisk.KeyValues(*p).With(key, json.RawMessage(value)))
	} else {
		*p = pairs(whisk.KeyValues(*p).With(key, value))
	}
	return nil
}

// An actionFile is the flags that make an action of a file or a folder.
type actionFile struct {
	kind, main  string
	docker      string
	native      bool
	annotations pairs
	limits      whisk.Limits
	// watch says that the file may be saved while it is in use.
	watch bool
}

func (f *actionFile) addFlags(flags *pflag.FlagSet) {
	f.limits = whisk.DefaultLimits
	flags.StringVar(&f.kind, "kind", "", "the runtime, such as nodejs:20 or python:3.11 (default: by the file's name, or the entry file's)")
	flags.StringVar(&f.main, "main", "", `the entry point (default "main")`)
	flags.VarP(&f.annotations, "annotation", "a", "an annotation, such as fireworks-warmup; can be repeated")
}

// request reads the action, and refuses what can be refused without a VM. Only --docker can do without a path.
func (f *actionFile) request(ctx context.Context, path string, maxCode int64, s *platform.Settings) (invoker.Request, kinds.Kind, error) {
	action := &whisk.Action{
		Path: "guest", Name: "action", Version: "0.0.1", Kind: f.kind, Main: cmp.Or(f.main, "main"), Image: f.docker, Limits: f.limits,
		Annotations: append(whisk.KeyValues{}.With("provide-api-key", false), f.annotations...),
	}
	kind, err := f.complete(ctx, action, path, maxCode, s)
	kind, annotationsErr := invoker.CheckAnnotations(kind, action.Annotations, s.MaxCPUs())
	return invoker.Request{Namespace: "guest", Subject: "guest", Action: action}, kind, cmp.Or(err, annotationsErr)
}

// complete gives an action its kind and its code.
func (f *actionFile) complete(ctx context.Context, action *whisk.Action, path string, maxCode int64, s *platform.Settings) (kind kinds.Kind, err error) {
	content := inMemory(nil)
	isFolder := isFolder(path)
	switch {
	case isFolder:
		action.Name, content, err = packed(ctx, path, maxCode, s)
	case path != "" || f.docker == "":
		action.Name = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		content, err = openAtMost(path, maxCode, !f.watch)
	}
	if f.native {
		action.Image = kinds.Native
	}
	switch {
	case err != nil:
	case action.Image != "":
		action.Kind = kinds.Blackbox
	case action.Kind == "":
		action.Kind, err = guessKind(path, isFolder, content)
	case action.Kind == kinds.Blackbox:
		err = errors.New("give --docker IMAGE in place of --kind blackbox")
	}
	if err != nil {
		return kind, err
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

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func ourFiles(s *platform.Settings) folder.Ours { return folder.OursOf(s.DataDir(), s.CacheDir()) }

// packed gives a folder's name and its zip.
func packed(ctx context.Context, dir string, maxCode int64, s *platform.Settings) (string, *io.SectionReader, error) {
	archive, err := folder.Pack(ctx, dir, maxCode, ourFiles(s))
	if err != nil {
		return "", nil, err
	}
	for _, link := range archive.Outward {
		fmt.Fprintf(os.Stderr, "%s is a link that leads out of the folder, so the action does not get what it points to\n", cli.Cell(filepath.Join(dir, link)))
	}
	dir, err = filepath.Abs(dir)
	return filepath.Base(dir), inMemory(archive.Zip), err
}

// readParams returns the parameters in a file, if one is named, with those of the command line on top.
func readParams(path string, given pairs, limit int) (json.RawMessage, error) {
	var params whisk.KeyValues
	if path != "" {
		text, err := readAtMost(path, int64(limit))
		if err != nil {
			return nil, err
		}
		if text, err = withoutBOM(text); err == nil && (!utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0) {
			err = errors.New("it is not UTF-8 text: save it as UTF-8")
		} else if err == nil {
			params, err = whisk.ParseObject(text)
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("%s, line %d: %w", path, 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	object := append(params, given...).Object()
	if len(object) > limit {
		return nil, fmt.Errorf("the parameters are larger than the limit of %d MB", limit>>20)
	}
	return object, nil
}
