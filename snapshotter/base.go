package snapshotter

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/semaphore"

	"fireworks/internal/files"
	"fireworks/internal/kinds"
	"fireworks/internal/wire"
	"fireworks/microvm"
	"fireworks/oci"
	"fireworks/runtimes"
)

// Images has the guest images. GetVerified has read all of one.
type Images interface {
	Get(ctx context.Context, kind kinds.Kind) (runtimes.Image, error)
	GetVerified(ctx context.Context, kind kinds.Kind) (runtimes.Image, error)
}

// Roots has the file that an OCI image has been converted to, and has read all of it.
type Roots interface {
	Root(ctx context.Context, image oci.Image) (path string, err error)
}

// hasUsualBase is true for the bases of which there are few, whatever tenants deploy. Those are made at once and kept. Any
// other waits for its turn, and counts as part of the share of the namespace that first needed it.
func (s *Spec) hasUsualBase() bool { return s.Image == nil && s.CPUs <= 1 && s.codeRoomMiB() == 0 }

// boots gives turns to the bases that are not usual ones. A namespace has one in the queue at a time.
type boots struct {
	all *semaphore.Weighted
	// byNamespace has a *semaphore.Weighted for each.
	byNamespace sync.Map
}

func newBoots(builders int) *boots {
	return &boots{all: semaphore.NewWeighted(int64(max(1, builders)))}
}

// queueOf is no namespace's for an image that the operator has chosen.
func (b *boots) queueOf(spec *Spec) *semaphore.Weighted {
	namespace := spec.Namespace
	if spec.Image != nil && !spec.Kind.UsersOwn {
		namespace = ""
	}
	queue, _ := b.byNamespace.LoadOrStore(namespace, semaphore.NewWeighted(1))
	return queue.(*semaphore.Weighted)
}

// linkRoot gives an OCI image's file a name in dir, since another pull may remove its own at any time.
func (m maker) linkRoot(ctx context.Context, from oci.Image, dir string, image *runtimes.Image) error {
	root, err := m.roots.Root(ctx, from)
	if err != nil {
		return err
	}
	image.Root = filepath.Join(dir, microvm.RootFile)
	if err := files.LinkOrCopy(root, image.Root); err != nil {
		return err
	}
	image.RootSum, err = runtimes.SumOf(image.Root)
	return err
}

func bootGuest(image runtimes.Image, spec *Spec) microvm.Boot {
	return microvm.Boot{
		Kernel: image.Kernel, Initrd: image.Initrd, Root: image.Root, MemoryMiB: spec.GuestMiB(), CPUs: spec.CPUs,
		Args: fmt.Sprint(wire.CodeRoomVariable, "=", spec.codeRoomMiB()),
	}
}

func (m maker) makeBase(ctx context.Context, key string, spec *Spec, old *Snapshot) error {
	namespace := ""
	if !spec.hasUsualBase() {
		queue := m.boots.queueOf(spec)
		if err := queue.Acquire(ctx, 1); err != nil {
			return err
		}
		defer queue.Release(1)
		namespace = spec.Namespace
	}
	image, err := m.images.GetVerified(ctx, spec.Kind)
	if err != nil {
		return err
	}
	if spec.Image != nil {
		dir, err := os.MkdirTemp(m.store.scratch, "root-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if err := m.linkRoot(ctx, *spec.Image, dir, &image); err != nil {
			return err
		}
	}
	// Only now, since that may have waited for a tenant's registry.
	if !spec.hasUsualBase() {
		if err := m.boots.all.Acquire(ctx, 1); err != nil {
			return err
		}
		defer m.boots.all.Release(1)
	}
	// The image need not be copied to this file system again, unless it has been rebuilt.
	if old != nil && hasRoot(old.Dir, image.RootSum) {
		image.Root = filepath.Join(old.Dir, microvm.RootFile)
	}
	m.log.Info("booting a guest for the base snapshot", "kind", spec.Kind.Name)
	d := &draft{info: Info{Namespace: namespace, Kind: spec.Kind.Name, Image: spec.imageDigest(), JIT: []string{}, RootSum: image.RootSum}, bounds: spec.makingBounds()}
	return m.makeSnapshot(ctx, key, bootGuest(image, spec), d, func(sb VM) error { return sb.Probe(ctx) })
}
