package microvm

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"

	"fireworks/internal/files"
)

// A mapping is where a hypervisor has a part of its memory file.
type mapping struct {
	files.Extent
	address int64
}

// memoryMappings are those of a clone. It has several if its RAM is split around the addresses of devices.
func (p *Process) memoryMappings() (mappings []mapping, err error) {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", p.PID()))
	for line := range strings.Lines(string(maps)) {
		if !strings.HasSuffix(line, "/"+MemoryFile+"\n") {
			continue
		}
		var start, end, offset int64
		if _, err := fmt.Sscanf(line, "%x-%x rw-p %x", &start, &end, &offset); err == nil {
			mappings = append(mappings, mapping{files.Extent{Offset: offset, Size: end - start}, start})
		}
	}
	return mappings, err
}

// The bits of an entry in /proc/PID/pagemap.
const pagePresent, pageOfFile = 1 << 63, 1 << 61

// pages returns the parts of the memory file whose entries in the hypervisor's page tables have all of those bits.
func (p *Process) pages(bits uint64) (found []mapping, err error) {
	const entryBytes = 8
	mappings, err := p.memoryMappings()
	if err != nil {
		return nil, err
	}
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", p.PID()))
	if err != nil {
		return nil, err
	}
	defer pagemap.Close()
	page := int64(os.Getpagesize())
	for _, m := range mappings {
		entries := make([]byte, m.Size/page*entryBytes)
		if _, err := pagemap.ReadAt(entries, m.address/page*entryBytes); err != nil {
			return nil, err
		}
		var parts []files.Extent
		for n := range m.Size / page {
			if binary.NativeEndian.Uint64(entries[n*entryBytes:])&bits == bits {
				parts = files.Extend(parts, files.Extent{Offset: m.Offset + n*page, Size: page})
			}
		}
		for _, part := range parts {
			found = append(found, mapping{part, m.address + part.Offset - m.Offset})
		}
	}
	return found, nil
}

// Touched returns the parts of its memory file that the hypervisor has mapped in. Its page tables hold those that the guest
// has used, on KVM too, and the neighbours that the kernel mapped with them.
func (p *Process) Touched() (touched []files.Extent, err error) {
	found, err := p.pages(pagePresent)
	for _, part := range found {
		touched = append(touched, part.Extent)
	}
	return touched, err
}
