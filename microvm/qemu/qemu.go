// Package qemu runs microVMs under QEMU's emulation, for machines without working KVM.
package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"fireworks/internal/files"
	"fireworks/internal/wire"
	"fireworks/microvm"
)

// Binary is the program that this driver runs.
const Binary = "qemu-system-x86_64"

// machine is part of the identity, since a snapshot loads only into the same devices. It is q35 because QEMU 7.2's
// microvm has no virtio-pmem. The CPU lacks five-level paging and the fast-string flags, which emulate slowly, and
// reports its cache sizes, without which OpenBLAS prints a warning into the action's log.
var machine = []string{
	"-machine", "q35,memory-backend=ram,sata=off,smbus=off,smm=off,usb=off,vmport=off",
	"-accel", "tcg,tb-size=256", "-cpu", "max,xlevel=0x80000008,la57=off,svm=off,erms=off,fsrm=off",
	"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
	"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
	"-chardev", "socket,id=qmp,fd=3", "-mon", "chardev=qmp,mode=control",
	"-netdev", "tap,id=net,fd=4",
	"-device", "virtio-net-pci,netdev=net,romfile=,disable-legacy=on,guest_announce=off,mac=" + wire.GuestMAC,
}

// AvoidCX16 is a kernel argument. After CMPXCHG16B, QEMU 7.2 can leave another instruction's operand in the flags
// register. The kernel's allocator uses that instruction all the time, and panics if an interrupt comes just then.
const AvoidCX16 = "clearcpuid=cx16"

// Hypervisor is an installed QEMU.
type Hypervisor struct{ path, version string }

// Find looks for QEMU on PATH.
func Find(ctx context.Context) (*Hypervisor, error) {
	path, err := exec.LookPath(Binary)
	if err != nil {
		return nil, fmt.Errorf("%s is missing: run `apt-get install qemu-system-x86`", Binary)
	}
	output, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("run %s --version: %w", path, err)
	}
	version, _, _ := strings.Cut(string(output), "\n")
	return &Hypervisor{path, version}, nil
}

func (h *Hypervisor) String() string { return h.version }

// Identity implements microvm.Hypervisor.
func (h *Hypervisor) Identity() string { return fmt.Sprint(h.version, machine, AvoidCX16) }

// Spawn implements microvm.Hypervisor. QEMU names its memory file at launch, so the process starts with its guest.
func (h *Hypervisor) Spawn(_ context.Context, spec microvm.Spec) (microvm.VM, error) {
	if err := spec.Slot.Serve(wire.MMDSIP, 80, newMMDS(spec.ID).serve); err != nil {
		return nil, fmt.Errorf("serve MMDS: %w", err)
	}
	return &vm{path: h.path, spec: spec}, nil
}

type vm struct {
	path    string
	spec    microvm.Spec
	into    string
	process microvm.Process
	monitor *monitor
}

func (v *vm) Process() *microvm.Process { return &v.process }

func (v *vm) Start(ctx context.Context, guest microvm.Guest) error {
	v.into = guest.Into
	args, err := guestArgs(guest)
	if err != nil {
		return err
	}
	tap, err := v.spec.Slot.OpenTap()
	if err != nil {
		return err
	}
	defer tap.Close()
	monitor, theirs, err := newMonitor()
	if err != nil {
		return err
	}
	cmd := exec.Command(v.path, append(args, machine...)...)
	cmd.ExtraFiles = []*os.File{theirs, tap}
	err = v.process.Start(cmd, v.spec.Slot)
	theirs.Close()
	if err != nil {
		return errors.Join(err, monitor.conn.Close())
	}
	v.monitor = monitor
	go func() { <-v.process.Exited(); monitor.conn.Close() }()

	// With x-ignore-shared the saved state leaves out RAM, which is in its own file already.
	err = monitor.run(ctx, command{Execute: "qmp_capabilities"}, command{Execute: "migrate-set-capabilities", Arguments: map[string]any{
		"capabilities": []map[string]any{{"capability": "x-ignore-shared", "state": true}, {"capability": "events", "state": true}},
	}})
	if err != nil || guest.Kernel != "" {
		return err
	}
	state, err := os.Open(filepath.Join(guest.Snapshot, microvm.StateFile))
	if err != nil {
		return err
	}
	defer state.Close()
	if err := monitor.migrate(ctx, "migrate-incoming", state); err != nil {
		return err
	}
	return v.SetPaused(ctx, false)
}

func guestArgs(guest microvm.Guest) ([]string, error) {
	root, args := guest.Root, []string{"-kernel", guest.Kernel, "-initrd", guest.Initrd}
	if guest.Kernel != "" {
		// The kernel's own calibration sometimes hangs on a busy host.
		args = append(args, "-append", fmt.Sprintf("%s %s tsc_early_khz=%d", guest.KernelArgs(), AvoidCX16, TSCkHz()))
	} else {
		root, args = filepath.Join(guest.Snapshot, microvm.RootFile), []string{"-incoming", "defer"}
	}
	rootInfo, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	ram := "memory-backend-ram"
	switch memory := filepath.Join(guest.Into, microvm.MemoryFile); {
	case guest.Into != "":
		// A VM that will be snapshotted runs directly in the new memory file.
		if guest.Snapshot != "" {
			if err := files.CopySparse(filepath.Join(guest.Snapshot, microvm.MemoryFile), memory, 0o600); err != nil {
				return nil, err
			}
		}
		ram = "memory-backend-file,share=on,mem-path=" + escape(memory)
	case guest.Snapshot != "":
		ram = "memory-backend-file,share=off,mem-path=" + escape(filepath.Join(guest.Snapshot, microvm.MemoryFile))
	}
	return append(args,
		"-m", fmt.Sprintf("%dM,maxmem=%dM", guest.MemoryMiB, int64(guest.MemoryMiB)+rootInfo.Size()>>20+1024),
		"-object", fmt.Sprintf("%s,id=ram,size=%dM", ram, guest.MemoryMiB),
		"-object", fmt.Sprintf("memory-backend-file,id=root,share=on,readonly=on,size=%d,mem-path=%s", rootInfo.Size(), escape(root)),
		"-device", "virtio-pmem-pci,memdev=root"), nil
}

// escape doubles commas, which otherwise separate QEMU's options.
func escape(path string) string { return strings.ReplaceAll(path, ",", ",,") }

func (v *vm) SetPaused(ctx context.Context, paused bool) error {
	if paused {
		return v.monitor.run(ctx, command{Execute: "stop"})
	}
	return v.monitor.run(ctx, command{Execute: "cont"})
}

func (v *vm) Snapshot(ctx context.Context) error {
	state, err := os.Create(filepath.Join(v.into, microvm.StateFile))
	if err != nil {
		return err
	}
	defer state.Close()
	if err := v.SetPaused(ctx, true); err != nil {
		return err
	}
	if err := v.monitor.migrate(ctx, "migrate", state); err != nil {
		return err
	}
	return v.process.Kill()
}
