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
	if _, err := os.Stat(dir); err != nil {
		if err := p.install(manifest["package.json"], dir); err != nil {
			p.err = fmt.Errorf("npm install for %s: %w", manifestPath, err)
		}
	}
	p.copy(files, "node_modules", filepath.Join(dir, "node_modules"))
	return files
}

// install makes dir only once it is complete.
func (p *packer) install(manifest []byte, dir string) error {
	partial := dir + ".partial"
	defer os.RemoveAll(partial)
	if err := errors.Join(os.MkdirAll(partial, 0o700), os.WriteFile(filepath.Join(partial, "package.json"), manifest, 0o600)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(p.ctx, 5*time.Minute)
	defer cancel()
	npm := exec.CommandContext(ctx, "npm", "install", "--ignore-scripts", "--omit=dev", "--no-audit", "--no-fund", "--loglevel=error")
	npm.Dir = partial
	if output, err := npm.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return errors.Join(os.MkdirAll(filepath.Join(partial, "node_modules"), 0o700), os.Rename(partial, dir))
}
