package snapshotter

import (
	"context"
	"fmt"
	"path/filepath"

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

// guestImage takes Images.Get or GetVerified.
func (m maker) guestImage(ctx context.Context, spec *Spec, get func(context.Context, kinds.Kind) (runtimes.Image, error)) (runtimes.Image, error) {
	image, err := get(ctx, spec.Kind)
	if err == nil && spec.Image != nil {
		if image.Root, err = m.roots.Root(ctx, *spec.Image); err == nil {
			image.RootSum, err = runtimes.SumOf(image.Root)
		}
	}
	return image, err
}

func bootGuest(image runtimes.Image, spec *Spec) microvm.Boot {
	return microvm.Boot{
		Kernel: image.Kernel, Initrd: image.Initrd, Root: image.Root, MemoryMiB: spec.GuestMiB(), CPUs: spec.CPUs,
		Args: fmt.Sprint(wire.CodeRoomVariable, "=", spec.codeRoomMiB()),
	}
}

func (m maker) makeBase(ctx context.Context, key string, spec *Spec, old *Snapshot) error {
	image, err := m.guestImage(ctx, spec, m.images.GetVerified)
	if err != nil {
		return err
	}
	// The image need not be copied to this file system again, unless it has been rebuilt.
	if old != nil && hasRoot(old.Dir, image.RootSum) {
		image.Root = filepath.Join(old.Dir, microvm.RootFile)
	}
	m.log.Info("booting a guest for the base snapshot", "kind", spec.Kind.Name)
	d := &draft{info: Info{Kind: spec.Kind.Name, Image: spec.imageDigest(), JIT: []string{}, RootSum: image.RootSum}, bounds: spec.makingBounds()}
	if !spec.hasUsualBase() {
		d.info.Namespace = spec.Namespace
	}
	return m.makeSnapshot(ctx, key, bootGuest(image, spec), d, func(sb VM) error { return sb.Probe(ctx) })
}
