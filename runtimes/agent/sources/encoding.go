package sources

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// maxNamed bounds the message to the launcher.
const maxNamed = 1000

// packageFolders hold other people's code, which runs as it would anywhere else.
var packageFolders = []string{"node_modules", "virtualenv", "site-packages", "__MACOSX"}

// codingLine is Python's way to name a file's encoding, in one of its first two lines.
var codingLine = regexp.MustCompile(`\A((?:[ \t\f]*(?:#.*)?\r?\n)??[ \t\f]*#.*?coding[:=][ \t]*)[-\w.]+`)

// ReadyPython turns the action's own source into UTF-8 where a byte-order mark says that it is UTF-16. Python itself reads
// or refuses any other encoding.
func ReadyPython(dir string) error {
	return eachOwn(dir, []string{".py"}, func(path string, content *bufio.Reader) error {
		if !isMarkedUTF16(content) {
			return nil
		}
		return rewriteUTF16(path, content)
	})
}

// ReadyNode is the same for Node.js, which would read any other encoding as UTF-8 without a word. So it names the files
// that are neither, and the launcher decides whether that matters.
func ReadyNode(dir string) (notUTF8 []string, err error) {
	err = eachOwn(dir, []string{".js", ".cjs", ".mjs", ".json"}, func(path string, content *bufio.Reader) error {
		isManifest := filepath.Base(path) == "package.json"
		// Other JSON may be data that the action decodes itself.
		if isMarkedUTF16(content) && (isManifest || filepath.Ext(path) != ".json") {
			return rewriteUTF16(path, content)
		}
		// A manifest with an author's name in Latin-1 does no harm.
		if isManifest || len(notUTF8) == maxNamed {
			return nil
		}
		valid, err := isUTF8(content)
		if !valid {
			notUTF8 = append(notUTF8, strings.TrimPrefix(path, dir+"/"))
		}
		return err
	})
	return notUTF8, err
}

// eachOwn reads all files through one buffer, since memory that the agent has touched is stored with the snapshot.
func eachOwn(dir string, extensions []string, visit func(path string, content *bufio.Reader) error) error {
	content := bufio.NewReaderSize(nil, 32<<10)
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(packageFolders, entry.Name()):
			return fs.SkipDir
		case !entry.Type().IsRegular() || !slices.Contains(extensions, filepath.Ext(path)) || isLitter(entry):
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		content.Reset(file)
		return visit(path, content)
	})
}

func isMarkedUTF16(content *bufio.Reader) bool {
	mark, _ := content.Peek(2) // A shorter file has none.
	return string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff"
}

func rewriteUTF16(path string, content io.Reader) error {
	text, err := io.ReadAll(unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM).NewDecoder().Reader(content))
	if err != nil {
		return err
	}
	if filepath.Ext(path) == ".py" {
		text = codingLine.ReplaceAll(text, []byte("${1}utf-8"))
	}
	return os.WriteFile(path, text, 0o644)
}

// isUTF8 is false for UTF-16 without a mark too. Its ASCII is valid UTF-8, but no source starts with a zero byte.
func isUTF8(content *bufio.Reader) (bool, error) {
	// wsk has turned a mark into six bytes.
	if start, _ := content.Peek(8); bytes.IndexByte(start, 0) >= 0 {
		return false, nil
	}
	for {
		piece, err := content.Peek(content.Size())
		if errors.Is(err, io.EOF) {
			return utf8.Valid(piece), nil
		} else if err != nil {
			return false, err
		}
		// The last character may be cut off, so it goes with the next piece.
		end := len(piece) - 1
		for end > len(piece)-utf8.UTFMax && !utf8.RuneStart(piece[end]) {
			end--
		}
		if !utf8.Valid(piece[:end]) {
			return false, nil
		}
		_, _ = content.Discard(end) // They are in its buffer.
	}
}
