// Package sources readies an action's files, as people have packed and saved them, for a launcher.
package sources

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// isLitter knows what file managers and archivers add beside the folder that they were given.
func isLitter(entry fs.DirEntry) bool {
	return strings.HasPrefix(entry.Name(), "._") || slices.Contains([]string{"__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini"}, entry.Name())
}

// LoneFolder names the folder that holds all of an archive's files, or is empty.
func LoneFolder(files fs.FS) string {
	entries, err := fs.ReadDir(files, ".")
	if entries = slices.DeleteFunc(entries, isLitter); err != nil || len(entries) != 1 || !entries[0].IsDir() {
		return ""
	}
	return entries[0].Name()
}

// Hoist puts the content of dir's lone folder in its place, unless the entry point names the folder, as lib/app.main does.
func Hoist(dir, main string) error {
	folder := LoneFolder(os.DirFS(dir))
	file, _, namesFile := strings.Cut(main, ".")
	if folder == "" || namesFile && strings.HasPrefix(path.Join("/", file)+"/", "/"+folder+"/") {
		return nil
	}
	// The folder may hold something of its own name.
	aside := filepath.Join(dir, rand.Text())
	if err := os.Rename(filepath.Join(dir, folder), aside); err != nil {
		return err
	}
	entries, err := os.ReadDir(aside)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		to := filepath.Join(dir, entry.Name())
		// Litter of that name gives way.
		if err := os.RemoveAll(to); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(aside, entry.Name()), to); err != nil {
			return err
		}
	}
	return os.Remove(aside)
}
