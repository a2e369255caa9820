// Package qemu runs microVMs under QEMU's emulation, for machines without working KVM.
package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"fireworks/internal/wire"
	"fireworks/microvm"
	netsetup "fireworks/netns-setup"
)

// machine is part of the identity, since a snapshot loads only into the same devices. It is q35 because QEMU 7.2's
// microvm has no virtio-pmem. The CPU lacks five-level paging and the fast-string flags, which emulate slowly, and
// reports its cache sizes, without which OpenBLAS prints a warning into the action's log.
var machine = []string{
	"-machine", "q35,sata=off,smbus=off,smm=off,usb=off,vmport=off",
	"-cpu", "max,xlevel=0x80000008,la57=off,svm=off,erms=off,fsrm=off",
	"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
	"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
	"-chardev", "socket,id=qmp,fd=3", "-mon", "chardev=qmp,mode=control",
	"-preconfig", "-device", "virtio-pmem-pci,memdev=root", "-netdev", "tap,id=net,fd=4",
	"-device", "virtio-net-pci,netdev=net,romfile=,disable-legacy=on,guest_announce=off,mac=" + wire.GuestMAC,
}

// ownFolder is how QEMU names the VM's folder. It inherits that, since its user cannot enter the folders above.
const ownFolder = "/proc/self/fd/5/"

// AvoidCX16 is a kernel argument. After CMPXCHG16B, QEMU 7.2 can leave another instruction's operand in the flags
// register. The kernel's allocator uses that instruction all the time, and panics if an interrupt comes just then.
const AvoidCX16 = "clearcpuid=cx16"

// Spawn implements microvm.Hypervisor. QEMU waits before it builds its machine, which needs the memory file.
func (h *Hypervisor) Spawn(ctx context.Context, spec microvm.Spec) (_ microvm.VM, err error) {
	v := &vm{dir: spec.Dir}
	defer func() {
		if err != nil {
			err = fmt.Errorf("start QEMU: %w", v.process.Explain(errors.Join(err, v.process.Kill())))
		}
	}()
	if err := spec.Slot.Serve(wire.MMDSIP, 80, netsetup.FewClients, newMMDS(spec.ID).serve); err != nil {
		return nil, fmt.Errorf("serve MMDS: %w", err)
	}
	tap, err := spec.Slot.OpenTap()
	if err != nil {
		return nil, err
	}
	defer tap.Close()
	dir, err := os.Open(spec.Dir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if err := microvm.OpenFolder(spec.Dir); err != nil {
		return nil, err
	}
	monitor, theirs, err := newMonitor()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(h.prlimit, append([]string{"--core=0", fmt.Sprint("--fsize=", spec.MaxFileBytes()), h.path}, machine...)...)
	cmd.Args = append(cmd.Args, processors(spec.For.Processors())...)
	if cmd.ExtraFiles = []*os.File{theirs, tap, dir}; !microvm.Boots(spec.For) {
		cmd.Args = append(cmd.Args, "-incoming", "defer")
	}
	if h.sizedAtLaunch {
		cmd.Args = append(cmd.Args, "-readconfig", "/proc/self/fd/6")
		config, err := v.makeConfigPipe(spec.Slot.UID)
		if err != nil {
			return nil, errors.Join(err, theirs.Close(), monitor.conn.Close())
		}
		defer config.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, config)
	}
	err = v.process.Start(cmd, spec.Slot, &syscall.Credential{Uid: uint32(spec.Slot.UID), Gid: netsetup.GID})
	theirs.Close()
	if err != nil {
		v.config.Close()
		return nil, errors.Join(err, monitor.conn.Close())
	}
	v.monitor = monitor
	go func() { <-v.process.Exited(); monitor.conn.Close(); v.config.Close() }()
	if h.sizedAtLaunch {
		return v, nil
	}
	return v, monitor.run(ctx, greeting)
}

// processors take turns on one thread. With a thread for each, QEMU 7.2 can run stale code after the kernel has patched itself.
func processors(count int) []string {
	if count == 1 {
		return []string{"-accel", "tcg,tb-size=256"}
	}
	return []string{"-accel", "tcg,tb-size=256,thread=single", "-smp", strconv.Itoa(count)}
}

var greeting = command{Execute: "qmp_capabilities"}

// makeConfigPipe returns the end from which QEMU reads its configuration file. It waits there until its guest is known.
func (v *vm) makeConfigPipe(uid int) (theirs *os.File, err error) {
	if theirs, v.config, err = os.Pipe(); err != nil {
		return nil, err
	}
	// QEMU opens it anew by its name, which takes the right to read.
	if err := theirs.Chown(uid, netsetup.GID); err != nil {
		return nil, errors.Join(err, theirs.Close(), v.config.Close())
	}
	return theirs, nil
}

type vm struct {
	dir     string
	process microvm.Process
	rest    microvm.Rest
	monitor *monitor
	// config is set for a QEMU that has to be told its memory's size at launch.
	config *os.File
}

func (v *vm) Process() *microvm.Process { return &v.process }

func (v *vm) Start(ctx context.Context, guest microvm.Guest) error {
	commands, err := v.configure(guest)
	if err != nil {
		return err
	}
	if err := v.monitor.run(ctx, commands...); err != nil {
		return err
	}
	// The memory is mapped now, and nothing reads it before the state is loaded.
	restore, restores := guest.Source().(microvm.Restore)
	v.rest.Merged = restore.Merged
	var patching errgroup.Group
	if restore.Patch != nil {
		patching.Go(func() error {
			patch, err := restore.Patch()
			if err != nil {
				return err
			}
			return v.process.Patch(patch)
		})
	}
	// With x-ignore-shared the saved state leaves out RAM, which is in its own file already.
	err = v.monitor.run(ctx, command{Execute: "x-exit-preconfig"}, command{Execute: "migrate-set-capabilities", Arguments: object{
		"capabilities": []object{{"capability": "x-ignore-shared", "state": true}, {"capability": "events", "state": true}},
	}})
	if err := errors.Join(err, patching.Wait()); err != nil || !restores {
		return err
	}
	state, err := os.ReadFile(filepath.Join(restore.Snapshot, microvm.StateFile))
	if err != nil {
		return err
	}
	if state, err = aged(state, time.Now(), TSCkHz()); err != nil {
		return err
	}
	if err := v.monitor.load(ctx, state); err != nil {
		return err
	}
	return v.monitor.run(ctx, command{Execute: "cont"})
}

// configure returns the commands that give a waiting QEMU its guest.
func (v *vm) configure(guest microvm.Guest) (commands []command, err error) {
	set := func(property string, value any) {
		commands = append(commands, command{Execute: "qom-set", Arguments: object{"path": "/machine", "property": property, "value": value}})
	}
	if err := guest.Source().LinkImage(v.dir); err != nil {
		return nil, err
	}
	if boot, boots := guest.Source().(microvm.Boot); boots {
		set("kernel", ownFolder+microvm.KernelFile)
		set("initrd", ownFolder+microvm.InitrdFile)
		// The kernel's own calibration sometimes hangs on a busy host.
		set("append", fmt.Sprintf("%s %s tsc_early_khz=%d %s", microvm.KernelArgs, AvoidCX16, TSCkHz(), boot.Args))
	}
	rootInfo, err := os.Stat(filepath.Join(v.dir, microvm.RootFile))
	if err != nil {
		return nil, err
	}
	size := int64(guest.Source().SizeMiB()) << 20
	ram := object{"id": "ram", "size": size, "qom-type": "memory-backend-file", "mem-path": ownFolder + microvm.MemoryFile, "share": false}
	switch memory := filepath.Join(v.dir, microvm.MemoryFile); guest := guest.(type) {
	case microvm.Capture:
		// It runs directly in the new memory file.
		ram["share"], err = true, guest.LendNewMemory(memory)
	case microvm.Boot:
		ram = object{"id": "ram", "size": size, "qom-type": "memory-backend-ram"}
	case microvm.Restore:
		// QEMU 7.2 opens the file for writing even to map it privately.
		err = microvm.Lend(guest.Memory, memory, microvm.Writable)
	}
	commands = append(commands, command{Execute: "object-add", Arguments: ram}, command{Execute: "object-add", Arguments: object{
		"id": "root", "size": rootInfo.Size(), "qom-type": "memory-backend-file", "mem-path": ownFolder + microvm.RootFile, "share": true, "readonly": true,
	}})
	set("memory-backend", "/objects/ram")
	maxSize := size + rootInfo.Size() + 1<<30
	if v.config == nil {
		set("memory", object{"size": size, "max-size": maxSize})
		return commands, err
	}
	_, configErr := fmt.Fprintf(v.config, "[memory]\nsize = \"%dB\"\nmaxmem = \"%dB\"\n", size, maxSize)
	return append([]command{greeting}, commands...), errors.Join(err, configErr, v.config.Close())
}

// SetPaused uses signals, because QEMU's own command would stop the guest's clocks too.
func (v *vm) SetPaused(_ context.Context, paused bool) error {
	v.rest.Set(&v.process, paused)
	return v.process.SetStopped(paused)
}

func (v *vm) Snapshot(ctx context.Context, capture microvm.Capture) error {
	state, err := os.OpenFile(filepath.Join(capture.Into, microvm.StateFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer state.Close()
	time.Sleep(microvm.SettleTime)
	if err := v.monitor.run(ctx, command{Execute: "stop"}); err != nil {
		return err
	}
	stopped := time.Now()
	if microvm.Boots(capture) {
		stopped = stopped.Add(-bootChores)
	}
	if err := v.monitor.save(ctx, state, v.process.Kill); err != nil {
		return err
	}
	_, err = state.Write(stampOf(stopped))
	return errors.Join(err, capture.Trim())
}
