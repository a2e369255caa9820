package rig

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// Isolated is a command in new network, mount and PID namespaces. Whatever it leaves running ends with it.
func Isolated(argv ...string) *exec.Cmd {
	// The shell stays as PID 1, to collect orphans. With a trap it also waits for the command after Ctrl-C.
	script := `trap : INT; mount -t proc proc /proc && ip link set lo up && "$@"; exit $?`
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, argv...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL,
	}
	return cmd
}
