package microvm

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"syscall"

	"fireworks/internal/files"
)

// Touched returns the parts of a file that the hypervisor has mapped in. Its page tables hold those that the guest has
// used, on KVM too, and the neighbours that the kernel mapped with them.
func (p *Process) Touched(path string) (touched []files.Extent, err error) {
	const entryBytes, present = 8, 1 << 63
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", p.PID()))
	if err != nil {
		return nil, err
	}
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", p.PID()))
	if err != nil {
		return nil, err
	}
	defer pagemap.Close()
	page := int64(os.Getpagesize())
	for line := range strings.Lines(string(maps)) {
		var start, end, offset int64
		var inode uint64
		var mode, device string
		if _, err := fmt.Sscanf(line, "%x-%x %s %x %s %d", &start, &end, &mode, &offset, &device, &inode); err != nil ||
			inode != info.Sys().(*syscall.Stat_t).Ino || mode != "rw-p" {
			continue
		}
		entries := make([]byte, (end-start)/page*entryBytes)
		if _, err := pagemap.ReadAt(entries, start/page*entryBytes); err != nil {
			return nil, err
		}
		for n := range (end - start) / page {
			if binary.NativeEndian.Uint64(entries[n*entryBytes:])&present != 0 {
				touched = files.Extend(touched, files.Extent{Offset: offset + n*page, Size: page})
			}
		}
	}
	return touched, nil
}
