// Package folder owns what `fireworks run` does with files that are being edited: it packs a folder as an action's archive,
// and waits for the next save.
package folder

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// toolsFiles are patterns for what version control, editors and caches keep in a folder. They change when the action does not.
var toolsFiles = []string{
	".git", ".hg", ".svn", ".jj", ".idea", ".vscode", ".DS_Store", "._*", "Thumbs.db",
	"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache",
	// Vim makes a file named 4913 to find out whether it may write there.
	".*.sw[a-px]", "4913", "*~", ".#*", "#*#", "*___jb_tmp___", "*___jb_old___", ".*.kate-swp", ".goutputstream-*", "*.crswap",
}

// Ours are the files and folders that the command itself writes to. They are no part of an action, wherever they lie.
type Ours []fs.FileInfo

// OursOf has standard output and error, and those of the folders that exist.
func OursOf(folders ...string) (ours Ours) {
	for _, stream := range []*os.File{os.Stdout, os.Stderr} {
		if info, err := stream.Stat(); err == nil {
			ours = append(ours, info)
		}
	}
	for _, folder := range folders {
		if info, err := os.Stat(folder); err == nil {
			ours = append(ours, info)
		}
	}
	return ours
}

// leavesOut takes a nil info for a file that has gone.
func (o Ours) leavesOut(path string, info fs.FileInfo) bool {
	named := slices.ContainsFunc(toolsFiles, func(pattern string) bool {
		matches, _ := filepath.Match(pattern, filepath.Base(path)) // The patterns are well formed.
		return matches
	})
	// Sockets, pipes and devices have no place in an archive.
	return named || info != nil && (info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 ||
		slices.ContainsFunc(o, func(our fs.FileInfo) bool { return os.SameFile(our, info) }))
}

// walk visits what belongs to the action below root, in the order of its names. It follows no link.
func (o Ours) walk(root string, visit func(path string, info fs.FileInfo) error) error {
	return filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		switch left := path != root && o.leavesOut(path, info); {
		case left && info != nil && info.IsDir():
			return filepath.SkipDir
		// A file can go between the listing of its folder and this.
		case left || path != root && os.IsNotExist(err):
			return nil
		case err != nil || path == root:
			return err
		}
		return visit(path, info)
	})
}

// resolve gives the absolute path, without links.
func resolve(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || filepath.IsAbs(path) {
		return path, err
	}
	// The working directory's name may hold links too.
	here, err := os.Getwd()
	if err == nil {
		here, err = filepath.EvalSymlinks(here)
	}
	return filepath.Join(here, path), err
}
