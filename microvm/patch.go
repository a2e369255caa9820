package microvm

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	netsetup "fireworks/netns-setup"
)

// A Patch is the parts in which a guest's memory differs from the file that its hypervisor maps. No two overlap.
type Patch []Piece

// A Piece is what belongs at an offset of that file.
type Piece struct {
	Offset int64
	Bytes  []byte
}

// between returns the part of a piece that lies between two offsets, which may be empty.
func (p Piece) between(from, to int64) Piece {
	if from, to = max(from, p.Offset), min(to, p.Offset+int64(len(p.Bytes))); from >= to {
		return Piece{}
	}
	return Piece{from, p.Bytes[from-p.Offset : to-p.Offset]}
}

// Without returns a patch that leaves the memory between two offsets alone.
func (p Patch) Without(from, to int64) Patch {
	rest := make(Patch, 0, len(p))
	for _, piece := range p {
		for _, part := range []Piece{piece.between(math.MinInt64, from), piece.between(to, math.MaxInt64)} {
			if len(part.Bytes) > 0 {
				rest = append(rest, part)
			}
		}
	}
	return rest
}

// CanPatch reports whether this process may write to a hypervisor's memory. That takes CAP_SYS_PTRACE, and a security
// module or a filter of system calls can forbid it, so it is tried on a process of another user.
var CanPatch = sync.OnceValue(func() bool {
	cmd := exec.Command("cat")
	cmd.Dir, cmd.Env = "/", []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: netsetup.GID, Gid: netsetup.GID}}
	input, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return false
	}
	// Nothing is mapped at address 0, which the kernel finds out only after it has checked our rights.
	err = writeMemory(cmd.Process.Pid, Patch{{Bytes: []byte{0}}})
	return errors.Join(input.Close(), cmd.Wait()) == nil && errors.Is(err, unix.EFAULT)
})

// Patch writes into the hypervisor's private mapping of its memory file. Each page that is written becomes its own, and
// the file stays as it is. The guest must not have run yet.
func (p *Process) Patch(patch Patch) error {
	// The kernel takes only an ID for this write, so that must stay the hypervisor's throughout.
	p.reaping.RLock()
	defer p.reaping.RUnlock()
	select {
	case <-p.Exited():
		return os.ErrProcessDone
	default:
	}
	mappings, err := p.memoryMappings()
	if err != nil {
		return err
	}
	placed, missing := make(Patch, 0, len(patch)), 0
	for _, piece := range patch {
		missing += len(piece.Bytes)
		for _, m := range mappings {
			if part := piece.between(m.Offset, m.Offset+m.Size); len(part.Bytes) > 0 {
				placed = append(placed, Piece{m.address + part.Offset - m.Offset, part.Bytes})
				missing -= len(part.Bytes)
			}
		}
	}
	if missing != 0 {
		return errors.New("the hypervisor does not map each page of the guest's memory once")
	}
	if err := writeMemory(p.PID(), placed); err != nil {
		return fmt.Errorf("write to the guest's memory: %w", err)
	}
	return nil
}

// mostVectors is how many parts of memory one system call takes.
const mostVectors = 1024

// writers is how many threads share a patch, whose time goes into a page fault for each page.
const writers = 4

// writeMemory takes each offset as an address in that process.
func writeMemory(pid int, patch Patch) error {
	var writing errgroup.Group
	writing.SetLimit(writers)
	for pieces := range slices.Chunk(patch, min(len(patch)/writers+1, mostVectors)) {
		writing.Go(func() error { return writePieces(pid, pieces) })
	}
	return writing.Wait()
}

func writePieces(pid int, pieces []Piece) error {
	local, remote, size := make([]unix.Iovec, len(pieces)), make([]unix.RemoteIovec, len(pieces)), 0
	for n, piece := range pieces {
		local[n] = unix.Iovec{Base: &piece.Bytes[0], Len: uint64(len(piece.Bytes))}
		remote[n] = unix.RemoteIovec{Base: uintptr(piece.Offset), Len: len(piece.Bytes)}
		size += len(piece.Bytes)
	}
	written, err := unix.ProcessVMWritev(pid, local, remote, 0)
	if err == nil && written != size {
		return fmt.Errorf("%d bytes of %d were written", written, size)
	}
	return err
}
