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

type vm struct {
	// jail is the folder that Firecracker sees as its root.
	jail    string
	uid     int
	guest   microvm.Guest
	process microvm.Process
	api     *api
}

// Spawn implements microvm.Hypervisor.
func (h *Hypervisor) Spawn(ctx context.Context, spec microvm.Spec) (_ microvm.VM, err error) {
	v := &vm{jail: filepath.Join(spec.Dir, filepath.Base(h.binary), spec.ID, "root"), uid: spec.Slot.UID}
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
	uid := strconv.Itoa(v.uid)
	cmd := exec.Command(h.jailer, "--id", spec.ID, "--exec-file", h.binary, "--uid", uid, "--gid", uid,
		"--chroot-base-dir", spec.Dir, "--", "--api-sock", "/"+socketName, "--level", "Warn")
	if v.api, err = startAndConnect(ctx, v.jail, &v.process, func() error { return v.process.Start(cmd, spec.Slot) }); err != nil {
		return nil, err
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
	v.guest = guest
	if guest.Kernel != "" {
		return v.boot(ctx)
	}
	// Only links keep the pages shared. The files stay root's and read-only, so no clone can change another.
	link := func(path, name string) error { return os.Link(path, filepath.Join(v.jail, name)) }
	if err := errors.Join(
		link(filepath.Join(guest.Snapshot, microvm.StateFile), microvm.StateFile),
		link(filepath.Join(guest.Snapshot, microvm.RootFile), microvm.RootFile),
		link(guest.Memory, microvm.MemoryFile),
	); err != nil {
		return err
	}
	return v.api.call(ctx, "PUT", "/snapshot/load", object{
		"snapshot_path": microvm.StateFile, "resume_vm": true, "track_dirty_pages": guest.Into != "",
		"mem_backend": object{"backend_type": "File", "backend_path": microvm.MemoryFile},
	})
}

func (v *vm) boot(ctx context.Context) error {
	for name, path := range map[string]string{"kernel": v.guest.Kernel, "initrd": v.guest.Initrd, microvm.RootFile: v.guest.Root} {
		if err := files.LinkOrCopy(path, filepath.Join(v.jail, name)); err != nil {
			return err
		}
	}
	for _, step := range []struct {
		path string
		body object
	}{
		{"/machine-config", object{"vcpu_count": 1, "mem_size_mib": v.guest.MemoryMiB, "track_dirty_pages": v.guest.Into != ""}},
		{"/boot-source", object{"kernel_image_path": "kernel", "initrd_path": "initrd", "boot_args": v.guest.KernelArgs() + " pci=off"}},
		{"/pmem/root", object{"id": "root", "path_on_host": microvm.RootFile, "read_only": true}},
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
	state := "Resumed"
	if paused {
		state = "Paused"
	}
	return v.api.call(ctx, "PATCH", "/vm", object{"state": state})
}

// Snapshot has Firecracker write only the pages that changed, over a copy of the memory that the guest started with.
// A full snapshot would write out all of the guest's RAM, nine tenths of which it has never touched.
func (v *vm) Snapshot(ctx context.Context) error {
	const prefix = "new-"
	time.Sleep(microvm.SettleTime)
	if v.guest.Snapshot != "" {
		memory := filepath.Join(v.jail, prefix+microvm.MemoryFile)
		if err := files.CopySparse(v.guest.Memory, memory, 0o600); err != nil {
			return err
		}
		if err := os.Lchown(memory, v.uid, v.uid); err != nil {
			return err
		}
	}
	if err := v.SetPaused(ctx, true); err != nil {
		return err
	}
	err := v.api.call(ctx, "PUT", "/snapshot/create", object{
		"snapshot_type": "Diff", "snapshot_path": prefix + microvm.StateFile, "mem_file_path": prefix + microvm.MemoryFile,
	})
	// The files are taken only once their writer is dead.
	if err := errors.Join(err, v.process.Kill()); err != nil {
		return err
	}
	for _, name := range []string{microvm.StateFile, microvm.MemoryFile} {
		path := filepath.Join(v.jail, prefix+name)
		if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
			return fmt.Errorf("the hypervisor left no regular file at %s", path)
		}
		if err := errors.Join(os.Lchown(path, 0, 0), os.Rename(path, filepath.Join(v.guest.Into, name))); err != nil {
			return err
		}
	}
	return nil
}
