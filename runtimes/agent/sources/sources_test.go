package sources

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"
)

type files map[string]string

func (f files) write(t *testing.T) string {
	dir, tree := t.TempDir(), fstest.MapFS{}
	for name, content := range f {
		tree[name] = &fstest.MapFile{Data: []byte(content)}
	}
	if err := os.CopyFS(dir, tree); err != nil {
		t.Fatal(err)
	}
	return dir
}

func read(t *testing.T, dir string) files {
	found := files{}
	if err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(dir + "/" + name)
			found[name] = string(content)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return found
}

func utf16(order unicode.Endianness, mark unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
	return encoded
}

func TestOnlyAFolderThatHoldsEverythingIsHoisted(t *testing.T) {
	for _, c := range []struct {
		main       string
		have, want files
	}{
		{"main", files{"app/index.js": "1", "app/app/a": "2"}, files{"index.js": "1", "app/a": "2"}},
		{
			"main", files{"app/__main__.py": "1", "app/.DS_Store": "2", ".DS_Store": "3", "__MACOSX/app/._a": "4"},
			files{"__main__.py": "1", ".DS_Store": "2", "__MACOSX/app/._a": "4"},
		},
		{"library.run", files{"lib/library.js": "1"}, files{"library.js": "1"}},
		{"lib", files{"lib/index.js": "1"}, files{"index.js": "1"}},
		{"lib/app.run", files{"lib/app.js": "1"}, nil},
		{"lib.run", files{"lib/index.js": "1"}, nil},
		{"main", files{"index.js": "1"}, nil},
		{"main", files{"package.json": "1", "lib/index.js": "2"}, nil},
		{"main", files{"a/index.js": "1", "b/index.js": "2"}, nil},
	} {
		if c.want == nil {
			c.want = c.have
		}
		dir := c.have.write(t)
		if err := Hoist(dir, c.main); err != nil || !maps.Equal(read(t, dir), c.want) {
			t.Errorf("%v with %s gave %v, %v", c.have, c.main, read(t, dir), err)
		}
	}
}

func TestMarkedUTF16SourceBecomesUTF8AndDataStays(t *testing.T) {
	const text = "x = 'Zoë 🎆'\r\n"
	little, big := utf16(unicode.LittleEndian, unicode.UseBOM, text), utf16(unicode.BigEndian, unicode.UseBOM, text)
	have := files{
		"a.js": little, "lib/b.mjs": big, "package.json": little, "data.json": little, "data.txt": little, "node_modules/c/c.js": little,
		"a.py": big, "virtualenv/b.py": little, "latin.py": "# coding: latin-1\n'\xe9'",
		"coded.py": utf16(unicode.LittleEndian, unicode.UseBOM, "#!/bin/python\r\n# -*- coding: cp1252 -*-\r\n"+text),
		"late.py":  utf16(unicode.LittleEndian, unicode.UseBOM, "x = '''\n# coding: cp1252'''"),
	}
	dir, want := have.write(t), maps.Clone(have)
	maps.Copy(want, files{"a.js": text, "lib/b.mjs": text, "package.json": text})
	if _, err := ReadyNode(dir); err != nil || !maps.Equal(read(t, dir), want) {
		t.Errorf("for Node.js: %q, %v", read(t, dir), err)
	}
	maps.Copy(want, files{"a.py": text, "coded.py": "#!/bin/python\r\n# -*- coding: utf-8 -*-\r\n" + text, "late.py": "x = '''\n# coding: cp1252'''"})
	if err := ReadyPython(dir); err != nil || !maps.Equal(read(t, dir), want) {
		t.Errorf("for Python: %q, %v", read(t, dir), err)
	}
}

func TestOwnFilesThatAreNotUTF8AreNamed(t *testing.T) {
	long := strings.Repeat("é☃🎆", 30_000)
	got, err := ReadyNode(files{
		"empty.js": "", "good.js": "\uFEFF'\uFFFD'", "long.js": long, "shifted.js": "x" + long, "package.json": "\xe9", "node_modules/a/a.js": "\xe9",
		"._good.js": "\x00\x05", "notes.txt": "\xe9",
		"a.cjs": "'\xe9'", "b/late.js": long + "\xe9" + long, "c.json": "\"\x80\"", "d.mjs": utf16(unicode.BigEndian, unicode.IgnoreBOM, "x"),
		"e.js": "\uFFFD\uFFFDx\x00",
	}.write(t))
	if want := []string{"a.cjs", "b/late.js", "c.json", "d.mjs", "e.js"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}
