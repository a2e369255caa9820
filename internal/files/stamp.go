package files

import (
	"os"
	"time"
)

// A Stamp changes whenever a file is written to. It is the same for all links to the file.
type Stamp struct {
	Size       int64 `json:"size"`
	ModifiedNs int64 `json:"modifiedNs"`
}

// StampOf does not follow a symbolic link.
func StampOf(path string) (Stamp, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Stamp{}, err
	}
	return Stamp{info.Size(), info.ModTime().UnixNano()}, nil
}

// Restamp gives a file a new stamp, as a write would.
func Restamp(path string) error { return os.Chtimes(path, time.Time{}, time.Now()) }
