// Package firecracker runs microVMs in Firecracker, each under its jailer, and fetches the official release.
package firecracker

import (
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"fireworks/microvm"
)

// CheckKVM says why KVM cannot run guests here, if it cannot. The device alone proves nothing: on some cloud machines
// it opens and creates VMs without hardware support, and a stock kernel then crawls and dies.
func CheckKVM() error {
	device, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if errors.Is(err, os.ErrNotExist) {
		return errors.New("there is no /dev/kvm")
	} else if err != nil {
		return err
	}
	defer device.Close()
	cpu, err := microvm.CPU()
	if err != nil {
		return err
	}
	if flags := strings.Fields(cpu["flags"]); !slices.Contains(flags, "vmx") && !slices.Contains(flags, "svm") {
		return errors.New("/dev/kvm exists, but the CPU has neither vmx nor svm")
	}
	const createVM = 0xAE01
	vm, err := unix.IoctlRetInt(int(device.Fd()), createVM)
	if err != nil {
		return fmt.Errorf("/dev/kvm cannot create a VM: %w", err)
	}
	return unix.Close(vm)
}

// Hypervisor is a Firecracker binary and its jailer.
type Hypervisor struct {
	binary, jailer    string
	version, identity string
	// libraries are what a build other than the official static one needs in its jail.
	libraries []string
	// blockRoot is set where the processor cannot address persistent memory.
	blockRoot bool
}

// pmemAddressBits are needed for persistent memory, which Firecracker puts at 512 GiB. Many desktops have 36 or 39.
const pmemAddressBits = 40

// Open uses the given binary. The jailer lies beside it, with "jailer" in the place of "firecracker" in its name.
func Open(ctx context.Context, binary string) (*Hypervisor, error) {
	binary, err := filepath.Abs(binary)
	if err != nil {
		return nil, err
	}
	h := &Hypervisor{jailer: filepath.Join(filepath.Dir(binary), strings.Replace(filepath.Base(binary), "firecracker", "jailer", 1))}
	// The jailer names the jail after the file, not after a link to it.
	if h.binary, err = filepath.EvalSymlinks(binary); err != nil {
		return nil, fmt.Errorf("find Firecracker: %w", err)
	}
	if _, err := os.Stat(h.jailer); err != nil || h.jailer == binary {
		return nil, fmt.Errorf("found no jailer beside %s: put the one from the same release there", binary)
	}
	output, err := exec.CommandContext(ctx, h.binary, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("run %s --version: %w", binary, err)
	}
	h.version, _, _ = strings.Cut(string(output), "\n")
	content, err := os.ReadFile(h.binary)
	if err != nil {
		return nil, err
	}
	cpu, err := microvm.CPU()
	if err != nil {
		return nil, err
	}
	// A block device works anywhere, so it also serves a processor that does not say.
	var bits int
	_, _ = fmt.Sscanf(cpu["address sizes"], "%d bits physical", &bits)
	h.blockRoot = bits < pmemAddressBits
	h.identity = fmt.Sprintf("%s %x %t", h.version, sha256.Sum256(content), h.blockRoot)
	h.libraries, err = sharedLibraries(ctx, h.binary)
	return h, err
}

func sharedLibraries(ctx context.Context, binary string) ([]string, error) {
	file, err := elf.Open(binary)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", binary, err)
	}
	defer file.Close()
	if file.Section(".interp") == nil {
		return nil, nil
	}
	output, err := exec.CommandContext(ctx, "ldd", binary).Output()
	if err != nil {
		return nil, fmt.Errorf("run ldd %s: %w", binary, err)
	}
	return regexp.MustCompile(`/\S+`).FindAllString(string(output), -1), nil
}

func (h *Hypervisor) String() string { return h.version }

// BlockRoot reports whether guests read their image from a block device, which makes their snapshots larger.
func (h *Hypervisor) BlockRoot() bool { return h.blockRoot }

// Identity implements microvm.Hypervisor.
func (h *Hypervisor) Identity() string { return h.identity }

// TakesPatches implements microvm.Hypervisor. Nothing promises that loading a snapshot reads none of the guest's memory, so
// each release has to be checked for that.
func (h *Hypervisor) TakesPatches() bool {
	return h.version == "Firecracker v1.16.1" && microvm.CanPatch()
}
