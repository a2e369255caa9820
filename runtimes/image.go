// Package runtimes owns guest images: what goes into them, how they are built, and their cache.
package runtimes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"fireworks/internal/files"
	"fireworks/internal/kinds"
)

const buildTimeout = 30 * time.Minute

// Image is the files that a guest boots from.
type Image struct {
	// Root is empty for a kind that runs on an OCI image.
	Kernel, Initrd, Root string
	// RootSum is what SumOf gives for a true copy of Root.
	RootSum string
	// KernelPackage is the unpacked Debian package, with every module.
	KernelPackage string
}

// Cache builds images on first need, keeps them in Dir, and builds again those that are damaged. Several processes can
// share it.
type Cache struct {
	Dir      string
	Progress io.Writer

	inspector inspector
}

// ID names a kind's image by all that goes into it. It builds nothing.
func ID(kind kinds.Kind) string { return planOf(kind).image.name }

// Built lists the kinds whose images are in the cache, damaged or not.
func (c *Cache) Built() []kinds.Kind {
	return slices.DeleteFunc(slices.Clone(Kinds), func(kind kinds.Kind) bool { return !c.has(planOf(kind).image) })
}

// Damage names a file that is missing or has been written to, for each image that has one. It builds nothing.
func (c *Cache) Damage() (err error) {
	for _, kind := range c.Built() {
		err = errors.Join(err, c.damage(planOf(kind).image, false))
	}
	return err
}

// Get returns the kind's image, and builds what is missing or has been written to.
func (c *Cache) Get(ctx context.Context, kind kinds.Kind) (Image, error) {
	return c.get(ctx, kind, false)
}

// GetVerified is Get, and reads the whole image to find what a failing disk has changed too.
func (c *Cache) GetVerified(ctx context.Context, kind kinds.Kind) (Image, error) {
	return c.get(ctx, kind, true)
}

func (c *Cache) get(ctx context.Context, kind kinds.Kind, readAll bool) (Image, error) {
	kind, p := builtAs(kind), planOf(kind)
	if !c.has(p.image) {
		if err := c.build(ctx, kind, p); err != nil {
			return Image{}, fmt.Errorf("build the %s image: %w", kind.Name, err)
		}
	} else if damage := c.damage(p.image, readAll); damage != nil {
		if err := c.build(ctx, kind, p); err != nil {
			return Image{}, fmt.Errorf("%w. It cannot be built again here: %w", damage, err)
		}
	}
	dir := c.path(p.image)
	sealed, err := readSeal(dir)
	image := Image{
		Kernel:        filepath.Join(dir, "vmlinux"),
		Initrd:        filepath.Join(dir, "initrd"),
		KernelPackage: filepath.Join(c.path(p.debian), "kernel"),
	}
	if kind != OCI {
		image.Root, image.RootSum = filepath.Join(dir, "root"), sealed["root"].Sum
	}
	return image, err
}

func (c *Cache) build(ctx context.Context, kind kinds.Kind, p plan) error {
	// The last layer is built with the first one's tools.
	if err := MissingTools(); err != nil && (!c.has(p.debian) || !c.has(p.runtime)) {
		return err
	}
	if _, ok := p.image.inputs[agentPath]; !ok {
		return errors.New("this binary has no guest agent in it: build it with `make build`")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, buildTimeout, fmt.Errorf("not finished after %v", buildTimeout))
	defer cancel()
	if err := os.MkdirAll(filepath.Join(c.Dir, "layers"), 0o700); err != nil {
		return err
	}
	lock, err := files.Lock(ctx, filepath.Join(c.Dir, "layers"))
	if err != nil {
		return err
	}
	defer lock.Close()

	debian := c.path(p.debian)
	if err := c.makeLayer(ctx, p.debian, "Debian and its kernel, for all kinds", func(w *workshop) error {
		if err := w.run(ctx, "debian.sh"); err != nil {
			return err
		}
		return unpackKernel(w.dir)
	}); err != nil {
		return err
	}
	if kind == OCI {
		return c.buildForOCI(ctx, p)
	}
	language := string(kind.Language)
	if err := c.makeLayer(ctx, p.runtime, kind.Name+" and its libraries", func(w *workshop) error {
		if kind == kinds.PyPy {
			return w.run(ctx, "pypy.sh")
		}
		return w.run(ctx, "runtime.sh", language, kind.Version)
	}); err != nil {
		return err
	}
	return c.makeLayer(ctx, p.image, "the "+kind.Name+" image", func(w *workshop) error {
		if err := os.Rename(filepath.Join(w.dir, "inputs", "ours"), filepath.Join(w.dir, "ours")); err != nil {
			return err
		}
		return errors.Join(
			w.run(ctx, "image.sh", language, debian, c.path(p.runtime)),
			addKernel(w.dir, debian, p.image.inputs[agentPath]()),
			os.Chmod(filepath.Join(w.dir, "root"), 0o444))
	})
}

// buildForOCI puts all of ours into the initramfs.
func (c *Cache) buildForOCI(ctx context.Context, p plan) error {
	debian := c.path(p.debian)
	if err := c.makeLayer(ctx, p.runtime, "the agent for Java", func(w *workshop) error { return w.run(ctx, "java.sh") }); err != nil {
		return err
	}
	return c.makeLayer(ctx, p.image, "what guests on OCI images boot from", func(w *workshop) error {
		if err := w.run(ctx, "kit.sh", debian, c.path(p.runtime)); err != nil {
			return err
		}
		kit := filepath.Join(w.dir, "kit")
		return errors.Join(addKernel(w.dir, debian, p.image.inputs[agentPath](), kit), os.RemoveAll(kit))
	})
}

func (c *Cache) path(l layer) string { return filepath.Join(c.Dir, "layers", l.name) }

func (c *Cache) has(l layer) bool {
	_, err := os.Stat(c.path(l))
	return err == nil
}

func (c *Cache) damage(l layer, readAll bool) error {
	if err := c.inspector.inspect(c.path(l), readAll); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return nil
}

// makeLayer fills a scratch folder and renames it into place, so that no layer is seen half built. One that is there
// already is read in full, since its damage would pass into all that is built on it.
func (c *Cache) makeLayer(ctx context.Context, l layer, title string, fill func(*workshop) error) (err error) {
	if c.has(l) {
		damage := c.inspector.inspect(c.path(l), true)
		if damage == nil {
			return nil
		}
		fmt.Fprintf(c.Progress, "Found damage in %s: %v\n", title, damage)
	}
	began := time.Now()
	fmt.Fprintf(c.Progress, "Building %s\n", title)
	scratch, err := files.NewScratch(ctx, filepath.Join(c.Dir, "tmp"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, scratch.Close()) }()
	w, err := newWorkshop(filepath.Join(scratch.Path, "layer"), l.inputs, c.Progress)
	if err != nil {
		return err
	}
	if err := fill(w); err != nil {
		return err
	}
	if err := w.finish(); err != nil {
		return err
	}
	// Snapshots link the files that they need, so an earlier layer of the same family has no users.
	family := l.name[:strings.LastIndexByte(l.name, '-')+1]
	earlier, _ := filepath.Glob(filepath.Join(c.Dir, "layers", family+"*"))
	for _, path := range earlier {
		if err := os.Rename(path, filepath.Join(scratch.Path, filepath.Base(path))); err != nil {
			return err
		}
	}
	if err := os.Rename(w.dir, c.path(l)); err != nil {
		return err
	}
	fmt.Fprintf(c.Progress, "Built %s in %v\n", title, time.Since(began).Round(time.Second))
	return nil
}
