package netsetup

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
)

// maxNotes bounds the lines for one activation.
const maxNotes = 20

// notes are what the host has to tell an action's log about its network.
type notes struct {
	mu    sync.Mutex
	texts []string
	lines []byte
	// refusals is the socket that reports a restricted guest's packets, if watching is set. The kernel has queued each report
	// before the guest learns of the refusal, so it is enough to read them when a reply has come.
	refusals int
	watching bool
}

// TakeNotes returns the log lines about all that the host has refused the guest, or failed to do for it, since the last call.
func (s *Slot) TakeNotes() []byte {
	n := &s.notes
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.watching {
		readRefusals(func(buffer []byte) (int, error) { return unix.Read(n.refusals, buffer) }, func(attributes []byte) {
			for _, to := range refusedPackets(attributes) {
				n.addLocked(fmt.Sprintf("refused a direct connection to %s: with fireworks-egress, a client has to use HTTPS_PROXY", to))
			}
		})
	}
	lines := n.lines
	n.texts, n.lines = nil, nil
	return lines
}

func (n *notes) add(text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.addLocked(text)
}

func (n *notes) addLocked(text string) {
	// A server's certificate can put any text into an error.
	text = strings.Join(strings.Fields(fmt.Sprintf("%.500s", text)), " ")
	if len(n.texts) > maxNotes || slices.Contains(n.texts, text) {
		return
	} else if len(n.texts) == maxNotes {
		text = "more lines about the network are left out"
	}
	n.texts = append(n.texts, text)
	n.lines = append(n.lines, wire.LogPrefix("stderr")+"fireworks: "+text+"\n"...)
}

func (n *notes) watch(refusals int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.refusals, n.watching = refusals, true
}

func (n *notes) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.watching {
		n.watching = false
		_ = unix.Close(n.refusals) // It was only read.
	}
}
