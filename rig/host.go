package rig

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"fireworks/microvm/qemu"
	"fireworks/runtimes"
)

const (
	nestedVariable = "FIREWORKS_NESTED"
	nestedTimeout  = 90 * time.Minute
	nestedMemory   = "8G"
	// DiskDir is where an emulated host has its disk. A tmpfs would fill up as guests touch their snapshots' holes, and a
	// restore would read nothing from it.
	DiskDir = "/run/disk"
	// UserNetwork is a Netdev through which the machine reaches ServiceIP.
	UserNetwork = "user,ipv6=off"
)

//go:embed init.sh
var initScript string

// Nested reports whether this process is inside an emulated host.
func Nested() bool { return os.Getenv(nestedVariable) != "" }

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// A Host is a QEMU machine that emulates AMD's virtualisation, and so has a KVM that works. It boots the guests' kernel,
// and sees this host's files through virtiofs.
type Host struct {
	Image     runtimes.Image
	Dir, Name string
	Command   []string
	// Netdev is QEMU's option for what lies behind eth0, which is 10.0.2.15 and has 10.0.2.2 as its gateway.
	Netdev string
	// Files is a folder whose content the disk starts with, if any.
	Files string
	// AddressBits is the width of the processor's physical addresses. The default is 40.
	AddressBits int
	// Console gets each line that the machine prints. Without it they go to standard output, after the Name.
	Console func(line string)
}

// Run returns when the command has ended in the machine.
func (h Host) Run(ctx context.Context) error {
	image, dir, name := h.Image, h.Dir, h.Name
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	workingDir, err := os.Getwd()
	if err != nil {
		return err
	}
	words := []string{"env", "--chdir", workingDir, nestedVariable + "=1", "TMPDIR=" + DiskDir + "/tmp", "HOME=" + DiskDir + "/tmp"}
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "FIREWORKS_") || strings.HasPrefix(variable, "PATH=") {
			words = append(words, variable)
		}
	}
	words = append(words, h.Command...)
	for i, word := range words {
		words[i] = quote(word)
	}
	script := strings.NewReplacer(`"@KERNEL@"`, quote(image.KernelPackage), "{ @COMMAND@", "{ "+strings.Join(words, " ")).Replace(initScript)
	initPath, socket := filepath.Join(dir, "init"), filepath.Join(dir, "virtiofs.sock")
	if err := os.WriteFile(initPath, []byte(script), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, nestedTimeout)
	defer cancel()
	disk := filepath.Join(dir, "disk")
	defer os.Remove(disk)
	if err := h.makeDisk(ctx, disk); err != nil {
		return err
	}
	if err := shareRoot(ctx, socket); err != nil {
		return err
	}
	// It has one processor, because with two QEMU 7.2 can run stale code after the kernel has patched itself, and panic.
	// Without norandmaps every new process would be at new addresses, and QEMU would translate its code again.
	machine := exec.CommandContext(ctx, qemu.Binary,
		"-machine", "q35,memory-backend=ram", "-accel", "tcg", "-cpu", fmt.Sprint("max,la57=off,erms=off,fsrm=off,phys-bits=", cmp.Or(h.AddressBits, 40)),
		"-m", nestedMemory, "-object", "memory-backend-memfd,id=ram,share=on,size="+nestedMemory,
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio",
		"-chardev", "socket,id=root,path="+socket, "-device", "vhost-user-fs-pci,chardev=root,tag=root",
		"-drive", "if=virtio,format=raw,cache=unsafe,discard=unmap,file="+disk,
		"-netdev", h.Netdev+",id=net", "-device", "virtio-net-pci,netdev=net,romfile=",
		"-kernel", image.Kernel, "-append", fmt.Sprintf("console=ttyS0 loglevel=2 panic=-1 mitigations=off init_on_alloc=0 nowatchdog norandmaps lsm= audit=0 kvm.halt_poll_ns=0 "+
			"transparent_hugepage=never no_timer_check tsc=reliable %s tsc_early_khz=%d root=root rootfstype=virtiofs ro init=%s", qemu.AvoidCX16, qemu.TSCkHz(), initPath))
	machine.Stderr = os.Stderr
	console, err := machine.StdoutPipe()
	if err != nil {
		return err
	}
	keyboard, err := machine.StdinPipe()
	if err != nil {
		return err
	}
	if err := machine.Start(); err != nil {
		return err
	}
	go keepAwake(ctx, keyboard)
	verdict := fmt.Errorf("the command failed in emulated host %s", name)
	lines := bufio.NewScanner(console)
	for lines.Buffer(nil, 16<<20); lines.Scan(); {
		if h.Console != nil {
			h.Console(lines.Text())
		} else {
			fmt.Printf("%s: %s\n", name, lines.Text())
		}
		if lines.Text() == "emulated host: passed" {
			verdict = nil
		}
	}
	return errors.Join(machine.Wait(), verdict)
}

func (h Host) makeDisk(ctx context.Context, path string) error {
	args := []string{"-q", "-O", "^has_journal"}
	if h.Files != "" {
		args = append(args, "-d", h.Files)
	}
	if output, err := exec.CommandContext(ctx, "mkfs.ext4", append(args, path, "16G")...).CombinedOutput(); err != nil {
		return fmt.Errorf("make the emulated host's disk: %w: %s", err, output)
	}
	return nil
}

// keepAwake gives the machine a steady supply of interrupts. While it runs guests of its own, QEMU 7.2 can leave a timer's
// interrupt pending and undelivered, and a tickless kernel then sleeps until another comes. A terminal swallows XON.
func keepAwake(ctx context.Context, console io.Writer) {
	const xon = "\x11"
	for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-ticks {
		if _, err := io.WriteString(console, xon); err != nil {
			return
		}
	}
}

// FileServer finds virtiofsd, which Debian has moved between releases.
func FileServer() (string, error) {
	for _, path := range []string{"/usr/libexec/virtiofsd", "/usr/lib/qemu/virtiofsd"} {
		if _, err := exec.LookPath(path); err == nil {
			return path, nil
		}
	}
	return "", errors.New("an emulated host needs virtiofsd: run `apt-get install virtiofsd`")
}

// shareRoot serves a read-only view of this host's files.
func shareRoot(ctx context.Context, socket string) error {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		return err
	}
	defer file.Close()
	program, err := FileServer()
	if err != nil {
		return err
	}
	// In a mount namespace of its own, only the server loses the right to write.
	server := exec.CommandContext(ctx, "unshare", "--mount", "sh", "-ec", `mount -o remount,bind,ro /; exec "$@"`, "sh",
		program, "--fd=3", "--rlimit-nofile=0", "-o", "source=/,cache=always,sandbox=chroot,log_level=warn")
	server.ExtraFiles = []*os.File{file}
	return server.Start()
}
