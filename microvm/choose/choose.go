// Package choose picks the hypervisor, and says why.
package choose

import (
	"context"
	"fmt"
	"io"
	"os"

	"fireworks/microvm"
	"fireworks/microvm/firecracker"
	"fireworks/microvm/qemu"
)

// Options are the operator's wishes.
type Options struct {
	// Name is auto, firecracker or qemu.
	Name string
	// FirecrackerBin is used in place of the official release, which is otherwise downloaded into CacheDir.
	FirecrackerBin string
	ReleaseURL     string
	CacheDir       string
	Progress       io.Writer
}

// A Choice is a hypervisor that is ready for use.
type Choice struct {
	microvm.Hypervisor
	Version string
	// WhyEmulated is empty when guests run on KVM.
	WhyEmulated string
	// WhySlow names a setting of the host's that delays each VM on KVM, if there is one, and the remedy.
	WhySlow string

	blockRoot bool
}

func (c Choice) String() string {
	if c.blockRoot {
		return c.Version + " on KVM, with guests' roots on block devices because the CPU has fewer than 40 address bits"
	} else if c.WhyEmulated == "" {
		return c.Version + " on KVM"
	}
	return fmt.Sprintf("%s: emulating, many times slower than KVM, because %s", c.Version, c.WhyEmulated)
}

// Hypervisor returns the one that the options ask for.
func Hypervisor(ctx context.Context, options Options) (Choice, error) {
	why := "--hypervisor qemu asks for it"
	switch options.Name {
	case "qemu":
	case "firecracker", "auto":
		err := firecracker.CheckKVM()
		if err == nil {
			return openFirecracker(ctx, options)
		} else if options.Name == "firecracker" {
			return Choice{}, fmt.Errorf("no KVM for Firecracker: %w. --hypervisor qemu emulates instead", err)
		}
		why = err.Error()
	default:
		return Choice{}, fmt.Errorf("unknown hypervisor %q: use auto, firecracker or qemu", options.Name)
	}
	h, err := qemu.Find(ctx)
	if err != nil {
		return Choice{}, err
	}
	return Choice{Hypervisor: h, Version: h.String(), WhyEmulated: why}, nil
}

func openFirecracker(ctx context.Context, options Options) (_ Choice, err error) {
	binary := options.FirecrackerBin
	if binary == "" {
		if binary, err = firecracker.Install(ctx, options.ReleaseURL, options.CacheDir, options.Progress); err != nil {
			return Choice{}, fmt.Errorf("%w. --hypervisor qemu emulates instead", err)
		}
	}
	h, err := firecracker.Open(ctx, binary)
	if err != nil {
		return Choice{}, err
	}
	return Choice{Hypervisor: h, Version: h.String(), WhySlow: firecracker.WhySlow(os.DirFS("/")), blockRoot: h.BlockRoot()}, nil
}
