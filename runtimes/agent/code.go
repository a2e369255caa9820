package main

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"fireworks/internal/wire"
	"fireworks/runtimes/agent/archive"
	"fireworks/runtimes/agent/sources"
	"fireworks/runtimes/guest"
)

// placeCode receives the code of a load, puts it where the launcher expects it, and returns only a failure. The agent
// writes the files so that the action is not charged for them.
func (a *agent) placeCode(m *wire.Message) *wire.Message {
	if m.Server != nil && m.Server.HasCode {
		return nil
	}
	code, err := a.receiveCode(m.Dropped)
	if m.Dropped = 0; err != nil {
		return platformFault(err)
	}
	defer func() { _ = unix.Munmap(code) }() // It fails for code of no length.
	switch m.Dir = guest.ActionDir; {
	case guest.OnOCI:
		// We cannot parse its language, so the letters may be missing only from comments.
		if m.Lossy {
			a.logs.add(0, "stderr", []byte("fireworks: the source was not UTF-8, so wsk dropped letters from it. Save it as UTF-8, and upload it again.\n"))
		}
		return nil
	case m.Archive:
		if err := archive.Unpack(code, guest.ActionDir); err != nil {
			return loadFailure("There was an error uncompressing the action archive: " + err.Error())
		}
		// Pages that are freed keep their content, and it would be stored with the snapshot.
		if m.Snapshot {
			clear(code)
		}
		err = errors.Join(os.Remove(guest.CodePath), sources.Hoist(guest.ActionDir, m.Main))
	default:
		m.File = a.launcher.entryFile
		err = os.Rename(guest.CodePath, filepath.Join(guest.ActionDir, m.File))
	}
	if err == nil && a.launcher.entryFile == pythonEntryFile {
		err = sources.ReadyPython(guest.ActionDir)
	} else if err == nil {
		m.NotUTF8, err = sources.ReadyNode(guest.ActionDir)
	}
	if err != nil {
		return platformFault(err)
	}
	return nil
}

// receiveCode reads it straight into its file, and returns a mapping of that.
func (a *agent) receiveCode(size int64) ([]byte, error) {
	if err := errors.Join(os.WriteFile(guest.CodePath, nil, 0o644), os.Truncate(guest.CodePath, size)); err != nil || size == 0 {
		return nil, err
	}
	code, err := mapFile(guest.CodePath, int(size))
	if err != nil {
		return nil, err
	}
	return code, a.host.readCut(code)
}
