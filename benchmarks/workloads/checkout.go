package workloads

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// A Checkout is a user's copy of a public suite, which is only read.
type Checkout struct {
	Dir string
	// Packages is the folder that the suite's npm packages are installed in. Once they are there, no network is needed.
	Packages string
}

// A packer gathers one action's files from a checkout, and keeps the first error.
type packer struct {
	Checkout
	ctx context.Context
	err error
}

// add copies a file or a folder of the checkout to a name in the action.
func (p *packer) add(files Files, name, path string) {
	p.copy(files, name, filepath.Join(p.Dir, path))
}

func (p *packer) copy(files Files, name, from string) {
	if p.err != nil {
		return
	}
	p.err = filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			below, _ := filepath.Rel(from, path) // The walk stays below its start.
			files[filepath.Join(name, below)], err = os.ReadFile(path)
		}
		return err
	})
}

// withPackages starts an action's files with what a package.json of the checkout depends on.
func (p *packer) withPackages(manifestPath string) Files {
	manifest, files := Files{}, Files{}
	if p.add(manifest, "package.json", manifestPath); p.err != nil {
		return files
	}
	dir := filepath.Join(p.Packages, fmt.Sprintf("%x", sha256.Sum256(manifest["package.json"])))
	modules := filepath.Join(dir, "node_modules")
	if _, err := os.Stat(modules); err != nil {
		p.err = errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "package.json"), manifest["package.json"], 0o600))
		ctx, cancel := context.WithTimeout(p.ctx, 5*time.Minute)
		defer cancel()
		install := exec.CommandContext(ctx, "npm", "install", "--ignore-scripts", "--omit=dev", "--no-audit", "--no-fund", "--loglevel=error")
		install.Dir = dir
		if output, err := install.CombinedOutput(); err != nil {
			p.err = errors.Join(p.err, fmt.Errorf("npm install for %s: %w: %s", manifestPath, err, output))
		}
		p.err = errors.Join(p.err, os.MkdirAll(modules, 0o700))
	}
	p.copy(files, "node_modules", modules)
	return files
}
