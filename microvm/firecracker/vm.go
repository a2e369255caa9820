package firecracker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"fireworks/internal/files"
	"fireworks/internal/wire"
	"fireworks/microvm"
	netsetup "fireworks/netns-setup"
)

const socketName = "api.sock"

// kernelArgs let the agent move the guest's clocks on. They run through a pause, but a restore takes them up where they
// were. A kernel that knew of the register for that would undo each change to it.
const kernelArgs = " pci=off clocksource=tsc clearcpuid=tsc_adjust " + wire.MoveCounterVariable + "=1"

// The guest's kernel is told to keep out of this part of its RAM. Loading a snapshot writes a new VMGenID and VMClock there,
// which a patch must not undo.
const systemMemoryStart, systemMemoryEnd = 0x9fc00, 0xe0000

type vm struct {
	// jail is the folder that Firecracker sees as its root.
	jail      string
	process   microvm.Process
	rest      microvm.Rest
	api       *api
	blockRoot bool
}

// Spawn implements microvm.Hypervisor.
func (h *Hypervisor) Spawn(ctx context.Context, spec microvm.Spec) (_ microvm.VM, err error) {
	v := &vm{jail: filepath.Join(spec.Dir, filepath.Base(h.binary), spec.ID, "root"), blockRoot: h.blockRoot}
	defer func() {
		if err != nil {
			err = fmt.Errorf("start Firecracker: %w", v.process.Explain(errors.Join(err, v.process.Kill())))
		}
	}()
	if err := os.MkdirAll(v.jail, 0o700); err != nil {
		return nil, err
	}
	for _, library := range h.libraries {
		if err := v.addLibrary(library); err != nil {
			return nil, err
		}
	}
	cmd := exec.Command(h.jailer, "--id", spec.ID, "--exec-file", h.binary, "--uid", strconv.Itoa(spec.Slot.UID), "--gid", strconv.Itoa(netsetup.GID),
		"--resource-limit", fmt.Sprint("fsize=", spec.MaxFileBytes()), "--chroot-base-dir", spec.Dir, "--", "--api-sock", "/"+socketName, "--level", "Warn")
	if v.api, err = startAndConnect(ctx, v.jail, &v.process, func() error { return v.process.Start(cmd, spec.Slot, nil) }); err != nil {
		return nil, err
	}
	// The jailer has given these to Firecracker, which needs them no more once it has made its socket.
	for _, folder := range []string{".", "dev", "dev/net", "run"} {
		if err := microvm.OpenFolder(filepath.Join(v.jail, folder)); err != nil {
			return nil, err
		}
	}
	// A snapshot holds no MMDS data, and loading one keeps what is there.
	return v, v.api.call(ctx, "PUT", "/mmds", object{wire.MMDSKey: spec.ID})
}

func (v *vm) addLibrary(path string) error {
	real, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(v.jail, filepath.Dir(path)), 0o755); err != nil {
		return err
	}
	return files.LinkOrCopy(real, filepath.Join(v.jail, path))
}

func (v *vm) Process() *microvm.Process { return &v.process }

func (v *vm) Start(ctx context.Context, guest microvm.Guest) error {
	if err := guest.Source().LinkImage(v.jail); err != nil {
		return err
	}
	_, captured := guest.(microvm.Capture)
	if restore, ok := guest.Source().(microvm.Restore); ok {
		return v.restore(ctx, restore, captured)
	}
	return v.boot(ctx, guest.Source().(microvm.Boot), captured)
}

func (v *vm) restore(ctx context.Context, guest microvm.Restore, trackDirty bool) error {
	v.rest.Merged = guest.Merged
	// The files stay root's and read-only, so no clone can change another.
	if err := errors.Join(
		microvm.Lend(filepath.Join(guest.Snapshot, microvm.StateFile), filepath.Join(v.jail, microvm.StateFile), microvm.Readable),
		microvm.Lend(guest.Memory, filepath.Join(v.jail, microvm.MemoryFile), microvm.Readable),
	); err != nil {
		return err
	}
	if err := v.api.call(ctx, "PUT", "/snapshot/load", object{
		"snapshot_path": microvm.StateFile, "resume_vm": guest.Patch == nil, "track_dirty_pages": trackDirty,
		"mem_backend": object{"backend_type": "File", "backend_path": microvm.MemoryFile},
	}); err != nil || guest.Patch == nil {
		return err
	}
	// Firecracker's devices read their queues only when it resumes or a packet comes, and the tap is not up yet.
	patch, err := guest.Patch()
	if err != nil {
		return err
	}
	if err := v.process.Patch(patch.Without(systemMemoryStart, systemMemoryEnd)); err != nil {
		return err
	}
	return v.SetPaused(ctx, false)
}

func (v *vm) boot(ctx context.Context, guest microvm.Boot, trackDirty bool) error {
	type step struct {
		path string
		body object
	}
	args, root := microvm.KernelArgs+kernelArgs+" "+guest.Args, step{"/pmem/root", object{"id": "root", "path_on_host": microvm.RootFile, "read_only": true}}
	if v.blockRoot {
		args += " " + wire.BlockRootVariable + "=1"
		root = step{"/drives/root", object{"drive_id": "root", "path_on_host": microvm.RootFile, "is_read_only": true, "is_root_device": false}}
	}
	for _, step := range []step{
		{"/machine-config", object{"vcpu_count": guest.Processors(), "mem_size_mib": guest.MemoryMiB, "track_dirty_pages": trackDirty}},
		{"/boot-source", object{"kernel_image_path": microvm.KernelFile, "initrd_path": microvm.InitrdFile, "boot_args": args}},
		root,
		{"/network-interfaces/eth0", object{"iface_id": "eth0", "host_dev_name": netsetup.TapName, "guest_mac": wire.GuestMAC}},
		{"/mmds/config", object{"version": "V2", "network_interfaces": []string{"eth0"}, "ipv4_address": wire.MMDSIP}},
		{"/actions", object{"action_type": "InstanceStart"}},
	} {
		if err := v.api.call(ctx, "PUT", step.path, step.body); err != nil {
			return err
		}
	}
	return nil
}

func (v *vm) SetPaused(ctx context.Context, paused bool) error {
	v.rest.Set(&v.process, paused)
	state := "Resumed"
	if paused {
		state = "Paused"
	}
	return v.api.call(ctx, "PATCH", "/vm", object{"state": state})
}

// Snapshot has Firecracker write only the pages that changed, over a copy of the memory that the guest started with.
// A full snapshot would write out all of the guest's RAM, nine tenths of which it has never touched.
func (v *vm) Snapshot(ctx context.Context, capture microvm.Capture) error {
	const newState, newMemory = "new-state", "new-memory"
	time.Sleep(microvm.SettleTime)
	state := filepath.Join(capture.Into, microvm.StateFile)
	if err := errors.Join(
		v.SetPaused(ctx, true),
		capture.LendNewMemory(filepath.Join(v.jail, newMemory)),
		os.WriteFile(state, nil, 0o600),
		microvm.Lend(state, filepath.Join(v.jail, newState), microvm.Writable),
	); err != nil {
		return err
	}
	err := v.api.call(ctx, "PUT", "/snapshot/create", object{"snapshot_type": "Diff", "snapshot_path": newState, "mem_file_path": newMemory})
	// The files are taken only once their writer is dead.
	return errors.Join(err, v.process.Kill(), capture.Trim())
}
