package main

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"fireworks/cmd/internal/cli"
	"fireworks/runtimes/agent/sources"
)

// byExtension gives a file's language.
var byExtension = map[string]string{
	".js": "nodejs", ".mjs": "nodejs", ".cjs": "nodejs", ".py": "python",
	".jar": "java", ".go": "go", ".php": "php", ".rb": "ruby", ".rs": "rust", ".swift": "swift",
}

var entryFiles = []string{"index.js", "index.mjs", "index.cjs", "__main__.py"}

// guessKind goes by a file's extension, or by the entry file in a zip. A folder has been packed by now.
func guessKind(file string, isFolder bool, content *io.SectionReader) (string, error) {
	if language, known := byExtension[strings.ToLower(filepath.Ext(file))]; known && !isFolder {
		return language + ":default", nil
	}
	why := ""
	if archive, err := zip.NewReader(content, content.Size()); err == nil || errors.Is(err, zip.ErrInsecurePath) {
		if language := languageOf(file, archive); language != "" {
			return language + ":default", nil
		}
		why = ", which has no index.js, package.json or __main__.py at its top level"
	}
	return "", fmt.Errorf("cannot tell the language of %s%s: add --kind, such as --kind nodejs:20", file, why)
}

func languageOf(file string, archive *zip.Reader) (language string) {
	top := cmp.Or(sources.LoneFolder(archive), ".")
	for _, entry := range archive.File {
		name := path.Clean(strings.ReplaceAll(entry.Name, `\`, "/"))
		if path.Dir(name) != top || !slices.Contains(entryFiles, path.Base(name)) {
			continue
		}
		if found := byExtension[path.Ext(name)]; language == "" {
			language = found
		} else if found != language {
			fmt.Fprintf(os.Stderr, "%s has entry files for both Node.js and Python, and runs as %s; --kind chooses\n", cli.Cell(file), language)
			break
		}
	}
	// Projects in other languages have one too, for their tools.
	if _, err := fs.Stat(archive, path.Join(top, "package.json")); language == "" && err == nil {
		return "nodejs"
	}
	return language
}
