package measure

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"fireworks/benchmarks/results"
)

// kvmStatistics is KVM's folder in debugfs, which has a folder for each VM. A vCPU's own descriptor for its statistics
// is of no use here, since KVM gives it only to the process that runs the VM.
type kvmStatistics string

// openKVMStatistics mounts debugfs where no other process sees it, until the file is closed.
func openKVMStatistics() (kvmStatistics, *os.File, error) {
	config, err := unix.Fsopen("debugfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return "", nil, fmt.Errorf("open debugfs: %w", err)
	}
	defer unix.Close(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return "", nil, fmt.Errorf("set up debugfs: %w", err)
	}
	root, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_RDONLY)
	if err != nil {
		return "", nil, fmt.Errorf("mount debugfs: %w", err)
	}
	return kvmStatistics(fmt.Sprintf("%s/fd/%d/kvm", self, root)), os.NewFile(uintptr(root), "debugfs"), nil
}

func (k kvmStatistics) vms() (names []string) {
	entries, _ := os.ReadDir(string(k)) // exitsOfNew then finds no VM.
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

// exitsOfNew reads the one VM that is not among others. The folders' names hold process IDs of a namespace that we cannot see.
func (k kvmStatistics) exitsOfNew(others []string) (*results.Exits, error) {
	added := slices.DeleteFunc(k.vms(), func(name string) bool { return slices.Contains(others, name) })
	if len(added) != 1 {
		return nil, fmt.Errorf("KVM's folder in debugfs shows %d new VMs for one restore", len(added))
	}
	read := func(name string) (int, error) {
		text, err := os.ReadFile(filepath.Join(string(k), added[0], name))
		if err != nil {
			return 0, err
		}
		return strconv.Atoi(strings.TrimSpace(string(text)))
	}
	all, allErr := read("exits")
	mapped, mappedErr := read("pf_fixed")
	mmio, mmioErr := read("mmio_exits")
	if err := errors.Join(allErr, mappedErr, mmioErr); err != nil {
		return nil, err
	}
	return &results.Exits{All: all, Pages: mapped, MMIO: mmio}, nil
}
